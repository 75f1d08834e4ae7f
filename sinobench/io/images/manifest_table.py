"""Reading a manifest's rows, with its columns under their usual spellings."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path

from sinobench.errors import InputError, naming
from sinobench.io.images.study import absolute, read_text, warn_left_out
from sinobench.io.images.words import SUFFIX, read_folder

EMPTY = {"", "-", "na", "n/a", "nan", "none", "null"}
# Each column's spellings, best first, without plurals, punctuation or the endings in `_spelling`.
SPELLINGS = {
    "patient": "patient subject participant case pat pid ptid mrn id",
    "image": "image suv pet pt img scan volume nifti file path",
    "mask": "mask lesionmask tumormask tumourmask petmask seg segmentation label lesion tumor "
    "tumour segmask labelmap roi gtv rtstruct annotation gt groundtruth",
    "ct": "ct ctre mumap attenuation attenuationmap",
    "study": "study visit session timepoint",
    "split": "split set subset partition dataset datasplit phase usage group fold cohort",
    "units": "unit",
}


def read_rows(path: Path) -> dict[int, dict[str, str]]:
    """Read each row's known columns, keyed by line number. Name the other columns."""
    with naming(path):
        lines = read_text(path).splitlines(keepends=True)
        start, delimiter, header = _header(lines)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        cells = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows, comments = {}, []
    for line, row in cells:
        if any(row[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the header has columns")
        if any(row) and not row[0].startswith("#"):
            rows[line] = (row + [""] * len(header))[: len(header)]
        elif sum(map(bool, row)) > 1:
            comments.append(f"line {line}")
    warn_left_out(comments, f"# starts a comment in {path}")
    if not rows:
        return {}

    table = list(zip(*rows.values(), strict=True))
    used = _columns(path, header, table)
    unused = [
        f"{header[index] or index + 1!r:.60}"
        for index, values in enumerate(table)
        if index not in used.values() and any(values)
    ]
    warn_left_out(unused, f"a manifest's columns are {', '.join(SPELLINGS)} ({path})")
    fixed = {"units": "SUV"} if _spelling(header[used["image"]]) == "suv" else {}
    return {line: fixed | {c: row[i] for c, i in used.items()} for line, row in rows.items()}


def has_header(path: Path) -> bool:
    """Whether a table's header is that of a manifest."""
    try:
        with naming(path):
            return bool(_header(read_text(path).splitlines(keepends=True)))
    except InputError:
        return False


def cell_path(manifest: Path, cell: str) -> Path:
    return absolute(manifest.parent / cell.replace("\\", "/"))


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Find the header's line number, delimiter and names, below any title."""
    for number, line in enumerate(lines[:20], start=1):
        for delimiter in ",;\t":
            names = [cell.strip().strip('"').strip() for cell in line.split(delimiter)]
            if _candidates("patient", names) and _candidates("image", names):
                return number, delimiter, names
    raise InputError("it has no header with the columns patient and image")


def _spelling(name: str) -> str:
    """Reduce `Patient ID`, `masks` and `ct_image_path` to `patient`, `mask` and `ct`."""
    letters = re.sub(r"[\W_]", "", name[:100].lower()).removeprefix("pathto")
    ending = r"(id|name|number|no|path|file|dir|folder|image|nifti|nii)s?"
    return (
        letters
        if letters == "ptid"
        else re.sub(rf"(?<=\w\w)({ending})+$", "", letters).removesuffix("s")
    )


def _candidates(column: str, header: list[str]) -> list[int]:
    """Return the indices of the names that may mean a column, best first."""
    spellings = SPELLINGS[column].split()
    ranked = [
        (name.lower() != column, "name" in name.lower(), spellings.index(_spelling(name)), index)
        for index, name in enumerate(header)
        if _spelling(name) in spellings
    ]
    return [index for *_, index in sorted(ranked)]


def _columns(path: Path, header: list[str], table: list[tuple[str, ...]]) -> dict[str, int]:
    """Choose each column's index. Another spelling counts only if its cells suit the column."""
    used: dict[str, int] = {}
    for column in SPELLINGS:
        if [name.lower() for name in header].count(column) > 1:
            raise InputError(f"{path}: the column {column} appears twice")
        for index in _candidates(column, header):
            patients = table[used.get("patient", 0)]
            if header[index].lower() == column or _suits(column, table[index], patients, path):
                used[column] = index
                break
    for index, cells in enumerate(table):  # any column that names two splits is the split column
        if index not in used.values() and len({read_folder(c).split for c in cells} - {None}) > 1:
            used.setdefault("split", index)
    return {"image": _candidates("image", header)[0]} | used


def _suits(column: str, cells: Sequence[str], patients: Sequence[str], manifest: Path) -> bool:
    """Whether the cells fit a column: a `label` may be a diagnosis, and a `group` a treatment."""
    filled = [cell for cell in cells if cell.lower() not in EMPTY]
    if column in ("image", "mask", "ct"):
        paths = (cell_path(manifest, cell) for cell in filled)  # Path.exists raises for a long one
        return any(map(SUFFIX.search, filled)) or any(map(os.path.exists, paths))
    if column == "split":
        splits = {read_folder(cell).split for cell in filled}
        return "train" in splits or (bool(splits) and None not in splits)
    return column != "study" or len(set(zip(patients, cells, strict=True))) == len(cells)
