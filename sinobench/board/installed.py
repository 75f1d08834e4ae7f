"""The methods and data sets on this machine, as entries name them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from sinobench.board.entry import Entry
from sinobench.contract.dataset import Dataset
from sinobench.errors import InputError
from sinobench.plugin.choice import Choice
from sinobench.plugin.options import parse_spec
from sinobench.plugin.registry import Registry
from sinobench.plugin.sources import module_files
from sinobench.runs.plan import REFERENCE_CHOICES


class Unavailable(Exception):
    """An entry's method or data are not on this machine. The entry is skipped, not failed."""


class Installed:
    """The plugins, and the data sets `given` by the user. `local` has those given by path."""

    def __init__(self, registry: Registry, data: Sequence[str] = ()) -> None:
        self.registry = registry
        given = {name: registry.dataset(name) for name in data}
        self.given = {dataset.name: dataset for dataset in given.values()}
        self.local = {d.name: _cached(d) for n, d in given.items() if n not in registry.datasets}
        self._named = {name: _cached(dataset) for name, dataset in registry.datasets.items()}
        self._choices = {choice.spec: choice for choice in REFERENCE_CHOICES}

    def choice(self, entry: Entry) -> Choice:
        """Return an entry's method. It is cached, so that its weights load once."""
        spec = entry.run.setup.method
        if spec not in self._choices:
            if entry.package and parse_spec(spec)[0] not in self.registry.methods:
                raise Unavailable(f"{entry.package} is not installed")
            choice = self.registry.method(spec)
            if "weights" in choice.options and not Path(choice.options["weights"]).exists():
                raise Unavailable(f"the weights {choice.options['weights']} are not here")
            self._choices[spec] = choice
        return self._choices[spec]

    def data(self, entry: Entry) -> Dataset:
        return self.data_named(entry.run.setup.dataset, entry.local_data)

    def data_named(self, name: str, local: bool) -> Dataset:
        """Return a registered or a `local` data set, if all its test studies are here."""
        data = (self.local if local else self._named).get(name)
        if data is None:
            raise Unavailable(f"{name} is not here; give its folder as --data PATH")
        try:
            for study in data.studies("test"):
                data.fingerprint(study)
        except InputError as error:
            raise Unavailable(str(error)) from error
        return data

    def package(self, name: str) -> str:
        """Return the package or plugin file that registered a method, or "" if it is bundled."""
        if name not in self.registry.methods:
            return ""
        source = self.registry.source("methods", name)
        if files := [file.name for file in self.registry.files if file in source]:
            return files[0]
        for point in entry_points(group="sinobench"):
            if point.dist and module_files(point.module) == source:
                return "" if point.dist.name == "sinobench" else point.dist.name
        return ""


def _cached(data: Dataset) -> Dataset:
    """Cache the fingerprints, since many entries share a data set."""
    return replace(data, fingerprint=cache(data.fingerprint))
