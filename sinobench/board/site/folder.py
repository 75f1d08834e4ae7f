"""Write a site into a folder, replacing only unedited files from earlier builds."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from sinobench.board.documents import read_document
from sinobench.errors import InputError
from sinobench.files import replacing
from sinobench.report.outputs import write_text

FORMAT = 1
MANIFEST = ".sinobench-site.json"


class _Manifest(BaseModel):
    files: set[tuple[str, str]]  # the path and hash of each file that was made


def write_site(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files, by their relative path, and remove those that are left from earlier builds.

    If anything else stands in the way, nothing is written.
    """
    manifest = folder / MANIFEST
    before = read_document(manifest, _Manifest, FORMAT).files if manifest.exists() else set()
    after = {(name, _hash(content)) for name, content in files.items()}
    ours = before | after
    found = {(name, _hash_on_disk(folder, name)) for name in {name for name, _ in ours}}
    if taken := sorted(name for name, state in found - ours if state and name in files):
        raise InputError(
            f"{folder / taken[0]} is in the way, and is not as sinobench wrote it. "
            "Move it, or give another --site."
        )

    _record(manifest, ours)  # first, so that an interrupted build can be redone
    for name, _ in after - found:
        with replacing(folder / name) as temporary:
            temporary.write_bytes(files[name])
    for name in {name for name, _ in found & before} - set(files):
        (folder / name).unlink()
        with suppress(OSError):  # a folder that holds anything stays
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
    _record(manifest, after)


def _hash_on_disk(folder: Path, name: str) -> str | None:
    """Return the hash of the file at `name`, None if there is none, or else "other"."""
    path = folder.resolve() / name
    inside = path.resolve() == path and path.is_relative_to(folder.resolve())
    if not inside or any(parent.is_file() for parent in path.parents) or path.is_dir():
        return "other"
    return _hash(path.read_bytes()) if path.exists() else None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _record(manifest: Path, files: Iterable[tuple[str, str]]) -> None:
    write_text(manifest, json.dumps({"format": FORMAT, "files": sorted(files)}) + "\n")
