"""Options, output handling and exit codes that the commands share."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from sinobench.errors import MethodError
from sinobench.report.terminal import say

Method = Annotated[str, Option("--method", "-m", metavar="NAME[:KEY=VALUE,...]", help="A method.")]
METHODS = Option(
    "--method", "-m", metavar="NAME[:KEY=VALUE,...]", help="A method, or all. Repeatable."
)
Methods = Annotated[list[str], METHODS]
Scenario = Annotated[str, Option("--scenario", "-s", metavar="NAME|FILE.toml", help="A scenario.")]
OneScenario = Annotated[
    str | None,
    Option(
        "--scenario", "-s", metavar="NAME|FILE.toml", help="By default gap60, or the data's own."
    ),
]
Scenarios = Annotated[
    list[str] | None,
    Option("--scenario", "-s", metavar="NAME|FILE.toml", help="A scenario, or all. Repeatable."),
]
Data = Annotated[str, Option(metavar="NAME|PATH", help="A data set, a scan or a folder of scans.")]
Patients = Annotated[int | None, Option(min=1, metavar="N", help="Only the first N patients.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seeds the gaps, the noise and the methods.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where to compute.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="A plugin file. Repeatable.")
]
Split = Annotated[str, Option(metavar="test|validation", help="Which split's patients to use.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Use N processes, or N GPUs.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")]
Results = Annotated[Path, Option(metavar="DIR", help="Where results are stored.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]

REQUEST = {  # the option for each field of `Request`, which holds the defaults
    "data": Data,
    "split": Split,
    "patients": Patients,
    "slices": Annotated[
        int | None, Option(min=1, metavar="N", help="Only N evenly spaced slices per study.")
    ],
    "draws": Annotated[
        int, Option(min=1, metavar="N", help="Score patients N times, with new gaps and noise.")
    ],
    "seed": Seed,
    "lesion_response": Annotated[
        bool, Option("--lesion-response", help="Also insert lesions and rerun, about 10 times.")
    ],
    "device": Device,
    "plugin": Plugins,
    "out": Results,
    "workers": Workers,
    "scheduler": Scheduler,
}


@contextmanager
def scoring() -> Iterator[None]:
    """Send all that plugins and libraries print to stderr, and exit with 130 on Ctrl-C."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        say("Interrupted. What was finished is stored, and the same command resumes.", "yellow")
        sys.exit(130)
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def exit_on(errors: Sequence[Exception]) -> None:
    """If there are errors, print them and exit: with 1 if only methods failed, otherwise 2."""
    for error in errors:
        say(f"Error: {error}", "red")
    if errors:
        sys.exit(1 if all(isinstance(error, MethodError) for error in errors) else 2)
