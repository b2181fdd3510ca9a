"""Train the default tip detector on simulated movies, or compare types of model for it.

python training/tips.py [--compare]
"""

import argparse
import warnings

import numpy as np
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

from flowgraph.io.weights import save_weights
from flowgraph.simulate import filament_movie, random_scene
from flowgraph.tips.mlp_detector import (
    FILE_KIND,
    FIRST_STAGE_KEY,
    HEATMAP_SIGMA_PIXELS,
    HIDDEN_LAYER_SIZES,
    SECOND_STAGE_KEY,
    WEIGHTS_PATH,
    TipNetwork,
    predict_heatmap,
    select_candidate_pixels,
)
from flowgraph.tips.preprocessing import (
    PATCH_FEATURE_COUNT,
    PATCH_SIDE_PIXELS,
    extract_patches,
    preprocess_frame,
)

FIRST_STAGE_SEEDS = range(3_000_000, 3_000_700)  # far from the seeds of tests and benchmarks
SECOND_STAGE_SEEDS = range(4_000_000, 4_012_000)
# The logarithm of an estimated filament width over the true one, which training imitates.
LOG_WIDTH_ERROR_MEAN = 0.05
LOG_WIDTH_ERROR_STD = 0.13
MIN_TARGET_VALUE = 1e-6  # smaller heatmap values are set to 0


def simulate_samples(seeds, first_stage=None):
    """Return patches and heatmap values: of all pixels with signal, or those that pass a stage."""
    patches, targets = [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        scene = random_scene(rng)
        movie = filament_movie(1, scene, seed=seed)
        width = scene.width * rng.lognormal(LOG_WIDTH_ERROR_MEAN, LOG_WIDTH_ERROR_STD)
        view = preprocess_frame(movie.images[0], TipNetwork.working_width / width)
        if first_stage is None:
            pixel = np.argwhere(view.visible)
        else:
            pixel = select_candidate_pixels(first_stage, view)
        tip_position = view.resampler.to_target(movie.points[["y", "x"]].to_numpy())
        distance, _ = KDTree(tip_position).query(pixel)
        target = np.exp(-0.5 * (distance / HEATMAP_SIGMA_PIXELS) ** 2)
        patches.append(extract_patches(view.image, pixel))
        targets.append(np.where(target > MIN_TARGET_VALUE, target, 0))
    return np.concatenate(patches, dtype=np.float32), np.concatenate(targets, dtype=np.float32)


def train_stage(stage_key, patches, targets, epoch_count):
    """Return the layers of a perceptron trained with cosine decay. `patches` is modified."""
    rng = np.random.default_rng(0)
    squares = patches.reshape(-1, PATCH_SIDE_PIXELS, PATCH_SIDE_PIXELS)
    model = MLPRegressor(
        loss="poisson",
        hidden_layer_sizes=HIDDEN_LAYER_SIZES[stage_key],
        alpha=1e-4,
        batch_size=1024,
        max_iter=1,
        warm_start=True,
        random_state=0,
    )
    for learning_rate in 2e-3 * np.cos(np.linspace(0, 1.45, epoch_count)) ** 2:
        for _ in range(2):  # two random transposes and flips reach all eight symmetries
            is_transposed, is_flipped = rng.random((2, len(squares))) < 0.5
            squares[is_transposed] = squares[is_transposed].swapaxes(1, 2)
            squares[is_flipped] = squares[is_flipped, ::-1]
        model.set_params(learning_rate_init=learning_rate)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(squares.reshape(-1, PATCH_FEATURE_COUNT), targets)
        sizes = model.hidden_layer_sizes
        print(f"{sizes} on {len(targets):,} patches: loss {model.loss_:.5f}", flush=True)
    return [np.vstack(layer) for layer in zip(model.coefs_, model.intercepts_, strict=True)]


def compare_models():
    """Print the held-out coefficient of determination of four regressors."""
    patches, targets = simulate_samples(FIRST_STAGE_SEEDS[:150])
    test_patches, test_targets = simulate_samples(FIRST_STAGE_SEEDS[-100:])
    models = [
        PoissonRegressor(alpha=1e-4),
        RandomForestRegressor(50, max_features=8, min_samples_leaf=3, n_jobs=-1),
        HistGradientBoostingRegressor(loss="poisson", max_iter=400, early_stopping=False),
    ]
    predictions = {
        type(model).__name__: model.fit(patches, targets).predict(test_patches) for model in models
    }
    layers = train_stage(SECOND_STAGE_KEY, patches, targets, epoch_count=8)
    predictions["MLPRegressor"] = predict_heatmap(layers, test_patches)
    for name, predicted in predictions.items():
        print(f"{name}: explains {r2_score(test_targets, predicted):.3f} of the held-out variance")


def train_detector():
    """Train both stages, and overwrite the shipped weights."""
    first_stage = train_stage(FIRST_STAGE_KEY, *simulate_samples(FIRST_STAGE_SEEDS), epoch_count=8)
    second_stage = train_stage(
        SECOND_STAGE_KEY, *simulate_samples(SECOND_STAGE_SEEDS, first_stage), epoch_count=12
    )
    arrays = {
        f"{stage_key}_{index}": layer.astype(np.float16)
        for stage_key, layers in ((FIRST_STAGE_KEY, first_stage), (SECOND_STAGE_KEY, second_stage))
        for index, layer in enumerate(layers)
    }
    save_weights(WEIGHTS_PATH, FILE_KIND, arrays, overwrite=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--compare", action="store_true")
    if parser.parse_args().compare:
        compare_models()
    else:
        train_detector()


if __name__ == "__main__":
    main()
