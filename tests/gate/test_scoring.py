"""Scoring folders of GATE's output."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest

import sinobench
from sinobench.io.gate_folder import Record
from sinobench.io.images.nifti import read_nifti

pytestmark = pytest.mark.slow


def scores(data, method="masked-mlem", scenario=None, **options):
    row = sinobench.run(method, scenario, data, out=None, **options).iloc[0]
    return row[["psnr", "nrmse", "gap_nrmse", "suvmean_bias"]].tolist()


@pytest.fixture
def own(simulated):
    """The same study as a user's own output: no record, and other names."""
    folder = simulated / "anna"
    shutil.rmtree(folder / "parts")
    for name in ("sinobench-gate.json", "counts.npz"):
        (folder / name).unlink()
    (folder / "simulation.json").write_text("{}")  # GATE's own archive has this name
    (folder / "output").mkdir()
    (folder / "events.root").rename(folder / "output" / "pet.root")
    (folder / "activity.nii.gz").rename(folder / "source.nii.gz")
    (folder / "attenuation.nii.gz").rename(folder / "mu.nii.gz")
    return folder


@pytest.mark.parametrize("rebinned", [False, True])
def test_the_image_comes_back_in_the_truths_place_and_units(simulated, rebinned):
    data = sinobench.open_dataset(simulated)
    volume = data.load("anna", data.scenario.grid)
    scan, truth = sinobench.simulate(volume, data.scenario, rebinned=rebinned)
    image = scan.mlem(20)
    assert scan.sinogram.ndim == (3 if rebinned else 5)
    assert 29_000 < scan.sinogram.sum() < 32_000
    assert float(image[2:-2].sum()) == pytest.approx(float(truth[2:-2].sum()), rel=0.07)
    assert image[volume.lesions].mean() > (7 if rebinned else 10)  # of 15.5


def test_a_run_is_stored_shown_and_compared(cli, simulated):
    run = ["run", "--data", simulated, "-m", "osem", "-m", "linear"]
    done = cli(*run)
    text = " ".join(done.out.split())
    assert done.code == 0 and "small on simulated: 1 patient" in text
    assert "linear (rebinned)" in text and "no check on fresh patients" in text
    assert "model's counts in the missing bins" in text
    assert cli(*run).out == done.out
    stored = [json.loads(path.read_text()) for path in Path("results").glob("*/*/*/anna-*.json")]
    (calibration,) = {each["result"]["calibration"] for each in stored}
    decays = Record.read(simulated / "anna").totals["decays"]
    activity = read_nifti(simulated / "anna" / "activity.nii.gz", "pet").values.sum()
    assert calibration == pytest.approx(decays / activity * (1 - np.exp(-20 / 12)) ** 2, rel=0.1)
    assert cli("show", "--data", simulated, "-m", "osem", "-m", "linear").code == 0
    compared = cli("compare", "osem", "linear", "--data", simulated, "--json")
    assert compared.code == 0 and json.loads(compared.out)[0]["scenario"] == "small"


def test_workers_give_the_same_scores(simulated):
    pytest.importorskip("distributed")
    assert scores(simulated, workers=1) == pytest.approx(scores(simulated), rel=1e-4)


def test_binned_counts_score_as_their_events_do(simulated):
    expected = [scores(simulated, method) for method in ("masked-mlem", "linear")]
    (simulated / "anna" / "events.root").unlink()
    assert [scores(simulated, method) for method in ("masked-mlem", "linear")] == expected
    scenario = sinobench.open_dataset(simulated).scenario
    with pytest.raises(sinobench.InputError, match="its counts are binned"):
        scores(simulated, scenario=replace(scenario, geometry=sinobench.Geometry(16, 20, 36)))


def test_a_users_own_output_scores_the_same_in_any_voxel_order(original, small, own):
    for path in own.glob("*.nii.gz"):
        image = nibabel.as_closest_canonical(nibabel.load(path))
        nibabel.save(nibabel.Nifti1Image(np.array(image.dataobj), image.affine), path)
    assert scores(own, scenario=small.scenario) == pytest.approx(scores(original), rel=1e-4)


def test_metaimages_with_no_origin_are_centred_as_in_gate(original, small, own, caplog):
    for path in list(own.glob("*.nii.gz")):
        values = read_nifti(path, "ct").values[:, 1:, 1:]  # so voxel 16 becomes the middle one
        name = path.name.removesuffix(".nii.gz")
        header = "NDims = 3\nDimSize = 31 31 12\nElementSpacing = 10 10 10\nElementType = MET_FLOAT"
        (own / f"{name}.mhd").write_text(f"{header}\nElementDataFile = {name}.raw\n")
        values.tofile(own / f"{name}.raw")
        path.unlink()
    assert scores(own, scenario=small.scenario) == pytest.approx(scores(original), rel=1e-4)
    assert "the images are centred" in caplog.text


