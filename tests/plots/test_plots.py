import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import flowgraph as fg
from fixtures import get_link_pairs, render_masks
from flowgraph.metrics import Agreement
from flowgraph.motility import median_speeds, track_speeds
from graphs import build_division_graph

SIMULATION = fg.simulate.dividing_cells(12, 12, (130, 130), division_rate=0.04, seed=3)
LABELS = render_masks(SIMULATION.points, (130, 130), 5)


@pytest.fixture(scope="module")
def tracks():
    return fg.track_points(SIMULATION.points)


@pytest.fixture
def axes():
    """Yield empty axes. Render them after the test, because Matplotlib defers most errors."""
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


def count_segments(axes):
    return sum(np.isfinite(line.get_xdata()).sum() for line in axes.lines) / 2


def simulate_speeds(step_std):
    """Return the speeds of 60 one-dimensional random walks of 80 frames."""
    x = np.random.default_rng(0).normal(0, step_std, (60, 80)).cumsum(axis=1)
    track_id, frame = np.indices(x.shape).reshape(2, -1)
    points = pd.DataFrame({"frame": frame, "y": 0.0, "x": x.ravel(), "track_id": track_id})
    return track_speeds(fg.Tracks(points, None))


def test_draw_tracks_draws_every_link(axes, tracks):
    fg.plots.draw_tracks(axes, tracks)
    assert count_segments(axes) == len(tracks.links)


def test_draw_tracks_draws_only_the_tail_of_a_frame(axes, tracks):
    fg.plots.draw_tracks(axes, tracks, LABELS, frame=9, tail=1)
    assert count_segments(axes) == tracks.links.target.map(tracks.points.frame).eq(9).sum()


def test_animate_writes_one_image_per_frame(tracks, tmp_path):
    fg.plots.animate(Figure((2, 2)), tracks, LABELS).save(tmp_path / "tracks.gif", "pillow")
    with Image.open(tmp_path / "tracks.gif") as gif:
        assert gif.n_frames == 12


def test_draw_lineages_draws_one_segment_per_track_and_two_per_division(axes, tracks):
    fg.plots.draw_lineages(axes, tracks, range(tracks.points.lineage_id.max() + 1))
    track_count = tracks.points.track_id.max() + 1
    assert len(axes.collections[0].get_segments()) == track_count + 2 * len(tracks.divisions)


def test_draw_graph_lists_the_selected_variable_types(axes):
    fg.plots.draw_graph(axes, fg.solve(build_division_graph()))
    _, labels = axes.get_legend_handles_labels()
    assert labels == ["move", "split", "enter", "exit"]


def test_draw_potentials_draws_every_node_of_the_frame(axes, tracks):
    fg.plots.draw_potentials(axes, tracks, 3, LABELS)
    assert len(axes.collections[0].get_array()) == tracks.points.frame.eq(3).sum()


def test_draw_doubts_starts_with_the_link_of_lowest_confidence(tracks):
    figure = Figure()
    fg.plots.draw_doubts(figure, tracks, LABELS, count=4)
    source, target = get_link_pairs(tracks)[tracks.links.confidence.idxmin()]
    assert figure.subfigs[0].get_suptitle().startswith(f"{source} to {target}")


def test_draw_doubts_shows_each_filled_gap_once_between_its_detections():
    # Both links skip two frames. The second is interpolated in frame 3, beside row 1.
    points = pd.DataFrame({"frame": [0, 3, 1, 4], "y": [0.0, 0, 1, 1], "x": [0.0, 3, 1, 4]})
    links = pd.DataFrame({"source": [2, 0], "target": [3, 1], "confidence": [0.9, 0.5]})
    figure = Figure()
    fg.plots.draw_doubts(figure, fg.Tracks(points, links).fill_gaps())
    assert [panel.get_suptitle() for panel in figure.subfigs] == ["0 to 1: 50%", "2 to 3: 90%"]
    gap_axes = figure.subfigs[0].axes
    assert [axes.get_xlabel() for axes in gap_axes] == ["frame 0", "frame 3"]
    assert [[text.get_text() for text in axes.texts] for axes in gap_axes] == [["0"], ["1"]]


def test_draw_tips_separates_detected_from_interpolated_points(axes):
    points = pd.DataFrame(
        [(0, 1, 1, 0, False), (0, 1, 2, 1, True), (0, 1, 3, -1, False), (1, 1, 4, 0, False)],
        columns=["frame", "y", "x", "track_id", "filled"],
    )
    fg.plots.draw_tips(axes, np.zeros((8, 8)), points, frame=0)
    assert [line.get_xdata().tolist() for line in axes.lines] == [[1], [2]]


def test_draw_roc_plots_recall_against_false_positives(axes):
    classifier = [Agreement(right=2, found=3, true=10), Agreement(right=8, found=28, true=10)]
    fg.plots.draw_roc(axes, classifier, {"flow": Agreement(right=9, found=11, true=10)})
    curve, operating_point = (line.get_xydata().tolist() for line in axes.lines)
    assert curve == [[1, 0.2], [20, 0.8]]
    assert operating_point == [[2, 0.9]]


def test_speed_histograms_are_normalized(axes):
    fg.plots.draw_speed_histograms(axes, {0: simulate_speeds(1), 30: simulate_speeds(0.5)})
    assert [stairs.get_data().values.sum() for stairs in axes.patches] == pytest.approx([1, 1])


def test_draw_median_speeds_plots_one_median_per_movie(axes):
    medians = median_speeds({0: simulate_speeds(1), 30: simulate_speeds(0.5)})
    fg.plots.draw_median_speeds(axes, {"cell": medians})
    # The mean absolute value of a normal variable is 0.8 standard deviations.
    assert axes.lines[0].get_ydata() == pytest.approx([0.8, 0.4], rel=0.05)
