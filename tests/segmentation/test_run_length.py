"""Measurements on run-length encodings, compared with references that work on pixels."""

import numpy as np
import pandas as pd
import pytest
from skimage.measure import regionprops

from flowgraph.segmentation.run_length import (
    compute_moments,
    compute_overlaps,
    encode_runs,
    sum_intensities,
)

pytestmark = pytest.mark.parametrize("shape", [(9, 11), (4, 5, 6), (1, 7), (7, 1)])
LABEL_VALUES = [0, 0, 3, 7, 70]


def test_region_properties_match_scikit_image(shape):
    rng = np.random.default_rng(0)
    labels, image = rng.choice(LABEL_VALUES, shape), rng.random(shape)
    runs, regions = encode_runs(labels), regionprops(labels, image)
    area, centroid, covariance = compute_moments(runs, shape)
    assert runs.labels.tolist() == [region.label for region in regions]
    assert area.tolist() == [region.area for region in regions]
    np.testing.assert_allclose(centroid, [region.centroid for region in regions])
    mean_intensity = sum_intensities(runs, image) / area
    np.testing.assert_allclose(mean_intensity, [region.intensity_mean for region in regions], 1e-6)
    pixel_covariance = np.eye(len(shape)) / 12
    expected = [np.cov(region.coords.T, ddof=0) + pixel_covariance for region in regions]
    np.testing.assert_allclose(covariance, expected, atol=1e-9)


def test_overlaps_match_pixel_counts(shape):
    first, second = np.random.default_rng(0).choice(LABEL_VALUES, (2, *shape))
    first_runs, second_runs = encode_runs(first), encode_runs(second)
    first_index, second_index, pixel_count = compute_overlaps(first_runs, second_runs)
    label_pairs = zip(first_runs.labels[first_index], second_runs.labels[second_index], strict=True)
    pixels = pd.DataFrame({"first": first.ravel(), "second": second.ravel()})
    expected = pixels.query("first > 0 and second > 0").value_counts().to_dict()
    assert dict(zip(label_pairs, pixel_count, strict=True)) == expected
