import numpy as np
import pandas as pd
import pytest
from laptrack import LapTrack

import flowgraph as fg
from flowgraph._utils import assignment


def compute_laptrack_links(points, max_step, max_gap, gap_distance, split_distance, merge_distance):
    rows = [np.flatnonzero(points.frame == frame) for frame in range(points.frame.max() + 1)]
    position = points.drop(columns="frame").to_numpy()
    lineage_graph = LapTrack(
        cutoff=max_step**2,
        gap_closing_max_frame_count=max_gap + 1,
        gap_closing_cutoff=gap_distance**2 or False,
        splitting_cutoff=split_distance**2 or False,
        merging_cutoff=merge_distance**2 or False,
    ).predict([position[frame_rows] for frame_rows in rows])
    return sorted([rows[frame][index] for frame, index in edge] for edge in lineage_graph.edges)


@pytest.mark.parametrize("seed", range(24))
def test_links_equal_those_of_laptrack(seed, monkeypatch):
    monkeypatch.setattr(assignment, "BATCH_EDGE_COUNT", 50)
    rng = np.random.default_rng(seed)
    shape = (150, 150) if seed % 3 else (60, 70, 70)
    points = fg.simulate.dividing_cells(30, 12, shape, step=4, missed=0.1, false=0.1, seed=seed)[0]
    points = points[points.frame != 5 + seed % 12].reset_index(drop=True)
    settings = {
        "max_step": rng.uniform(6, 25),
        "max_gap": int(rng.integers(0, 4)),
        "gap_distance": rng.uniform(8, 30) * (seed % 8 > 0),
        "split_distance": rng.uniform(8, 30) * (seed % 2),
        "merge_distance": rng.uniform(8, 30) * (seed % 4 > 1),
    }
    links = fg.track_lap(points, **settings).links
    assert links.to_numpy().tolist() == compute_laptrack_links(points, **settings)


def test_a_merge_ends_both_tracks_and_joins_their_lineages():
    rows = [(0, 0, 0), (0, 0, 7), (1, 0, 1), (1, 0, 6), (2, 0, 3), (3, 0, 3)]
    tracks = fg.track_lap(pd.DataFrame(rows, columns=["frame", "y", "x"]), 2.5, merge_distance=4)
    assert tracks.points.track_id.tolist() == [0, 1, 0, 1, 2, 2]
    assert tracks.points.lineage_id.tolist() == [0] * 6
    assert tracks.solution is None


@pytest.mark.parametrize(
    ("frames", "expected"), [([], []), ([4], [0]), ([0, 1, 3, 6], [0, 0, 0, 1])]
)
def test_stationary_and_empty_inputs(frames, expected):
    tracks = fg.track_lap(pd.DataFrame({"frame": frames, "y": 1.0, "x": 1.0}), 5)
    assert tracks.points.track_id.tolist() == expected
