"""Error messages that the Python API and the command line each render in their own syntax."""

from collections.abc import Callable
from string.templatelib import Interpolation, Template, convert
from typing import NamedTuple, Self


class Argument(NamedTuple):
    """A keyword argument that a message recommends.

    `...`, as the `value` or as a value of a dict, is a placeholder for the user to fill in.
    """

    name: str
    value: object = ...

    def __str__(self) -> str:
        if self.value is ...:
            return f"{self.name}="
        if isinstance(self.value, dict):
            items = (
                f"{key!r}: {'...' if value is ... else repr(value)}"
                for key, value in self.value.items()
            )
            return f"{self.name}={{{', '.join(items)}}}"
        return f"{self.name}={self.value!r}"


class Tracker(NamedTuple):
    """A tracker that a message recommends: "cells" stands for `track_cells`."""

    name: str

    def __str__(self) -> str:
        return f"track_{self.name}"


class Message(str):
    """The text of an exception, which retains the `Argument` and `Tracker` values that it names.

    Examples
    --------
    >>> str(ValueError(Message(t"the file has 3 channels: pass {Argument('channel', 0)}")))
    'the file has 3 channels: pass channel=0'
    """

    parts: tuple[str | Argument | Tracker, ...]

    def __new__(cls, *parts: Template | str | Argument | Tracker) -> Self:
        """Concatenate `parts`. A nested `Message` retains its structure."""
        flattened = tuple(leaf for part in parts for leaf in _flatten_parts(part))
        message = super().__new__(cls, "".join(map(str, flattened)))
        message.parts = flattened
        return message

    def render(self, format_reference: Callable[[Argument | Tracker], str]) -> str:
        """Return the text, with each `Argument` and `Tracker` formatted by `format_reference`."""
        return "".join(
            part if isinstance(part, str) else format_reference(part) for part in self.parts
        )


def get_message(error: BaseException) -> Message:
    """Return the text of `error`, with its structure if it was raised with a `Message`."""
    is_structured = len(error.args) == 1 and isinstance(error.args[0], Message)
    return error.args[0] if is_structured else Message(str(error))


def _flatten_parts(part: object) -> list[str | Argument | Tracker]:
    """Expand nested templates and messages into strings, `Argument`s and `Tracker`s."""
    match part:
        case Message():
            return list(part.parts)
        case Template():
            return [leaf for item in part for leaf in _flatten_parts(item)]
        case Interpolation(value=Message() | Argument() | Tracker()):
            return _flatten_parts(part.value)
        case Interpolation():
            return [format(convert(part.value, part.conversion), part.format_spec)]
        case Argument() | Tracker():
            return [part]
        case _:
            return [str(part)]