def test_a_study_without_events_is_named(simulated, small, caplog):
    small.write_patient(simulated / "bert")
    assert sinobench.open_dataset(simulated).studies("test") == ["anna"]
    assert "bert" in caplog.text


@pytest.mark.parametrize(
    ("change", "shift_mm", "cause"),
    [
        (lambda values: values, (-40, 0, 0), r"better moved by about \(40, 0, 0\) mm"),
        (lambda values: values[::-1], (0, 0, 0), "better mirrored in z"),
        (lambda values: values, (0, 0, 500), "no activity within the scanner"),
    ],
)
def test_a_misplaced_source_image_is_refused(small, own, change, shift_mm, cause):
    path = own / "source.nii.gz"
    small.save(path, change(read_nifti(path, "pet").values), shift_mm=shift_mm)
    with pytest.raises(sinobench.InputError, match=cause):
        scores(own, scenario=small.scenario)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: (f / "mu.nii.gz").unlink(), "needs its attenuation image"),
        (lambda f: (f / "source.nii.gz").rename(f / "source.mhd"), "no MetaImage"),
        (lambda f: shutil.copy(f / "source.nii.gz", f / "activity.nii.gz"), "could each be"),
        (lambda f: (f / "singles.root").touch(), "2 ROOT files"),
        (lambda f: (f / "output" / "pet.root").write_text("x"), "not a ROOT file"),
        (lambda f: (f / "sinobench-gate.json").write_text('{"format": 9}'), "has format 9"),
    ],
)
def test_a_folder_that_lacks_something_says_what(small, own, spoil, cause):
    spoil(own)
    with pytest.raises(sinobench.InputError, match=cause):
        scores(own, scenario=small.scenario)


def test_a_reconstruction_in_the_folder_is_never_taken_for_the_source(small, own):
    shutil.copy((own / "source.nii.gz").rename(own / "nema.nii.gz"), own / "image.nii.gz")
    with pytest.raises(sinobench.InputError, match="could each be its source"):
        sinobench.open_dataset(own)


def test_an_attenuation_image_beside_the_source_is_refused(small, own):
    small.save(
        own / "mu.nii.gz", read_nifti(own / "mu.nii.gz", "ct").values, shift_mm=(150, 140, 0)
    )
    with pytest.raises(sinobench.InputError, match="not aligned"):
        scores(own, scenario=small.scenario)


def test_a_cropped_mask_moves_with_a_source_that_is_centred(original, small, own):
    for path in own.glob("*.nii.gz"):
        small.save(path, read_nifti(path, "ct").values, shift_mm=(160, 160, 55))
    mask = nibabel.load(own / "lesions.nii.gz").slicer[16:, :18]
    nibabel.save(nibabel.Nifti1Image(np.array(mask.dataobj), mask.affine), own / "lesions.nii.gz")
    volume = sinobench.open_dataset(own).load("anna", sinobench.Geometry())
    assert volume.lesions.any()
    assert np.array_equal(volume.lesions, volume.activity > 2)


def test_a_folder_named_like_the_shipped_set_is_not_passed_over(cli, simulated):
    simulated.rename(simulated.with_name("gate"))
    done = cli("run", "--data", "gate", "-m", "osem")
    assert done.code == 2 and "./gate" in done.err


def test_a_scenario_longer_than_the_detectors_is_refused(small, own, tmp_path):
    (path := tmp_path / "long.toml").write_text(small.scenario.read_text().replace("120", "200"))
    with pytest.raises(sinobench.InputError, match="z = -58 to 58 mm"):
        scores(own, scenario=path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "-m", "osem", "-s", "gap60"], "has no detectors"),
        (["run", "-m", "osem", "-s", "walk-through-3d"], "length_mm, tof_ps, detectors"),
        (["run", "-m", "osem", "--draws", 2], "recorded once"),
        (["run", "-m", "osem", "--lesion-response"], "recorded once"),
        (["sweep", "-m", "osem", "--vary", "counts=1e4,1e5"], "cannot change GATE's data"),
        (["train", "-m", "unrolled"], "for scoring, not training"),
    ],
)
def test_what_needs_another_measurement_is_refused(cli, simulated, arguments, cause):
    done = cli(*arguments, "--data", simulated)
    assert done.code == 2 and cause in done.err


def test_the_chest_scores_as_it_is(real_data):
    data, scenario = sinobench.open_dataset(real_data / "gate" / "chest"), "walk-through-3d"
    grid = next(each.grid for each in sinobench.STANDARD_SCENARIOS if each.name == scenario)
    scan, truth = sinobench.simulate(data.load("chest", grid), scenario)
    body = scan.attenuation[6:-6] > 0.001
    truth = truth[6:-6][body]
    plain, filtered = (
        sinobench.apply(method, scan).image[6:-6][body]
        for method in ("masked-mlem", "filtered-mlem")
    )
    assert float(plain.sum()) == pytest.approx(float(truth.sum()), rel=0.05)
    assert (filtered - truth).norm() / truth.norm() < 0.31
