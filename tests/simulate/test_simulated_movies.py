from dataclasses import replace

import numpy as np
import pytest

from flowgraph.metrics import mothers_of
from flowgraph.simulate import PAPER_SCENE, cell_movie, filament_movie


def get_pixel_values(movie, points):
    return movie[points.frame, *points[["y", "x"]].round().to_numpy(int).T]


def subtract_background(images):
    return images - np.median(images, axis=(1, 2), keepdims=True)


def test_cell_images_and_masks_agree_with_the_ground_truth():
    movie = cell_movie(30, (200, 200), 20, division_rate=0.02, seed=1)
    contrast = subtract_background(movie.images)
    assert get_pixel_values(movie.masks, movie.points).all()
    assert np.median(get_pixel_values(contrast, movie.points)) < -300
    assert np.median(get_pixel_values(contrast, mothers_of(movie))) > 300
    entering = movie.points.drop(movie.links.target).query("frame > 0")
    leaving = movie.points.drop(movie.links.source).query("frame < 29")
    assert not entering.empty
    assert not leaving.empty


def test_filament_tips_are_the_bright_ends_of_the_centerlines():
    movie = filament_movie(5, replace(PAPER_SCENE, margin=0.3))
    ends = movie.centrelines[:, :, [0, -1]]
    np.testing.assert_array_equal(np.sort(movie.points.x), np.sort(ends[..., 1].ravel()))
    assert np.median(get_pixel_values(subtract_background(movie.images), movie.points)) > 300


@pytest.mark.parametrize(
    ("parameters", "tip_count"), [({}, 8), ({"rings": 1}, 0), ({"branches": 1}, 2 + 3)]
)
def test_only_free_filament_ends_are_tips(parameters, tip_count):
    scene = replace(PAPER_SCENE, filaments=4, margin=0.45, **parameters)
    assert len(filament_movie(1, scene).points) == tip_count


def test_filaments_are_stationary_at_speed_zero():
    centrelines = filament_movie(3, speed=0).centrelines
    np.testing.assert_array_equal(centrelines[0], centrelines[-1])
