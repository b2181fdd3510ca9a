import re

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import flowgraph as fg
from flowgraph.cells import MitosisClassifier, PixelClassifier
from flowgraph.metrics import mothers_of, score_responses, score_tracks
from flowgraph.simulate import cell_movie

TRAINING_MOVIE = cell_movie(25, (220, 220), 20, division_rate=0.03, seed=31)
TEST_MOVIE = cell_movie(25, (220, 220), 20, division_rate=0.03, seed=32)
ONES = np.ones((220, 220), int)


@pytest.fixture(scope="module")
def trained_classifier():
    return MitosisClassifier.fit(TRAINING_MOVIE.images, mothers_of(TRAINING_MOVIE), 20)


def test_default_and_trained_classifiers_rank_held_out_mothers_high(trained_classifier):
    for classifier, min_roc_area in (None, 0.85), (trained_classifier, 0.93):
        cells = fg.CellProvider(TEST_MOVIE.images, 20, mitosis=classifier).cell_detections
        is_mother = fg.metrics.match_points(cells.detections.table, mothers_of(TEST_MOVIE), 8) >= 0
        assert roc_auc_score(is_mother, cells.evidence.mitosis_log_odds) > min_roc_area


def test_classifier_alone_has_more_false_positives_than_tracking(trained_classifier):
    tracks = fg.track_cells(TEST_MOVIE.images, 20, mitosis=trained_classifier)
    tracked = score_tracks(tracks, TEST_MOVIE, 10, division_radius=20, late=0).divisions
    responses = fg.cells.mitosis_responses(tracks.provider, [-2, 99])
    assert set(responses.threshold) == {-2}
    baseline = score_responses(responses, mothers_of(TEST_MOVIE), 20)
    assert min(baseline.recall, tracked.recall) > 0.6
    assert baseline.found - baseline.right > 10 * (tracked.found - tracked.right + 1)


def test_mitosis_responses_accepts_a_corrected_provider():
    tracks = fg.track_cells(TEST_MOVIE.images[:4], 20)
    corrected = tracks.correct(forbid=tracks.links[:1])
    expected = fg.cells.mitosis_responses(tracks.provider, [-2])
    assert len(expected)
    pd.testing.assert_frame_equal(fg.cells.mitosis_responses(corrected.provider, [-2]), expected)


def test_mitosis_responses_rejects_other_providers():
    with pytest.raises(TypeError, match=r"must be a CellProvider.*not PointsProvider"):
        fg.cells.mitosis_responses(fg.PointsProvider(TEST_MOVIE.points.query("frame < 2")), [0])


def test_pixel_classifier_learns_which_objects_are_cells(tmp_path):
    """The target objects are bright, and lie among the dark cells that the default detects."""
    targets = cell_movie(25, (220, 220), 10, division_rate=0, seed=33)
    target_signal = ndimage.gaussian_filter((targets.masks > 0) * 1.0, (0, 1, 1))
    images = TEST_MOVIE.images + 2500 * target_signal
    strokes = {t: np.zeros((220, 220), int) for t in (0, 8)}
    for t, annotation in strokes.items():
        annotation[::12] = 1 + (targets.masks[t, ::12] > 0)
    PixelClassifier.fit(images, strokes, 20).save(tmp_path / "pixels.h5")
    default_score, trained_score = (
        score_tracks(fg.track_cells(images, 20, foreground=foreground), targets, 10).points
        for foreground in (None, PixelClassifier.load(tmp_path / "pixels.h5"))
    )
    assert trained_score.f1 > 0.8
    assert default_score.f1 < 0.6


def test_save_round_trips_and_overwrites_only_on_request(trained_classifier, tmp_path):
    path = tmp_path / "mitosis.h5"
    trained_classifier.save(path)
    with pytest.raises(FileExistsError):
        MitosisClassifier.default().save(path)
    loaded = MitosisClassifier.load(path)
    assert loaded.weights.tolist() == trained_classifier.weights.tolist()
    assert loaded.bias == trained_classifier.bias
    MitosisClassifier.default().save(path, overwrite=True)
    assert MitosisClassifier.load(path).bias == MitosisClassifier.default().bias
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        (np.zeros(3), {}, "must be finite numbers of shape (288,)"),
        (np.full(288, np.nan), {}, "must be finite"),
        (h5py.ExternalLink("other.h5", "weights"), {}, "'weights' points into another file"),
        (np.zeros(288), {"version": 2}, "format version 2"),
        (np.zeros(288), {"flowgraph": "pixel classifier"}, "it holds something else"),
    ],
)
def test_load_rejects_an_invalid_file(weights, attributes, message, tmp_path):
    MitosisClassifier.default().save(path := tmp_path / "mitosis.h5")
    with h5py.File(path, "a") as file:
        del file["weights"]
        file["weights"] = weights
        file.attrs.update(attributes)
    with pytest.raises(ValueError, match=re.escape(message)):
        MitosisClassifier.load(path)
    path.write_text("not HDF5")
    with pytest.raises(ValueError, match="cannot read a mitosis classifier"):
        MitosisClassifier.load(path)


@pytest.mark.parametrize(
    ("classifier_type", "annotations", "message"),
    [
        (MitosisClassifier, pd.DataFrame({"frame": [], "y": [], "x": []}), "mitoses is empty"),
        (MitosisClassifier, pd.DataFrame({"frame": [3, 25], "y": 5, "x": 5}), "row 1 of mitoses"),
        (MitosisClassifier, pd.DataFrame({"frame": [3], "y": 5, "x": 220}), "outside the movie"),
        (PixelClassifier, {0: ONES}, "both background, with 1, and cells, with 2"),
        (PixelClassifier, {0: 3 * ONES}, "may hold only 0"),
        (PixelClassifier, {25: ONES}, "strokes[25], of shape (220, 220), is not a frame"),
        (PixelClassifier, ONES[None], "strokes has shape (1, 220, 220), which does not match"),
    ],
)
def test_fit_rejects_invalid_annotations(classifier_type, annotations, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        classifier_type.fit(TRAINING_MOVIE.images, annotations, 20)
