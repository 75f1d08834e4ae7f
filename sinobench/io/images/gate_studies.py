"""Folders of GATE's output, each with its source and attenuation images, as a data set."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from sinobench.contract.dataset import SPLITS, Dataset, patient_of
from sinobench.contract.volume import WATER_PER_MM, Recording, Volume
from sinobench.errors import InputError, naming, one_of
from sinobench.files import hash_files, hash_values
from sinobench.io.gate_folder import COUNTS, EVENTS, RECORD, Record
from sinobench.io.grid import GridImage, bed_grid, regrid
from sinobench.io.images.gate_images import (
    centring_mm,
    gate_image_files,
    is_gate_image,
    misses_origin,
    moved,
    read_gate_image,
)
from sinobench.io.images.image_files import is_image_file
from sinobench.io.images.names import read_name
from sinobench.io.images.study import absolute, is_hidden, log, optional, warn_left_out
from sinobench.io.images.words import ROLES, words_of
from sinobench.tomography.geometry import Geometry, Slab

ROLE_WORDS = {"pet": {"activity", "source", "emission"}, "ct": {"mu", "phantom"}}
NOUNS = {"pet": "source", "ct": "attenuation", "mask": "lesions"}


@dataclass(frozen=True)
class GateStudy:
    """One study's files. Only `sinobench gate simulate` leaves a record."""

    counts: Path
    images: dict[str, Path]
    record: Record | None

    def fingerprint(self) -> str:
        images = [f for role, path in self.images.items() for f in gate_image_files(path, role)]
        return hash_values(list(self.images), hash_files([self.counts, *images]))

    def load(self, geometry: Geometry) -> Volume:
        """Read the truth. In a 3D scenario, it is put where it was in the scanner."""
        from sinobench.io.images.attenuation import to_attenuation_per_mm
        from sinobench.io.images.load import check_aligned, clean_activity, lesions_on
        from sinobench.tomography.matrix import field_of_view

        paths, record = self.images, self.record
        tissue = read_gate_image(paths["ct"], "ct")
        if centred := misses_origin(tissue.grid):
            log.warning("%s: its origin is not GATE's, so the images are centred", paths["ct"])
            tissue = moved(tissue, centring_mm(tissue.grid))
        source = read_gate_image(paths["pet"], "ct")  # as "pet", 0s and 1s would be refused
        shift_mm = centring_mm(source.grid) * centred
        source = moved(source, shift_mm)
        with naming(paths["pet"]):
            clean_activity(source.values)
            if isinstance(geometry, Slab):
                grid = bed_grid(geometry)
                source = GridImage(regrid(source, grid) * field_of_view(geometry.pixels), grid)
            if not source.values.any():
                raise InputError("it has no activity within the scanner; check its origin")
        with naming(paths["ct"]):
            to_attenuation_per_mm(tissue.values, out=tissue.values)
            per_mm = regrid(tissue, source.grid)
            if not record and per_mm.max() > WATER_PER_MM / 2:
                check_aligned(per_mm, source.values)
        lesions = None
        if path := paths.get("mask"):
            mask = moved(read_gate_image(path, "mask"), shift_mm)  # it may be cropped
            with optional(path):
                lesions = lesions_on(source, mask, path)
        units = record.units if record else "SUV" if read_name(paths["pet"]).in_suv else None
        recording = Recording(
            self.counts, paths["ct"], record.scenario if record else None, centred
        )
        values, grid = source.values, source.grid
        return Volume(values, grid.voxel_mm, lesions, per_mm, units, recording, affine=grid.affine)


def open_gate_studies(path: str | Path) -> Dataset | None:
    """Return the studies in a folder, or in those just below it. With none, return None."""
    root = absolute(path)
    folders = [root] if _is_study(root) else list(filter(_is_study, _entries(root)))
    if not folders:
        return None
    found: dict[str, GateStudy] = {}
    unfinished = []
    for folder in folders:
        record = Record.read(folder) if (folder / RECORD).exists() else None
        name = record.study if record else folder.name
        if record and not record.totals:
            unfinished.append(folder)
        elif name in found:
            raise InputError(f"{found[name].counts.parent} and {folder} are both study {name}")
        else:
            with naming(folder):
                found[name] = GateStudy(_counts_in(folder), _images_in(folder), record)
    if not found:
        raise InputError(f"{path}: its simulation is unfinished; the same command resumes it")
    warn_left_out(unfinished, "its simulation is unfinished")
    others = [each for each in _entries(root) if each not in folders and _has_images(each)]
    warn_left_out(others, "it is no study of its own with a ROOT file")
    scenarios = {s.record.scenario.hash: s.record.scenario for s in found.values() if s.record}
    if len(scenarios) > 1:
        raise InputError(f"{path} holds studies of several scenarios; give each its own folder")

    def studies(split: str) -> list[str]:
        one_of("split", split, SPLITS)
        return [
            name for name, s in found.items() if split == (s.record.split if s.record else "test")
        ]

    patients = len(set(map(patient_of, found)))
    return Dataset(
        name=root.name,
        studies=studies,
        load=lambda study, geometry: found[one_of("study", study, found)].load(geometry),
        fingerprint=lambda study: found[one_of("study", study, found)].fingerprint(),
        summary=f"GATE's coincidences of {patients} {'patient' if patients == 1 else 'patients'}",
        recorded=True,
        scenario=next(iter(scenarios.values()), None),
    )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError:  # it is a file, or the reader of images will say why it cannot be listed
        return []


def _is_study(folder: Path) -> bool:
    return _has_images(folder) and ((folder / RECORD).exists() or bool(_root_files(folder)))


def _has_images(folder: Path) -> bool:
    return any(map(is_gate_image, _entries(folder)))


def _root_files(folder: Path) -> list[Path]:
    """List the ROOT files in a folder, and in its subfolders that hold no images."""
    places = [folder, *(each for each in _entries(folder) if not _has_images(each))]
    return [path for place in places for path in _entries(place) if path.suffix.lower() == ".root"]


def _counts_in(folder: Path) -> Path:
    named = [path for path in (folder / EVENTS, folder / COUNTS) if path.exists()]
    files = named[:1] or _root_files(folder)
    if len(files) != 1:
        raise InputError(
            f"it holds {len(files)} ROOT files. Name that of the coincidences {EVENTS}; "
            "if there are several, join them with ROOT's hadd"
        )
    return files[0]


def _images_in(folder: Path) -> dict[str, Path]:
    """Choose an image for each role by its name. One that states no role may be the source."""
    by_role = defaultdict(list)
    for path in filter(is_gate_image, _entries(folder)):
        by_role[_stated_role(path)].append(path)
    images: dict[str, Path] = {}
    for role, noun in NOUNS.items():
        chosen = by_role[role] or (by_role[None] if role == "pet" else [])
        if len(chosen) > 1:
            names = " and ".join(path.name for path in chosen)
            raise InputError(f"{names} could each be its {noun} image; keep one")
        if not chosen and role != "mask":
            raise InputError(
                f"scoring GATE's output needs its {noun} image, as NIfTI, MetaImage or "
                f"Interfile, under a name such as {noun}.nii.gz"
            )
        if chosen:
            images[role] = chosen[0]
    return images


def _stated_role(path: Path) -> str | None:
    """Return the role that an image's name states, in the usual words or in GATE's."""
    text = path.name if is_image_file(path) else path.stem
    name, words = read_name(Path(text)), set(words_of(text))
    if name.role != "pet":
        return name.role
    usual = "pet" if "pet" in map(ROLES.get, name.words) else None
    return next((role for role, known in ROLE_WORDS.items() if words & known), usual)
