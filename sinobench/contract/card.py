"""A checkpoint's model card: its method, recipe and training data."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sinobench.errors import InputError, naming
from sinobench.files import replacing

FORMAT = 1
NAME = "card.json"


@dataclass(frozen=True)
class Card:
    """`card.json` in a folder of weights. The harness reads it without loading them.

    Attributes:
        method: The method that the weights are for.
        recipe: Shown after the method's name in tables, if not empty.
        data: The name of the data set that was trained on.
        studies: The fingerprint of each study that was trained or validated on, by id. A test
            patient found here is flagged. Empty for generated data.
        details: Anything else that JSON can hold, such as the settings and the validation score.
        context: Whether these weights look at neighbouring slices, as in `Method`.
        volumetric: Whether they take tilts and time bins, as in `Method`. A method whose
            checkpoints differ in either leaves it to their cards.
        lineage: The trainings that made the weights it started from, first to last. Each has its
            `data`, and whatever else describes it.
    """

    method: str
    recipe: str
    data: str
    studies: dict[str, str] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    context: bool = False
    volumetric: bool = False
    lineage: list[dict[str, Any]] = field(default_factory=list)

    @property
    def all_data(self) -> str:
        """The data sets of this training, and of the earlier ones in its `lineage`."""
        return ", ".join(dict.fromkeys([*(each["data"] for each in self.lineage), self.data]))

    def write(self, folder: Path) -> None:
        with replacing(folder / NAME) as path:
            path.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> Card:
        if not (path := folder / NAME).exists():
            raise InputError(f"{folder} is not a checkpoint: it has no {NAME}")
        with naming(f"{path} is damaged"):
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) == FORMAT:
                return cls(**fields)
        raise InputError(f"{path} has format {version}; this sinobench reads format {FORMAT}")
