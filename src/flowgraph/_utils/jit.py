"""Compile Numba kernels, with a disk cache where one can be written."""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that applies `numba.njit` with `options`.

    Numba raises `RuntimeError` if no cache directory is writable, as in many containers. The
    kernel is then compiled in each process. A shared temporary directory is not a safe
    substitute, because Numba unpickles its cache.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return decorate
