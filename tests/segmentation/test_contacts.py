"""Contacts between masks, and the partition of a mask."""

from itertools import groupby, pairwise

import numpy as np
import pytest
from scipy import ndimage

from flowgraph.segmentation.contacts import measure_contacts
from flowgraph.segmentation.hypotheses.partition import partition_masks
from flowgraph.segmentation.label_movie import LabelMovies
from flowgraph.segmentation.run_length import encode_runs


def measure(labels, spacing, image=None):
    area = np.bincount(labels.ravel())[1:]
    return measure_contacts(encode_runs(labels), area, labels.shape, np.array(spacing), image)


def test_a_boundary_has_its_length_and_intensity():
    labels = np.zeros((12, 30), int)
    labels[1:11, 1:10], labels[4:9, 10:19], labels[1:11, 22:] = 1, 2, 3
    contacts = measure(labels, [2.0, 1.0], image=np.indices(labels.shape)[1])
    assert contacts.pairs.tolist() == [[0, 1], [1, 2]]
    assert contacts.gap.tolist() == [0, 3]
    assert contacts.boundary_size[0] == 10
    assert contacts.boundary_intensity == pytest.approx([9.5, 20])


@pytest.mark.parametrize("spacing", [(1.0, 1.0), (2.5, 1.0, 1.0)])
def test_gaps_equal_those_of_a_scan_along_each_line(spacing):
    noise = np.random.default_rng(0).random((12, 30, 30)[-len(spacing) :])
    labels = ndimage.label(ndimage.gaussian_filter(noise, 0.8) > 0.58)[0]
    expected = {}
    for axis, size in enumerate(spacing):
        for line in np.moveaxis(labels, axis, -1).reshape(-1, labels.shape[axis]):
            segments = [list(group) for _, group in groupby(range(len(line)), line.__getitem__)]
            for first, second in pairwise(s for s in segments if line[s[0]]):
                pair = tuple(sorted(line[[first[0], second[0]]] - 1))
                gap = (second[0] - first[-1] - 1) * size
                if pair[0] != pair[1]:
                    expected[pair] = min(gap, expected.get(pair, np.inf))
    contacts = measure(labels, spacing)
    actual = dict(zip(map(tuple, contacts.pairs), contacts.gap, strict=True))
    assert len(actual) > 3
    assert actual == {pair: gap for pair, gap in expected.items() if gap <= contacts.gap.max()}


def test_a_partition_follows_physical_distances():
    labels = np.zeros((2, 6, 10), int)
    labels[1, 1:5, 1:9] = 7  # longer along x in pixels, and along y in physical units
    one = np.ones(1, int)
    parts = partition_masks(LabelMovies(labels), 0 * one, one, 7 * one, 2 * one, np.array([5, 1.0]))
    assert parts.area.tolist() == [16, 16]
    assert sorted(parts.centroid.tolist()) == [[1.5, 4.5], [3.5, 4.5]]
