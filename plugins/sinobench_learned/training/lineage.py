"""Starting from another checkpoint, and recording where the weights came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import sinobench
from sinobench_learned import WEIGHTS
from sinobench_learned.network import WEIGHTS_FILE, Network


@dataclass(frozen=True)
class Parent:
    """The checkpoint that the option `weights` names: a folder, or "bundled"."""

    folder: Path
    card: sinobench.Card

    @classmethod
    def of(cls, request: sinobench.Training, method: str) -> Parent | None:
        if (name := request.options.get("weights")) is None:
            return None
        folder = WEIGHTS / method if name == "bundled" else Path(name).expanduser()
        if folder.resolve() == request.out.resolve():
            raise sinobench.InputError(f"training would overwrite {folder}; choose another --out")
        return cls(folder, sinobench.Card.read(folder))

    def lineage(self) -> list[dict[str, Any]]:
        """List the trainings that made these weights, from the first to the last."""
        card, details = self.card, self.card.details
        last: dict[str, Any] = {"recipe": card.recipe, "data": card.data}
        last |= {key: details.get(key) for key in ("steps", "minutes")}
        last["weights"] = sinobench.hash_files([self.folder / WEIGHTS_FILE])
        return [*card.lineage, last]

    def studies_with(self, new: dict[str, str]) -> dict[str, str]:
        """Return every study that either training saw. Two that share an id are both kept."""
        studies = dict(new)
        for study, fingerprint in self.card.studies.items():
            clash = new.get(study, fingerprint) != fingerprint
            studies[f"{study} ({fingerprint})" if clash else study] = fingerprint
        return studies


@torch.no_grad()
def inherit(network: Network, parent: Network) -> None:
    """Give a network its parent's weights. Inputs that the parent lacks start at zero."""
    old = parent.state_dict()
    new = network.state_dict()
    for name, values in old.items():
        place = new.get(name)
        if place is None or place.shape[:1] != values.shape[:1] or place.numel() < values.numel():
            raise sinobench.InputError("these weights do not fit that recipe's network")
        place.zero_()[tuple(map(slice, values.shape))] = values
