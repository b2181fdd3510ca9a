"""Validate and convert arguments.

Each validator takes the `name` of the argument, and raises a `ValueError` that reports this name
and the first invalid value.
"""

import numbers

import numpy as np
from numpy.typing import ArrayLike

# In a sum with a larger potential, float64 could not resolve differences of 1e-4.
MAX_POTENTIAL = 1e12
# Up to this magnitude, float64 represents every integer exactly.
MAX_EXACT_INTEGER = 2.0**53


def raise_if_invalid(
    name: str, values: np.ndarray, is_invalid: np.ndarray | np.bool_, rule: str
) -> None:
    """Raise "name[index] is value: rule" for the first index at which `is_invalid` is true."""
    if is_invalid.any():
        index = np.unravel_index(np.argmax(is_invalid), is_invalid.shape)
        subscript = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name}{subscript} is {values[index].tolist()}: {rule}")


def validate_numbers(name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as an integer or floating-point array."""
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular array of numbers: {error}") from None
    if array.dtype.kind not in "iuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def validate_integers(name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as an integer array. Integer-valued floats are converted to int64."""
    array = validate_numbers(name, values)
    if array.dtype.kind != "f":
        return array
    is_integer = (array == np.round(array)) & (np.abs(array) <= np.float64(MAX_EXACT_INTEGER))
    raise_if_invalid(name, array, ~is_integer, "it must be an integer")
    return array.astype(np.int64)


def validate_potentials(
    name: str, values: ArrayLike, shape: tuple[int, ...], per: str
) -> np.ndarray:
    """Return a read-only float64 array of `shape`, which may share memory with `values`.

    A scalar is broadcast. `per` names what each potential belongs to, such as "node".
    """
    array = validate_numbers(name, values).astype(float, copy=False)
    if array.ndim and array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, one per {per}, not {array.shape}")
    # Two reductions are faster than building a mask. NaN fails the comparisons.
    if not -MAX_POTENTIAL <= array.min(initial=0) <= array.max(initial=0) <= MAX_POTENTIAL:
        is_invalid = ~(np.abs(array) <= MAX_POTENTIAL) & (array != -np.inf)
        rule = f"a potential must be a number within ±{MAX_POTENTIAL:g}, or -inf to forbid"
        raise_if_invalid(name, array, is_invalid, rule)
    return np.broadcast_to(array, shape)


def validate_count(name: str, value: object, minimum: int = 0) -> int:
    """Return `value` as an int of at least `minimum`. Booleans and floats are rejected."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer, {minimum} or more, not {value!r}")
    return int(value)


def validate_flag(name: str, value: object) -> bool:
    """Return `value` as a bool. Only Python and NumPy booleans are accepted."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def validate_positive(name: str, value: object, *, allow_zero: bool = False) -> float:
    """Return `value` as a positive float, which may be infinite. `allow_zero` also accepts 0."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if number > 0 or (allow_zero and number == 0):
            return number
    expected = "a positive number or 0" if allow_zero else "a positive number"
    raise ValueError(f"{name} must be {expected}, not {value!r}")


def copy_read_only(array: ArrayLike, dtype: type) -> np.ndarray:
    """Return a read-only, C-contiguous copy of `array` with the given `dtype`."""
    copy: np.ndarray = np.array(array, dtype=dtype, order="C")
    copy.flags.writeable = False
    return copy
