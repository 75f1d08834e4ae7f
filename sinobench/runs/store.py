"""The folder of results: one JSON file for each method, scenario and study.

    DATA/SCENARIO/METHOD-KEY/STUDY-KEY.json    a Setup and a Result
    DATA/SCENARIO/METHOD-KEY/KEY.run.json      a Setup and the studies that one run asked for

A name holds the hash of all that its content depends on. So nothing stale is ever found, nothing
is overwritten with other scores, and any number of runs can share a folder without locks.
"""

import json
import re
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sinobench.errors import InputError
from sinobench.files import hash_values, replacing
from sinobench.runs.records import Result, Run, Sampling, Setup

FORMAT = 1


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    def save(self, setup: Setup, result: Result) -> None:
        path = self._path(setup, result.study, result.fingerprint)
        fields = asdict(result)
        if result.calibration is None:
            del fields["calibration"]
        _write(path, {"setup": asdict(setup), "result": fields})

    def save_study_list(self, run: Run) -> None:
        """Record the studies that a run covers, so that readers can tell if it is complete."""
        fields = {k: v for k, v in vars(run).items() if k not in ("results", "failures")}
        name = f"{hash_values(list(run.studies.items()))}.run.json"
        # Stored results can still be shown from a folder that is full or read-only.
        with suppress(InputError) if run.complete else nullcontext():
            _write(self._folder(run.setup) / name, {**fields, "setup": asdict(run.setup)})

    def fill(self, run: Run) -> Run:
        """Load a run's stored results into it. A damaged file counts as absent."""
        key = run.setup.key
        for study, fingerprint in run.studies.items():
            content = _read(self._path(run.setup, study, fingerprint))
            if content and "result" in content:
                result = Result(**content["result"])
                # Ignore a file that was renamed or moved by hand.
                found = _setup(content["setup"]).key, result.study, result.fingerprint
                if found == (key, study, fingerprint):
                    run.results[study] = result
        return run

    def runs(self) -> Iterator[Run]:
        """Yield every run started in this folder, finished or not, the latest last."""
        paths = self.folder.glob("*/*/*/[!.]*.run.json")
        for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
            if (content := _read(path)) and "studies" in content:
                yield self.fill(Run(_setup(content.pop("setup")), **content))

    def _folder(self, setup: Setup) -> Path:
        method = f"{slug(setup.identity['name'])}-{setup.key}"
        return self.folder / slug(setup.dataset) / slug(setup.scenario) / method

    def _path(self, setup: Setup, study: str, fingerprint: str) -> Path:
        return self._folder(setup) / f"{slug(study)}-{hash_values(study, fingerprint)}.json"


def slug(name: str) -> str:
    """A name that is safe as a file's on any system."""
    return re.sub(r"[^A-Za-z0-9_.=-]+", "_", name)[:60].strip(".") or "_"


def _setup(fields: dict[str, Any]) -> Setup:
    return Setup(**{**fields, "sampling": Sampling(**fields["sampling"])})


def _write(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "checksum": hash_values(content), **content})
    try:
        with replacing(path) as temporary:
            temporary.write_text(text + "\n")
    except OSError as error:
        raise InputError(f"cannot store results in {path.parents[3]}: {error.strerror}") from error


def _read(path: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_bytes())
        version, checksum = content.pop("format"), content.pop("checksum", None)
        later = version > FORMAT
    except OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError:
        return None
    if later:
        raise InputError(f"{path} has format {version}; this sinobench reads format {FORMAT}")
    return content if checksum == hash_values(content) else None
