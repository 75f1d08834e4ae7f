"""The state that lets training resume: one safetensors file, replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

import sinobench
from sinobench_learned.tensor_files import save_tensors

FORMAT = 1
STATE_FILE = ".training.safetensors"


@dataclass
class Progress:
    """Training so far. `identity` holds the settings that must match on resuming."""

    identity: dict[str, Any]
    step: int = 0
    seconds: float = 0.0
    validation: list[tuple[int, float]] = field(default_factory=list)


def save_state(
    folder: Path,
    progress: Progress,
    network: torch.nn.Module,
    optimisers: list[torch.optim.Optimizer],
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    metadata = {"format": str(FORMAT), "progress": json.dumps(asdict(progress))}
    save_tensors(folder / STATE_FILE, tensors, metadata=metadata)


def resume(
    folder: Path,
    identity: dict[str, Any],
    network: torch.nn.Module,
    optimisers: list[torch.optim.Optimizer],
) -> Progress:
    """Restore the folder's training state, if any. Refuse a folder with other contents."""
    path = folder / STATE_FILE
    if not path.exists():
        if folder.exists() and any(not file.name.startswith(".") for file in folder.iterdir()):
            raise sinobench.InputError(f"{folder} is not empty and holds no training to resume")
        return Progress(identity)
    with sinobench.naming(f"{path} is damaged"), safe_open(path, "pt") as file:
        metadata = file.metadata()
    if metadata["format"] != str(FORMAT):
        raise sinobench.InputError(f"{path} was written by a later release of sinobench")
    progress = Progress(**json.loads(metadata["progress"]))
    keys = identity | progress.identity
    if changed := [key for key in keys if identity.get(key) != progress.identity.get(key)]:
        raise sinobench.InputError(
            f"{folder} holds a training with another {' and '.join(changed)}; choose another --out"
        )

    with safe_open(path, "pt") as file:
        _restore(file, network, optimisers)
    return progress


def _restore(file: Any, network: torch.nn.Module, optimisers: list[torch.optim.Optimizer]) -> None:
    """Copy one tensor at a time to its place, so that no second copy of the state is held."""
    for name, value in network.state_dict().items():
        value.copy_(file.get_tensor(f"network/{name}"))
    for key in file.keys():  # noqa: SIM118
        if key.startswith("network/"):
            continue
        number, index, name = key.split("/")
        optimiser, value = optimisers[int(number)], file.get_tensor(key)
        parameter = optimiser.param_groups[0]["params"][int(index)]
        if value.ndim:  # fused optimisers need their moments laid out like the parameter
            place = torch.empty_like(parameter, dtype=getattr(optimiser, "moments_as", None))
        else:
            place = parameter.new_empty(())
        optimiser.state[parameter][name] = place.copy_(value)
