"""The folder of `run --save`: where each image goes, and which ones are there already.

    DATA+SCENARIO/STUDY/METHOD.nii.gz          or METHOD.draw-2.nii.gz, with several draws
    DATA+SCENARIO/STUDY/truth.nii.gz           and lesions.nii.gz, their labels
    DATA+SCENARIO/STUDY/.METHOD.nii.gz.json    that image's rows of lesions.csv
    lesions.csv

An image's header holds the hash of all that it depends on. So a run resumes, and never replaces
a file that it did not write.
"""

import gzip
import json
import logging
import os
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sinobench.errors import InputError, naming
from sinobench.files import hash_values
from sinobench.runs.records import Run
from sinobench.runs.store import slug

MARK = "sinobench "  # starts the description in each header
DESCRIPTION = slice(148, 228)  # its bytes in a NIfTI-1 header
RESERVED = re.compile(
    r"(truth|lesions|con|prn|aux|nul|com\d|lpt\d)(\..*)?|-.*|.*-[0-9a-f]{6}", re.IGNORECASE
)
LESION_COLUMNS = (
    *("dataset", "scenario", "method", "study", "draw", "lesion"),
    *("volume_ml", "diameter_mm", "voxels", "scored_voxels", "slice"),
    *("left_mm", "posterior_mm", "superior_mm"),
    *("true_max", "max", "suvmax_bias", "true_mean", "mean", "suvmean_bias", "image"),
)
LESION_HEADER = ",".join(LESION_COLUMNS)


@dataclass(frozen=True)
class ImageFile:
    """An image to be written, and the `description` that its header will have."""

    path: Path
    description: str

    @property
    def rows_file(self) -> Path:
        return self.path.with_name(f".{self.path.name}.json")

    @property
    def written(self) -> bool:
        return read_description(self.path) == self.description


@dataclass(frozen=True)
class RunFiles:
    """One method's files for one study.

    Attributes:
        names: The `dataset`, `scenario`, `method` and `study`, for each lesion's row.
        draws: Its image in each draw.
        truth, lesions: These are shared with the other methods.
    """

    names: dict[str, str]
    draws: Sequence[ImageFile]
    truth: ImageFile
    lesions: ImageFile

    @property
    def written(self) -> bool:
        return self.truth.written and all(f.written and f.rows_file.exists() for f in self.draws)


class ImageFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.table = folder.absolute(), folder / "lesions.csv"

    def reserve(self, runs: Sequence[Run]) -> list[dict[str, RunFiles]]:
        """Return each run's files, by study, and make their folders. Overwrite no user's file."""
        scenarios = file_names({run.setup.scenario for run in runs})
        methods = file_names({run.setup.method for run in runs})
        studies = file_names({study for run in runs for study in run.studies})
        found = []
        for run in runs:
            setup = run.setup
            parts = [*file_names([setup.dataset]).values(), scenarios[setup.scenario]]
            parts += [f"{key}={value}" for key, value in setup.sampling.changed.items()]
            folder, method = self.folder / "+".join(parts), methods[setup.method]
            found.append({s: _files(run, s, folder / studies[s], method) for s in run.studies})

        files = [files for by_study in found for files in by_study.values()]
        self._refuse_others({each for f in files for each in (*f.draws, f.truth, f.lesions)})
        for folder in {each.truth.path.parent for each in files}:
            with naming(f"cannot write {folder}"):
                folder.mkdir(parents=True, exist_ok=True)
                if not os.access(folder, os.W_OK):
                    raise InputError("it is read-only")
        return found

    def lesion_rows(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of every image in the folder, whichever run wrote it."""
        for file in sorted(self.folder.glob("*+*/*/.*.nii.gz.json")):
            image = file.with_name(file.name[1:].removesuffix(".json"))
            if not image.exists():  # a temporary file, or one of macOS's own
                continue
            with naming(file):
                content = json.loads(file.read_bytes())
                if ImageFile(image, content["description"]).written:
                    place = {"image": image.relative_to(self.folder).as_posix()}
                    yield from (row | place for row in content["lesions"])

    def _refuse_others(self, files: Collection[ImageFile]) -> None:
        there = {f: read_description(f.path) for f in files if os.path.lexists(f.path)}
        others = sorted(file.path for file, text in there.items() if not text.startswith(MARK))
        if os.path.lexists(self.table):
            with naming(self.table), self.table.open("rb") as table:
                others += [self.table] * (table.readline(999).strip() != LESION_HEADER.encode())
        if others:
            raise InputError(
                f"{others[0]} is not as sinobench wrote it, and would be overwritten. "
                "Move it, or save to another folder"
            )
        if stale := sorted(file.path for file, text in there.items() if text != file.description):
            logging.getLogger("sinobench").warning(
                "replacing %d saved images, such as %s: their method, scenario or data differ",
                len(stale),
                stale[0],
            )


def read_description(path: Path) -> str:
    """Return the description in a .nii.gz file's header, or "" if it cannot be read."""
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
        return file.read(DESCRIPTION.stop)[DESCRIPTION].rstrip(b"\0").decode("latin-1")
    return ""


def file_names(names: Collection[str]) -> dict[str, str]:
    """Make each name safe on any system. One that changes or could be confused gains a hash."""
    counts = Counter(name.lower() for name in names)

    def file_name(name: str) -> str:
        if slug(name) == name and counts[name.lower()] == 1 and not RESERVED.fullmatch(name):
            return name
        return f"{slug(name).replace('.', '_').lstrip('-') or '_'}-{hash_values(name)[:6]}"

    return {name: file_name(name) for name in names}


def _files(run: Run, study: str, folder: Path, method: str) -> RunFiles:
    setup, draws = run.setup, run.setup.sampling.draws
    identity = {key: value for key, value in setup.identity.items() if key != "metrics"}
    truth = MARK + hash_values(run.studies[study], identity["data"], identity["scenario"])
    made = MARK + hash_values(run.studies[study], identity)
    names = [f"{method}.draw-{n + 1}" for n in range(draws)] if draws > 1 else [method]
    return RunFiles(
        {key: getattr(setup, key) for key in ("dataset", "scenario", "method")} | {"study": study},
        [ImageFile(folder / f"{name}.nii.gz", made) for name in names],
        ImageFile(folder / "truth.nii.gz", truth),
        ImageFile(folder / "lesions.nii.gz", truth),
    )
