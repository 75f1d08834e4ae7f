"""Reading STIR's Interfile projection data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sinobench.errors import InputError
from sinobench.io.raw.arrays import check_size
from sinobench.io.raw.interfile_header import Header
from sinobench.io.raw.stir_scanners import with_scanner_defaults
from sinobench.tomography.binning import MM_PER_PS

MAX_DATA_BYTES = 100_000_000_000
KINDS = {"float": "f", "short float": "f", "long float": "f"}
KINDS |= {"signed integer": "i", "unsigned integer": "u"}
BYTE_ORDERS = {"littleendian": "<", "bigendian": ">"}
VIEW, AXIAL = "view", "axial coordinate"
DIAMETER, DETECTORS = "inner ring diameter (cm)", "number of detectors per ring"
RESOLUTION, TIME_BIN = "tof timing resolution (ps)", "size of unmashed tof time bins (ps)"


@dataclass(frozen=True, eq=False)
class Segment:
    """The sinograms of one range of ring differences.

    Attributes:
        values: (timing positions, axial positions, views, bins), memory-mapped and unscaled.
        planes: Each sinogram's ring1 + ring2, which counts half ring spacings from the first ring.
        rise_mm: The mean axial distance between a line's two ends, with the segment's sign.
        reach_mm: The largest.
    """

    values: np.ndarray
    planes: np.ndarray
    rise_mm: float
    reach_mm: float


@dataclass(frozen=True, eq=False)
class Projections:
    """Lines x cos(phi) + y sin(phi) = s, where x points right and y down.

    Along a line, x sin(phi) - y cos(phi) grows with the timing position, and z falls with it in
    a positive segment.

    Attributes:
        segments: In the order of their ring differences.
        phi_degrees: Each view's angle.
        edges_mm: The borders of the bins along s.
        bin_mm: The central bin's width.
        plane_mm: Half the ring spacing.
        radius_mm: Where the lines end, if the header tells.
        time_places: Each stored timing position's distance from the line's midpoint, in bins.
        time_bin_mm: Their width, or 0 if there is one only or the header does not tell.
        tof_ps: The timing resolution (FWHM), if the header tells.
        to_patient: The signs that turn STIR's x, y and z into left, posterior and superior.
    """

    data_file: Path
    segments: list[Segment]
    scale: float
    phi_degrees: np.ndarray
    edges_mm: np.ndarray
    bin_mm: float
    plane_mm: float
    radius_mm: float | None
    time_places: np.ndarray
    time_bin_mm: float
    tof_ps: float | None
    to_patient: tuple[int, int, int]

    def sinogram(self, segment: int, index: int) -> np.ndarray:
        """Read (timing positions, views, bins), with the timing positions in order."""
        stored = self.segments[segment].values[np.argsort(self.time_places), index]
        return np.asarray(stored, np.float32) * np.float32(self.scale)

    def sample(self) -> np.ndarray:
        """Read up to a million values, spread over all the sinograms."""
        sizes = [segment.values.size for segment in self.segments]
        rng, share = np.random.default_rng(0), min(1, 1e6 / sum(sizes))
        parts = []
        for segment, size in zip(self.segments, sizes, strict=True):
            rows = segment.values.shape[:-1]
            count = size // segment.values.shape[-1]
            chosen = np.sort(rng.choice(count, max(1, round(share * count)), replace=False))
            parts.append(segment.values[np.unravel_index(chosen, rows)])
        return np.concatenate(parts, dtype=np.float32, casting="unsafe") * np.float32(self.scale)

    def matches(self, other: Projections) -> bool:
        """Whether both hold the same lines, time of flight aside."""
        pairs = zip(self._lines(), other._lines(), strict=True)
        return all(len(a) == len(b) and np.allclose(a, b, atol=0.05) for a, b in pairs)

    def _lines(self) -> list[np.ndarray]:
        planes = np.concatenate([segment.planes for segment in self.segments])
        rises = np.array([segment.rise_mm for segment in self.segments])
        return [self.phi_degrees, self.edges_mm, planes, rises]


def read_projections(path: Path) -> Projections:
    """Check a header and map its data file. Keys that it leaves out have STIR's defaults."""
    header = with_scanner_defaults(Header.read(path))
    _refuse_unsupported(header)
    views_first = _views_first(header)
    bins = header.count("matrix size [1]")
    views = header.count(f"matrix size [{3 if views_first else 2}]")
    sizes = header.integers(f"matrix size [{2 if views_first else 3}]")
    lows, highs = (header.integers(f"{m}imum ring difference per segment") for m in ("min", "max"))
    if {len(sizes), len(lows), len(highs)} != {header.count("matrix size [4]")}:
        raise InputError("the axial sizes and ring differences must have one entry per segment")
    rings = header.count("number of rings")
    check_size((2 * rings - 1, views, bins))
    ring_mm = 10 * header.number("distance between rings (cm)", above=0)
    planes = [_planes(rings, *segment) for segment in zip(sizes, lows, highs, strict=True)]
    edges_mm, bin_mm = _bin_edges(header, bins)

    data_file = path.parent / header.text("name of data file")
    stored = map_data(header, data_file, sum(sizes) * views * bins)
    blocks = np.split(stored, np.cumsum(sizes[:-1], dtype=int) * views * bins, axis=1)
    segments = []
    for block, indices, low, high in zip(blocks, planes, lows, highs, strict=True):
        if views_first:
            values = block.reshape(len(stored), views, -1, bins).swapaxes(1, 2)
        else:
            values = block.reshape(len(stored), -1, views, bins)
        rise_mm, reach_mm = (low + high) / 2 * ring_mm, max(-low, high) * ring_mm
        segments.append(Segment(values, indices, rise_mm, reach_mm))
    return Projections(
        data_file=data_file,
        segments=sorted(segments, key=lambda segment: segment.rise_mm),
        scale=header.number("image scaling factor [1]", "1", above=0),
        phi_degrees=_view_angles(header, views),
        edges_mm=edges_mm,
        bin_mm=bin_mm,
        plane_mm=ring_mm / 2,
        radius_mm=_radius_mm(header, "0") if DIAMETER in header.values else None,
        time_places=_time_places(header, len(stored)),
        time_bin_mm=_time_bin_mm(header, len(stored)),
        tof_ps=header.number(RESOLUTION) if RESOLUTION in header.values else None,
        to_patient=patient_signs(header),
    )


