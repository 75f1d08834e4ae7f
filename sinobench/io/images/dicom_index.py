"""Grouping DICOM files into studies by their headers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from sinobench.files import hash_values
from sinobench.io.images.dicom_frames import Frame, is_damaged, name_series, role_of
from sinobench.io.images.dicom_patients import is_placeholder, patients_of
from sinobench.io.images.study import Study, study_id, warn_left_out
from sinobench.io.images.suv import is_attenuation_corrected

REFERENCES = """
    ReferencedSeriesSequence StructureSetROISequence ReferencedFrameOfReferenceSequence
    RTReferencedStudySequence RTReferencedSeriesSequence
"""
KEYWORDS = """
    SOPClassUID Modality ImageType PatientID StudyInstanceUID SeriesInstanceUID SamplesPerPixel Rows
    ImageOrientationPatient SeriesType SeriesDescription CorrectedImage AttenuationCorrected Units
    CountsSource Manufacturer PatientName PatientBirthDate PatientSex StudyDate FrameOfReferenceUID
    NumberOfFrames NumberOfSlices
"""
TAGS = [int(Tag(keyword)) for keyword in (KEYWORDS + REFERENCES).split()]
LAST_TAG = max(TAGS)
UNCORRECTED = re.compile(r"(?<![a-z])(nac|non?[-_ ]?ac|uncorrected)(?![a-z])", re.IGNORECASE)
UNUSED = {
    "ct": "it is not in the frame of reference of a PET series",
    "mask": "it is a mask of no PET series, or of one whose own masks are used",
}


@dataclass(eq=False)
class Series:
    """The files of a series that have the same role and faults. A mask's file stands alone.

    Attributes:
        role: "pet", "ct", "mask", or why the files are of no use.
        header: The first file's.
    """

    role: str
    header: Dataset
    files: list[Path] = field(default_factory=list)


def dicom_studies(files: Iterable[Path]) -> list[Study]:
    """Return a study for each PET series, with its masks and CT. Warn of all other series."""
    found = _series(files)
    examinations, by_link = defaultdict(list), defaultdict(list)
    for series in found:
        if series.role == "pet":
            examinations[_examination(series.header)].append(series)
        elif series.role in UNUSED:
            for link in _links(series):
                by_link[series.role, link].append(series)
    pets = [pet for examination in examinations.values() for pet in _best(examination)]
    used = set(pets)

    def companions(pet: Series, role: str) -> tuple[Path, ...]:
        closest = next(filter(None, (by_link[role, link] for link in _links(pet))), [])
        used.update(closest)
        return tuple(path for series in closest for path in series.files)

    studies = []
    for pet, patient in zip(pets, patients_of([pet.header for pet in pets]), strict=True):
        label = [pet.header.get("StudyDate"), hash_values(pet.header.SeriesInstanceUID)[:6]]
        name = study_id(patient, "-".join(filter(None, label)))
        studies.append(Study(name, (*pet.files,), companions(pet, "mask"), companions(pet, "ct")))

    unused = defaultdict(list)
    for series in found:
        if series not in used:
            unused[UNUSED.get(series.role, series.role)].append(name_series(series.header))
    for reason, names in unused.items():
        warn_left_out(names, reason)
    return studies


def _examination(header: Dataset) -> tuple[str, str]:
    return str(header.get("PatientID") or ""), str(header.get("StudyInstanceUID") or "")


def _links(series: Series) -> list[tuple[str, ...]]:
    """Return the keys that tie a series to a PET, the closest first.

    They are the series that a mask refers to, and a frame of reference. That may be in another
    examination, since planning software opens one of its own.
    """
    patient, examination = _examination(series.header)
    names = _values(series.header, "SeriesInstanceUID")
    frames = _values(series.header, "FrameOfReferenceUID", "ReferencedFrameOfReferenceUID")
    return [
        *(("series", patient, name) for name in names),
        *(("examination", patient, examination, frame) for frame in frames or [""]),
        *(("patient", patient, frame) for frame in frames if not is_placeholder(patient)),
    ]


def _values(dataset: Dataset, *keywords: str) -> list[str]:
    """Return the keywords' values in a data set, and in the items that say what it refers to."""
    found = {str(dataset.get(keyword)) for keyword in keywords if dataset.get(keyword)}
    for sequence in REFERENCES.split():
        with suppress(Exception):  # a damaged mask is named when it is read
            found.update(*(_values(item, *keywords) for item in dataset.get(sequence) or []))
    return sorted(found)


