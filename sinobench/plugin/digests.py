"""Hashes of plugins' files, weights and scans, cached for large files."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from sinobench.contract.dataset import Dataset
from sinobench.errors import InputError
from sinobench.files import cache_folder, hash_files, hash_values, replacing
from sinobench.io.images.find import find_studies
from sinobench.io.images.study import absolute, files_under, is_nifti

LARGE_BYTES = 4_000_000
SETTLED_SECONDS = 2.0  # the coarsest resolution of file times; newer files are not cached
MAX_FILES = 100_000
TEXT_SUFFIXES = (".py", ".json", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".csv", ".tsv", ".txt")
NOT_INPUT = re.compile(
    r"""(\.md | \.log | \.pyc | ~                # notes, logs, bytecode and editors' backups
    | -[0-9a-f]{16}/[^/]+\.json                 # stored results
    | /sweep-[^/]+\.(csv|png))$""",
    re.VERBOSE,
)


def is_input(file: Path) -> bool:
    """Whether a file found in a plugin's folder could change a score."""
    return not NOT_INPUT.search(file.as_posix()) and file.is_file()


def hash_named(files: Mapping[str, Path]) -> str:
    """Hash names and contents. The order, and the line ends of text files, do not count."""
    names = sorted(files)

    def compute() -> str:
        return hash_values([(name, _hash_content(files[name])) for name in names])

    try:
        return cached_hash(names, [files[name] for name in names], compute)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _hash_content(file: Path) -> str:
    if file.suffix in TEXT_SUFFIXES and file.stat().st_size < LARGE_BYTES:
        return hash_values(file.read_bytes().replace(b"\r\n", b"\n").decode("latin-1"))
    return cached_hash("bytes", [file], partial(hash_files, [file]))


def hash_weights(paths: Mapping[str, Path]) -> str:
    """Hash files and folders, given by their role. In a folder, the files' names count too."""
    files: dict[str, Path] = {}
    for role, path in paths.items():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder of weights")
        found = filter(is_input, files_under(path)) if path.is_dir() else [path]
        if len(listed := list(islice(found, MAX_FILES + 1))) > MAX_FILES:
            raise InputError(f"{path} holds more than the limit of {MAX_FILES:,} files")
        files |= {f"{role}/{file.relative_to(path).as_posix()}": file for file in listed}
    return hash_named(files)


def with_cached_fingerprints(data: Dataset, path: Path) -> Dataset:
    """Cache the fingerprints of the data set at a path, unless it is a folder of DICOM."""
    if data.recorded:
        from sinobench.io.images.gate_images import gate_image_files, is_gate_image

        every = list(files_under(path))
        images = filter(is_gate_image, every)  # a header's data file may lie outside the folder
        every += [file for image in images for file in gate_image_files(image)]
        return replace(
            data, fingerprint=lambda name: cached_hash(name, every, partial(data.fingerprint, name))
        )
    if not (path.is_file() or any(map(is_nifti, files_under(path)))):
        return data
    studies = find_studies(path)

    def fingerprint(name: str) -> str:
        study = studies.get(name)
        files = [*study.image, *study.mask, *study.ct] if study else []
        return cached_hash(repr(study), files, partial(data.fingerprint, name))

    return replace(data, fingerprint=fingerprint)


def cached_hash(what: object, files: Sequence[Path], compute: Callable[[], str]) -> str:
    """Return `compute()`, cached until a file's inode, size or times change.

    The times include ctime, which a program that rewrites a file cannot set back.
    """
    if not all(os.access(file, os.R_OK) for file in files):
        return compute()
    stats = [file.stat() for file in files]
    if sum(stat.st_size for stat in stats) < LARGE_BYTES or any(
        time.time() - stat.st_ctime < SETTLED_SECONDS for stat in stats
    ):
        return compute()
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    return cached_on_disk([what, [str(absolute(file)) for file in files], stamps], compute)


def cached_on_disk[Value](key: object, compute: Callable[[], Value]) -> Value:
    """Return `compute()`, kept in the cache folder. The key and the value are JSON."""
    cached = cache_folder() / "hashes" / _version() / f"{hash_values(key)}.json"
    with suppress(OSError, ValueError):
        return json.loads(cached.read_bytes())
    value = compute()
    with suppress(OSError), replacing(cached) as temporary:
        temporary.write_text(json.dumps(value))
    return value


@cache
def _version() -> str:
    return version("sinobench")
