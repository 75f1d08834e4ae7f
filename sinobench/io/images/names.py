"""An image file's role (PET, CT or mask), from what its data set declares or else its path."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sinobench.io.images.sidecars import nnunet_set, read_sidecar
from sinobench.io.images.words import ROLES, SUFFIX, UNCORRECTED, WORD, WORDS, read_folder, words_of

# autoPET's FDG and PSMA patients, the sarcoma collection's, and BIDS subjects.
PATIENT = re.compile(
    r"((?:PETCT|fdg)_[0-9a-f]{10}|psma_[0-9a-f]{16}|STS_\d{3}|sub-[0-9A-Za-z]+)(?![0-9A-Za-z])"
)
NNUNET_CHANNELS = {0: ("ct", ()), 1: ("pet", ())}
CORRECTION = r"(?i)(?<![a-z])(ct[-_ ]ac|attenuation|atten|attn)(?![a-z]|[-_ ]map)"


@dataclass(frozen=True)
class Name:
    """A parsed path. A study's files share `folders` and `stem`.

    Attributes:
        role: "pet", "ct", "mask" or "other".
        words: The words of its path or its channel's name that may be in `ROLES`.
        folders: Its parents, except those named after a split or a role.
        stem: Its name without the suffix and those words.
        in_suv: Whether its values are SUV.
        split: The split in which a dataset.json lists it, or else that of its folder.
    """

    path: Path
    role: str
    words: tuple[str, ...]
    folders: tuple[str, ...]
    stem: str
    in_suv: bool = False
    split: str | None = None


def read_name(path: Path, sorting: Mapping[Path, str | None] | None = None) -> Name:
    """Parse a path. The folders in `sorting` name a split or a role, and no patient."""
    folders: list[str] = []
    words: tuple[str, ...] = ()
    split = None
    for folder in reversed(path.parents):
        if sorting and folder in sorting:
            split = sorting[folder] or split
            words += read_folder(folder.name).words
        else:
            folders.append(folder.name or folder.anchor)
    innermost = read_folder(folders[-1]).words
    if innermost and (not words or folders[-1] == path.parent.name):
        folders, words = folders[:-1], words + innermost
    name = Name(path, "pet", words, tuple(folders), SUFFIX.sub("", path.name), split=split)
    return _as_nnunet_case(name) or _with_sidecar(_from_words(name))


def _as_nnunet_case(name: Name) -> Name | None:
    """Read imagesTr/case_0000, whose number is a channel, and labelsTr/case."""
    kind = read_folder(name.path.parent.name).words
    declared = nnunet_set(name.path)
    numbered = re.fullmatch(r"(.+)_(00\d\d)", name.stem)
    autopet = bool(PATIENT.match(name.stem)) and name.stem.startswith(("PETCT", "fdg", "psma"))
    nnunet = re.fullmatch(r"(?i)(images|labels)(tr|ts|val?)", name.path.parent.name) or declared
    if nnunet and kind == ("labels",):
        return replace(name, role="mask")
    channels = declared.channels if declared else {}
    if numbered and (autopet or nnunet) and int(numbered[2]) < max(10, len(channels)):
        case, channel = numbered[1], int(numbered[2])
    elif len(channels) == 1 and kind == ("images",):  # the Decathlon numbers no channel
        case, channel = name.stem, min(channels)
    else:
        return None
    role, words = (channels or NNUNET_CHANNELS).get(channel, ("other", ()))
    listed = declared.splits if declared else {}
    split = listed.get(case) or listed.get(name.stem) or name.split
    return Name(name.path, role, words, name.folders, case, autopet or _names_suv(words), split)


def _from_words(name: Name) -> Name:
    """Take the role from the words of the name, and remove them from its stem."""
    bids = re.fullmatch(r"sub-[0-9A-Za-z]+(?:_[a-z]+-[0-9A-Za-z]+)*_([0-9A-Za-z]+)", name.stem)
    # Blank words that only look like roles: in a BIDS subject, in MR1234, and CT-AC in a PET.
    masked = re.sub(r"^sub-[0-9A-Za-z]+" if bids else r"MR(?=\d{4})", _blank, name.stem)
    if "pet" in map(ROLES.get, [*name.words, *words_of(masked)]):
        masked = re.sub(CORRECTION, _blank, masked)
    found = [m for m in WORD.finditer(masked) if words_of(m[0])[0] in ROLES]
    words = (*name.words, *(words_of(match[0])[0] for match in found))
    stem = name.stem
    for match in reversed(found):
        stem = stem[: match.start()] + stem[match.end() :]
    stem = re.sub(r"([-_. ])[-_. ]+", r"\1", stem).strip("-_. ")

    roles = [ROLES[word] for word in words if ROLES[word] not in ("finding", "filler")]
    if not roles and name.stem.lower().endswith(tuple(WORDS["finding"].split())):
        roles = ["mask"]
    elif not roles and (re.search(r"MR\d{4}", name.stem) or (bids and _in_bids(name.path))):
        roles = ["other"]
    roles = roles or ["pet"]
    role = next(role for role in ("other", "mask", roles[-1]) if role in roles)
    in_suv = _names_suv([*words, *words_of(name.stem)])
    return replace(name, role=role, words=words, stem=stem, in_suv=in_suv)


def _names_suv(words: Sequence[str]) -> bool:
    """Whether the words say SUV, and not that of lean mass, ideal weight or surface area."""
    return bool({"suv", "suvbw"} & set(words)) and not {"lbm", "ibw", "bsa"} & set(words)


def _blank(match: re.Match[str]) -> str:
    return "0" * len(match[0])


def _in_bids(path: Path) -> bool:
    return any((folder / "dataset_description.json").is_file() for folder in path.parents[:4])


def _with_sidecar(name: Name) -> Name:
    """Prefer the sidecar's modality and units, except for images that inherit them from a scan."""
    role, in_suv = read_sidecar(name.path)
    roles = {ROLES[word] for word in name.words}
    is_map = any(ROLES[word] == "ct" and not word.startswith("ct") for word in name.words)
    uncorrected = "pet" in roles and any(word in UNCORRECTED.split() for word in name.words)
    if "mask" in roles or "mip" in name.words or is_map or uncorrected:
        role = None
    words = (*name.words, "pet") if role == "pet" else name.words
    in_suv = name.in_suv if in_suv is None else in_suv
    return replace(name, role=role or name.role, words=words, in_suv=in_suv)
