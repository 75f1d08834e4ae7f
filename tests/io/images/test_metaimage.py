import zlib

import numpy as np
import pytest

from sinobench import InputError
from sinobench.io.images.gate_images import read_gate_image

VALUES = np.arange(24).reshape(2, 3, 4)
HEADER = "NDims = 3\nDimSize = 4 3 2\nElementSpacing = 2 3 4\nOffset = 10 20 30\n"
SHORTS = VALUES.astype("<i2").tobytes()


def read(tmp_path, more, data):
    text = f"{HEADER}ElementType = MET_SHORT\n{more}\nElementDataFile = LOCAL\n"
    (path := tmp_path / "image.mha").write_bytes(text.encode() + data)
    return read_gate_image(path, "ct", centred=False)


@pytest.mark.parametrize(
    ("more", "data"),
    [
        ("", SHORTS),
        ("CompressedData = True\r", zlib.compress(SHORTS)),
        ("ElementByteOrderMSB = True", VALUES.astype(">i2").tobytes()),
        ("ElementType = MET_DOUBLE", VALUES.astype("<f8").tobytes()),
    ],
)
def test_each_way_of_storing_gives_the_same_image(tmp_path, more, data):
    image = read(tmp_path, more, data)
    assert np.array_equal(image.values, VALUES)
    assert (image.grid.affine @ [1, 2, 3, 1]).tolist() == [16, 26, 34, 1]


def test_each_row_of_the_matrix_is_an_axis_direction(tmp_path):
    image = read(tmp_path, "TransformMatrix = 0 1 0 -1 0 0 0 0 1", SHORTS)
    index = np.argwhere(image.values == VALUES[1, 2, 3])[0]
    assert (image.grid.affine @ [*index, 1]).tolist() == [10 - 2 * 3, 20 + 3 * 2, 34, 1]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("DimSize = 4 3 3", "cut short"),
        ("NDims = 4", "NDims must be 3, not"),
        ("DimSize = 4 3 2 1", "DimSize must be 3 numbers"),
        ("ElementSpacing = 2,5 3 4", "ElementSpacing must be 3 numbers, not '2,5 3 4'"),
        ("ElementSpacing = 2", "ElementSpacing must be 3 numbers"),
        ("ElementType = MET_UCHAR", "more data than DimSize and ElementType describe"),
        ("ElementByteOrderMSB = True # big", "unknown BinaryDataByteOrderMSB 'true # big'"),
        ("DimSize = 9999 9999 9999", "past the limit"),
        ("ElementType = MET_STRING", "unknown ElementType"),
        ("ElementDataFile = gone.raw", "gone.raw is missing"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, more, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, more, SHORTS)
