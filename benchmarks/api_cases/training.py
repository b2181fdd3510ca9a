"""Cases for training on a user's annotations, and for the simulators."""

from functools import partial

import numpy as np
from skimage import feature, future
from sklearn.ensemble import RandomForestClassifier

import flowgraph as fg
from api_cases.inputs import SEED, compute_simulation_size, get_cell_movie, get_filament_movie
from api_cases.registry import Calls, register_case
from flowgraph import simulate
from flowgraph.tips.training import build_training_set, create_forest
from flowgraph.tips.width import WORKING_WIDTH_PIXELS
from image_baselines import CELL_DIAMETER_PIXELS
from tip_data import ANNOTATION_COUNT, TipAnnotations

ANNOTATED_ROW_STEP = 32  # the pixel classifier's annotations are horizontal lines
BACKGROUND_LABEL = 1
FOREGROUND_LABEL = 2


def sample_tip_annotations(size):
    """Sample true tips, and shift each by 5 pixels, within the image, to get a negative."""
    movie = get_filament_movie(size)
    tips = movie.points.sample(max(round(ANNOTATION_COUNT * size), 10), random_state=SEED)
    return TipAnnotations(movie.images, tips, tips.assign(x=(tips.x + 5) % 190))


@register_case("PixelClassifier.fit", "scikit-image's trainable segmenter")
def prepare_fit_pixel_classifier(size, directory):
    movie = get_cell_movie(size)
    annotations = {}
    for frame in range(max(round(2 * size), 1)):
        labels = annotations[frame] = np.zeros(movie.masks.shape[1:], int)
        is_cell = movie.masks[frame, ::ANNOTATED_ROW_STEP] > 0
        labels[::ANNOTATED_ROW_STEP] = np.where(is_cell, FOREGROUND_LABEL, BACKGROUND_LABEL)

    def run_baseline():
        features = [feature.multiscale_basic_features(movie.images[frame]) for frame in annotations]
        forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, n_jobs=-1)
        future.fit_segmenter(np.array([*annotations.values()]), np.array(features), forest)

    fit = partial(fg.cells.PixelClassifier.fit, movie.images, annotations, CELL_DIAMETER_PIXELS)
    return Calls(fit, run_baseline)


@register_case("MitosisClassifier.fit")
def prepare_fit_mitosis_classifier(size, directory):
    movie = get_cell_movie(size)
    mothers = fg.metrics.mothers_of(movie)
    fit = partial(fg.cells.MitosisClassifier.fit, movie.images, mothers, CELL_DIAMETER_PIXELS)
    return Calls(fit)


@register_case("mitosis_responses")
def prepare_mitosis_responses(size, directory):
    images = get_cell_movie(size).images[: max(round(4 * size), 1)]
    provider = fg.CellProvider(images, CELL_DIAMETER_PIXELS)
    return Calls(partial(fg.cells.mitosis_responses, provider, [0]))


@register_case("TipForest.fit", "scikit-learn, excluding patch extraction")
def prepare_fit_tip_forest(size, directory):
    annotations = sample_tip_annotations(size)
    training_set = build_training_set(*annotations, WORKING_WIDTH_PIXELS)
    return Calls(
        partial(fg.tips.TipForest.fit, *annotations, WORKING_WIDTH_PIXELS),
        partial(create_forest().fit, training_set.patches, training_set.is_tip),
    )


@register_case("cross_validate, one setting")
def prepare_cross_validate(size, directory):
    annotations = sample_tip_annotations(size)
    return Calls(
        partial(fg.tips.cross_validate, *annotations, WORKING_WIDTH_PIXELS, features_per_split=[2])
    )


@register_case("dividing_cells, particles")
def prepare_point_simulators(size, directory):
    arguments = compute_simulation_size(size)
    return Calls(lambda: (simulate.dividing_cells(*arguments), simulate.particles(*arguments)))


@register_case("cell_movie, filament_movie")
def prepare_movie_simulators(size, directory):
    frame_count = max(round(10 * size), 2)

    def simulate_movies():
        cells = simulate.cell_movie(frame_count, (256, 256), cells=15)
        return cells, simulate.filament_movie(frame_count)

    return Calls(simulate_movies)


@register_case("render_masks")
def prepare_render_masks(size, directory):
    frame_count, shape = max(round(10 * size), 2), (512, 512)
    scene = simulate.dividing_cells(100, frame_count, shape, division_rate=0, seed=SEED)
    return Calls(partial(simulate.render_masks, scene, shape, CELL_DIAMETER_PIXELS / 2))


@register_case("corrupt_masks")
def prepare_corrupt_masks(size, directory):
    return Calls(partial(simulate.corrupt_masks, get_cell_movie(size).masks, seed=SEED))