def _refuse_unsupported(header: Header) -> None:
    if header.word("pet data type", "") == "image":
        raise InputError("it describes an image, not projection data")
    if (kind := header.word("type of data", "pet")) != "pet":
        raise InputError(f"only PET data are supported, and its type of data is '{kind}'")
    shape = header.word("scanner geometry (blocksoncylindrical/cylindrical/generic)", "cylindrical")
    if shape != "cylindrical":
        raise InputError(f"STIR's scanner geometry '{shape}' is not supported, only cylindrical")
    if (frames := header.count("number of time frames", "1", least=0)) > 1:
        raise InputError(f"it has {frames} time frames; save one frame, or their sum")


def _views_first(header: Header) -> bool:
    """Whether a segment is stored as (views, axial, bins), and not as (axial, views, bins)."""
    axes = range(1, min(header.count("number of dimensions"), 6) + 1)
    labels = [header.word(f"matrix axis label [{axis}]") for axis in axes]
    for middle in ([AXIAL, VIEW], [VIEW, AXIAL]):
        expected = ["tangential coordinate", *middle, "segment"]
        if labels in (expected, [*expected, "timing positions"]):
            return middle[1] == VIEW
    raise InputError(f"its axes ({', '.join(labels):.200}) are not those of STIR's projection data")


def _planes(rings: int, size: int, low: int, high: int) -> np.ndarray:
    """A segment is centred on the scanner. With one ring difference, it skips every other plane."""
    step = 2 if low == high else 1
    half, odd = divmod(step * (size - 1), 2)
    if odd or not 0 <= half < rings or not -rings < low <= high < rings:
        raise InputError(
            f"{size} sinograms of ring differences {low} to {high} do not fit {rings} rings"
        )
    return rings - 1 - half + step * np.arange(size)


