"""Add persistent segmentation errors to a label movie: fragments, shared masks and debris.

Lengths are in units of the smallest side of a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flowgraph._utils.components import label_components
from flowgraph._utils.validation import (
    raise_if_invalid,
    validate_count,
    validate_integers,
    validate_positive,
)
from flowgraph.images.movie import Movie
from flowgraph.tables.detections import validate_spacing

FRAGMENT_AREA_FRACTION_RANGE = (0.15, 0.45)  # of the smaller side of a cut; below 0.5, so unequal
SECOND_CUT_PROBABILITY = 0.2  # cutting the larger fragment again gives three fragments
GAP_WIDTH_PROBABILITIES = (0.7, 0.2, 0.1)  # of 0, 1 and 2 background pixels between fragments
MAX_NEIGHBOR_DISTANCE_PIXELS = 3  # between pixel centres, so across two background pixels
MAX_DEBRIS_AREA_FRACTION = 0.1  # of the median area of the objects in the frame
MAX_MEAN_DEBRIS_DURATION_FRAMES = 2  # debris is more transient than the other errors
ADJACENT_DEBRIS_PROBABILITY = 0.8  # the rest is uniformly distributed over the background
DEBRIS_DISTANCE_RANGE_PIXELS = (0.5, 4.0)  # from the object's boundary: touching or detached
MAX_DEBRIS_PLACEMENT_ATTEMPTS = 20  # bounds the search in a frame with little background


@dataclass(frozen=True, eq=False)
class CorruptedMasks:
    """A label movie with segmentation errors, and their ground truth.

    Attributes
    ----------
    masks : (T, [Z,] Y, X) int32 array
        Label images. The N masks of a frame have the labels 1 to N, in random order.
    truth : DataFrame
        One row for each pair of a mask and a true object, sorted by `frame`, `label` and `track`.
        `label` is the value in `masks`, and `track` the value in the input, or 0 for debris. `kind`
        is "correct", "fragment", "shared" or "debris". `area` is the number of pixels of the mask
        that belong to the object, or all of them for debris.
    """

    masks: np.ndarray
    truth: pd.DataFrame


def corrupt_masks(
    labels: Any,
    *,
    cut: float = 0.03,
    shared: float = 0.3,
    debris: float = 0.03,
    duration: float = 4,
    spacing: Sequence[float] | None = None,
    seed: int = 0,
) -> CorruptedMasks:
    """Simulate the errors of an automatic segmentation.

    Errors persist in runs of consecutive frames. Their rates are the same in every frame,
    including the first and the last.

    Parameters
    ----------
    labels : (T, [Z,] Y, X) integer array
        The true label movie, with 0 for the background. Each other value identifies one track.
    cut : float
        The expected fraction of objects that are cut into two, or sometimes three, unequal
        fragments. The cutting planes move with the object, and some leave a gap of 1 or 2 pixels.
    shared : float
        The expected fraction of neighbouring pairs of uncut objects that are joined under one
        label. Neighbours touch, or have up to 2 background pixels between them, which stay
        background. Joining is transitive, so a mask can hold three or more objects.
    debris : float
        The expected number of false masks per object. Their areas range from one pixel to a tenth
        of the median object's. Most are beside an object and move with it.
    duration : float
        The mean of the geometric distribution of run lengths, in frames; at least 1. For debris
        the mean is at most 2. A run also ends with its track, or when its pair separates. A
        fraction above `duration / (duration + 1)` is only attainable with longer runs.
    spacing : sequence of float, optional
        The size of a pixel along (z), y and x. Only the ratios matter.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    CorruptedMasks
        The label movie as `masks`, and the origin of each mask as `truth`.

    Examples
    --------
    >>> import flowgraph as fg
    >>> scene = fg.simulate.dividing_cells(30, 20, (128, 128), missed=0, false=0)
    >>> labels = fg.simulate.render_masks(scene, (128, 128), radius=7).masks
    >>> corrupted = fg.simulate.corrupt_masks(labels, cut=0.1)
    >>> sorted(set(corrupted.truth["kind"]))
    ['correct', 'debris', 'fragment', 'shared']
    """
    movie = Movie(labels, "labels", allow_volumes=True)
    cut, shared = _validate_fraction("cut", cut), _validate_fraction("shared", shared)
    debris = validate_positive("debris", debris, allow_zero=True)
    if debris == np.inf:
        raise ValueError("debris must be finite, not inf")
    duration = validate_positive("duration", duration)
    if duration < 1:
        raise ValueError(f"duration must be 1 frame or more, not {duration}")
    pixel_size = validate_spacing(spacing, list("zyx"[1 - len(movie.shape) :]))
    pixel_size = pixel_size / pixel_size.min()
    # Separate generators keep the cuts the same when only `shared` or `debris` changes.
    rng = np.random.default_rng(validate_count("seed", seed))
    cut_rng, shared_rng, debris_rng = rng.spawn(3)
    cut_process = _CutProcess(cut, duration, pixel_size, cut_rng)
    shared_process = _ErrorRuns[tuple[int, int]](shared, duration, shared_rng)
    debris_process = _DebrisProcess(debris, duration, pixel_size, debris_rng)

    masks = np.zeros(movie.shape, np.int32)
    truth_rows = []
    for t in range(len(movie)):
        frame = validate_integers(f"labels[{t}]", movie[t])
        raise_if_invalid(f"labels[{t}]", frame, frame < 0, "it must be 0 or more")
        objects = _find_object_pixels(frame)
        fragments = cut_process.sample_fragments(objects)
        uncut = {track: pixels for track, pixels in objects.items() if track not in fragments}
        pairs = _find_neighbor_pairs(frame, pixel_size) if shared else []
        pairs = [(first, second) for first, second in pairs if first in uncut and second in uncut]

        frame_masks = _join_objects(uncut, shared_process.sample_active_keys(pairs))
        for track, parts in fragments.items():
            frame_masks += [_Mask("fragment", {track: pixels}) for pixels in parts]
        debris_masks = debris_process.sample_masks(objects, frame != 0)
        frame_masks += [_Mask("debris", {0: pixels}) for pixels in debris_masks]

        for label, index in enumerate(rng.permutation(len(frame_masks)), start=1):
            mask = frame_masks[index]
            for track, pixels in mask.pixels_by_track.items():
                masks[t, *pixels.T] = label
                truth_rows.append((t, label, track, mask.kind, len(pixels)))
    dtypes = {
        "frame": np.int64,
        "label": np.int64,
        "track": np.int64,
        "kind": str,
        "area": np.int64,
    }
    return CorruptedMasks(masks, pd.DataFrame(truth_rows, columns=list(dtypes)).astype(dtypes))


class _Mask(NamedTuple):
    """One output mask, with the (N, D) pixel indices that each track contributes to it."""

    kind: str
    pixels_by_track: dict[int, np.ndarray]


class _ErrorRuns[Key]:
    """A stationary two-state Markov chain for each key, which is active for `fraction` of the time.

    Active runs have a geometric length with mean `duration`, if `fraction` permits.
    """

    def __init__(self, fraction: float, duration: float, rng: np.random.Generator) -> None:
        self._fraction, self._rng = fraction, rng
        # In the stationary state, runs start as often as they end. Both transition probabilities
        # are proportional to `rate`, which is limited so that neither exceeds 1.
        rate = 1 / max(duration * (1 - fraction), fraction) if fraction < 1 else 1.0
        self._next_probability = {False: rate * fraction, True: 1 - rate * (1 - fraction)}
        self._was_active: dict[Key, bool] = {}

    def sample_active_keys(self, keys: list[Key]) -> list[Key]:
        """Advance by one frame. A key that the previous frame lacked starts a new chain."""
        probability = [
            self._next_probability[self._was_active[key]]
            if key in self._was_active
            else self._fraction
            for key in keys
        ]
        is_active = self._rng.random(len(keys)) < probability
        self._was_active = dict(zip(keys, is_active.tolist(), strict=True))
        return [key for key in keys if self._was_active[key]]


class _Plane(NamedTuple):
    """A cutting plane, defined relative to the object so that it follows motion and growth."""

    normal: np.ndarray  # (D,), in pixel index coordinates
    area_fraction: float  # on the smaller side
    gap_width: int  # in pixels, along the axis that is closest to `normal`


class _CutProcess:
    """Cuts objects into fragments, with constant planes during each run."""

    def __init__(
        self, fraction: float, duration: float, spacing: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._spacing, self._rng = spacing, rng
        self._runs = _ErrorRuns[int](fraction, duration, rng)
        self._planes: dict[int, list[_Plane]] = {}

    def sample_fragments(self, objects: dict[int, np.ndarray]) -> dict[int, list[np.ndarray]]:
        """Advance by one frame, and return the pixels of the fragments of each cut track."""
        candidates = [track for track, pixels in objects.items() if len(pixels) > 1]
        self._planes = {
            track: self._planes.get(track) or self._sample_planes()
            for track in self._runs.sample_active_keys(candidates)
        }
        fragments = {}
        for track, planes in self._planes.items():
            parts = [objects[track]]
            for plane in planes:
                parts += _cut_pixels(parts.pop(), plane)
            fragments[track] = parts
        return fragments

    def _sample_planes(self) -> list[_Plane]:
        rng = self._rng
        return [
            _Plane(
                # Scaling by the spacing makes the orientation uniform in physical space.
                normal=rng.normal(size=len(self._spacing)) * self._spacing,
                area_fraction=rng.uniform(*FRAGMENT_AREA_FRACTION_RANGE),
                gap_width=rng.choice(len(GAP_WIDTH_PROBABILITIES), p=GAP_WIDTH_PROBABILITIES),
            )
            for _ in range(2 if rng.random() < SECOND_CUT_PROBABILITY else 1)
        ]


def _cut_pixels(pixels: np.ndarray, plane: _Plane) -> list[np.ndarray]:
    """Return the smaller and the larger side of (N, D) `pixels`, or only `pixels` if N is 1."""
    if len(pixels) == 1:
        return [pixels]
    projection = pixels @ plane.normal / np.abs(plane.normal).max()
    order = np.argsort(projection)
    smaller, larger = np.split(order, [max(round(plane.area_fraction * len(pixels)), 1)])
    # Unlike the midpoint, this random position does not put pixels exactly on the edge of the gap.
    low, high = projection[smaller[-1]], projection[larger[0]]
    threshold = low + plane.area_fraction * (high - low)
    is_kept = np.abs(projection - threshold) >= plane.gap_width / 2
    if is_kept[smaller].any() and is_kept[larger].any():  # a gap must not erase a fragment
        smaller, larger = smaller[is_kept[smaller]], larger[is_kept[larger]]
    return [pixels[smaller], pixels[larger]]


def _find_neighbor_pairs(frame: np.ndarray, spacing: np.ndarray) -> list[tuple[int, int]]:
    """Return the sorted pairs of labels that touch or nearly touch."""
    margin = MAX_NEIGHBOR_DISTANCE_PIXELS
    offsets = _list_offsets(np.full(frame.ndim, margin))
    is_near = np.linalg.norm(offsets * spacing, axis=1) <= MAX_NEIGHBOR_DISTANCE_PIXELS
    is_face = np.abs(offsets).sum(axis=1) == 1
    padded = np.pad(frame, margin)
    steps = offsets @ np.cumprod([1, *padded.shape[:0:-1]])[::-1]  # offsets of the flat index
    flat = padded.ravel()

    # The shortest distance between two objects is between pixels of their boundaries.
    foreground = np.flatnonzero(flat)
    foreground_label = flat[foreground]
    is_boundary = np.any(
        [flat[foreground + step] != foreground_label for step in steps[is_face]], 0
    )
    boundary, label = foreground[is_boundary], foreground_label[is_boundary]
    blocks = []
    for step in steps[is_near | is_face]:
        neighbor = flat[boundary + step]
        is_pair = neighbor > label
        blocks.append(np.column_stack([label[is_pair], neighbor[is_pair]]))
    pairs = pd.DataFrame(np.concatenate(blocks)).drop_duplicates()
    return sorted((first, second) for first, second in pairs.to_numpy().tolist())


def _join_objects(objects: dict[int, np.ndarray], pairs: list[tuple[int, int]]) -> list[_Mask]:
    """Return one mask for each connected component of the graph with the edges `pairs`."""
    index = {track: i for i, track in enumerate(objects)}
    edges = np.array([(index[first], index[second]) for first, second in pairs], int).reshape(-1, 2)
    component = label_components(edges, len(objects))
    groups: list[dict[int, np.ndarray]] = [{} for _ in range(component.max(initial=-1) + 1)]
    for track, pixels in objects.items():
        groups[component[index[track]]][track] = pixels
    return [_Mask("shared" if len(group) > 1 else "correct", group) for group in groups]


class _Debris(NamedTuple):
    """A false mask that moves with the object `track`, or is stationary if `track` is 0."""

    track: int
    direction: np.ndarray  # (D,): its origin is the pixel of the object that maximises this product
    offsets: np.ndarray  # (N, D) pixel indices, relative to that origin or to that of the frame


class _DebrisProcess:
    """A birth-death process of false masks, with `rate` of them per object."""

    def __init__(
        self, rate: float, duration: float, spacing: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._rate, self._spacing, self._rng = rate, spacing, rng
        self._survival_probability = 1 - 1 / min(duration, MAX_MEAN_DEBRIS_DURATION_FRAMES)
        self._active: list[_Debris] = []
        self._previous_object_count = 0

    def sample_masks(
        self, objects: dict[int, np.ndarray], is_occupied: np.ndarray
    ) -> list[np.ndarray]:
        """Advance by one frame, and return the pixels of each mask. Updates `is_occupied`."""
        survivors = [
            item for item in self._active if self._rng.random() < self._survival_probability
        ]
        self._active, masks = [], []

        def try_insert(item: _Debris) -> bool:
            pixels = _find_debris_pixels(item, objects, is_occupied)
            if pixels is not None:
                is_occupied[*pixels.T] = True
                self._active.append(item)
                masks.append(pixels)
            return pixels is not None

        # Survivors that are covered, or whose object has ended, are replaced to maintain the rate.
        replacement_count = sum(not try_insert(item) for item in survivors)
        deficit = len(objects) - self._survival_probability * self._previous_object_count
        self._previous_object_count = len(objects)
        if objects:
            tracks = list(objects)
            median_area = np.median([len(pixels) for pixels in objects.values()])
            max_area = max(MAX_DEBRIS_AREA_FRACTION * float(median_area), 1)
            for _ in range(replacement_count + self._rng.poisson(self._rate * max(deficit, 0))):
                for _ in range(MAX_DEBRIS_PLACEMENT_ATTEMPTS):
                    if try_insert(self._sample_debris(tracks, max_area, is_occupied.shape)):
                        break
        return masks

    def _sample_debris(self, tracks: list[int], max_area: float, shape: tuple[int, ...]) -> _Debris:
        """Sample an approximate ball whose area is log-uniform between 1 and `max_area`."""
        rng, spacing = self._rng, self._spacing
        area = round(max_area ** rng.random())
        # The ball fits in this box, whose half-width is the side of a cube of the same volume.
        half_width = (area * spacing.prod()) ** (1 / len(shape))
        offsets = _list_offsets(np.ceil(half_width / spacing).astype(int))
        subpixel_center = rng.uniform(-0.5, 0.5, len(shape))
        distance = np.linalg.norm((offsets - subpixel_center) * spacing, axis=1)
        offsets = offsets[np.argsort(distance)[:area]]

        direction = rng.normal(size=len(shape))
        direction /= np.linalg.norm(direction)
        if rng.random() >= ADJACENT_DEBRIS_PROBABILITY:
            return _Debris(0, direction, offsets + rng.integers(shape))
        extent = -(offsets * spacing @ direction).min()  # from the centre towards the object
        center = direction * (extent + rng.uniform(*DEBRIS_DISTANCE_RANGE_PIXELS)) / spacing
        track = tracks[rng.integers(len(tracks))]
        return _Debris(track, direction * spacing, offsets + np.rint(center).astype(int))


def _find_debris_pixels(
    debris: _Debris, objects: dict[int, np.ndarray], is_occupied: np.ndarray
) -> np.ndarray | None:
    """Return the unoccupied pixels of `debris` in the frame, or None if they are half or fewer."""
    pixels = debris.offsets
    if debris.track:
        if (object_pixels := objects.get(debris.track)) is None:
            return None
        pixels = pixels + object_pixels[np.argmax(object_pixels @ debris.direction)]
    pixels = pixels[((pixels >= 0) & (pixels < is_occupied.shape)).all(axis=1)]
    pixels = pixels[~is_occupied[*pixels.T]]
    return pixels if len(pixels) > len(debris.offsets) / 2 else None


def _find_object_pixels(frame: np.ndarray) -> dict[int, np.ndarray]:
    """Return the (N, D) pixel indices of each nonzero label, in ascending order of label."""
    pixels = np.argwhere(frame)
    label = frame[*pixels.T]
    order = np.argsort(label, kind="stable")
    tracks, starts = np.unique(label[order], return_index=True)
    return dict(zip(tracks.tolist(), np.split(pixels[order], starts)[1:], strict=True))


def _list_offsets(half_widths: np.ndarray) -> np.ndarray:
    """Return all (N, D) integer vectors between -`half_widths` and `half_widths`, inclusive."""
    return np.indices(2 * half_widths + 1).reshape(len(half_widths), -1).T - half_widths


def _validate_fraction(name: str, value: object) -> float:
    fraction = validate_positive(name, value, allow_zero=True)
    if fraction > 1:
        raise ValueError(f"{name} must be a fraction between 0 and 1, not {value!r}")
    return fraction
