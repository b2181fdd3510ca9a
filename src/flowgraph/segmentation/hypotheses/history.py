"""What a first tracking of the unrepaired masks shows about them."""

from dataclasses import dataclass

import numpy as np

from flowgraph._utils.indexing import find_largest_neighbors
from flowgraph._utils.statistics import estimate_median
from flowgraph.segmentation.contacts import compute_radius, compute_weighted_median
from flowgraph.segmentation.hypotheses.priors import HISTORY_PRIORS as PRIORS
from flowgraph.segmentation.region_properties import Regions
from flowgraph.tables.schema import get_axes

NORMAL_MEDIAN_DEVIATION = 0.6745  # the median absolute value of a standard normal variable
SIZE_DEGREES_OF_FREEDOM = 4  # of Student's t: a few cells have very unusual sizes


@dataclass(frozen=True, eq=False)
class MaskHistory:
    """N masks in D dimensions, and where each comes from and goes. Lengths are in units of spacing.

    Attributes
    ----------
    regions, spacing
        The masks, and the (D,) size of a pixel.
    links : (E, 2) int
        The rows that the first tracking links.
    frame, area, position, covariance
        Those of `regions`, as arrays. `area` is in pixels.
    typical_area, typical_radius
        Of the mask that holds the median foreground pixel.
    size : (N,) float
        The log of `area` over `typical_area`.
    unclipped_size : (N,) float
        The same, assuming that the border along y or x hides half of a small mask that reaches it.
    size_std
        A robust standard deviation of `size`.
    successor, predecessor : (N,) int
        The mask that holds this one's pixels in the next or the previous frame, or -1. Unlike in
        `links`, several masks can have the same one.
    relative_boundary : (K,) float
        The size of each contact's boundary, in cross-sections of its smaller mask.
    log_coincidence
        0 in most movies. In packed tissue with unstable areas, the log of how much more often
        neighbours match a mask's area by chance.
    """

    regions: Regions
    spacing: np.ndarray
    links: np.ndarray
    frame: np.ndarray
    area: np.ndarray
    position: np.ndarray
    covariance: np.ndarray
    typical_area: float
    typical_radius: float
    size: np.ndarray
    unclipped_size: np.ndarray
    size_std: float
    successor: np.ndarray
    predecessor: np.ndarray
    relative_boundary: np.ndarray
    log_coincidence: float

    @classmethod
    def from_links(
        cls, regions: Regions, shape: tuple[int, ...], spacing: np.ndarray, links: np.ndarray
    ) -> MaskHistory:
        """Follow at least one of the `regions` of a movie of `shape` along the (E, 2) `links`."""
        table, ndim = regions.table, len(spacing)
        frame, area = table["frame"].to_numpy(), table["area"].to_numpy(float)
        typical_area = compute_weighted_median(area, area)
        size = np.log(area / typical_area)
        size_std = compute_weighted_median(np.abs(size), area) / NORMAL_MEDIAN_DEVIATION

        radius = compute_radius(area[regions.contacts.pairs].min(axis=1) * spacing.prod(), ndim)
        cross_section = 2 * radius if ndim == 2 else np.pi * radius**2
        relative_boundary = regions.contacts.boundary_size / cross_section
        touching_count = np.count_nonzero(relative_boundary > PRIORS.min_touching_boundary)
        size_change = estimate_median(np.abs(size[links[:, 0]] - size[links[:, 1]]))
        coincidence = size_change * touching_count / (len(area) + PRIORS.density_pseudocount)

        centroid = table[["y", "x"]].to_numpy()
        semi_axes = 2 * np.sqrt(regions.covariance.diagonal(axis1=1, axis2=2)[:, -2:])
        border_distance = np.minimum(centroid, np.subtract(shape[-2:], 1) - centroid) + 0.5
        is_clipped = (border_distance < semi_axes).any(axis=1)

        overlap = regions.overlap.tocoo()
        overlap_pairs = np.column_stack(overlap.coords)
        successor, predecessor = (
            _find_continuations(links[:, order], overlap_pairs[:, order], overlap.data, frame, area)
            for order in ([0, 1], [1, 0])
        )
        return cls(
            regions,
            spacing,
            links,
            frame,
            area,
            position=table[get_axes(table)].to_numpy() * spacing,
            covariance=regions.covariance * np.outer(spacing, spacing),
            typical_area=typical_area,
            typical_radius=float(compute_radius(typical_area * spacing.prod(), ndim)),
            size=size,
            unclipped_size=np.where(
                is_clipped, np.minimum(size + np.log(2), size.clip(min=0)), size
            ),
            size_std=max(size_std, PRIORS.min_size_std),
            successor=successor,
            predecessor=predecessor,
            relative_boundary=relative_boundary,
            log_coincidence=float(np.log(max(coincidence / PRIORS.coincidence_threshold, 1))),
        )

    def compute_size_log_likelihood(self, size: np.ndarray) -> np.ndarray:
        """Return the log density of each `size` for one cell, relative to the typical size."""
        squared_deviation = (size / self.size_std) ** 2 / SIZE_DEGREES_OF_FREEDOM
        return -(SIZE_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_deviation)


def _find_continuations(
    links: np.ndarray,
    overlap_pairs: np.ndarray,
    overlap: np.ndarray,
    frame: np.ndarray,
    area: np.ndarray,
) -> np.ndarray:
    """Follow each mask by its link to the adjacent frame, else by overlap, else by its gap link."""
    is_covering = overlap > PRIORS.min_coverage * area[overlap_pairs[:, 0]]
    covering = find_largest_neighbors(overlap_pairs[is_covering], overlap[is_covering], len(area))
    linked = find_largest_neighbors(links, area[links[:, 1]], len(area))
    has_direct_link = (linked >= 0) & (np.abs(frame[linked] - frame) == 1)
    return np.where(has_direct_link | (covering < 0), linked, covering)
