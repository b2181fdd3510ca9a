import re
import weakref

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import flowgraph as fg
from flowgraph.cells.evidence import CellEvidence
from flowgraph.metrics import score_tracks
from flowgraph.providers.occupancy_grid import build_occupancy_graph
from flowgraph.simulate import FLUORESCENCE, PHASE_CONTRAST, cell_movie
from oracles import assert_feasible

MOVIE = cell_movie(20, (200, 240), 14, division_rate=0.025, seed=21)


def score_against_movie(tracks, movie=MOVIE, diameter=20):
    return score_tracks(tracks, movie, diameter / 2, division_radius=diameter)


@pytest.fixture(scope="module")
def tracks():
    return fg.track_cells(MOVIE.images, 20)


def render_discs(*frames, shape=(80, 120), radius=8):
    """Return a binary movie. Each of `frames` lists the (y, x) centres of its discs."""
    y, x = np.indices(shape)
    movie = np.zeros((len(frames), *shape), bool)
    for image, centers in zip(movie, frames, strict=True):
        for center_y, center_x in centers:
            image |= np.hypot(y - center_y, x - center_x) < radius
    return movie


@pytest.mark.parametrize("look", [PHASE_CONTRAST, FLUORESCENCE], ids=["phase", "fluorescence"])
@pytest.mark.parametrize("diameter", [11, 18, 32])
def test_raw_movies_are_tracked_with_default_settings(look, diameter):
    movie = cell_movie(
        24, (16 * diameter, 19 * diameter), 45, diameter=diameter, step=diameter / 10,
        division_rate=0.02, look=look, seed=22,
    )  # fmt: skip
    tracks = fg.track_cells(movie.images)
    assert tracks.provider.cell_diameter == pytest.approx(diameter, rel=0.25)
    result = score_against_movie(tracks, movie, diameter)
    assert result.links.f1 > 0.93
    assert result.divisions.true >= 5
    assert result.divisions.f1 > 0.65  # in dense clusters some daughters are occluded


@pytest.mark.parametrize("method", ["default", "published"])
def test_both_solvers_reach_the_same_objective(method):
    auto, highs = (
        fg.track_cells(MOVIE.images, 20, method=method, solver=solver).solution
        for solver in ("auto", "highs")
    )
    assert_feasible(auto)
    assert auto.objective == pytest.approx(highs.objective, abs=1e-6)
    assert auto.objective > 100


def test_published_potentials_are_the_log_odds_of_the_mean_occupancy():
    unused_fields = dict.fromkeys(CellEvidence._fields)
    evidence = CellEvidence(**unused_fields)._replace(
        frame=np.array([0, 1]),
        bin_index=np.array([0, 0]),
        occupancy=np.array([1, 0.8]),
        mitosis_log_odds=np.array([9, 2]),
    )
    graph = build_occupancy_graph(evidence, grid_shape=(3, 1, 2), divisions=True)
    odds = dict(zip(map(tuple, graph.moves.tolist()), np.exp(graph.move_potential), strict=True))
    assert [odds[0, 2], odds[0, 3], odds[1, 2], odds[1, 3]] == pytest.approx([9, 1, 2 / 3, 1 / 99])
    assert graph.spawn.tolist() == [-np.inf, -np.inf, 2, -np.inf, -np.inf, -np.inf]


def test_published_method_has_a_full_grid_and_assigns_mothers_after_solving():
    tracks = fg.track_cells(MOVIE.images, 20, method="published")
    solution = tracks.solution
    assert len(solution.graph.frame) == 20 * 10 * 12
    assert not solution.graph.potential.any()
    assert not len(solution.graph.splits)
    assert 0 < len(tracks.divisions) == len(tracks.links) - len(solution.moves)
    assert len(tracks.divisions) <= len(solution.spawns)
    assert set(tracks.points.y) <= set(np.arange(10) * 20 + 9.5)
    assert score_against_movie(tracks, diameter=40).points.recall > 0.7


@pytest.mark.parametrize("method", ["default", "published"])
def test_divisions_can_be_disabled(method):
    assert fg.track_cells(MOVIE.images, 20, method=method, divisions=False).divisions.empty


