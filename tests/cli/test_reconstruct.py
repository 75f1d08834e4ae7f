from pathlib import Path

import nibabel
import numpy as np
import pytest

import sinobench
from sinobench.io.images.nifti import write_nifti

SCANNER = """
iterations = 10
geometry = { pixels = 32, pixel_mm = 18.75, views = 36 }
missing = { kind = "wedge", gap_degrees = 60, start_degrees = 20 }
"""


@pytest.fixture
def scan(cli, tiny):
    """A tiny scan, saved in the command's folder as scan.npz."""
    scan, _ = sinobench.simulate(tiny.load("a", tiny.GRID), tiny.NOISY)
    save(scan)
    return scan


def save(scan, **changes):
    stacks = {name: getattr(scan, name) for name in ("sinogram", "mask", "factors", "background")}
    arrays = stacks | {"pixel_mm": 18.75, "slice_mm": 3} | changes
    np.savez("scan.npz", **{name: value for name, value in arrays.items() if value is not None})


def test_the_image_preview_and_sinogram_are_written(cli, scan):
    done = cli(
        "reconstruct", "scan.npz", "-m", "linear", "--iterations", 10,
        "--out", "new/image.nii.gz", "--sinogram", "full.npz",
    )  # fmt: skip
    assert (done.code, done.out) == (0, "")
    assert "33% of the bins are missing" in done.err
    expected = sinobench.apply("linear", scan)
    volume = sinobench.load_volume("new/image.nii.gz")
    assert np.allclose(volume.activity, expected.image, atol=1e-4)
    assert volume.voxel_mm == (3, 18.75, 18.75)
    assert nibabel.aff2axcodes(nibabel.load("new/image.nii.gz").affine) == ("L", "P", "S")
    assert Path("new/image.preview.png").read_bytes().startswith(b"\x89PNG")
    assert np.allclose(np.load("full.npz")["sinogram"], expected.sinogram)

    again = sinobench.reconstruct("full.npz", "linear", iterations=10)
    assert np.array_equal(again.image, volume.activity)
    assert again.scan.noisy
    assert again.scan.positions_mm.tolist() == [0, 3, 6, 9]


def test_another_slice_thickness_keeps_the_files_orientation(scan):
    affine = np.array([[0, 0, -18.75, 5], [0, 18.75, 0, 6], [-3, 0, 0, 7], [0, 0, 0, 1]])
    save(scan, affine=affine)
    result = sinobench.reconstruct("scan.npz", "masked-mlem", iterations=1, slice_mm=6)
    assert np.array_equal(result.affine, affine * [2, 1, 1, 1])


def test_a_bare_array_with_a_scenario_file_and_a_plugin(cli, tiny_plugin):
    values = np.ones((36, 32))
    values[4:16] = np.nan
    np.save("one.npy", values)
    Path("scanner.toml").write_text(SCANNER)
    result = sinobench.reconstruct(
        "one.npy", "mean-view:gain=2", "scanner.toml", plugin=tiny_plugin
    )
    assert np.array_equal(result.sinogram[0], np.nan_to_num(values, nan=2))
    assert result.scan.iterations == 10
    assert {path.name for path in Path().iterdir()} == {"one.npy", "scanner.toml"}


def write_metaimage(path, image):
    lps = np.diag([-1, -1, 1]) @ image.affine[:3]
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    numbers = {"NDims": 3, "DimSize": image.shape, "ElementSpacing": spacing, "Offset": lps[:, 3]}
    numbers["TransformMatrix"] = (lps[:, :3] / spacing).T
    lines = [f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in numbers.items()]
    path.write_text("".join(lines) + "ElementType = MET_DOUBLE\nElementDataFile = voxels.raw\n")
    image.get_fdata().T.tofile(path.with_name("voxels.raw"))


def test_attenuation_in_every_form_gives_the_same_factors(scan):
    save(scan, factors=None)
    plain = sinobench.reconstruct("scan.npz", "masked-mlem", iterations=1)
    water = np.zeros(plain.image.shape, np.float32)
    water[:, 10:20, 8:14] = 1
    survival = (-0.0096 * 18.75 * scan.projector(water)).exp().numpy()
    np.save("survival.npy", survival)
    np.save("acf.npy", 1 / survival[0])
    write_nifti(Path("mu.nii"), 0.096 * water, plain.affine)
    write_nifti(Path("ct.nii.gz"), 1000 * water - 1000, plain.affine)
    write_metaimage(Path("mu.mhd"), nibabel.load("mu.nii"))
    for file in ("survival.npy", "acf.npy", "mu.nii", "ct.nii.gz", "mu.mhd"):
        result = sinobench.reconstruct("scan.npz", "masked-mlem", iterations=1, attenuation=file)
        assert np.allclose(result.scan.factors, survival, rtol=1e-4)

    write_nifti(Path("per_mm.nii"), 0.0096 * water, plain.affine)
    write_nifti(Path("short.nii"), 0.096 * water[:2], plain.affine)
    np.save("depth.npy", -np.log(survival))
    for file, cause in {
        "per_mm.nii": "water is 0.096",
        "short.nii": "does not reach",
        "depth.npy": "neither survival",
    }.items():
        with pytest.raises(sinobench.InputError, match=f"{file}: .*{cause}"):
            sinobench.reconstruct("scan.npz", "masked-mlem", attenuation=file)


