import numpy as np
import pandas as pd
import pytest

import flowgraph as fg

SIMULATION = fg.simulate.dividing_cells(60, 30, (400, 400), missed=0, false=0, seed=2)


@pytest.mark.parametrize("seed", range(4))
def test_entries_and_exits_are_not_mistaken_for_divisions(seed):
    simulation = fg.simulate.particles(100, 30, (350, 350), step=3, turnover=0.01, seed=seed)
    assert fg.track_points(simulation.points).divisions.empty


@pytest.mark.parametrize("missing", ["mother", "daughter_1"])
def test_divisions_are_found_across_a_missed_detection(missing):
    expected = fg.track_points(SIMULATION.points).divisions.query("2 < frame < 26")
    dropped_rows = np.r_[expected[missing], np.arange(0, len(SIMULATION.points), 31)]
    predicted = fg.track_points(SIMULATION.points.drop(index=dropped_rows)).divisions
    assert len(expected) > 15
    assert fg.metrics.score_events(predicted, expected, 10, early=2, late=2).recall > 0.85


def test_a_daughter_does_not_divide_within_the_minimum_interval():
    divisions = fg.track_points(SIMULATION.points).divisions.query("frame < 24").head(6)
    daughters = SIMULATION.points.iloc[divisions.daughter_1]
    # An unrelated object enters next to each daughter, at a typical sibling distance.
    decoys = [daughters.assign(frame=daughters.frame + k, y=daughters.y + 11) for k in range(1, 6)]
    tracks = fg.track_points(pd.concat([SIMULATION.points, *decoys]))
    daughter_tracks = np.r_[tracks.divisions.daughter_1_track, tracks.divisions.daughter_2_track]
    dividing_daughters = np.intersect1d(tracks.divisions.mother_track, daughter_tracks)
    assert tracks.points.track_id.value_counts()[dividing_daughters].min() > 4
