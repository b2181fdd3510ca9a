"""Baseline pipelines for images, built from scikit-image and laptrack.

As a script, this is the baseline for the `flowgraph` commands. It saves the links with NumPy.
"""

import argparse
from types import SimpleNamespace

import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage
from skimage import feature, filters, measure, morphology, segmentation

from link_baselines import compute_centroids, link_with_laptrack

CELL_DIAMETER_PIXELS = 20  # of the cells of `cell_movie`
LAP_SETTINGS = {"max_step": 10, "gap_distance": 14, "split_distance": 14, "max_gap": 2}
WATERSHED_LAP_SETTINGS = {"max_step": 11, "gap_distance": 15, "split_distance": 12, "max_gap": 1}


def track_cells_with_watershed(images):
    """Segment dark cells by Otsu's threshold and a watershed, and link them with laptrack."""
    tables = []
    for frame, image in enumerate(images.astype(np.float32)):
        background = ndimage.uniform_filter(image, 3 * CELL_DIAMETER_PIXELS)
        contrast = background - filters.gaussian(image, 2)
        mask = contrast > filters.threshold_otsu(contrast)
        distance = ndimage.distance_transform_edt(mask)
        peaks = feature.peak_local_max(
            distance, CELL_DIAMETER_PIXELS // 3, threshold_abs=2, exclude_border=False
        )
        markers = np.zeros(mask.shape, int)
        markers[*peaks.T] = np.arange(len(peaks)) + 1
        labels = segmentation.watershed(-distance, markers, mask=mask)
        centroids = measure.regionprops_table(labels, properties=["centroid"])
        tables.append(pd.DataFrame(centroids).set_axis(["y", "x"], axis=1).assign(frame=frame))
    points = pd.concat(tables, ignore_index=True)
    return SimpleNamespace(points=points, links=link_with_laptrack(points, WATERSHED_LAP_SETTINGS))


def detect_skeleton_endpoints(images):
    """Threshold and thin each frame, and return the endpoints: the tip paper's baseline."""
    tables = []
    for frame, image in enumerate(images):
        ridges = ndimage.white_tophat(ndimage.median_filter(image, 3), footprint=morphology.disk(5))
        skeleton = morphology.thin(ridges > filters.threshold_otsu(ridges))
        pixel_count = ndimage.convolve(skeleton.astype(np.uint8), np.ones((3, 3), np.uint8))
        is_endpoint = skeleton & (pixel_count == 2)  # the pixel itself and one neighbour
        endpoints = pd.DataFrame(np.argwhere(is_endpoint), columns=["y", "x"])
        tables.append(endpoints.assign(frame=frame))
    return pd.concat(tables, ignore_index=True)


def run_pipeline(pipeline, input_path):
    """Return the links that `pipeline` finds in a CSV file of points, or in a TIFF movie."""
    if pipeline == "points":
        return link_with_laptrack(pd.read_csv(input_path), LAP_SETTINGS)
    movie = tifffile.imread(input_path)
    if pipeline == "cells":
        return track_cells_with_watershed(movie).links
    detect = compute_centroids if pipeline == "masks" else detect_skeleton_endpoints
    return link_with_laptrack(detect(movie), LAP_SETTINGS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", choices=["points", "masks", "cells", "tips"])
    parser.add_argument("input_path")
    parser.add_argument("output_path")
    arguments = parser.parse_args()
    np.save(arguments.output_path, run_pipeline(arguments.pipeline, arguments.input_path))
