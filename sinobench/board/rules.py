"""The checks on an entry that need no recomputing. Each raises `InputError`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

from sinobench.analysis.table import RANKED_BY
from sinobench.board.entry import Entry, table_sampling
from sinobench.board.installed import Installed, Unavailable
from sinobench.contract.dataset import Dataset
from sinobench.errors import InputError
from sinobench.plugin.options import parse_spec
from sinobench.runs.plan import Plan
from sinobench.runs.records import Run, Sampling
from sinobench.scanners.scenario import PROTOCOL_VERSION

OUTSIDE_PATH = re.compile(r"^([/\\~]|[A-Za-z]:[/\\])|\.\.[/\\]")


class Stale(InputError):
    """Something that decides an entry's scores has changed since they were computed."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it is stale: {cause}")
        self.cause = cause


def check_entry(entry: Entry, installed: Installed) -> None:
    """Check every rule, then raise `Unavailable` if the method or the data are not here."""
    _check_version(entry)
    _check_coverage(entry.run)
    _check_protocol(entry.run, installed)
    _check_claims(entry, installed)
    with suppress(Unavailable):  # first, so that stale data are found even without the method
        _check_data(entry, installed)
    _check_method(entry, installed)
    installed.data(entry)


def check_table(entry: Entry, others: Iterable[Entry]) -> None:
    """Check that the table has a baseline, with the entry's data, studies and sampling."""
    _check_version(entry)
    baselines = (other for other in others if other.run.setup.role == "baseline")
    table = entry.protocol, entry.table
    first = next((other for other in baselines if (other.protocol, other.table) == table), None)
    if first is None:
        if entry.run.setup.role != "baseline":
            raise InputError("its table has no baseline; `sinobench run` without --json adds them")
    elif (entry.run.studies, entry.local_data) != (first.run.studies, first.local_data):
        raise InputError("its studies differ from those of the table's baselines")
    elif table_sampling(entry.run) != table_sampling(first.run):
        raise InputError(
            f"its sampling differs from the table's, which is that of `{first.command}`"
        )


def staleness(entry: Entry, installed: Installed) -> str | None:
    """Return what has changed since an entry was scored: "" if nothing, None if it is unknown."""
    try:
        check_entry(entry, installed)
    except Stale as error:
        return error.cause
    except InputError, Unavailable, OSError:
        return None
    return ""


def _check_version(entry: Entry) -> None:
    if entry.protocol != PROTOCOL_VERSION:
        raise InputError(
            f"it was scored under protocol {entry.protocol}, and the protocol is now version "
            f"{PROTOCOL_VERSION}: run it again"
        )


def _check_coverage(run: Run) -> None:
    if run.split != "test":
        raise InputError(f"it is on the {run.split} split, and entries are on the test split")
    if not run.whole_split:
        raise InputError("it is partial: run it without --patients")
    if not run.complete:
        done = f"{len(run.results)} of {len(run.studies)}"
        raise InputError(f"it is partial, with {done} studies finished: run it again")
    if len({bool(result.unsupported) for result in run.results.values()}) > 1:
        raise InputError(f"it is partial: the method declined some studies ({run.unsupported})")
    if not run.unsupported and any(RANKED_BY not in r.metrics for r in run.results.values()):
        raise InputError(f"a study has no {RANKED_BY}")


def _check_protocol(run: Run, installed: Installed) -> None:
    setup, registry = run.setup, installed.registry
    if setup.identity["scenario"].get("counts") == "inf":
        raise InputError("its data are exact (counts = inf), so a method could simply invert them")
    if setup.scenario not in registry.scenarios:
        raise InputError(f"{setup.scenario} is not a registered scenario")
    if setup.identity["scenario"] != registry.scenarios[setup.scenario].settings:
        raise Stale(f"its scenario is an altered or an earlier {setup.scenario}")
    for name, version in setup.identity["metrics"].items():
        metric = registry.metrics.get(name)
        if metric and version.rpartition(" ")[0] != str(metric.version):
            raise Stale(f"{name} is now version {metric.version}")
    for result in run.results.values():
        if unknown := result.metrics.keys() - setup.identity["metrics"].keys():
            raise InputError(f"its setup does not list the metric {min(unknown)}")


def _check_claims(entry: Entry, installed: Installed) -> None:
    """Check the entry's names, options, role and sampling. This needs no method and no data."""
    setup = entry.run.setup
    name, options = parse_spec(setup.method)
    if (name, options) != (setup.identity["name"], setup.identity["options"]):
        raise InputError("its method's name and options contradict its identity")
    if not re.fullmatch(rf"{re.escape(setup.method)}( \(.+\))?", setup.label):
        raise InputError("its label is not its method's name")
    if paths := [key for key, value in options.items() if OUTSIDE_PATH.search(value)]:
        raise InputError(
            f"its option {paths[0]} is a path on one machine: ship the file in the method's "
            "package, or give a path below the current folder"
        )
    if entry.package and setup.role != "method":
        raise InputError(f"only a bundled method can be a {setup.role}")
    registered = installed.registry.datasets.get(setup.dataset)
    if registered and registered.synthetic:
        if entry.local_data:
            raise InputError(f"{setup.dataset} is the name of a generated data set")
        if table_sampling(entry.run) != Sampling():
            raise InputError(f"on {setup.dataset}, run it without --slices, --draws and --seed")


def _check_data(entry: Entry, installed: Installed) -> None:
    data = installed.data(entry)
    studies = {study: data.fingerprint(study) for study in data.studies("test")}
    if entry.run.studies != studies:
        raise Stale(f"its studies are not {data.name}'s test split")


def _check_method(entry: Entry, installed: Installed) -> None:
    """Compare with the installed method, but not its source: recomputing tests for edits."""
    run, studies, choice = entry.run, entry.run.studies, installed.choice(entry)
    if entry.package != (package := installed.package(choice.method.name)):
        raise InputError(f"{choice.method.name} belongs to {package or 'sinobench'}")
    scored = {metric for result in run.results.values() for metric in result.metrics}
    if unknown := scored - installed.registry.metrics.keys():
        raise InputError(f"its metric {min(unknown)} is not installed")
    if run.setup.identity["weights"] != choice.hashes["weights"]:
        raise Stale("the method's weights have changed")
    if run.setup.identity["version"] != str(choice.method.version):
        raise Stale(f"the method is now version {choice.method.version}")
    scenario = installed.registry.scenarios[run.setup.scenario]
    listed = Dataset(run.setup.dataset, lambda _: [*studies], _never_load, studies.__getitem__)
    current = Plan(installed.registry, [choice], [scenario], listed).run_of(choice, scenario)
    if (run.setup.label, run.setup.role) != (current.setup.label, current.setup.role):
        raise InputError(f"its method is the {current.setup.role} {current.setup.label}")
    if current.trained_on:
        raise InputError(f"it was trained on the test patient {current.trained_on[0]}")


def _never_load(*_: object) -> NoReturn:
    raise Unavailable("an entry has no images to load")
