"""How much of an entry was reproduced, derived from the receipts that verification leaves.

Receipts are kept outside the repository, so a pull request cannot bring its own. Each names an
entry by its digest, so an entry that is edited starts again as self-reported.
"""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from platformdirs import user_state_path
from pydantic import BaseModel

from sinobench.board.documents import read_document
from sinobench.board.entry import Entry
from sinobench.contract.dataset import patient_of
from sinobench.report.outputs import write_text

FORMAT = 2


@dataclass(frozen=True)
class Standing:
    """What verification found.

    Attributes:
        patients: How many the entry has.
        recomputed: How many of them were computed again, with the same scores.
        fresh: On how many newly generated patients the method kept its gain.
        failed: Whether anything that was recomputed disagrees with the entry.
        date: Of the latest verification, as YYYY-MM-DD.
        awaits_fresh: Whether the method has yet to pass on fresh patients. Matching scores
            alone do not tell it from one that has memorised them.
        awaits_seeds: Whether it has yet to pass with a random seed. Matching scores alone do
            not tell it from one that replays the noise.
        stale: What has changed since it was scored, such as the weights. Empty if nothing has.
    """

    patients: int
    recomputed: int = 0
    fresh: int = 0
    failed: bool = False
    date: str = ""
    awaits_fresh: bool = False
    awaits_seeds: bool = False
    stale: str = ""

    @property
    def status(self) -> str:
        """One of "reproduced", "spot-checked", "self-reported", "stale" and "not reproduced"."""
        if self.failed:
            return "not reproduced"
        if self.stale:
            return "stale"
        if not self.recomputed:
            return "self-reported"
        whole = self.recomputed == self.patients and not (self.awaits_fresh or self.awaits_seeds)
        return "reproduced" if whole else "spot-checked"

    def __str__(self) -> str:
        if self.status == "stale":
            return f"stale: {self.stale}"
        if self.failed or not self.recomputed:
            return self.status
        count = "none yet" if self.awaits_fresh else self.fresh
        fresh = f", and {count} from a fresh seed" if count else ""
        seeds = "; not yet rerun with random noise" if self.awaits_seeds else ""
        recomputed = f"{self.recomputed} of {self.patients} patients recomputed"
        return f"{self.status}: {recomputed}{fresh}{seeds}"


class Evidence(BaseModel):
    """What was recomputed for one entry.

    Attributes:
        studies: Whether each one's scores matched, by id.
        needs_fresh: Whether the entry must also pass on fresh patients.
        fresh: How many fresh patients were run.
        fresh_passed: Whether the method kept its gain on them.
        seeds: With how many random seeds the test patients were run.
        seeds_passed: Whether the method kept its gain with them.
        stale: What had changed since the entry was scored. Empty if an earlier such finding no
            longer holds, and None if there is nothing to say.
        date: As YYYY-MM-DD.
    """

    studies: dict[str, bool] = {}
    needs_fresh: bool = False
    fresh: int = 0
    fresh_passed: bool = True
    seeds: int = 0
    seeds_passed: bool = True
    stale: str | None = None
    date: str = ""


class _Receipt(BaseModel):
    environment: dict[str, str]
    entries: dict[str, Evidence]


def read_standings(entries: Iterable[Entry], receipts: Path | None = None) -> dict[str, Standing]:
    """Return each entry's standing by name. `receipts` defaults to the user's own folder."""
    evidence = read_evidence(receipts)
    return {e.name: _standing(e, evidence.get(e.digest, Evidence())) for e in entries}


def read_evidence(receipts: Path | None = None) -> dict[str, Evidence]:
    """Merge a folder's receipts by entry digest. A later finding replaces an earlier one."""
    merged: dict[str, Evidence] = {}
    for path in sorted(_folder(receipts).rglob("[!.]*.receipt.json"), key=lambda path: path.name):
        for digest, later in read_document(path, _Receipt, FORMAT).entries.items():
            known = merged.setdefault(digest, Evidence())
            known.studies |= later.studies
            known.needs_fresh |= later.needs_fresh
            known.date = later.date
            if later.fresh:
                known.fresh, known.fresh_passed = later.fresh, later.fresh_passed
            if later.seeds:
                known.seeds, known.seeds_passed = later.seeds, later.seeds_passed
            if later.stale is not None:
                known.stale = later.stale
    return merged


def write_receipt(
    entries: Mapping[str, Evidence], environment: dict[str, str], receipts: Path | None
) -> None:
    """Write one verification's evidence, by entry digest, to a new file."""
    now = datetime.now(UTC)
    dated = {k: v.model_copy(update={"date": f"{now:%Y-%m-%d}"}) for k, v in entries.items()}
    content = _Receipt(environment=environment, entries=dated).model_dump()
    path = _folder(receipts) / f"{now:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}.receipt.json"
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1) + "\n")


def _folder(receipts: Path | None) -> Path:
    return receipts or user_state_path("sinobench") / "receipts"


def _standing(entry: Entry, evidence: Evidence) -> Standing:
    unseen = {patient_of(study) for study in entry.run.studies if not evidence.studies.get(study)}
    needs_seeds = entry.claims_gain and entry.protocol != 1  # protocol 1 had no random seeds
    return Standing(
        patients=len(entry.patients),
        recomputed=len(entry.patients) - len(unseen),
        fresh=evidence.fresh if evidence.fresh_passed else 0,
        failed=not all([*evidence.studies.values(), evidence.fresh_passed, evidence.seeds_passed]),
        date=evidence.date,
        awaits_fresh=evidence.needs_fresh and not evidence.fresh,
        awaits_seeds=needs_seeds and not evidence.seeds,
        stale=evidence.stale or "",
    )