def test_a_background_file_enters_the_model(scan):
    save(scan, background=None)
    np.save("randoms.npy", scan.background)
    result = sinobench.reconstruct("scan.npz", "masked-mlem", background="randoms.npy")
    assert np.allclose(result.image, scan.mlem(20), atol=1e-4)


def test_a_fill_counts_where_the_files_factors_are_zero(scan):
    save(scan, factors=scan.factors * scan.mask, mask=np.ones((36, 32)))
    result = sinobench.reconstruct("scan.npz", "linear", iterations=1)
    assert result.scan.mask.equal(scan.mask)
    assert (result.scan.factors > 0).all()


def test_inputs_are_never_overwritten(cli, scan):
    grid = sinobench.reconstruct("scan.npz", "masked-mlem", iterations=1)
    write_nifti(Path("mu.nii"), np.full_like(grid.image, 0.05), grid.affine)
    Path("link.npz").symlink_to("scan.npz")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for options in [
        ["--out", "image.nii", "--sinogram", "scan.npz"],
        ["--out", "image.nii", "--sinogram", "link.npz"],
        ["--out", "mu.nii", "--attenuation", "mu.nii"],
    ]:
        done = cli("reconstruct", "scan.npz", "-m", "linear", *options)
        assert done.code == 2
        assert "would be overwritten" in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"mask": None}, [], "missing bins are not known"),
        ({"sinogram": None}, [], "no array named 'sinogram'"),
        ({"angles": 3}, [], "holds 'angles'"),
        ({"format": 3}, [], "format 3"),
        ({"pixel_mm": [1, 2]}, [], "'pixel_mm' must be a number"),
        ({"slice_mm": 0}, [], "positive length"),
        ({"mask": np.ones((32, 36))}, [], "'mask' has shape"),
        ({"mask": np.full((36, 32), 0.5)}, [], "only 1"),
        ({"mask": np.array([{}])}, [], "allow_pickle"),
        ({"sinogram": np.full((4, 36, 32), np.nan)}, [], "NaN"),
        ({"sinogram": np.full((4, 36, 32), -1)}, [], "negative"),
        ({"sinogram": np.zeros((4, 36, 32))}, [], "no measured bin holds a count"),
        ({"sinogram": np.ones((2, 4, 36, 32))}, [], "real numbers as"),
        ({"sinogram": np.ones((4, 32, 36))}, ["-s", "scanner.toml"], "axes swapped"),
        ({"pixel_mm": 4}, ["-s", "scanner.toml"], "the scenario's is 18.75"),
        ({}, ["--tree", "a"], "--tree does not apply"),
    ],
)
def test_bad_arrays_are_refused_by_name(cli, scan, changes, options, cause):
    save(scan, **changes)
    Path("scanner.toml").write_text(SCANNER)
    done = cli("reconstruct", "scan.npz", "-m", "linear", "--out", "image.nii", *options)
    assert done.code == 2
    assert done.err.startswith("Error: scan.npz: ")
    assert cause in done.err
    assert not Path("image.nii").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.root"], "gone.root: No such file"),
        (["cut.npz"], "cut.npz: it is cut short"),
        (["cut.npy"], "cut.npy: it is cut short"),
        (["mmr.s.hdr"], "Siemens' Interfile dialect is not supported"),
        (["scan.npz", "-s", "gap60"], "start_degrees"),
        (["scan.npz", "--out", "image.png"], "ends in .nii.gz or .nii"),
        (["gone.root", "--out", "scan.npz/image.nii"], "cannot write scan.npz/image.nii"),
        (["scan.npz", "--slice-mm", "-1"], "slice_mm must be"),
    ],
)
def test_bad_commands_are_refused(cli, scan, arguments, cause):
    np.save("whole.npy", scan.sinogram)
    for name, whole in {"cut.npz": "scan.npz", "cut.npy": "whole.npy"}.items():
        Path(name).write_bytes(Path(whole).read_bytes()[:-100])
    Path("mmr.s.hdr").write_text("!INTERFILE:=")
    done = cli("reconstruct", "-m", "linear", "--out", "image.nii", *arguments)
    assert done.code == 2
    assert cause in done.err


def test_slices_on_which_a_method_fell_back_are_reported(scan):
    def partly(scan):
        return sinobench.Image(scan.mlem(1), fallback=np.array([0, 1, 0, 0]))

    notes = sinobench.reconstruct("scan.npz", sinobench.Method("partly", partly)).notes
    assert "partly failed on 1 of 4 slices, which hold a simpler method's result" in notes
