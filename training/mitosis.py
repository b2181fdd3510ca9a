"""Train the default mitosis classifier on simulated movies.

python training/mitosis.py
"""

import numpy as np

from flowgraph.cells.diameter import prepare_frames
from flowgraph.cells.mitosis_classifier import (
    WEIGHTS_PATH,
    MitosisClassifier,
    extract_training_features,
)
from flowgraph.metrics import mothers_of
from flowgraph.simulate import cell_movie, random_look

FIRST_SEED = 2_000_000  # far from the seeds of tests and benchmarks
MOVIE_COUNT = 400
NOMINAL_DIAMETER_PIXELS = 14
LOG2_DIAMETER_STD = 0.2  # of the true diameter around the nominal one, like an estimation error


def simulate_features(seed):
    """Return the features of the mothers and other cells of a movie, or None if none divides."""
    rng = np.random.default_rng(seed)
    movie = cell_movie(
        frames=6,
        shape=(168, 168),
        cells=rng.integers(10, 50),
        diameter=NOMINAL_DIAMETER_PIXELS * 2 ** rng.normal(0, LOG2_DIAMETER_STD),
        division_rate=0.03,
        look=random_look(rng),
        seed=seed,
    )
    mothers = mothers_of(movie)
    if not len(mothers):
        return None
    return extract_training_features(prepare_frames(movie.images, NOMINAL_DIAMETER_PIXELS), mothers)


def main():
    features = filter(None, map(simulate_features, range(FIRST_SEED, FIRST_SEED + MOVIE_COUNT)))
    mothers, others = map(np.concatenate, zip(*features, strict=True))
    print(f"{len(mothers):,} windows of mothers, {len(others):,} of other cells")
    MitosisClassifier.from_examples(mothers, others).save(WEIGHTS_PATH, overwrite=True)


if __name__ == "__main__":
    main()
