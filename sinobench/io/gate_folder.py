"""The files in the folder of a study that was simulated with GATE."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sinobench.contract.dataset import SPLITS
from sinobench.errors import InputError, naming, one_of
from sinobench.files import replacing
from sinobench.scanners.scenario import Scenario

FORMAT = 1
RECORD, EVENTS, COUNTS = "sinobench-gate.json", "events.root", "counts.npz"
ACTIVITY, ATTENUATION, LESIONS = "activity.nii.gz", "attenuation.nii.gz", "lesions.nii.gz"


@dataclass(frozen=True)
class Record:
    """How `sinobench gate simulate` made a study, as sinobench-gate.json holds it.

    Attributes:
        data: The name of the data set that the study came from.
        fingerprint: The study's fingerprint in that data set.
        units: The units of its activity, as in `Volume`.
        activity_mbq: Its activity, if randoms were simulated.
        totals: The numbers of decays and coincidences, and more. None until it is finished.
    """

    study: str
    split: str
    data: str
    fingerprint: str
    units: str | None
    scenario: Scenario
    seed: int
    activity_mbq: float | None
    totals: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> Record:
        from sinobench.scanners.scenario_file import amended

        with naming(folder / RECORD):
            values = json.loads((folder / RECORD).read_text(encoding="utf-8-sig"))
            if (found := values.pop("format", None)) != FORMAT:
                raise InputError(f"it has format {found!r:.20}, and this version reads {FORMAT}")
            one_of("split", values.get("split"), SPLITS)
            return cls(**values | {"scenario": amended(Scenario("", ()), values["scenario"])})

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1, default=_plain)
        with replacing(folder / RECORD) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    return str(value.absolute()) if isinstance(value, Path) else value.item()


def has_gate_files(folder: Path) -> bool:
    """Whether a record or a ROOT file lies in a folder, or up to two levels below it."""
    patterns = (
        "*/" * depth + name for depth in range(3) for name in (RECORD, "*.[rR][oO][oO][tT]")
    )
    return any(any(folder.glob(pattern)) for pattern in patterns)
