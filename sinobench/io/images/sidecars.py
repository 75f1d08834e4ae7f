"""What JSON files declare about images: nnU-Net's dataset.json, and sidecars as in BIDS."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from sinobench.errors import InputError, naming
from sinobench.io.images.lesion_names import lesions_among
from sinobench.io.images.study import read_text, warn_left_out
from sinobench.io.images.words import ROLES, SPLITS, SUFFIX, read_folder, words_of

TRACERS = {"fdg", "psma"}
MR_SEQUENCES = {"t", "mrt"}  # as in T1, T2 and T1ce, whose digits are no part of a word
MODALITIES = {"pt": "pet", "pet": "pet", "ct": "ct", "seg": "mask", "rtstruct": "mask"}
MODALITIES |= dict.fromkeys(["mr", "nm", "us"], "other")


@dataclass(frozen=True)
class NnunetSet:
    """A dataset.json of nnU-Net, in either version, or of the Medical Segmentation Decathlon.

    Attributes:
        channels: Each channel's role and the words of its name, by number.
        lesion_labels: The numbers of the labels that are named as lesions.
        other_labels: The names of the rest, apart from the background.
        splits: The split of each case that it lists, by the file's name without its suffix.
    """

    path: Path
    channels: dict[int, tuple[str, tuple[str, ...]]]
    lesion_labels: list[int]
    other_labels: list[str]
    splits: dict[str, str]


def nnunet_set(image: Path) -> NnunetSet | None:
    """Read the dataset.json beside the imagesTr, labelsTr or similar folder of an image."""
    path = image.parent.parent / "dataset.json"
    if not (all(read_folder(image.parent.name)) and path.is_file()):
        return None
    with naming(path):
        return _parse_nnunet(path, read_text(path))


def read_sidecar(image: Path) -> tuple[str | None, bool | None]:
    """Return the role that an image's sidecar declares, and whether its units are SUV."""
    path = image.with_name(SUFFIX.sub(".json", image.name))
    if path == image or not path.is_file():
        return None, None
    try:
        with naming(path):
            fields = _fields(read_text(path))
    except InputError as error:
        warn_left_out(["a sidecar"], str(error))
        return None, None
    role = MODALITIES.get(str(fields.get("modality")).strip().lower())
    by_weight = str(fields.get("suvtype") or "BW").upper() == "BW"
    return role, by_weight and is_suv(str(fields["units"])) if fields.get("units") else None


def is_suv(units: str) -> bool:
    """Whether a unit's name means body-weight SUV."""
    return re.sub(r"[\W_]", "", units.lower()) in ("suv", "suvbw", "gml", "gmlsuvbw", "suvgml")


def _fields(text: str) -> dict[str, Any]:
    if not isinstance(fields := json.loads(text), dict):
        raise InputError("it is not a JSON object")
    return {key.strip().lower(): value for key, value in fields.items()}


@lru_cache(maxsize=8)
def _parse_nnunet(path: Path, text: str) -> NnunetSet:
    fields = _fields(text)
    try:
        names = _numbered(fields.get("channel_names") or fields.get("modality") or {})
        labels = _numbered(fields.get("labels") or {})
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError("its channels and labels must each pair names with numbers") from error
    splits = {
        SUFFIX.sub("", Path(image).name): split
        for key, split in SPLITS.items()
        if isinstance(fields.get(key), list)
        for case in fields[key]
        for image in _listed(case.get("image", []) if isinstance(case, dict) else case)
    }
    return NnunetSet(path, _channels(dict(names)), *_labels(labels), splits)


def _numbered(table: dict[str, Any] | list[str]) -> list[tuple[int, str]]:
    """Read {number: name}, {name: number}, {name: [numbers]} or a list of names."""
    if isinstance(table, list):
        return list(enumerate(table))
    if all(key.strip().isdigit() for key in table):
        return [(int(key), str(name)) for key, name in table.items()]
    return [(int(number), name) for name, numbers in table.items() for number in _listed(numbers)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _channels(names: dict[int, str]) -> dict[int, tuple[str, tuple[str, ...]]]:
    """Give each channel a role.

    In nnU-Net a name also selects a normalisation, so a PET may be called `zscore`, and autoPET
    calls it `CT`. If no name says PET, the only unknown channel is one, or else the second of two.
    """
    words = {number: tuple(words_of(name)) for number, name in names.items()}
    roles = {number: _channel_role(own) for number, own in words.items()}
    if "pet" not in roles.values():
        unknown = [number for number, role in roles.items() if role is None]
        if len(unknown) == 1:
            roles[unknown[0]] = "pet"
        elif set(roles) == {0, 1} and roles[0] == roles[1] != "other":
            roles = {0: "ct", 1: "pet"}
    return {number: (role or "other", words[number]) for number, role in roles.items()}


def _channel_role(words: tuple[str, ...]) -> str | None:
    roles = {ROLES.get(word) for word in words}
    if roles & {"other", "mask"} or MR_SEQUENCES & set(words):
        return "other"
    return "pet" if "pet" in roles or TRACERS & set(words) else "ct" if "ct" in roles else None


def _labels(labels: list[tuple[int, str]]) -> tuple[list[int], list[str]]:
    """Return the lesions' numbers and the other names. A region may share a number with another."""
    labels = [(number, name) for number, name in labels if number]
    chosen = lesions_among({i: name for i, (_, name) in enumerate(labels) if name != "ignore"})
    lesions = {labels[index][0] for index in chosen}
    return sorted(lesions), [name for number, name in labels if number not in lesions]