@pytest.mark.parametrize(
    "transform",
    [
        lambda images: images * 1e-9,
        lambda images: images + 1e9,
        lambda images: images.astype(">i4") - 20_000,
        list,
    ],
)
def test_tracking_is_invariant_to_gain_offset_and_dtype(tracks, transform):
    actual = fg.track_cells(transform(MOVIE.images), 20)
    pd.testing.assert_frame_equal(actual.points, tracks.points, atol=0.01)


def test_frames_are_read_one_at_a_time_and_few_stay_in_memory(tracks):
    class RecordingMovie:
        shape = MOVIE.images.shape

        def __init__(self):
            self.reads, self.references, self.max_live_count = [], [], 0

        def __getitem__(self, t):
            frame = MOVIE.images[t].copy()
            self.reads.append(t)
            self.references.append(weakref.ref(frame))
            live_count = sum(reference() is not None for reference in self.references)
            self.max_live_count = max(self.max_live_count, live_count)
            return frame

    movie = RecordingMovie()
    assert fg.track_cells(movie, 20).links.equals(tracks.links)
    assert set(movie.reads) == set(range(20))
    assert len(movie.reads) < 2 * 20
    assert movie.max_live_count <= 12


@pytest.mark.parametrize(
    "convert_masks",
    [
        lambda masks: masks,
        lambda masks: masks > 0,
        lambda masks: (masks > 0).astype(np.uint8) * 255,
        lambda masks: masks.astype(float) * 70_000,
        lambda masks: ndimage.gaussian_filter((masks > 0) * 0.9, (0, 1.5, 1.5)),
    ],
)
def test_masks_replace_the_foreground(convert_masks):
    blank_images = np.zeros_like(MOVIE.images)
    assert (
        score_against_movie(fg.track_cells(blank_images, masks=convert_masks(MOVIE.masks))).links.f1
        > 0.85
    )


def test_cell_missing_in_one_frame_keeps_its_track():
    movie = render_discs(*[[(40, 20 + 4 * t)] * (t != 5) for t in range(12)])
    points = fg.track_cells(movie, 16).points.sort_values("frame")
    assert points.track_id.tolist() == [0] * 12
    assert points.filled.tolist() == [t == 5 for t in range(12)]
    np.testing.assert_allclose(points[["y", "x"]], [(40, 20 + 4 * t) for t in range(12)], atol=2)


def test_cell_enters_and_leaves_at_the_border():
    movie = render_discs(*[[(20, 60), (55, -20 + 6 * t)] for t in range(28)])
    frame_ranges = fg.track_cells(movie, 16).points.groupby("track_id").frame.agg(["min", "max"])
    np.testing.assert_allclose(frame_ranges, [[0, 27], [4, 23]], atol=1)


def test_label_images_label_each_cell_by_its_track(tracks, tmp_path):
    labels = tracks.label_images()
    label_at_points = labels[
        tracks.points.frame, *tracks.points[["y", "x"]].round().to_numpy(int).T
    ]
    assert (label_at_points == tracks.points.track_id + 1).all()
    actual, expected = labels > 0, MOVIE.masks > 0
    assert (actual & expected).sum() / (actual | expected).sum() > 0.75
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        tracks.label_images(file.create_dataset("labels", labels.shape, np.uint16))
        assert (file["labels"][()] == labels).all()
    with pytest.raises(ValueError, match="must hold integers"):
        tracks.label_images(np.zeros(labels.shape, bool))
    with pytest.raises(ValueError, match="needs the tracked movie"):
        fg.track_points(MOVIE.points).label_images()


