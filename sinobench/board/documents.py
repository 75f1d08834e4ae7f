"""Reading and writing the board's small text files."""

import json
from pathlib import Path

from pydantic import BaseModel

from sinobench.errors import InputError, naming

MAX_BYTES = 10_000_000


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES // 10**6} MB")
    return path.read_text(encoding="utf-8-sig")


def read_document[Model: BaseModel](path: Path, model: type[Model], version: int) -> Model:
    """Read a JSON file into a model, after checking that its `format` is at most `version`."""
    with naming(path):
        fields = json.loads(read_text(path))
        found = fields.pop("format", None) if isinstance(fields, dict) else None
        if found not in range(1, version + 1):
            raise InputError(f"it has format {found!r}; this sinobench reads format {version}")
        return model.model_validate(fields)
