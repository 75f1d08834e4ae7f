"""A method together with the options that a user chose for it."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sinobench.contract.card import NAME as CARD
from sinobench.contract.card import Card
from sinobench.contract.method import Method, resolve
from sinobench.errors import InputError, MethodError, describe
from sinobench.plugin.digests import cached_on_disk, hash_weights
from sinobench.plugin.options import WORD, bind_options, check_names, parameters, path_options
from sinobench.plugin.sources import BUNDLED, Code

if TYPE_CHECKING:
    import torch

    from sinobench.contract.scan import Scan
    from sinobench.scanners.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Choice:
    """A method with its options. The method's code is imported only when it is needed.

    Attributes:
        spec: The name and options as they were typed.
        plugin_files: The files of the plugin that registered the method. None for a method given
            as an object, whose code cannot be hashed, so its results are never stored.
        code: The same files by module, with their hash.
    """

    spec: str
    method: Method
    options: Mapping[str, str] = field(default_factory=dict)
    plugin_files: Sequence[Path] | None = None
    code: Code | None = None
    _loaded: dict[Any, Callable[[Scan], Any]] = field(default_factory=dict, init=False, repr=False)

    @property
    def weights(self) -> list[Path]:
        if "weights" in self.options:
            return [_path(self.options["weights"])]
        return [Path(path) for path in self.method.weights]

    @property
    def storable(self) -> bool:
        return self.plugin_files is not None

    @cached_property
    def card(self) -> Card | None:
        """The card in the folder of weights, or beside the file of weights."""
        folders = (path.parent if path.is_file() else path for path in self.weights)
        return next((Card.read(folder) for folder in folders if (folder / CARD).is_file()), None)

    @property
    def context(self) -> bool:
        """Whether the method looks at neighbouring slices, so that a scan must not be split."""
        return self.method.context or bool(self.card and self.card.context)

    def reach(self, scenario: Scenario) -> float:
        """Count the slices it needs on either side of a scored one, beyond any bed position."""
        if not self.context or scenario.length_mm:
            return 0
        reach = self.method.reach
        return reach(scenario) if callable(reach) else inf if reach is None else reach

    @property
    def volumetric(self) -> bool:
        """Whether the method is given tilts and time bins. `rebinned=true` withholds them."""
        able = self.method.volumetric or bool(self.card and self.card.volumetric)
        return able and not bind_options(_rebinned, self._shared_options, self.method.name)()

    @property
    def label(self) -> str:
        """The row's name in tables: the spec, and the recipe that made the weights."""
        return f"{self.spec} ({self.card.recipe})" if self.card and self.card.recipe else self.spec

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hashes of the plugin's files, and of the weights and all that the options name."""
        return {"source": self.code.hash if self.code else "", "weights": self._hash_weights()}

    def option_names(self) -> list[str]:
        """Import the method, and list the options of its function and loader."""
        return [name for function, given in self._stages() for name in parameters(function, given)]

    def with_options(self, options: Mapping[str, str]) -> Choice:
        """Return this choice with more options."""
        if not options:
            return self
        merged = {**self.options, **options}
        spec = f"{self.method.name}:" + ",".join(f"{key}={text}" for key, text in merged.items())
        choice = replace(self, spec=spec, options=merged)
        if self.storable:
            return choice
        # Workers get a method object without options, so bind them.
        function, loader, *_ = *choice.check(), None
        bound = replace(self.method, name=spec, function=function, loader=loader)
        return Choice(spec, replace(bound, context=choice.context, volumetric=choice.volumetric))

    def check(self) -> list[Callable[..., Any]]:
        """Import the function and any loader, and return them with their options bound."""
        name, bound = self.method.name, []
        check_names(
            self.options, dict.fromkeys([*self.option_names(), *self._shared_options]), name
        )
        for function, given in self._stages():
            known = parameters(function, given)
            options = {key: text for key, text in self.options.items() if key in known}
            bound.append(bind_options(function, options, name, given))
        return bound

    def load(self, device: torch.device) -> Callable[[Scan], Any]:
        """Return the method as a function of a scan. Its loader runs once for each device."""
        import torch

        if device not in self._loaded:
            function, *loader = self.check()
            before = self.hashes["weights"]
            try:
                # A loader that draws random numbers gives the same model in every process.
                with torch.random.fork_rng([device] if device.type == "cuda" else []):
                    torch.manual_seed(0)
                    models = [load(device) for load in loader]
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                raise MethodError(f"its loader failed: {describe(error)}") from error
            if self.code and (self.code.changed() or self._hash_weights() != before):
                raise InputError("its code or its weights changed during the run; run it again")
            self._loaded[device] = lambda scan: function(scan, *models)
        return self._loaded[device]

    @property
    def _shared_options(self) -> dict[str, str]:
        return {key: text for key, text in self.options.items() if key == "rebinned"}

    def _stages(self) -> list[tuple[Callable[..., Any], int]]:
        """Import the function and any loader. Each comes with its number of fixed arguments."""
        method = self.method
        stages = [(method.function, 2), (method.loader, 1)] if method.loader else []
        try:
            functions = [(resolve(f), given) for f, given in stages or [(method.function, 1)]]
            for function, _ in functions:
                parameters(function)  # raises if it is not a function
        except (Exception, SystemExit) as error:
            raise MethodError(f"cannot be imported: {describe(error)}") from error
        return functions

    def _hash_weights(self) -> str:
        weights = {str(index): path for index, path in enumerate(self.weights)}
        return hash_weights(weights | self._option_paths())

    def _option_paths(self) -> dict[str, Path]:
        """The existing files and folders that options name, as given or by default."""
        given = {key: _items(text) for key, text in self.options.items() if key != "weights"}
        # The bundled methods' defaults name no file that is not hashed already.
        bundled = self.code and self.code.modules.keys() <= {*BUNDLED}
        if bundled and not any(_exists(text) for texts in given.values() for text in texts):
            return {}
        found = {}
        for key, (default, keyword) in self._path_options.items():
            texts = given.get(key, [] if bundled or key in self.options else default)
            for index, text in enumerate(filter(_exists, texts)):
                # A file named `fast` is no input of mode=fast.
                is_keyword = keyword and WORD.fullmatch(text) and _path(text).is_file()
                if not (is_keyword or text.endswith(".log")):
                    found[f"{key}[{index}]"] = _path(text)
        return found

    @cached_property
    def _path_options(self) -> Mapping[str, tuple[list[str], bool]]:
        """The method's `path_options`, cached on disk so that a stored run need not import it."""

        def inspect() -> dict[str, tuple[list[str], bool]]:
            return {k: v for stage in self._stages() for k, v in path_options(*stage).items()}

        if self.code:
            with suppress(MethodError):  # `check` reports it
                if callable(self.method.function) and not isinstance(self.method.loader, str):
                    return inspect()
                places = [str(path) for path in (Path.cwd(), *self.code.files)]
                return cached_on_disk([self.method.name, self.code.hash, places], inspect)
        return {}


def _rebinned(rebinned: bool = False) -> bool:
    """Declare the option that every method has, so that `bind_options` can parse it."""
    return rebinned


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for an unknown user)


def _exists(text: str) -> bool:
    """Whether text names a file or a folder. Unlike Path's methods, this takes any text."""
    return bool(text) and any(test(_path(text)) for test in (os.path.isfile, os.path.isdir))


def _items(text: str) -> list[str]:
    """An option's value as a list of texts. A JSON list has several."""
    with suppress(ValueError):
        if isinstance(values := json.loads(text), list):
            return [value for value in values if isinstance(value, str)]
    return [text]
