"""The probability that a selected node is the right segmentation of its pixels.

Belief propagation is not used for this choice: it multiplies the evidence of the many frames in
which one error persists, and becomes certain. The odds of an alternative are instead a calibrated
function of its prior log-odds.
"""

import numpy as np

from flowgraph.graph.solution import Solution
from flowgraph.tables.hypotheses import Hypotheses

# Both were chosen on the development movies.
SELECTION_LOG_ODDS = 1.8  # what being selected adds to a node, against each alternative
PRIOR_WEIGHT = 0.6  # the solver has already used the prior, so it counts less


def compute_node_confidence(solution: Solution, hypotheses: Hypotheses) -> np.ndarray:
    """Return (N,) probabilities, which are meaningful for the selected nodes.

    The alternatives of a node are to be debris, and each conflicting node that would change the
    number of objects and that no correction rules out.
    """
    graph, node_count = solution.graph, len(solution.graph.frame)
    is_selected, is_required = np.zeros((2, node_count + 1), bool)  # the last is for the padding
    is_selected[solution.nodes] = is_required[graph.required] = True
    is_possible = np.append(graph.potential > -np.inf, False)
    is_possible[graph.conflicts[is_required[graph.conflicts].any(axis=1)]] = False

    sets = graph.conflicts[solution.conflicts]
    set_index, column = np.nonzero(is_possible[sets] & ~is_selected[sets])
    pairs = [sets[is_selected[sets]][set_index], sets[set_index, column]]
    selected, rejected = np.unique(pairs, axis=1)
    # A union that only adds unused masks to an object leaves its links as they are.
    replaced_count = np.bincount(rejected, minlength=node_count)[rejected]
    is_relevant = (replaced_count > 1) | ~hypotheses.is_union[rejected]
    # So does removing debris from a union.
    is_relevant &= ~np.isfinite(hypotheses.debris_log_odds[rejected])
    is_relevant &= ~hypotheses.is_union[selected] | (
        hypotheses.source_rows[selected, 0] != rejected
    )

    # The parts of a mask are one alternative, whose log-odds they divide equally.
    prior, mask_row = hypotheses.prior_log_odds, hypotheses.source_rows[:, 0]
    part_count = np.bincount(mask_row[hypotheses.is_part], minlength=node_count)[mask_row]
    multiplicity = np.where(hypotheses.is_part, part_count, 1)[rejected]
    advantage = multiplicity * prior[rejected] - np.bincount(rejected, prior[selected])[rejected]
    odds = is_relevant * _compute_odds(advantage) / multiplicity
    total_odds = np.bincount(selected, odds, node_count) + _compute_odds(hypotheses.debris_log_odds)
    return np.where(is_required[:-1], 1.0, 1 / (1 + total_odds))


def _compute_odds(prior_log_odds: np.ndarray) -> np.ndarray:
    return np.exp(PRIOR_WEIGHT * prior_log_odds - SELECTION_LOG_ODDS)
