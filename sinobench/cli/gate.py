"""`sinobench gate simulate`."""

import shlex
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from sinobench.cli import options
from sinobench.errors import InputError, one_of
from sinobench.plugin.registry import Registry
from sinobench.report.terminal import messages, progress_bar, say
from sinobench.runs.plan import of_first_patients
from sinobench.scanners.recorded import in_3d

app = Typer(no_args_is_help=True, help="Monte Carlo simulation with GATE.")


@app.command()
def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write each study's folder.")],
    scenario: options.Scenario = "walk-through-3d",
    data: options.Data = "phantoms",
    split: options.Split = "test",
    patients: options.Patients = None,
    study: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this study. Repeatable.")
    ] = None,
    coincidences: Annotated[
        int, Option(min=1000, max=200_000_000, metavar="N", help="At least N per study.")
    ] = 500_000,
    activity_mbq: Annotated[
        float | None,
        Option(min=0.001, max=1000, metavar="MBQ", help="The activity, for randoms. It is slower."),
    ] = None,
    binned: Annotated[
        bool, Option("--binned", help="Also write counts.npz, a small stand-in for the events.")
    ] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the decays and GATE.")] = 0,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="Use N processes.")] = None,
    scheduler: options.Scheduler = None,
    plugin: options.Plugins = None,
) -> None:
    """Record coincidences that `run --data DIR` scores. The same command again resumes."""
    registry = Registry(plugin)
    scanner, dataset = in_3d(registry.scenario(scenario)), registry.dataset(data)
    if data not in registry.datasets and out.resolve().is_relative_to(Path(data).resolve()):
        raise InputError(f"{out} lies within the data; give another --out")
    known = dataset.studies(one_of("split", split, ("test", "validation")))
    studies = [one_of(f"{split} study", name, known) for name in dict.fromkeys(study or known)]
    if not (studies := of_first_patients(studies, patients)):
        raise InputError(f"{dataset.name} has no patient in its {split} split")

    from sinobench.gate.simulate import GateJob

    job = GateJob(dataset, studies, split, scanner, out, coincidences, seed, activity_mbq, binned)
    errors, marks = [], []
    with options.scoring(), progress_bar("Simulating", 1) as bar:

        def progress(done: float, note: str) -> None:
            bar.update(done, note)
            marks.append((time.monotonic(), done))
            began, before = marks[0]
            if not messages.is_terminal and done > before:  # a log has no bar
                left_s = (time.monotonic() - began) / (done - before) * (1 - done)
                say(f"{note}. In all {done:.0%}, with {timedelta(seconds=round(left_s))} left")

        for result in job.run(progress, workers, scheduler):
            if isinstance(result, InputError):
                errors.append(result)
            elif totals := result.totals:
                total = totals["coincidences"]
                say(
                    f"{result.study}: {total:,} coincidences, {totals['scattered'] / total:.1%} "
                    f"scattered and {totals['randoms'] / total:.1%} random, at "
                    f"{total / max(totals['cpu_seconds'], 0.1):,.0f} a CPU second"
                )
    if len(errors) < len(studies):
        folder = shlex.quote(f"./{out}" if str(out) in registry.datasets else str(out))
        say(f"Score them with: sinobench run --data {folder} --split {split} -m osem")
    options.exit_on(errors)
