import numpy as np

from flowgraph.metrics import Agreement, score_links, score_matched_links


def test_score_links_matches_a_worked_example():
    truth = [[0, 1], [1, 2], [1, 3], [4, 5], [4, 6], [7, 8]]
    predicted = [[0, 1], [1, 2], [1, 3], [4, 5], [4, 8]]
    score = score_links(predicted, truth)
    assert score.links == Agreement(right=4, found=5, true=6)
    assert str(score.links) == "4 TP, 1 FP, 2 FN, F1 0.727"
    assert (score.links.errors, score.links.precision, score.links.recall) == (3, 0.8, 4 / 6)
    assert score.divisions == Agreement(right=1, found=2, true=2)
    assert score.divisions.f1 == 0.5


def test_empty_prediction_and_empty_truth_have_an_f1_of_one():
    assert score_links([], []).links.f1 == 1


def test_score_matched_links_accepts_an_int32_match():
    links = np.c_[:99, 1:100]
    match = np.arange(100, dtype=np.int32)
    assert score_matched_links(links, links, match) == Agreement(99, 99, 99)
