"""The methods, scenarios, data sets and metrics of installed plugins and plugin files."""

import importlib.util
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from sinobench.contract.dataset import Dataset
from sinobench.contract.method import Method
from sinobench.contract.metric import Metric
from sinobench.errors import InputError, describe, one_of
from sinobench.files import hash_values
from sinobench.io.gate_folder import has_gate_files
from sinobench.plugin import builtin, hooks
from sinobench.plugin.choice import Choice
from sinobench.plugin.digests import with_cached_fingerprints
from sinobench.plugin.options import parse_spec
from sinobench.plugin.sources import (
    BUNDLED,
    Code,
    import_current,
    module_files,
    top_module,
    with_imports,
)
from sinobench.scanners.scenario import Scenario

KINDS = {"methods": Method, "scenarios": Scenario, "datasets": Dataset, "metrics": Metric}
NAME = re.compile(r"[^\s:,=\x00-\x1f\x7f-\x9f]{1,100}")

FILE_MODULE = "sinobench_plugin_"  # starts the module name of each plugin file

Files = str | Path | Iterable[str | Path] | None
Methods = str | Method | Iterable[str | Method]
Scenarios = str | Path | Scenario | Iterable[str | Path | Scenario]

_folders: set[str] = set()
"""The folders of plugin files that have been added to `sys.path`."""


class BrokenPluginWarning(UserWarning):
    """A plugin was left out."""


class Registry:
    """Methods, scenarios, data sets and metrics by name.

    A plugin that fails to load, or takes a name in use, is left out with a warning, and its cause
    is kept in `broken`. A plugin that was edited since its import is imported again.
    """

    def __init__(self, files: Files = (), warn: bool = True) -> None:
        self.methods: dict[str, Method] = {}
        self.scenarios: dict[str, Scenario] = {}
        self.datasets: dict[str, Dataset] = {}
        self.metrics: dict[str, Metric] = {}
        self.broken: dict[str, str] = {}
        self.files = list(dict.fromkeys(map(_plugin_path, _listed(() if files is None else files))))
        self._code: dict[tuple[str, str], Code] = {}

        self._add("sinobench", lambda: (builtin, Code({})))
        points = entry_points(group="sinobench")
        for point in sorted(points, key=lambda point: (point.module not in BUNDLED, point.name)):
            self._add(point.name, partial(_import_entry_point, point))
        for file in self.files:
            if not file.is_file():
                raise InputError(f"{file}: no such plugin file")
            self._add(file.name, partial(_import_file, file, self._code.values()))
        for name, cause in self.broken.items() if warn else ():
            message = f"The plugin {name} is broken and was left out: {cause}"
            warnings.warn(message, BrokenPluginWarning, stacklevel=2)

    def method(self, spec: str | Method) -> Choice:
        """The method for `NAME:key=value,...`."""
        if isinstance(spec, Method):
            return Choice(spec.name, spec)
        if not isinstance(spec, str):
            raise _wrong_type("a method", "a name or sinobench.Method(name, function)", spec)
        name, options = parse_spec(spec)
        method = self._find("method", name, self.methods)
        code = self.code("methods", name)
        return Choice(spec, method, options, code.files, code)

    def scenario(self, name: str | Path | Scenario) -> Scenario:
        """The scenario with that name, or in that TOML file."""
        if isinstance(name, Scenario):
            return name
        if not isinstance(name, str | PathLike):
            raise _wrong_type("a scenario", "a name, a TOML file or a sinobench.Scenario", name)
        if name not in self.scenarios and Path(name).suffix.lower() == ".toml":
            from sinobench.scanners.scenario_file import read_scenario

            return read_scenario(Path(name), self.scenarios)
        return self._find("scenario", str(name), self.scenarios)

    def scenarios_named(self, names: Scenarios) -> list[Scenario]:
        """One or more scenarios, where "all" stands for every registered one."""
        return [self.scenario(name) for name in _expanded(names, self.scenarios)]

    def methods_named(self, specs: Methods) -> list[Choice]:
        """One or more methods, where "all" stands for every registered one."""
        return [self.method(spec) for spec in _expanded(specs, self.methods)]

    def dataset(self, name: str | Path | Dataset) -> Dataset:
        """The data set with that name, or at that path."""
        if isinstance(name, Dataset):
            return name
        if not isinstance(name, str | PathLike):
            raise _wrong_type("data", "a name, a path or a sinobench.Dataset", name)
        path = Path(name).expanduser()
        if name not in self.datasets and (path.exists() or path.suffix or path.name != name):
            from sinobench.io.images.dataset import open_dataset

            return with_cached_fingerprints(open_dataset(path), path)
        dataset = self._find("data set or path", str(name), self.datasets)
        if dataset.recorded and has_gate_files(path):
            raise InputError(
                f"{name} is both a data set and a folder here. For the folder give ./{name}, "
                "and for the data set work in another folder"
            )
        return dataset

    def source(self, kind: str, name: str) -> list[Path]:
        """The plugin file that registered a name, or the files of the package that did."""
        return next(iter(self._code[kind, name].modules.values()), [])

    def code(self, kind: str, name: str) -> Code:
        """The code of the plugin that registered a name, and of the record's own functions."""
        record = getattr(self, kind)[name]
        functions = (getattr(record, field, None) for field in ("function", "loader", "load"))
        return self._code[kind, name].including(*functions)

    def _find[Record](self, kind: str, name: str, records: Mapping[str, Record]) -> Record:
        try:
            return records[one_of(kind, name, records)]
        except InputError as error:
            causes = "".join(f" The plugin {p} is broken: {why}" for p, why in self.broken.items())
            raise InputError(f"{error}{causes}") from None

    def _add(self, label: str, load: Callable[[], tuple[object, Code]]) -> None:
        try:
            with redirect_stdout(sys.stderr):
                plugin, code = load()
                offered = _call_hooks(plugin)
            for kind, records in offered.items():
                names = [*getattr(self, kind), *(record.name for record in records)]
                if taken := [r.name for r in records if names.count(r.name) > 1]:
                    raise InputError(f"the name '{taken[0]}' is already taken among the {kind}")
        except (Exception, SystemExit) as error:
            self.broken[label] = describe(error)
            return
        for kind, records in offered.items():
            getattr(self, kind).update({record.name: record for record in records})
            self._code |= {(kind, record.name): code for record in records}
        # A method that declares its weights does not depend on those of the plugin's others.
        if trained := [method for method in offered["methods"] if method.weights]:
            shared = code.without_weights(path for method in trained for path in method.weights)
            self._code |= {("methods", method.name): shared for method in trained}


