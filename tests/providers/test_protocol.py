"""A user's provider with every optional member that docs/architecture.md lists.

The expected values are those of version 0.1.0, whose providers must keep working.
"""

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from fixtures import get_link_set

# Cells A and B share a mask in frame 10. A divides after frame 30.
NODES = pd.DataFrame(
    [
        (0, 2, 1),  # 0: A
        (0, 8, 1),  # 1: B
        (10, 5, 2),  # 2: the shared mask
        (20, 2, 3),  # 3: A
        (20, 8, 3),  # 4: B
        (30, 2, 4),  # 5: A
        (30, 8, 4),  # 6: B
        (40, 1, 5),  # 7: the daughter that A moves to
        (40, 3, 5),  # 8: the daughter that is spawned, and linked only by `links`
        (40, 8, 9),  # 9: a false detection, which `refit` forbids
        (10, 4, 2),  # 10: A's part of the shared mask
        (10, 6, 2),  # 11: B's part
    ],
    columns=["frame", "y", "x"],
)
MOVES = [[0, 10], [1, 11], [10, 3], [11, 4], [0, 2], [2, 3], [3, 5], [4, 6], [5, 7], [6, 9]]
MOTHER, SPAWNED_DAUGHTER, FALSE_DETECTION = 5, 8, 9
EXPECTED_LINKS = {(0, 3), (1, 4), (3, 5), (4, 6), (5, 7), (5, 8)}
# The manual shows a calibration only as an attribute of a result.
CALIBRATION = fg.track_points(NODES[:2], spacing=(0.5, 0.5)).calibration


class Motion:
    def summary(self):
        return {"step": "1 pixel"}


class CompleteProvider:
    """Has every optional member. `points` lists all nodes, of which the last two are parts."""

    calibration = CALIBRATION
    frame_step = 10
    motion = Motion()
    cell_diameter = 3.0
    filament_width = 1.5
    shape = (41, 10, 10)
    wholes = np.array([2, 2])
    candidates = NODES
    merges = True

    def __init__(self, is_refitted=False):
        self.is_refitted = is_refitted

    def graph(self):
        nodes = np.arange(len(NODES))
        return fg.FlowGraph(
            frame=NODES.frame // self.frame_step,
            potential=np.where(self.is_refitted & (nodes == FALSE_DETECTION), -np.inf, 5),
            moves=MOVES,
            move_potential=0,
            enter=-2,
            exit=-2,
            spawn=np.where(nodes == SPAWNED_DAUGHTER, 0, -np.inf),
            conflicts=[[2, 10], [2, 11]],
        )

    def points(self, solution):
        return NODES

    def refit(self, solution):
        return type(self)(is_refitted=True) if FALSE_DETECTION in solution.nodes else None

    def links(self, solution):
        if SPAWNED_DAUGHTER in solution.spawns:
            return np.r_[solution.links, [[MOTHER, SPAWNED_DAUGHTER]]]
        return solution.links

    def arcs_around(self, nodes, links):
        """Offer the moves that swap A and B after frame 20, which the graph omits."""
        moves = np.array([[3, 6], [4, 5]])
        moves = moves[np.isin(moves, nodes).any(axis=1)]
        return {"move": (moves, np.full(len(moves), -1.0))}

    def label_images(self, points, out):
        out = np.zeros(self.shape, np.int32) if out is None else out
        for t in range(self.shape[0]):  # `out` may support only assignment of whole frames
            image = np.zeros(self.shape[1:], np.int32)
            cells = points[(points.frame == t) & (points.track_id >= 0)]
            image[*cells[["y", "x"]].to_numpy(int).T] = cells.track_id + 1
            out[t] = image
        return out


class SelectedNodesProvider(CompleteProvider):
    """`points` lists only the selected nodes, so saving needs `candidates`. There are no parts."""

    wholes = np.empty(0, int)

    def points(self, solution):
        return NODES.iloc[solution.nodes]


@pytest.fixture(scope="module")
def tracks():
    return fg.track(CompleteProvider())


def save_and_read(tracks, directory):
    tracks.save(directory / "tracks.h5", overwrite=True)
    return fg.read_tracks(directory / "tracks.h5")