def test_label_images_retain_all_cells_that_share_a_pixel():
    provider = fg.CellProvider(cell_movie(1, (64, 64), cells=2).images, 20)
    points = pd.DataFrame({"frame": 0, "y": 30.0, "x": [30, 30.2, 31], "track_id": range(3)})
    assert np.unique(provider.label_images(points)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("diameter", [None, 12])
@pytest.mark.parametrize(
    "movie",
    [
        np.zeros((5, 64, 64), np.uint8),
        np.full((1, 13, 2), 7.0),
        np.zeros((0, 64, 64)),
        np.random.default_rng(0).poisson(100, (12, 150, 150)),
        np.random.default_rng(0).normal(np.linspace(0, 50, 150), 1, (12, 150, 150)),
        np.random.default_rng(0).poisson(0.2, (12, 150, 150)),
        np.random.default_rng(0).normal(-1, 2, (12, 150, 150)).clip(0),
    ],
    ids=["zeros", "tiny", "no frames", "noise", "uneven noise", "few photons", "clipped noise"],
)
def test_blank_movie_has_no_tracks(movie, diameter, method):
    tracks = fg.track_cells(movie, diameter, method=method)
    assert tracks.points.empty
    assert tracks.divisions.empty
    assert not tracks.label_images().any()


def test_single_frame_movie_returns_its_cells():
    assert len(fg.track_cells(render_discs([(20, 30), (50, 80)]), 16).points) == 2


ZEROS = np.zeros((3, 40, 50))
WITH_NAN = ZEROS.copy()
WITH_NAN[2, 7, 9] = np.nan
RAMP = np.arange(ZEROS.size).reshape(ZEROS.shape) % 256


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": ZEROS[0]}, "images must have axes (time, y, x), not shape (40, 50)"),
        ({"images": np.zeros((3, 40, 50, 3))}, "choose one channel"),
        ({"images": np.zeros((40, 50, 3))}, "looks like colour"),
        ({"images": "movie.tif"}, "an array or a sequence of frames, not str"),
        ({"images": [ZEROS[0], ZEROS[1, :5]]}, "images[1] has shape (5, 50)"),
        ({"images": ZEROS.astype(complex)}, "real numbers, not complex128"),
        ({"images": WITH_NAN}, "images[2, 7, 9] is nan"),
        ({"masks": WITH_NAN}, "masks[2, 7, 9] is nan"),
        ({"masks": ZEROS[:2]}, "masks has shape (2, 40, 50), which does not match (3, 40, 50)"),
        ({"masks": ZEROS + 1.5}, "probabilities from 0 to 1"),
        ({"masks": RAMP}, "give a probability map as floats"),
        ({"masks": 1 + (RAMP > 99)}, "the background must be 0"),
        ({"cell_diameter": 500}, "exceeds the frame shape"),
        ({"cell_diameter": 0}, "cell_diameter must be a positive number"),
        ({"cell_diameter": 0.02}, "it must be in pixels"),
        ({"method": "paper"}, "method must be 'default' or 'published'"),
        ({"mitosis": "model.h5"}, "mitosis must be a MitosisClassifier, not str"),
    ],
)
def test_invalid_input_is_rejected(arguments, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        fg.track_cells(**{"images": ZEROS} | arguments)


@pytest.mark.parametrize("margin", range(4))
def test_noise_at_the_border_gives_no_cells_for_any_frame_size(margin):
    movie = np.random.default_rng(0).normal(size=(12, 300 - 2 * margin, 300 - 2 * margin))
    movie[:, :80, :120] -= 5 * render_discs([(40, 60)], radius=10)
    assert fg.track_cells(movie, 20).points.track_id.tolist() == [0] * 12


def test_each_label_is_one_cell_regardless_of_size_and_neighbors():
    labels = np.kron(np.arange(1, 37).reshape(6, 6), np.ones((16, 16), int))
    labels[:48, :48], labels[80:, 16:], labels[2:9, 2:9] = 100, 101, 102
    tracks = fg.track_cells([labels * 0] * 6, masks=[labels] * 6)
    assert tracks.provider.cell_diameter == pytest.approx(18, abs=0.1)
    assert tracks.points.track_id.value_counts().tolist() == [6] * len(np.unique(labels))


def test_dim_colony_in_the_corner_of_a_large_frame_is_tracked():
    centers = [(15 + 22 * row, 15 + 25 * column) for row in range(3) for column in range(4)]
    photon_rate = np.full((6, 900, 900), 0.2)
    photon_rate[:, :80, :120] += 8 * render_discs(centers, radius=6)
    tracks = fg.track_cells(np.random.default_rng(0).poisson(photon_rate))
    assert tracks.provider.cell_diameter == pytest.approx(12, rel=0.3)
    assert tracks.points.track_id.value_counts().tolist() == [6] * 12
