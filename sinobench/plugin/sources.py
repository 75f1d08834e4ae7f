"""Finding and hashing a plugin's files, and importing it again after an edit."""

import ast
import importlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from sinobench.contract.method import Function
from sinobench.errors import InputError
from sinobench.files import hash_values
from sinobench.io.images.study import files_under
from sinobench.plugin.digests import hash_named, is_input

BUNDLED = ("sinobench_classical", "sinobench_learned", "sinobench_datasets")
SUFFIXES = (".py", ".so", ".pyd")
IMPORTERS = ("import_module", "__import__", "resolve_name", "run_path", "spec_from_file_location")
ANY_MODULE = "*"
FILE_NAME = re.compile(r"\w[\w .,+()=-]{0,200}")

_imported: dict[tuple[str, ...], tuple[str, list[tuple[int, int]]]] = {}
"""The hash and file times of modules when this process last imported them."""


@dataclass(frozen=True)
class Code:
    """A plugin's files.

    Attributes:
        modules: The code and data files of each top-level module or package.
        named: Other files that the code names, by their path from the plugin's folder.
        weights: Those of the files that are left out of the hash, as they are hashed as weights.
    """

    modules: Mapping[str, list[Path]]
    named: Mapping[str, Path] = field(default_factory=dict)
    weights: Set[Path] = frozenset()

    @property
    def files(self) -> list[Path]:
        return [*(file for files in self.modules.values() for file in files), *self.named.values()]

    @cached_property
    def hash(self) -> str:
        """The hash of all names and contents. Data files are read only when this is asked for."""
        return hash_values(self._code_hash, self._hash(code=False))

    def changed(self) -> bool:
        """Whether a file has been edited or removed since `hash` was taken."""
        return not all(map(Path.exists, self.files)) or replace(self).hash != self.hash

    @cached_property
    def _code_hash(self) -> str:
        return self._hash(code=True)

    def _hash(self, code: bool) -> str:
        by_name = dict(self.named)
        for module, files in self.modules.items():
            shared = Path(os.path.commonpath(files))
            root = next((p for p in (shared, *shared.parents) if p.name == module), shared).parent
            by_name |= {file.relative_to(root).as_posix(): file for file in files}
        counted = ((name, file) for name, file in by_name.items() if file not in self.weights)
        return hash_named({n: f for n, f in counted if (f.suffix in SUFFIXES) == code})

    def without_weights(self, paths: Iterable[Path]) -> Code:
        """Leave files or folders of weights out of the hash, unless they hold code."""
        places, weights = {file: file.resolve() for file in self.files}, set()
        for path in (Path(path).resolve() for path in paths):
            inside = {file for file, place in places.items() if place.is_relative_to(path)}
            if not any(file.suffix in SUFFIXES for file in inside):
                weights |= inside
        code = replace(self, weights=weights)
        vars(code)["_code_hash"] = self._code_hash  # as it was when the plugin was imported
        return code

    def including(self, *functions: Function | None) -> Code:
        """Return this code together with the packages that define the functions."""
        names = sorted({top_module(each) for each in functions if each} - self.modules.keys())
        others = Code({name: files for name in names if (files := module_files(name))})
        if not others.modules:
            return self
        if others._outdated():
            raise InputError(f"{', '.join(others.modules)} changed after import; restart Python")
        others._remember()
        return replace(self, modules={**self.modules, **others.modules})

    def _modules_in_memory(self) -> dict[str, Any]:
        return {n: m for n, m in sys.modules.copy().items() if n.partition(".")[0] in self.modules}

    def _outdated(self) -> bool:
        """Whether the imported modules may differ from these files."""
        held = [getattr(module, "__file__", None) for module in self._modules_in_memory().values()]
        if not held:
            return False
        if {Path(name) for name in held if name} - set(self.files):
            return True
        if known := _imported.get(tuple(self.modules)):
            return known != self._state()
        import psutil

        started = psutil.Process().create_time()
        return any(file.stat().st_ctime > started for file in self.files)

    def _remember(self) -> None:
        _imported[tuple(self.modules)] = self._state()

    def _state(self) -> tuple[str, list[tuple[int, int]]]:
        stats = [(file.suffix not in SUFFIXES, file.stat()) for file in self.files]
        return self._code_hash, [(s.st_mtime_ns, s.st_ctime_ns * is_data) for is_data, s in stats]