def test_refit_and_links_determine_the_result(tracks):
    assert tracks.provider.is_refitted
    assert tracks.points.reason[FALSE_DETECTION] == "forbidden"
    assert get_link_set(tracks) == EXPECTED_LINKS
    assert tracks.divisions.mother.tolist() == [MOTHER]


def test_wholes_turn_parts_into_occlusions(tracks):
    assert tracks.points.track_id.tolist() == [0, 1, -1, 0, 1, 0, 1, 2, 3, -1]
    assert tracks.points.reason[2] == "shared"
    assert tracks.occlusions.drop(columns="lineage_id").to_dict("records") == [
        {"frame": 10, "y": 4, "x": 2, "mask": 2, "source": 0, "target": 3, "track_id": 0},
        {"frame": 10, "y": 6, "x": 2, "mask": 2, "source": 1, "target": 4, "track_id": 1},
    ]
    added = tracks.fill_gaps().points.query("filled")
    assert added[["frame", "y", "track_id"]].to_numpy().tolist() == [[10, 4, 0], [10, 6, 1]]


def test_estimates_and_units_are_recorded(tracks):
    estimates = {"cell diameter": "3 pixels", "filament width": "1.5 pixels", "step": "1 pixel"}
    assert tracks.record == {"estimated": estimates, "frame_step": 10}
    assert estimates.items() < tracks.summary().items()
    assert tracks.motion is CompleteProvider.motion
    assert tracks.calibration.spacing == (0.5, 0.5)


def test_label_images_and_shape_render_the_tracks(tracks, tmp_path):
    labels = tracks.label_images()
    assert labels.shape == CompleteProvider.shape
    assert labels[30, [2, 8], 4].tolist() == [1, 2]
    out = np.zeros_like(labels)
    assert tracks.correct().label_images(out) is out
    assert (out == labels).all()
    tracks.save(tmp_path / "masks", "challenge")
    assert len(list((tmp_path / "masks").glob("*.tif"))) == CompleteProvider.shape[0]


def test_a_correction_uses_the_candidates_of_arcs_around(tracks):
    corrected = tracks.correct(require=[(3, 6)])
    assert get_link_set(corrected) == EXPECTED_LINKS - {(3, 5), (4, 6)} | {(3, 6), (4, 5)}
    assert corrected.provider.cell_diameter == 3.0


def test_corrections_apply_across_the_shared_mask(tracks):
    assert get_link_set(tracks.correct(require=[(0, 3)])) == EXPECTED_LINKS
    assert get_link_set(tracks.correct(forbid=[(1, 4)])) == EXPECTED_LINKS - {(1, 4)}
    assert tracks.correct(forbid=[2]).occlusions.empty


def test_merges_determines_whether_a_correction_may_require_a_merge(tracks):
    class ProviderWithoutMerges(CompleteProvider):
        merges = False

    merge_links = [(3, 5), (4, 5)]
    assert tracks.correct(merge_links).merges.child.tolist() == [5]
    with pytest.raises(ValueError, match="too many links lead into one detection"):
        fg.track(ProviderWithoutMerges()).correct(merge_links)


def test_saved_tracks_retain_parts_for_corrections(tracks, tmp_path):
    stored = save_and_read(tracks, tmp_path)
    for name in "points", "links", "occlusions":
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(tracks, name))
    assert stored.nodes.to_dict("list") == {"y": [4, 6], "x": [2, 2], "mask": [2, 2]}
    assert stored.calibration == tracks.calibration
    assert tracks.record.items() <= stored.record.items()
    corrected = stored.correct(forbid=[(1, 4)])
    # A file has no provider, so the link that only `links` adds is lost.
    assert get_link_set(corrected) == EXPECTED_LINKS - {(1, 4), (MOTHER, SPAWNED_DAUGHTER)}


def test_candidates_let_saved_tracks_select_other_nodes(tmp_path):
    tracks = fg.track(SelectedNodesProvider())
    assert tracks.points.query("frame == 10").y.tolist() == [4, 6]
    stored = save_and_read(tracks, tmp_path)
    pd.testing.assert_frame_equal(stored.nodes, NODES)
    corrected = stored.correct(forbid=stored.points.query("frame == 10").index)
    assert corrected.points.query("frame == 10").y.tolist() == [5]
    pd.testing.assert_frame_equal(save_and_read(corrected, tmp_path).nodes, NODES)
