"""Checking the files that a command will write, before it computes anything."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from sinobench.errors import InputError, naming
from sinobench.files import replacing

FIGURES = (".png", ".pdf", ".svg")


def output_file(given: object, suffixes: Collection[str], data: Path | None = None) -> Path:
    """Return a path that can be written. Refuse any other, and `Request.data_path`."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"an output must be a file's path, not {given!r:.40}")
    path = Path(given).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: its name must end in {', '.join(suffixes)}")
    with naming(f"cannot write {path}"):
        if path.is_dir():
            raise InputError("it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError("it is read-only")
        if path.resolve() == data:
            raise InputError("it is the data set's manifest")
    check_writable(path)
    return path


def check_writable(path: Path) -> None:
    """Try writing a file of this name, in the nearest folder that exists, and leave nothing."""
    with naming(f"cannot write {path}"):
        folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        with (
            tempfile.TemporaryDirectory(dir=folder) as trial,
            replacing(Path(trial, path.name)) as temporary,
        ):
            temporary.touch()


def write_text(path: Path, text: str) -> None:
    with naming(f"cannot write {path}"), replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