def import_current(find: Callable[[], Code], load: Callable[[], Any]) -> tuple[Any, Code]:
    """Load a plugin from its current files, dropping any outdated import of it."""
    code = find()
    if code._outdated():
        for name in code._modules_in_memory():
            del sys.modules[name]
        importlib.invalidate_caches()
    for file in (file for file in code.files if file.suffix == ".py"):
        # Python takes bytecode as current after an edit of equal length within one second.
        bytecode = Path(importlib.util.cache_from_source(file))
        with suppress(OSError):
            if bytecode.stat().st_mtime_ns <= file.stat().st_ctime_ns:
                bytecode.unlink()
    code._remember()
    search_path = sys.path.copy()
    plugin = load()
    if sys.path != search_path:  # the plugin extended the path, so look for its imports again
        code = find()
        code._remember()
    return plugin, code


def with_imports(name: str, files: list[Path]) -> Code:
    """A module, all that it imports from outside the installed libraries, and the files they name.

    If the name of an import is computed, every module beside a single-file plugin counts.
    """
    found, beside, read = {name: files}, set[Path](), set[Path]()
    waiting = [file for file in files if not _installed(file)]
    while waiting:
        if (file := waiting.pop()).suffix != ".py" or file in read:
            continue
        read.add(file)
        imports, words = _references(file.read_bytes())
        if ANY_MODULE in imports and len(files) == 1:
            imports = imports | set(_modules_in(files[0].parent))
        for other in sorted(imports - found.keys()):
            found[other] = module_files(other, installed=False)
            waiting += found[other]
        beside.update(_files_named(file.parent, words))
        waiting += sorted(beside - read)
    others = sorted(beside.difference(*found.values()))
    named = {Path(os.path.relpath(file, files[0].parent)).as_posix(): file for file in others}
    return Code({other: files for other, files in found.items() if files}, named)


def module_files(module: str, installed: bool = True) -> list[Path]:
    """List the code and data files of a module's top-level package.

    sinobench's own are left out: the protocol version covers them. A folder with no
    `__init__.py` may hold anything, such as scans, so only its code is listed.
    """
    name = top_module(module)
    if name in ("sinobench", "__main__", "", ANY_MODULE) or name in sys.stdlib_module_names:
        return []
    spec = next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    if spec is None:
        return []
    places = spec.submodule_search_locations or [str(spec.origin)] * spec.has_location
    return [
        file
        for place in map(Path, places)
        if installed or not _installed(place)
        for file in (files_under(place) if place.is_dir() else [place])
        if (spec.has_location or file.suffix in SUFFIXES) and is_input(file)
    ]


def top_module(function: Function) -> str:
    """The top-level module or package that a function is from."""
    if not isinstance(function, str):
        function = str(getattr(getattr(function, "func", function), "__module__", ""))
    return re.split(r"[.:]", function)[0]


def _installed(path: Path) -> bool:
    folders = {"site-packages", "dist-packages"}
    return not folders.isdisjoint(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _modules_in(folder: Path) -> Iterator[str]:
    for path in folder.iterdir():
        if path.suffix in SUFFIXES or os.path.exists(path / "__init__.py"):  # noqa: PTH110 (never raises)
            yield top_module(path.name)


def _files_named(folder: Path, words: Set[str]) -> Iterator[Path]:
    """Yield the files below a folder whose path is made of `words`, except likely logs."""
    for path in (folder / word for word in words):
        if os.path.isdir(path):  # noqa: PTH112 (never raises)
            yield from _files_named(path, words)
        elif path.suffix not in ("", ".txt") and os.access(path, os.R_OK) and is_input(path):
            yield path


@lru_cache(maxsize=1024)
def _references(source: bytes) -> tuple[Set[str], Set[str]]:
    """The top-level modules that a file imports, and the parts of the paths that it may name."""
    try:
        body = ast.parse(source).body
    except SyntaxError, ValueError:  # reported if the file is ever imported
        return set(), set()
    imports: list[str] = []
    words: list[str] = []
    for node in (node for part in body if not _is_main_block(part) for node in ast.walk(part)):
        match node:
            case ast.Import(names=aliases):
                imports += [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(module), level=0, names=aliases):
                imports += [
                    module,
                    *(ANY_MODULE for a in aliases if a.asname and a.name in IMPORTERS),
                ]
            case ast.Call(ast.Name(id=called) | ast.Attribute(attr=called)) if called in IMPORTERS:
                match node.args:
                    case [ast.Constant(value=str(module))]:
                        imports.append(module)
                    case _:
                        imports.append(ANY_MODULE)
            case ast.Constant(value=str(text)) if re.fullmatch(r"\w[\w.]*:[^\W\d][\w.]*", text):
                imports.append(text)
            case ast.Constant(value=str(text)):
                words += [part for part in re.split(r"[/\\]", text) if FILE_NAME.fullmatch(part)]
    return set(map(top_module, imports)), set(words)


def _is_main_block(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"
