import re
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

import flowgraph as fg
from flowgraph.metrics import score_points
from flowgraph.simulate import PAPER_SCENE, filament_movie
from flowgraph.tips import Skeleton, TipForest, detect_tips
from flowgraph.tips.preprocessing import augment_patches, extract_patches
from flowgraph.tips.training import build_training_set, create_forest

TRAINING_MOVIE = filament_movie(3, seed=1)
TEST_MOVIE = filament_movie(3, seed=2)
# Points near the middle of each filament serve as negative annotations.
NEGATIVE_POSITIONS = TRAINING_MOVIE.centrelines[0, :, 80:180:20].reshape(-1, 2).clip(0, 191)
NEGATIVES = pd.DataFrame(NEGATIVE_POSITIONS, columns=["y", "x"]).assign(frame=0)


@pytest.fixture(scope="module")
def forest():
    return TipForest.fit(TRAINING_MOVIE.images, TRAINING_MOVIE.points, NEGATIVES)


def test_patches_follow_equations_1_and_2():
    image = np.random.default_rng(0).random((20, 30), np.float32)
    pixels = image[2:11, 13:22].ravel(order="F")
    (patch,) = extract_patches(image, np.array([[6, 17]]))
    assert patch == pytest.approx((pixels - pixels.mean()) / pixels.std(ddof=1), abs=1e-5)
    assert not extract_patches(np.ones((9, 9), np.float32), np.array([[0, 4]])).any()


def test_augmentation_maps_a_pixel_to_its_eight_symmetric_positions():
    variants = augment_patches(np.eye(81)[[1]]).reshape(8, 9, 9)
    expected = {(0, 1), (1, 0), (0, 7), (7, 0), (8, 1), (1, 8), (7, 8), (8, 7)}
    assert set(map(tuple, np.argwhere(variants)[:, 1:].tolist())) == expected


def test_forest_probability_matches_scikit_learn():
    patches, is_tip, _ = build_training_set(
        TRAINING_MOVIE.images, TRAINING_MOVIE.points, NEGATIVES, 3
    )
    assert is_tip.sum() == 8 * len(TRAINING_MOVIE.points)
    assert (~is_tip).sum() == 8 * 50 + 1000  # annotated and random negatives
    reference = create_forest().fit(patches[::2], is_tip[::2])
    actual = TipForest.from_sklearn(reference).probability(patches[1::2])
    assert actual == pytest.approx(reference.predict_proba(patches[1::2])[:, 1])


def test_each_detector_finds_the_tips_of_a_held_out_movie(forest):
    for detector in None, forest, Skeleton():
        assert (
            score_points(detect_tips(TEST_MOVIE.images, detector=detector), TEST_MOVIE.points, 3).f1
            > 0.7
        )


def test_cross_validation_scores_each_setting():
    roc_areas = fg.tips.cross_validate(
        TRAINING_MOVIE.images, TRAINING_MOVIE.points, NEGATIVES, features_per_split=(1, 8)
    )
    assert roc_areas.index.tolist() == [1, 8]
    assert roc_areas.between(0.9, 1, inclusive="left").all()


def test_saved_forest_gives_identical_detections(forest, tmp_path):
    forest.save(tmp_path / "forest.h5")
    loaded = TipForest.load(tmp_path / "forest.h5")
    expected = detect_tips(TEST_MOVIE.images, detector=forest)
    pd.testing.assert_frame_equal(detect_tips(TEST_MOVIE.images, detector=loaded), expected)
    with pytest.raises(FileExistsError):
        forest.save(tmp_path / "forest.h5")


@pytest.mark.parametrize(
    ("name", "value"), [("children", 0), ("children", 1e6), ("feature", 81), ("roots", -2)]
)
def test_load_rejects_a_corrupt_forest(forest, tmp_path, name, value):
    forest.save(tmp_path / "forest.h5")
    with h5py.File(tmp_path / "forest.h5", "r+") as file:
        file[name][0] = value
    with pytest.raises(ValueError, match="do not form trees"):
        TipForest.load(tmp_path / "forest.h5")


@pytest.mark.parametrize(
    ("tips", "negatives", "message"),
    [
        (TRAINING_MOVIE.points, NEGATIVES[:0], "others is empty"),
        (TRAINING_MOVIE.points[:0], NEGATIVES, "tips is empty"),
        (TRAINING_MOVIE.points, NEGATIVES.assign(x=500), "row 0 of others"),
        (TRAINING_MOVIE.points.assign(frame=3), NEGATIVES, "lies outside the movie"),
    ],
)
def test_fit_rejects_invalid_annotations(tips, negatives, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        TipForest.fit(TRAINING_MOVIE.images, tips, negatives)


def test_simulated_tips_have_the_requested_speed_and_rings_have_no_tips():
    movie = filament_movie(60, replace(PAPER_SCENE, wiggle=0), speed=0.5)
    source, target = movie.points[["y", "x"]].to_numpy()[movie.links.to_numpy().T]
    assert (target - source).std() == pytest.approx(0.35, rel=0.1)
    assert filament_movie(2, replace(PAPER_SCENE, rings=1)).points.empty
