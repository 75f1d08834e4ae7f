"""Reading ITK's MetaImage, the usual format of GATE's images: a .mha, or a .mhd and its data."""

import zlib
from math import prod
from pathlib import Path

import numpy as np

from sinobench.errors import InputError, one_of
from sinobench.io.grid import Grid, GridImage
from sinobench.io.images.voxels import from_planes

MAX_HEADER_BYTES = 100_000
TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"}
TYPES |= {"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8"}
TYPES |= {"FLOAT": "f4", "DOUBLE": "f8"}
USUAL_KEYS = dict.fromkeys(["Origin", "Position"], "Offset")
USUAL_KEYS |= dict.fromkeys(["Rotation", "Orientation"], "TransformMatrix")
USUAL_KEYS |= {"ElementByteOrderMSB": "BinaryDataByteOrderMSB"}
FLAGS = {"true": True, "false": False, "t": True, "f": False, "1": True, "0": False}


def is_metaimage(path: Path) -> bool:
    return path.suffix.lower() in (".mhd", ".mha")


def data_file(path: Path) -> Path:
    """Return the file that holds a header's voxels, which may be the header's own."""
    name = _read_header(path)[0]["ElementDataFile"]
    return path if name.upper() == "LOCAL" else path.parent / name


def read_metaimage(path: Path, role: str) -> GridImage:
    """Read the voxels. The header's coordinates are LPS."""
    header, header_bytes = _read_header(path)

    def flag(key: str, default: str = "false") -> bool:
        return FLAGS[one_of(key, header.get(key, default).lower(), FLAGS)]

    grid = _grid(header)
    if not flag("BinaryData", "true"):
        raise InputError("its voxels are text; save them in binary")
    kind = one_of("ElementType", header.get("ElementType", "").removeprefix("MET_"), TYPES)
    stored = np.dtype(">" + TYPES[kind] if flag("BinaryDataByteOrderMSB") else "<" + TYPES[kind])
    source, size = data_file(path), prod(grid.shape) * stored.itemsize
    if not source.is_file():
        raise InputError(f"its data file {source.name} is missing")
    with source.open("rb") as file:
        file.seek(header_bytes if source == path else 0)
        if flag("CompressedData"):
            data = zlib.decompressobj().decompress(file.read(), size + 1)
        else:
            skipped = int(header.get("HeaderSize", 0))  # -1 says that the voxels end the file
            file.seek(skipped if skipped >= 0 else max(0, source.stat().st_size - size), 1)
            data = file.read(size + 1)
    if len(data) < size:
        raise EOFError
    if len(data) > size:
        raise InputError(f"{source.name} holds more data than DimSize and ElementType describe")
    return from_planes(grid, np.frombuffer(data, stored).reshape(grid.shape[2], -1), role)


def _grid(header: dict[str, str]) -> Grid:
    def numbers(key: str, default: str, count: int = 3, kind: type = float) -> np.ndarray:
        text = header.get(key, default)
        try:
            return np.array(text.split(), kind).reshape(count)
        except ValueError as error:
            raise InputError(f"{key} must be {count} numbers, not {text!r:.60}") from error

    for key, wanted in [("NDims", "3"), ("ElementNumberOfChannels", "1")]:
        if (text := header.get(key, wanted)) != wanted:
            raise InputError(f"{key} must be {wanted}, not {text!r:.60}")
    affine = np.eye(4)
    affine[:3, :3] = numbers("TransformMatrix", "1 0 0 0 1 0 0 0 1", 9).reshape(3, 3).T
    affine[:3, :3] *= numbers("ElementSpacing", header.get("ElementSize", "1 1 1"))
    affine[:3, 3] = numbers("Offset", "0 0 0")
    return Grid(tuple(numbers("DimSize", "", kind=int).tolist()), affine)


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """Return the values by key, and the length in bytes. ElementDataFile ends a header."""
    header = {}
    with path.open("rb") as file:
        while file.tell() < MAX_HEADER_BYTES and (line := file.readline(MAX_HEADER_BYTES)):
            key, _, value = map(str.strip, line.decode("utf-8-sig", "replace").partition("="))
            header[USUAL_KEYS.get(key, key)] = value
            if key == "ElementDataFile":
                return header, file.tell()
    raise InputError("it is no MetaImage, since no line starts with ElementDataFile")
