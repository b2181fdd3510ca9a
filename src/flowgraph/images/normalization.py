"""Normalisation of a frame's intensity range, and the search for its region of highest contrast."""

import numpy as np
from scipy import ndimage

from flowgraph.images.movie import Movie
from flowgraph.images.resampling import get_resampler

THUMBNAIL_SIDE_PIXELS = 256  # bounds the cost on large frames
CONTRAST_SIGMA_PIXELS = THUMBNAIL_SIDE_PIXELS / 16  # averages the contrast over several objects
# A constant border is not padding if its value is this frequent inside: it is the background.
MAX_PADDING_VALUE_FRACTION = 0.1
# Nor is it if this many neighbouring pixels inside are equal: the image is free of noise.
MAX_EQUAL_NEIGHBOR_FRACTION = 0.5


def find_max_contrast_position(movie: Movie) -> np.ndarray:
    """Return the (y, x) position with the highest local contrast in the middle frame."""
    frame_shape = movie.shape[1:]
    thumbnail_shape = tuple(min(size, THUMBNAIL_SIDE_PIXELS) for size in frame_shape)
    resampler = get_resampler(frame_shape, thumbnail_shape)
    thumbnail = resampler(normalize_range(movie[len(movie) // 2]))
    contrast = ndimage.gaussian_filter(np.abs(ndimage.laplace(thumbnail)), CONTRAST_SIGMA_PIXELS)
    return resampler.to_source(np.array(np.unravel_index(contrast.argmax(), contrast.shape)))


def normalize_range(frame: np.ndarray) -> np.ndarray:
    """Rescale `frame` to float32 from 0 to 1, so that no offset or gain reduces its precision."""
    frame = _fill_constant_border(frame)
    shifted = np.subtract(frame, frame.min(), dtype=np.result_type(frame, np.float32))
    shifted /= shifted.max() or 1
    return shifted.astype(np.float32, copy=False)


def _fill_constant_border(frame: np.ndarray) -> np.ndarray:
    """Replace the constant rows and columns that registration adds by the interior's median.

    The step between such padding and the image would be detected as objects.
    """
    edges = frame[0], frame[-1], frame[:, 0], frame[:, -1]
    padding_value = next((edge[0] for edge in edges if (edge == edge[0]).all()), None)
    if padding_value is None:
        return frame
    is_content = frame != padding_value
    rows, columns = np.flatnonzero(is_content.any(axis=1)), np.flatnonzero(is_content.any(axis=0))
    if not len(rows):
        return frame
    bounding_box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    interior = frame[bounding_box]
    if (
        np.mean(interior == padding_value) > MAX_PADDING_VALUE_FRACTION
        or np.mean(interior == np.roll(interior, 1)) > MAX_EQUAL_NEIGHBOR_FRACTION
    ):
        return frame
    filled = np.full_like(frame, np.median(interior))
    filled[bounding_box] = interior
    return filled