def _bin_edges(header: Header, bins: int) -> tuple[np.ndarray, float]:
    """Bin t lies at t times the bin size if arc-corrected, and otherwise at R sin(pi t / D)."""
    t = np.arange(bins + 1) - bins // 2 - 0.5
    corrections = header.word("applied corrections", "arc correction")
    if "arc correction" in corrections or "arc corrected" in corrections:
        key = "effective central bin size (cm)"
        bin_mm = 10 * header.number(
            key if key in header.values else "default bin size (cm)", above=0
        )
        return t * bin_mm, bin_mm
    detectors = header.count(DETECTORS)
    if bins >= detectors:
        raise InputError(f"{detectors} detectors per ring cannot give {bins} tangential bins")
    radius_mm = _radius_mm(header)
    return radius_mm * np.sin(np.pi * t / detectors), radius_mm * np.sin(np.pi / detectors)


def _radius_mm(header: Header, default_depth: str | None = None) -> float:
    depth_cm = header.number("average depth of interaction (cm)", default_depth)
    return 5 * header.number(DIAMETER, above=0) + 10 * depth_cm


def _view_angles(header: Header, views: int) -> np.ndarray:
    """As in STIR, the offset is 0 unless stated, even for a named scanner."""
    offset = header.number("view offset (degrees)", "0")
    detectors = header.count(DETECTORS, str(2 * views))
    mashing, rest = divmod(detectors, 2 * views)
    if not rest:
        offset += (mashing - 1) * 180 / detectors
    return np.arange(views) * 180 / views + offset


def _time_places(header: Header, times: int) -> np.ndarray:
    places = np.arange(times) - (times - 1) / 2
    if times == 1 or "tof bin order" not in header.values:
        return places
    if sorted(order := header.integers("tof bin order")) != places.tolist():
        raise InputError(f"'TOF bin order' must list each of the {times} timing positions once")
    return np.array(order)


def _time_bin_mm(header: Header, times: int) -> float:
    """Without a mashing factor, the stored timing positions span all of the scanner's."""
    if times == 1 or TIME_BIN not in header.values:
        return 0.0
    most = header.count("maximum number of (unmashed) tof time bins", str(times))
    mashing = header.count("tof mashing factor", str(max(1, most // times)))
    return mashing * header.number(TIME_BIN, above=0) * MM_PER_PS


def patient_signs(header: Header) -> tuple[int, int, int]:
    """Like STIR, assume head first and supine unless the header says otherwise."""
    rotation = header.word("patient rotation", "supine")
    if rotation not in ("supine", "prone", "unknown", "other"):
        raise InputError(f"the patient rotation '{rotation}' is not supported: supine or prone")
    up = -1 if rotation == "prone" else 1
    inward = -1 if header.word("patient orientation", "") == "feet in" else 1
    return up * inward, up, -inward


def map_data(header: Header, data_file: Path, count: int) -> np.ndarray:
    """Check the file's size, then memory-map it as (timing positions, count)."""
    form = header.word("number format", "unsigned integer")
    width = header.count("number of bytes per pixel")
    order = header.word("imagedata byte order", "bigendian")
    if form not in KINDS or width not in ((4, 8) if KINDS[form] == "f" else (1, 2, 4, 8)):
        raise InputError(f"the number format '{form}' of {width} bytes is not supported")
    if order not in BYTE_ORDERS:
        raise InputError(f"the byte order '{order}' is neither LITTLEENDIAN nor BIGENDIAN")
    times = header.count("matrix size [5]") if header.count("number of dimensions") == 5 else 1
    offset = header.count("data offset in bytes [1]", "0", least=0)
    needed = offset + times * count * width
    if needed > MAX_DATA_BYTES:
        raise InputError(f"{needed:,} bytes of data are past the limit of {MAX_DATA_BYTES:,}")
    if not data_file.is_file():
        raise InputError(f"its data file {data_file} does not exist")
    if (size := data_file.stat().st_size) != needed:
        cause = "is cut short" if size < needed else "is too long"
        raise InputError(
            f"{data_file.name} {cause}: it has {size:,} bytes and the header describes {needed:,}"
        )
    dtype = np.dtype(f"{BYTE_ORDERS[order]}{KINDS[form]}{width}")
    return np.memmap(data_file, dtype, "r", offset, (times, count))
