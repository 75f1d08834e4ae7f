import importlib
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import sinobench
from sinobench.runs import scoring
from sinobench.runs.image_folder import file_names

FLAT = sinobench.Scenario("flat", sinobench.Wedge(10), sinobench.Geometry(32, 12, 36), 30)
LONG = replace(FLAT, name="long", length_mm=96, counts=1e8)
TURNED = Rotation.from_euler("xyz", [9, -7, 20], degrees=True).as_matrix()


def body(shape, voxel_mm, centre_mm):
    """(x, y, z) voxels: a cylinder with one smooth hot spot, which is off its axis."""
    x, y, z = (np.indices(shape).T * voxel_mm - centre_mm).T
    spot = np.exp(-((x - 31) ** 2 + (y + 22) ** 2 + z**2) / (2 * 14**2))
    return (0.1 * (np.hypot(x, y) < 100) + 9 * spot).astype("f")


def hot_spot_mm(image):
    values = (image.get_fdata() - 0.3).clip(min=0)
    return nibabel.affines.apply_affine(image.affine, ndimage.center_of_mass(values))


def saved_hot_spots(folder):
    images = [next(folder.rglob(f"{name}.nii.gz")) for name in ("truth", "masked-mlem")]
    return [hot_spot_mm(nibabel.load(path)) for path in images]


@pytest.mark.parametrize("scenario", [FLAT, LONG], ids=lambda s: s.name)
@pytest.mark.parametrize(
    ("shape", "voxel_mm", "centre_mm", "axes"),
    [
        ((32, 32, 9), (12, 12, 12), (190, 190, 48), np.diag([-1, 1, 1])),
        ((51, 40, 21), (5, 6.5, 7), (120, 130, 55), np.diag([1, -1, -1])),
        ((90, 30, 12), (8, 8, 9), (600, 110, 50), np.eye(3)),
        ((24, 25, 12), (14, 13, 10), (160, 150, 60), TURNED),
    ],
    ids=["on the grid", "flipped and finer", "off centre", "oblique and coarser"],
)
@pytest.mark.slow
def test_images_overlay_the_original_nifti(tmp_path, scenario, shape, voxel_mm, centre_mm, axes):
    values = body(shape, voxel_mm, centre_mm)
    affine = nibabel.affines.from_matvec(axes * voxel_mm, [-311, 47.5, 902])
    order = [2, 0, 1]  # the file's first axis runs along the body
    original = nibabel.Nifti1Image(values.transpose(order), affine[:, [*order, 3]])
    (file := tmp_path / "p" / "SUV.nii").parent.mkdir()
    original.to_filename(file)
    nibabel.Nifti1Image((values > 4).astype("u1"), affine).to_filename(file.with_name("SEG.nii"))

    sinobench.run("masked-mlem", scenario, file.parent, out=None, save=tmp_path / "images")
    truth, made = saved_hot_spots(tmp_path / "images")
    assert truth == pytest.approx(hot_spot_mm(original), abs=0.5)
    assert made == pytest.approx(hot_spot_mm(original), abs=1.5)
    (row,) = pd.read_csv(tmp_path / "images" / "lesions.csv").itertuples()
    assert [-row.left_mm, -row.posterior_mm, row.superior_mm] == pytest.approx(truth, abs=5)
    assert row.diameter_mm == pytest.approx(36, abs=5)


@pytest.mark.parametrize("scenario", [FLAT, LONG], ids=lambda s: s.name)
@pytest.mark.slow
def test_images_overlay_the_dicom_of_a_prone_patient(tmp_path, scenario):
    dicom = importlib.import_module("tests.io.images.dicom_files")
    stored = (1000 * body((50, 41, 14), (5, 6, 8), (120, 115, 50))).T.astype(np.int16, order="C")
    header = {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0], "PixelSpacing": [6, 5]}
    slices = dicom.series(stored, Units="GML", RescaleSlope=0.001, SliceThickness=8, **header)
    for index, each in enumerate(slices):
        each.ImagePositionPatient = [70, -30, -400 - 8 * index]
    folder = dicom.write(tmp_path / "series", slices)
    sinobench.run("masked-mlem", scenario, folder, out=None, save=tmp_path / "images")
    left, posterior, superior = 70 - (120 + 31), -30 - (115 - 22), -400 - 50
    for found in saved_hot_spots(tmp_path / "images"):
        assert found == pytest.approx([-left, -posterior, superior], abs=1.5)


