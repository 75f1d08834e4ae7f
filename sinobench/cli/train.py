"""`sinobench train`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from sinobench.cli import options
from sinobench.contract.method import Training, resolve
from sinobench.errors import InputError, MethodError
from sinobench.plugin.registry import Registry
from sinobench.report.terminal import say


def train(
    method: options.Method,
    recipe: Annotated[str | None, Option(metavar="NAME", help="A recipe of the method.")] = None,
    data: options.Data = "phantoms",
    scenario: options.Scenarios = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The checkpoint; checkpoints/METHOD by default.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, metavar="N", help="Stop after N steps.")] = None,
    epochs: Annotated[
        float | None, Option(min=1e-6, max=1e6, metavar="N", help="Stop after N epochs.")
    ] = None,
    minutes: Annotated[
        float | None, Option(min=1e-6, metavar="MINUTES", help="Finish within this time.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(min=1, metavar="N", help="Slices per step, over all GPUs.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(min=1e-12, metavar="RATE", help="The peak learning rate.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    plugin: options.Plugins = None,
) -> None:
    """Train a method's network. Repeat the command to resume. Defaults are the recipe's."""
    registry = Registry(plugin)
    choice = registry.method(method)
    name = choice.method.name
    if choice.method.trainer is None:
        trainable = ", ".join(each.name for each in registry.methods.values() if each.trainer)
        raise InputError(f"{name} has nothing to train. These do: {trainable}")
    training = Training(
        data=registry.dataset(data),
        out=out or Path("checkpoints", "-".join(filter(None, [name, recipe]))),
        recipe=recipe,
        scenarios=registry.scenarios_named(scenario or []),
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        minutes=minutes,
        seed=seed,
        device=device,
        options=choice.options,
    )
    import torch

    try:
        resolve(choice.method.trainer)(training)
    except torch.OutOfMemoryError as error:
        raise MethodError(f"{name} ran out of memory; try a smaller --batch-size") from error
    except KeyboardInterrupt:
        say("Interrupted. The same command resumes from the last checkpoint.", "yellow")
        sys.exit(130)
    say(f"Saved. Use it with --method {name}:weights={training.out}")
