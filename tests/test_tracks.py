"""`fg.track` with minimal providers, and the tables of `Tracks`."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import flowgraph as fg
from fixtures import get_link_pairs
from graphs import replace_fields


class DivisionProvider:
    """A division with gaps (rows 0 to 4), a one-point track (5) and unused points (6 to 8).

    The mother is undetected in frame 20, and her second daughter in frames 40 and 50.
    """

    table = pd.DataFrame({
        "frame": [10, 30, 40, 60, 50, 10, 20, 20, 20],
        "y": [0, 2, 3, 8, 4, 9, 9, 9, 9],
        "x": [0, 0, -1, 3, -2, 9, 7, 8, 9],
        "label": np.arange(9) + 2**60,
    })  # fmt: skip

    def graph(self):
        return fg.FlowGraph(
            frame=self.table.frame,
            potential=[2, 2, 2, 2, 2, 3, -1, -np.inf, -1],
            moves=[[0, 1], [2, 4], [5, 8]],
            move_potential=0,
            enter=-1,
            exit=-1,
            splits=[[1, 2, 3]],
            split_potential=[0],
        )

    def points(self, solution):
        return self.table


def test_track_ids_span_gaps_end_at_divisions_and_exclude_unused_points():
    tracks = fg.track(DivisionProvider())
    assert get_link_pairs(tracks).tolist() == [[0, 1], [1, 2], [1, 3], [2, 4]]
    assert tracks.points.track_id.tolist() == [0, 0, 2, 3, 2, 1, -1, -1, -1]
    assert tracks.points.lineage_id.tolist() == [0, 0, 0, 0, 0, 1, -1, -1, -1]
    assert tracks.points.reason.tolist() == [""] * 6 + ["isolated", "forbidden", "unlikely"]
    assert repr(tracks) == "<Tracks: 9 points (3 unused), 4 tracks, 1 divisions; optimal>"
    assert "track_id" not in DivisionProvider.table


def test_divisions_name_the_mother_and_daughters():
    divisions = fg.track(DivisionProvider()).divisions
    assert divisions.drop(columns="confidence").to_dict("records") == [{
        "frame": 30, "y": 2, "x": 0, "mother": 1, "daughter_1": 2, "daughter_2": 3,
        "mother_track": 0, "daughter_1_track": 2, "daughter_2_track": 3,
    }]  # fmt: skip


def test_gaps_are_interpolated_at_the_frame_step():
    tracks = fg.track(DivisionProvider())
    filled = tracks.fill_gaps()
    added = filled.points[filled.points.filled]
    assert added.index.tolist() == [9, 10, 11]
    expected = [[20, 1, 0, 0], [40, 4, 1, 3], [50, 6, 2, 3]]
    np.testing.assert_allclose(added[["frame", "y", "x", "track_id"]], expected)
    assert filled.points.label.tolist() == [*DivisionProvider.table.label, pd.NA, pd.NA, pd.NA]
    assert get_link_pairs(filled).tolist() == [
        [0, 9], [1, 2], [1, 10], [2, 4], [9, 1], [10, 11], [11, 3],
    ]  # fmt: skip
    pd.testing.assert_frame_equal(filled.fill_gaps().points, filled.points)
    assert len(tracks.points) == 9


def test_ids_agree_with_networkx():
    tracks = fg.track_points(fg.simulate.dividing_cells(15, 40, missed=0.1).points).fill_gaps()
    graph = tracks.to_networkx()
    graph.remove_nodes_from([row for row, track_id in graph.nodes("track_id") if track_id < 0])

    def group_rows(column):
        groups = tracks.points.groupby(column)
        return {frozenset(group.index) for group_id, group in groups if group_id >= 0}

    def find_components():
        return set(map(frozenset, nx.weakly_connected_components(graph)))

    assert find_components() == group_rows("lineage_id")
    mothers = [node for node, degree in graph.out_degree if degree == 2]
    assert sorted(tracks.divisions.mother) == mothers != []
    graph.remove_edges_from(list(graph.out_edges(mothers)))
    assert find_components() == group_rows("track_id")


def test_a_provider_may_list_only_the_selected_nodes():
    class SelectedNodesProvider(DivisionProvider):
        def graph(self):
            return replace_fields(super().graph(), potential=[-9, 2, 2, 2, 2, -1, -1, -1, -1])

        def points(self, solution):
            return self.table.iloc[solution.nodes]

    tracks = fg.track(SelectedNodesProvider())
    assert tracks.points.frame.tolist() == [30, 40, 60, 50]
    assert get_link_pairs(tracks).tolist() == [[0, 1], [0, 2], [1, 3]]


class RefittingProvider(DivisionProvider):
    """Converges after `required_refits` refits, and reports the count in its points."""

    def __init__(self, required_refits, refit_count=0):
        self.required_refits, self.refit_count = required_refits, refit_count

    def refit(self, solution):
        assert solution.status == "optimal"
        if self.refit_count >= self.required_refits:
            return None
        return RefittingProvider(self.required_refits, self.refit_count + 1)

    def points(self, solution):
        return self.table.assign(refit_count=self.refit_count)


@pytest.mark.parametrize(("required_refits", "expected"), [(0, 0), (3, 3), (np.inf, 20)])
def test_refitting_stops_at_convergence_or_at_the_limit(required_refits, expected):
    assert fg.track(RefittingProvider(required_refits)).points.refit_count[0] == expected


def test_a_modified_model_converts_to_tracks_unless_it_is_infeasible():
    provider = DivisionProvider()
    model = fg.build_model(provider.graph())
    model.split[0].fix(0)
    tracks = fg.Tracks.from_solution(provider, fg.solve(model))
    assert get_link_pairs(tracks).tolist() == [[0, 1], [2, 4]]
    model.impossible = pyo.Constraint(expr=model.occupy[7] == 1)
    with pytest.raises(ValueError, match="infeasible"):
        fg.Tracks.from_solution(provider, fg.solve(model))


def test_an_invalid_provider_raises_a_specific_error():
    class TruncatingProvider(DivisionProvider):
        def points(self, solution):
            return self.table[:2]

    with pytest.raises(ValueError, match="gave 2 points"):
        fg.track(TruncatingProvider())
    with pytest.raises(TypeError, match="use track_points"):
        fg.track(DivisionProvider.table)


def test_gaps_are_interpolated_in_frames_without_selected_nodes():
    class AlternateFramesProvider:
        def graph(self):
            return fg.FlowGraph(range(5), [3, -9, 3, -9, 3], [[0, 2], [2, 4]], 0, -1, -1)

        def points(self, solution):
            return pd.DataFrame({"frame": 5.0 * solution.nodes, "y": 0, "x": 0})

    filled = fg.track(AlternateFramesProvider()).fill_gaps()
    assert filled.points.frame.tolist() == [0, 10, 20, 5, 15]
    assert len(filled.fill_gaps().points) == 5


def test_html_summaries_escape_text_and_show_the_status():
    tracks = fg.track_points(fg.simulate.dividing_cells(cells=5, frames=5).points)
    html = replace(tracks, record={"estimated": {"<b>": "<i>"}})._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<i>" not in html
    assert "optimal, proved" in html
    assert "optimal, proved" in tracks.solution._repr_html_()
