import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import flowgraph as fg
from flowgraph.metrics import score_pairing, score_points
from flowgraph.simulate import PAPER_SCENE, filament_movie

SIMULATION = replace(PAPER_SCENE, shape=(128, 128), filaments=4, margin=0.2)
MOVIE = filament_movie(30, SIMULATION, seed=3)


def render_movie(*masks, noise_std=0.01):
    images = ndimage.gaussian_filter(np.array(masks, float), (0, 1.3, 1.3))
    return images + np.random.default_rng(0).normal(0, noise_std, images.shape)


def make_bar_mask(left=20, right=60, row=30):
    mask = np.zeros((64, 128), bool)
    mask[row, left : right + 1] = True
    return mask


def get_tracked_points(tracks):
    return tracks.points[tracks.points.track_id >= 0]


@pytest.mark.parametrize("settings", [{}, {"potentials": "log-odds"}, {"linker": "lap"}])
def test_simulated_tips_are_tracked(settings):
    tracks = fg.track_tips(MOVIE.images, **settings)
    assert score_pairing(tracks, MOVIE).total < 0.3
    assert score_points(get_tracked_points(tracks), MOVIE.points, 3).f1 > 0.9
    assert tracks.provider.filament_width == pytest.approx(SIMULATION.width, rel=0.2)


@pytest.mark.parametrize("potentials", ["unit", "log-odds"])
def test_both_solvers_reach_the_same_objective(potentials):
    provider = fg.TipProvider(MOVIE.images, potentials=potentials)
    auto, highs = (fg.track(provider, solver=solver).solution for solver in ("auto", "highs"))
    assert auto.objective == pytest.approx(highs.objective, abs=1e-6)
    assert (auto.graph.potential == 1).all() == (potentials == "unit")


def test_occluded_tip_is_interpolated_and_flagged():
    masks = [make_bar_mask(20 + t, 60 + t) for t in range(20)]
    masks[9] = masks[10] = np.zeros((64, 128))
    points = get_tracked_points(fg.track_tips(render_movie(*masks)))
    assert points.track_id.value_counts().tolist() == [20, 20]
    assert sorted(points.frame[points.filled]) == [9, 9, 10, 10]
    initial_x = np.sort((points.x - points.frame).to_numpy())
    assert np.abs(initial_x - np.repeat([20, 60], 20)).max() < 1
    assert np.abs(points.y - 30).max() < 0.5


@pytest.mark.parametrize("frame_count", [1, 2, 4])
def test_short_static_movie_has_tracks(frame_count):
    points = get_tracked_points(
        fg.track_tips(render_movie(*[make_bar_mask()] * frame_count, noise_std=0))
    )
    assert points.track_id.value_counts().tolist() == [frame_count] * 2


def test_rings_crossings_and_the_image_border_are_not_tips():
    y, x = np.indices((64, 128))
    mask = (np.abs(np.hypot(y - 30, x - 100) - 14) < 0.5) | make_bar_mask(0, 60) | (x == 35)
    points = get_tracked_points(fg.track_tips(render_movie(*[mask] * 10)))
    assert points[["y", "x"]].to_numpy() == pytest.approx(np.tile([30, 60], (10, 1)), abs=1)


@pytest.mark.parametrize(
    "transform", [lambda images: images * 1e-9, lambda images: 3.0 * images + 1e9, list]
)
def test_detection_is_invariant_to_gain_and_offset(transform):
    expected = fg.tips.detect_tips(MOVIE.images[:4])
    actual = fg.tips.detect_tips(transform(MOVIE.images[:4]))
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)


@pytest.mark.parametrize("zoom", [2, 5])
def test_wider_filaments_are_resampled(zoom):
    images = ndimage.zoom(
        MOVIE.images[:4] * 1.0, (1, zoom, zoom), order=1, grid_mode=True, mode="nearest"
    )
    provider = fg.TipProvider(images)
    assert provider.filament_width == pytest.approx(zoom * SIMULATION.width, rel=0.25)
    rescaled = provider.detections.eval(
        f"y = (y + 0.5) / {zoom} - 0.5\nx = (x + 0.5) / {zoom} - 0.5"
    )
    assert score_points(rescaled, MOVIE.points.query("frame < 4"), 2).f1 > 0.85


@pytest.mark.parametrize("settings", [{}, {"potentials": "log-odds"}, {"linker": "lap"}])
@pytest.mark.parametrize(
    "make_images",
    [
        lambda rng, shape: np.zeros(shape, np.uint8),
        lambda rng, shape: rng.normal(100, 5, shape),
        lambda rng, shape: rng.poisson(0.1, shape),
        lambda rng, shape: rng.random(shape) + np.linspace(0, 20, shape[2]),
        lambda rng, shape: ndimage.gaussian_filter(rng.random(shape), (0, 1, 1)),
        lambda rng, shape: rng.random((0, 20, 20)),
        lambda rng, shape: rng.random((5, 1, 1)),
    ],
)
def test_blank_or_pure_noise_movie_has_no_tracks(make_images, settings):
    images = make_images(np.random.default_rng(0), (20, 96, 96))
    assert get_tracked_points(fg.track_tips(images, **settings)).empty


@pytest.mark.parametrize(
    ("images", "settings", "message"),
    [
        (MOVIE.images[0], {}, "axes (time, y, x), not shape (128, 128)"),
        (np.where(np.arange(128) == 7, np.nan, MOVIE.images), {}, "pixels must not be NaN"),
        (MOVIE.images, {"filament_width": 0.3}, "it must be in pixels"),
        (MOVIE.images, {"potentials": "odds"}, "potentials must be 'unit' or 'log-odds'"),
        (MOVIE.images, {"linker": "LAP"}, "linker must be 'flow' or 'lap'"),
        (MOVIE.images, {"detector": "forest"}, "detector must be a trained TipForest"),
    ],
)
def test_invalid_input_is_rejected(images, settings, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        fg.track_tips(images, **settings)


def test_constant_padding_adds_no_tracks():
    images = fg.simulate.filament_movie(20).images + 100.0
    padded = np.pad(images, [(0, 0), (5, 0), (3, 4)])
    assert (
        fg.track_tips(padded).points.track_id.max()
        <= fg.track_tips(images).points.track_id.max() + 1
    )
