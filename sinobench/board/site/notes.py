"""`notes.toml`: text that the site shows beside a board's entries."""

import os
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from sinobench.board.documents import read_text
from sinobench.errors import naming

NAME = "notes.toml"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Pending(_Strict):
    """A method that has not been run, and the commands that would run it."""

    method: str
    summary: str
    commands: list[str]


class Quotation(_Strict):
    """Figures from elsewhere. They are never shown as scores."""

    text: str
    source: str
    url: str = Field(pattern=r"^https://\S+$")


class ViewerDefaults(_Strict):
    """The viewer's defaults. Those that the board lacks are skipped."""

    scenarios: list[str] = []
    patients: list[str] = []


def _repository_in_ci() -> str:
    name = os.environ.get("GITHUB_REPOSITORY")
    return f"https://github.com/{name}" if name else ""


class Notes(_Strict):
    """Every part is optional. docs/maintaining.md describes them."""

    format: Literal[1] = 1
    repository: str = Field(default_factory=_repository_in_ci, pattern=r"^https://\S+$")
    headline: list[str] = []
    headline_methods: list[str] = []
    development: list[str] = []
    viewer: ViewerDefaults = ViewerDefaults()
    data: dict[str, str] = {}
    methods: dict[str, str] = {}
    pending: list[Pending] = []
    quotation: list[Quotation] = []


def read_notes(folder: Path) -> Notes:
    if not (path := folder / NAME).exists():
        return Notes()
    with naming(path):
        return Notes.model_validate(tomllib.loads(read_text(path)))
