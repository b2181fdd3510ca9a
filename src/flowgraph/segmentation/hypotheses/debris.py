"""Score debris: masks that stay far smaller than the movie's objects, and do not last."""

import numpy as np

from flowgraph._utils.components import label_components
from flowgraph._utils.indexing import find_largest_neighbors
from flowgraph._utils.logistic import LogisticModel
from flowgraph._utils.statistics import compute_squared_norm, estimate_median
from flowgraph.segmentation.contacts import compute_radius
from flowgraph.segmentation.hypotheses.history import MaskHistory
from flowgraph.segmentation.hypotheses.priors import DEBRIS_PRIORS as PRIORS

FIT_ROUNDS = 4  # calls of `LogisticModel.fit`, which takes a few bounded steps each time


def score_debris(history: MaskHistory) -> np.ndarray:
    """Return each mask's log-odds of being debris, or -inf if its track reaches a normal size.

    The log-odds is that of a track of this size being transient, in this movie. A dim cell with a
    small mask in some frames is therefore kept, and so is a population of small, lasting objects.
    """
    links, mask_count = _remove_chance_links(history), len(history.area)
    # At a division, the track continues in the larger daughter.
    successor = find_largest_neighbors(links, history.area[links[:, 1]], mask_count)
    track = label_components(links[successor[links[:, 0]] == links[:, 1]], mask_count)
    max_size = np.full(track.max() + 1, -np.inf)
    np.maximum.at(max_size, track, history.unclipped_size)
    length = np.bincount(track)
    is_transient = length <= PRIORS.max_transient_length
    is_at_movie_end = np.isin(history.frame, [history.frame.min(), history.frame.max()])
    is_censored = is_transient & (np.bincount(track, is_at_movie_end) > 0)

    covariates = np.c_[np.ones(len(length)), max_size.clip(PRIORS.min_size, 0)]
    weight = PRIORS.sample_weight * length * ~is_censored
    prior_mean = np.array([PRIORS.intercept, PRIORS.slope])
    prior_std = np.array([PRIORS.intercept_std, PRIORS.slope_std])
    model = LogisticModel(prior_mean)
    for _ in range(FIT_ROUNDS):
        model = model.fit(covariates, is_transient, prior_mean, prior_std, weight)
    log_odds = np.where(max_size < PRIORS.max_size, model.compute_log_odds(covariates), -np.inf)
    is_speck = max_size < min(PRIORS.speck_size, np.log(PRIORS.speck_pixels / history.typical_area))
    log_odds[is_speck] = log_odds[is_speck].clip(min=PRIORS.min_speck_log_odds)
    return log_odds[track]


def _remove_chance_links(history: MaskHistory) -> np.ndarray:
    """Return the links, without those between small masks that jump farther than objects do.

    Where debris is common, the first tracking chains unrelated pieces of it.
    """
    source, target = history.links.T
    squared_step = compute_squared_norm(history.position[target] - history.position[source])
    is_small = (history.size[history.links] < PRIORS.max_size).all(axis=1)
    max_step = PRIORS.max_step * np.sqrt(estimate_median(squared_step[~is_small]))
    max_step += 2 * compute_radius(
        history.area[source] * history.spacing.prod(), len(history.spacing)
    )
    return history.links[~is_small | (squared_step <= max_step**2)]