@pytest.fixture
def run(cli, tiny_plugin):
    selection = "--plugin", tiny_plugin, "-s", "tiny-noisy", "--data", "blobs", "--patients", 2
    return lambda *more: cli("run", *selection, "--json", *more)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_images_and_the_lesions_give_the_runs_scores(tiny, tmp_path):
    options = {"slices": 2, "draws": 2, "patients": 1, "out": None, "save": tmp_path}
    scores = sinobench.run("linear", tiny.NOISY, tiny.BLOBS, **options).iloc[0]
    folder = tmp_path / "blobs+tiny-noisy+slices=2+draws=2" / "test-0"
    truth, labels, *draws = (
        nibabel.load(folder / f"{name}.nii.gz").get_fdata()
        for name in ("truth", "lesions", "linear.draw-1", "linear.draw-2")
    )
    errors = np.square(np.array(draws) - truth)[..., [1, 3]].mean((1, 2))
    assert np.mean(10 * np.log10(truth.max() ** 2 / errors)) == pytest.approx(scores.psnr, abs=1e-3)
    assert not np.array(draws)[..., [0, 2]].any()
    rows = pd.read_csv(tmp_path / "lesions.csv")
    assert list(rows.draw) == [1, 2]
    assert set(rows.voxels) == set(2 * rows.scored_voxels) == {labels.sum()}
    assert list(rows.volume_ml) == pytest.approx([labels.sum() * 3 * 18.75**2 / 1000] * 2)
    for metric in ("suvmax_bias", "suvmean_bias"):
        assert rows[metric].mean() == pytest.approx(scores[metric], abs=1e-3)


def test_stored_results_get_their_images_once(run, monkeypatch):
    run("-m", "mean-view")
    assert run("-m", "mean-view", "--save", "images").code == 0
    Path("images/blobs+tiny-noisy/test-1/mean-view.nii.gz").unlink()
    run("-m", "linear", "--save", "images")
    assert list(pd.read_csv("images/lesions.csv").method) == ["linear", "mean-view", "linear"]
    assert run("-m", "mean-view", "--save", "images").err.strip() == "Wrote images"
    before = contents("images")
    assert len(pd.read_csv("images/lesions.csv")) == 4
    monkeypatch.setattr(scoring, "load_subject", None)
    assert run("-m", "mean-view", "-m", "linear", "--save", "images").code == 0
    assert contents("images") == before


@pytest.mark.slow
def test_workers_save_the_same_images(run):
    run("-m", "linear", "--save", "serial")
    assert run("-m", "linear", "--save", "parallel", "--workers", 1).code == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"{f}/lesions.csv") for f in ("serial", "parallel"))
    )


def test_a_changed_method_replaces_its_images_with_a_warning(cli, tiny_plugin):
    command = "run --plugin p.py -m mean-view -s tiny --data blobs --patients 1 --json --save i"
    means = []
    for gain in (1, 2):
        Path("p.py").write_text(tiny_plugin.read_text().replace("gain=1.0", f"gain={gain}"))
        assert ("Warning: replacing" in cli(*command.split()).err) == (gain == 2)
        means += list(pd.read_csv("i/lesions.csv")["mean"])
    before, after = means
    assert after > before


@pytest.mark.parametrize(
    "name",
    [
        "lesions.csv",
        "blobs+tiny-noisy/test-1/linear.nii.gz",
        "blobs+tiny-noisy/test-0/truth.nii.gz",
    ],
)
def test_another_file_in_the_way_is_kept_and_nothing_is_computed(run, name):
    (path := Path("images", name)).parent.mkdir(parents=True)
    path.write_text("mine")
    done = run("-m", "linear", "--save", "images")
    assert (done.code, "would be overwritten" in done.err) == (2, True)
    assert contents(".") == {path: b"mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--save file/images", "cannot write file/images"),
        ("--data scans --save scans/images", "would be read as studies"),
        ("--save images --export images/lesions.csv", "is for the lesions"),
    ],
)
def test_a_bad_folder_is_refused(run, arguments, message):
    Path("file").touch()
    Path("scans").mkdir()
    done = run("-m", "linear", *arguments.split())
    assert (done.code, message in done.err) == (2, True)


def test_a_folder_may_have_the_data_sets_name_and_hold_other_hidden_files(run):
    (folder := Path("blobs/blobs+tiny-noisy/test-0")).mkdir(parents=True)
    (folder / "._.linear.nii.gz.json").write_bytes(b"\0\5\26\7")  # as macOS writes on a share
    (folder / ".0123abcd..linear.nii.gz.json").touch()  # as a killed run leaves
    assert run("-m", "linear", "--save", "blobs").code == 0
    assert set(pd.read_csv("blobs/lesions.csv")["method"]) == {"linear"}


def test_odd_names_give_safe_and_distinct_files():
    odd = [
        "../x",
        "..",
        "a/b",
        "a_b",
        "a b",
        "A",
        "a",
        "truth",
        "NUL.x",
        "-rf",
        "é",
        "è",
        "x" * 300,
    ]
    names = file_names([*odd, "x" * 301, "map-rdp", "STS_001"])
    assert len({name.lower() for name in names.values()}) == len(names)
    assert [name for name, file in names.items() if name == file] == ["a_b", "map-rdp", "STS_001"]
    assert all(
        file[0] not in ".-" and "/" not in file and len(file) < 70 for file in names.values()
    )
