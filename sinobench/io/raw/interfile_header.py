"""The keys and values of an Interfile header."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from sinobench.errors import InputError

MAX_HEADER_BYTES = 1_000_000


def normalise(text: str) -> str:
    """STIR ignores case, and reads `!`, `_` and runs of blanks as one space."""
    return re.sub(r" ?\[ ?(\d+) ?\]", r" [\1]", re.sub(r"[!_\s]+", " ", text.lower())).strip()


@dataclass(frozen=True)
class Header:
    """Values by normalised key. A key with an empty value counts as absent."""

    values: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Header:
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise InputError(f"it is past the limit of {MAX_HEADER_BYTES:,} bytes for a header")
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        lines = (line.partition(";")[0] for line in text.replace("\\\n", "").splitlines())
        pairs = [line.split(":=", 1) for line in lines if ":=" in line]
        if "interfile" not in (normalise(key) for key, _ in pairs):
            raise InputError("it is not an Interfile header in UTF-8: it has no '!INTERFILE :='")
        if any(normalise(key).startswith("%sms-mi") for key, _ in pairs):
            raise InputError("Siemens' Interfile dialect is not supported; convert it with STIR")
        return cls({normalise(key): value.strip() for key, value in pairs if value.strip()})

    def text(self, key: str, default: str | None = None) -> str:
        value = self.values.get(key, default)
        if value is None:
            raise InputError(f"the header lacks '{key}'")
        return value

    def word(self, key: str, default: str | None = None) -> str:
        return normalise(self.text(key, default))

    def numbers(self, key: str, default: str | None = None) -> list[float]:
        """A number, or a list such as {1, 2}."""
        text = self.text(key, default)
        try:
            values = [float(item) for item in text.strip("{}").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise InputError(f"'{key}' must be numeric, not {text!r:.60}")
        return values

    def number(self, key: str, default: str | None = None, above: float = -math.inf) -> float:
        first, *rest = self.numbers(key, default)
        if rest or first <= above:
            bound = f" above {above:g}" if above > -math.inf else ""
            raise InputError(f"'{key}' must be one number{bound}, not {self.values[key]!r:.60}")
        return first

    def integers(self, key: str) -> list[int]:
        values = self.numbers(key)
        if not all(value.is_integer() for value in values):
            raise InputError(f"'{key}' must hold whole numbers, not {self.values[key]!r:.60}")
        return list(map(int, values))

    def count(self, key: str, default: str | None = None, least: int = 1) -> int:
        value = self.number(key, default, above=least - 1)
        if not value.is_integer():
            raise InputError(f"'{key}' must be a whole number, not {value}")
        return int(value)