def _best(pets: list[Series]) -> list[Series]:
    """Return an examination's best PET series. Set each other's role to why it is left out."""
    faults = {pet: _faults(pet.header, len(pet.files)) for pet in pets}
    for fault in faults[pets[0]]:
        if sound := [pet for pet in pets if not faults[pet][fault]]:
            for pet in set(pets) - set(sound):
                pet.role = f"it is {fault}, and its examination has a PET series that is not"
            pets = sound
    return pets


def _faults(header: Dataset, file_count: int) -> dict[str, bool]:
    """Return what makes a PET series a poorer choice, the worst first."""
    frame = Frame(header)
    kinds, units = frame.text("SeriesType") + frame.text("ImageType"), frame.text("Units")
    scaled_counts = units == "CNTS" and "PHILIPS" in frame.text("Manufacturer").upper()
    slopes = (frame.get("ImageOrientationPatient") or [])[2::3]
    return {
        "a transmission scan": frame.get("CountsSource") == "TRANSMISSION",
        "not attenuation-corrected": not is_attenuation_corrected(frame),
        "a single image": file_count == 1 and not frame.number("NumberOfFrames") > 1,
        "not in a unit of activity": not (units in ("", "BQML", "GML", "CM2ML") or scaled_counts),
        "described as uncorrected": bool(UNCORRECTED.search(frame.text("SeriesDescription"))),
        "dynamic or gated": "DYNAMIC" in kinds or "GATED" in kinds,
        "coronal, sagittal or rotating": any(abs(float(slope)) > 0.7 for slope in slopes),
    }


def _series(files: Iterable[Path]) -> list[Series]:
    found: dict[tuple[object, ...], Series] = {}
    unreadable = []
    for folder, group in groupby(files, key=lambda path: path.parent):
        paths, damaged = list(group), {}
        here: dict[str, Series] = {}
        for index, path in enumerate(paths):
            header = Dataset()
            try:
                header = _read_header(path)
                # Decoding a header is slow, so a file with the same bytes as another joins it.
                kind = repr([element.value for element in header.values()])
                if kind not in here or here[kind].role == "mask":
                    key = _key(path, header)
                    here[kind] = found.setdefault(key, Series(role_of(header), header))
            except Exception:
                damaged[path] = header
                continue
            series, name = here[kind], str(here[kind].header.SeriesInstanceUID)
            if series.role in ("pet", "ct") and folder.name.endswith(("_" + name, "-" + name[-5:])):
                # IDC and TCIA name a folder after its series. Each file is judged when it is read.
                series.files += paths[index:]
                break
            series.files.append(path)
        for path, header in damaged.items():
            # A damaged slice at the end of a stack leaves no gap, so its series must fail.
            owners = _possible_owners(path, header, set(here.values()))
            for pet in owners:
                pet.files.append(path)
            unreadable += [] if owners else [path]
    warn_left_out(unreadable, "not readable as DICOM")
    return list(found.values())


def _read_header(path: Path) -> Dataset:
    with path.open("rb") as file:
        return read_partial(
            file, lambda tag, *_: int(tag) > LAST_TAG, force=True, specific_tags=TAGS
        )


def _key(path: Path, header: Dataset) -> tuple[object, ...]:
    """Return what the files of a `Series` share."""
    if is_damaged(header):
        raise EOFError
    role = role_of(header)
    own = _faults(header, 0).values() if role == "pet" else [path] if role == "mask" else []
    return str(header.SeriesInstanceUID), role, *_examination(header), *own


def _possible_owners(path: Path, header: Dataset, neighbours: set[Series]) -> list[Series]:
    """Return the incomplete PET series in a damaged file's folder that it may be a slice of."""
    if kind := getattr(header, "file_meta", {}).get("MediaStorageSOPClassUID"):
        suspects = [one for one in neighbours if one.header.get("SOPClassUID") == kind]
    else:
        suspects = list(neighbours) if len(neighbours) == 1 else []
        with suppress(OSError), path.open("rb") as file:
            if file.read(128).strip(b"\0"):  # not a preamble, or part of one
                return []
    return [
        pet
        for pet in suspects
        if pet.role == "pet" and len(pet.files) != pet.header.get("NumberOfSlices")
    ]
