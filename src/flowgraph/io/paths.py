"""Validation of input and output paths, and atomic writing of files and directories."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from flowgraph._utils.messages import Argument, Message

FilePath = str | os.PathLike


class DirectoryLayout(NamedTuple):
    """Regular expressions for the entry names of a format that is stored as a directory."""

    required: str
    optional: tuple[str, ...]

    def find_foreign_entries(self, names: list[str]) -> list[str]:
        """Return the `names` that are not part of the format: all, if none is the required one."""
        if not any(re.fullmatch(self.required, name) for name in names):
            return names
        pattern = "|".join([self.required, *self.optional])
        return [name for name in names if not re.fullmatch(pattern, name)]


def validate_input_path(path: FilePath) -> Path:
    """Return `path` with "~" expanded. Raise FileNotFoundError if it does not exist."""
    expanded_path = Path(path).expanduser()
    if not expanded_path.exists():
        raise FileNotFoundError(f"no such file or directory: {path}")
    return expanded_path


def validate_output_path(
    path: FilePath, overwrite: bool, layout: DirectoryLayout | None = None
) -> Path:
    """Return the resolved `path`. Raise an OSError if it must not be written.

    `layout` is None if the output is a single file, which never replaces a directory. An output
    directory replaces an empty one, or, with `overwrite`, one that matches `layout`.
    """
    resolved_path = Path(path).expanduser().resolve()
    if not resolved_path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: no such directory: {resolved_path.parent}")
    if resolved_path.is_dir():
        names = [entry.name for entry in resolved_path.iterdir()]
        if layout and not names:
            return resolved_path
        foreign_names = layout.find_foreign_entries(names) if layout else names
        if foreign_names or not layout:
            raise IsADirectoryError(
                f"{path} is a directory with unrelated contents {sorted(foreign_names)[:3]}, and "
                "is never replaced: choose another path"
            )
    if resolved_path.exists() and not overwrite:
        raise FileExistsError(
            Message(t"{path} exists; pass {Argument('overwrite', True)} to replace it")
        )
    return resolved_path


@contextmanager
def write_atomically(
    path: FilePath, overwrite: bool, layout: DirectoryLayout | None = None
) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    The arguments are those of `validate_output_path`. A failure leaves any existing output intact.
    """
    path = validate_output_path(path, overwrite, layout)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".flowgraph-") as directory:
        temporary_path = Path(directory, "new" + "".join(path.suffixes[-2:]))
        backup_path = Path(directory, "old")
        yield temporary_path
        validate_output_path(path, overwrite, layout)  # it may have changed during a long write
        try:
            if layout and path.exists():  # one rename cannot replace a non-empty directory
                path.rename(backup_path)
            temporary_path.replace(path)
        finally:
            if backup_path.exists() and not path.exists():
                backup_path.rename(path)


def find_unused_path(path: Path) -> Path:
    """Return the first of name.ext, name-2.ext, name-3.ext, ... that does not exist."""
    numbered_paths = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([path], numbered_paths)
    return next(candidate for candidate in candidates if not candidate.exists())
