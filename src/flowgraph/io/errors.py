"""Errors that name the unreadable file or the missing optional dependency."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from flowgraph._utils.messages import Message, get_message
from flowgraph.io.paths import FilePath


@contextmanager
def wrap_read_errors(subject: str, path: FilePath) -> Iterator[None]:
    """Re-raise errors as ValueError("cannot read `subject` from `path`: ...").

    Format libraries raise many exception types for a corrupt file. Errors that are about the
    environment and not the file's content propagate unchanged.
    """
    try:
        yield
    except ImportError, MemoryError, PermissionError:
        raise
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else get_message(error)
        raise ValueError(Message(t"cannot read {subject} from {path}: {cause}")) from error


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an ImportError that names the `extra` to install."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError:
        raise ImportError(
            f"{module_name} is required: reinstall flowgraph-tracking with the extra [{extra}]"
        ) from None
