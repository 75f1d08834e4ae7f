import numpy as np
import pytest

from sinobench import Geometry, InputError, load_volume, open_dataset
from sinobench.io.grid import axial_grid, regrid
from sinobench.io.images.image_files import read_image_file

# STIR's order: z, y, x. Head first and supine, z runs towards the feet.
PET = np.arange(5 * 6 * 8, dtype=np.float32).reshape(5, 6, 8) / 4
PRONE, FEET_IN = {"patient rotation": "prone"}, {"patient orientation": "feet_in"}


def save(path, values, keys=()):
    """Writes voxels of 2 x 2 x 3 mm, with no key that STIR has a default for."""
    kind = {"f": "float", "i": "signed integer", "u": "unsigned integer"}[values.dtype.kind]
    header = {"!INTERFILE": "", "name of data file": f"{path.stem}.v", "number of dimensions": 3}
    header |= {"!number format": kind, "!number of bytes per pixel": values.itemsize}
    for axis, count, size in zip((1, 2, 3), values.shape[::-1], (2, 2, 3), strict=True):
        header |= {f"!matrix size [{axis}]": count, f"scaling factor (mm/pixel) [{axis}]": size}
    header |= dict(keys)
    path.write_text("".join(f"{key} := {value}\n" for key, value in header.items()))
    order = "<" if "imagedata byte order" in header else ">"
    skipped = bytes(header.get("data offset in bytes[1]", 0))
    path.with_suffix(".v").write_bytes(
        skipped + values.astype(values.dtype.newbyteorder(order)).tobytes()
    )
    return path


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (PET, {}),
        (PET, {"imagedata byte order": "LITTLEENDIAN", "data offset in bytes[1]": 16}),
        (np.int16(4 * PET), {"image scaling factor[1]": 0.25, "quantification units": 0.25}),
        (np.uint16(4 * PET), {"quantification units": 0.25}),
        (
            PET / np.float32([1, 2, 4, 2, 1])[:, None, None],
            {"image scaling factor[1]": "{1,2,4,2,1}"},
        ),
        (PET[:, ::-1, ::-1], PRONE),
        (PET[::-1, :, ::-1], FEET_IN),
    ],
)
def test_every_encoding_gives_the_same_image(tmp_path, values, keys):
    image = read_image_file(save(tmp_path / "a.hv", values, keys), "pet")
    np.testing.assert_array_equal(image.values, PET[::-1], strict=True)
    assert image.grid.voxel_mm == (3, 2, 2)


@pytest.mark.parametrize(
    ("keys", "signs", "slice_row_column"),
    [
        ({}, (1, 1, 1), (5, 6, 10)),
        ({"first pixel offset (mm) [3]": 0}, (1, 1, 1), (5, 6, 10)),
        ({"first pixel offset (mm) [3]": 3}, (1, 1, 1), (6, 6, 10)),
        (
            {"first pixel offset (mm) [1]": -2, "first pixel offset (mm) [2]": 0},
            (1, 1, 1),
            (5, 9, 13),
        ),
        (PRONE, (-1, -1, 1), (5, 6, 10)),
        ({}, (-1, -1, 1), (5, 6, 10)),
        ({}, (-1, 1, -1), (5, 6, 10)),
        ({**FEET_IN, "first pixel offset (mm) [3]": 3}, (-1, 1, -1), (6, 6, 10)),
    ],
)
def test_a_voxel_lands_where_stir_projects_it(tmp_path, keys, signs, slice_row_column):
    """Five planes in a scanner of nine, whose slices are in falling order of z."""
    values = np.zeros_like(PET)
    values[1, 1, 6] = 0.096
    scanner = axial_grid(Geometry(16, 2, 8), 9, 3, -24, signs)
    placed = regrid(read_image_file(save(tmp_path / "mu.hv", values, keys), "ct"), scanner)
    assert placed[slice_row_column] == placed.sum() == np.float32(0.096)


@pytest.mark.parametrize("at", ["", "p1/p1_pet.hv", "list.csv"])
def test_a_study_with_its_mask_and_attenuation(tmp_path, caplog, at):
    (folder := tmp_path / "p1").mkdir()
    save(folder / "p1_pet.hv", PET, PRONE)
    save(folder / "p1_mask.hv", np.uint8(PET > 50))
    save(folder / "p1_mumap.hv", np.pad(np.full_like(PET, 0.096), [(2, 2), (1, 1), (1, 1)]))
    (folder / "p1_pet.ahv").touch()
    if at == "list.csv":
        (tmp_path / at).write_text(
            "patient,image,mask,ct\np1,p1/p1_pet.hv,p1/p1_mask.hv,p1/p1_mumap.hv"
        )
    volume = load_volume(tmp_path / at)
    np.testing.assert_array_equal(volume.lesions, volume.activity > 50)
    np.testing.assert_allclose(volume.attenuation, 0.0096, rtol=1e-5)
    assert not caplog.messages


def test_the_fingerprint_covers_headers_and_data(tmp_path):
    seen = set()
    for values, mask, keys in [(PET, 9, {}), (2 * PET, 9, {}), (PET, 8, {}), (PET, 9, PRONE)]:
        save(tmp_path / "a.hv", values, keys)
        save(tmp_path / "a_mask.hv", np.uint8(mask < PET))
        seen.add(open_dataset(tmp_path).fingerprint("a"))
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"number of time frames": 3}, "time frames is 3"),
        ({"number of dimensions": 4}, "axes x, y and z"),
        ({"!matrix size [3]": 6}, "cut short"),
        ({"name of data file": "gone.v"}, "does not exist"),
        ({"image scaling factor[1]": "{1,2}"}, "2 image scaling factors for 5 planes"),
        ({"scaling factor (mm/pixel) [3]": ""}, "lacks 'scaling factor"),
    ],
)
def test_refusals(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        read_image_file(save(tmp_path / "a.hv", PET, keys), "pet")
