"""Parallel processing of a movie in blocks of frames, in threads or on a Dask cluster."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Any

from flowgraph._utils.cluster import get_cluster_thread_count, run_tasks
from flowgraph._utils.progress import show_progress
from flowgraph._utils.threads import get_thread_count, split_evenly
from flowgraph.images.movie import Movie

MIN_BLOCK_FRAMES = 4  # the frames adjacent to a block are read twice
MAX_BLOCK_FRAMES = 32  # a keyboard interrupt waits for the running blocks
MAX_BLOCK_PIXELS = 2**24  # limits the data that one task sends to a worker


def map_blocks[Result](
    function: Callable[..., Iterable[Result]], movies: Sequence[Movie | None], description: str
) -> Iterable[Result]:
    """Call `function(frames, *movies)` on blocks of frames, and yield its results in frame order.

    Parameters
    ----------
    function
        Yields one small result for each frame of the range `frames`. It may read those frames and
        one more on either side. It must be picklable.
    movies
        Movies of one shape. All but the first may be None.
    description
        The label of the progress bar.
    """
    assert movies[0] is not None
    frame_count, *frame_shape = movies[0].shape
    cluster_thread_count = get_cluster_thread_count()
    thread_count = cluster_thread_count or get_thread_count()
    block_size = _choose_block_size(frame_count, math.prod(frame_shape), thread_count)

    def generate_tasks() -> Iterator[tuple]:
        for block in split_evenly(frame_count, block_size):
            readable_frames = range(max(block.start - 1, 0), min(block.stop + 1, frame_count))
            # The pairs are flattened, because only top-level Dask arrays are computed for a task.
            movies_and_sources: list[Any] = []
            for movie in movies:
                if cluster_thread_count and movie is not None:
                    movies_and_sources += movie.detach_source(readable_frames)
                else:
                    movies_and_sources += movie, None
            yield function, range(block.start, block.stop), *movies_and_sources

    results = chain.from_iterable(run_tasks(_process_block, generate_tasks()))
    return show_progress(results, description, frame_count, "frames")


def _choose_block_size(frame_count: int, frame_pixels: int, thread_count: int) -> int:
    """Return a number of frames, within the limits, that gives each thread equally many blocks."""
    max_size = min(MAX_BLOCK_FRAMES, max(MAX_BLOCK_PIXELS // frame_pixels, MIN_BLOCK_FRAMES))
    frames_per_thread = frame_count / thread_count
    blocks_per_thread = max(math.ceil(frames_per_thread / max_size), 1)
    return max(math.ceil(frames_per_thread / blocks_per_thread), 1)


def _process_block[Result](
    function: Callable[..., Iterable[Result]], frames: range, *movies_and_sources: Any
) -> list[Result]:
    movies = [
        movie if source is None else movie.attach_source(source)
        for movie, source in batched(movies_and_sources, 2, strict=True)
    ]
    return list(function(frames, *movies))