def _listed(values: Any) -> Iterable[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    return values if getattr(values, "ndim", 1) == 1 else [values]


def _expanded(names: Any, every: Iterable[str]) -> Iterator[Any]:
    """Yield one or more names, with `every` name in place of "all"."""
    for name in _listed(names):
        yield from every if isinstance(name, str) and name == "all" else [name]


def _plugin_path(file: object) -> Path:
    if not isinstance(file, str | PathLike):
        raise _wrong_type("a plugin", "the path of a .py file", file)
    return Path(file).expanduser().resolve()


def _wrong_type(what: str, wanted: str, given: object) -> InputError:
    return InputError(f"{what} must be {wanted}, not a {type(given).__name__}")


def _call_hooks(plugin: object) -> dict[str, list[Any]]:
    """Call a plugin's hooks, and check what they return."""
    manager = pluggy.PluginManager("sinobench")
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise InputError("it has no function marked with @sinobench.hookimpl")
    offered = {}
    for kind, record_type in KINDS.items():
        answers = getattr(manager.hook, f"sinobench_{kind}")()
        offered[kind] = [record for answer in answers for record in answer]
        for record in offered[kind]:
            if not isinstance(record, record_type):
                raise InputError(f"sinobench_{kind} must list {record_type.__name__} records")
            if not NAME.fullmatch(record.name) or record.name == "all":  # type: ignore[attr-defined]
                raise InputError(
                    f"{record.name!r} is not a name: up to 100 characters, "  # type: ignore[attr-defined]
                    "with no space, colon, comma or equals sign, and not 'all'"
                )
    return offered


def _import_entry_point(point: EntryPoint) -> tuple[object, Code]:
    name = top_module(point.module)
    if name in BUNDLED:  # they import only libraries, so skip parsing their imports
        return import_current(lambda: Code({name: module_files(name)}), point.load)
    return import_current(lambda: with_imports(name, module_files(name)), point.load)


def loaded_plugin_files() -> list[Path]:
    """List the plugin files that this process has run."""
    modules = (each for name, each in [*sys.modules.items()] if name.startswith(FILE_MODULE))
    return [Path(module.__file__) for module in modules if module.__file__]


def _import_file(file: Path, others: Iterable[Code]) -> tuple[object, Code]:
    """Run a file as a module that can import those beside it, as a script can."""
    name = FILE_MODULE + hash_values(str(file))
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or file.suffix != ".py":
        raise InputError("a plugin file must end in .py")
    taken = {module: files for code in others for module, files in code.modules.items()}
    for module, files in taken.items():
        beside = file.parent / module
        clash = beside.with_suffix(".py").is_file() or (beside / "__init__.py").is_file()
        if clash and not all(other.is_relative_to(file.parent) for other in files):
            raise InputError(f"another plugin has a module named '{module}' too; run them apart")
    _add_to_path(file.parent)

    def run() -> ModuleType:
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        return module

    return import_current(partial(with_imports, name, [file]), run)


def _add_to_path(folder: Path) -> None:
    """Add a folder to `sys.path`, after the libraries and before earlier plugins' folders."""
    if str(folder) not in sys.path or str(folder) in _folders:
        _folders.add(str(folder))
        rest = [entry for entry in sys.path if entry != str(folder)]
        first = next((i for i, entry in enumerate(rest) if entry in _folders), len(rest))
        sys.path[:] = [*rest[:first], str(folder), *rest[first:]]
    importlib.invalidate_caches()
