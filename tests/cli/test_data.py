import json

import nibabel as nib
import numpy as np
import pytest
from matplotlib.image import imread

from sinobench import Volume
from sinobench.cli import main
from sinobench.report.contact_sheet import thumbnail_of


@pytest.fixture
def data(tmp_path, monkeypatch, capsys):
    """Runs `sinobench data ...` in an empty folder, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SINOBENCH_CACHE", str(tmp_path / "cache"))

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["data", *arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    values = np.zeros((8, 8, 8), np.float32)
    values[2:4, 2:4, 2:4] = 5
    for name, array in [("[red]$a^$_suv", values), ("[red]$a^$_seg", values / 5), ("b", values)]:
        nib.Nifti1Image(array, np.diag([5, 5, 5, 1])).to_filename(tmp_path / f"scans/{name}.nii")
    return tmp_path / "scans"


def test_info_describes_and_draws(data, scans):
    status, out, _ = data("info", "scans")
    assert status == 0
    assert "Patients: test 2, validation 0, train 0" in out
    assert "[red]$a^$ 8x8x8 5x5x5 5 SUV 1.0 ml no" in " ".join(out.split())
    picture = imread("results/scans.png")
    assert (picture[..., 0] - picture[..., 1] > 0.9).any()


def test_info_goes_on_past_a_damaged_study(data, scans):
    (scans / "a.nii").write_text("text")
    status, out, err = data("info", "scans", "--json", "--out", "sheet.png")
    assert (status, len(json.loads(out)["studies"])) == (2, 2)
    assert "a.nii: it is not a NIfTI file" in err


def test_a_warning_is_said_once_and_as_text(data, scans):
    (scans / "[blue]\x1b[2J.nrrd").touch()
    status, out, err = data("info", "scans", "--json")
    assert (status, len(json.loads(out)["studies"])) == (0, 2)
    assert err.count("Warning: Left out") == 1
    assert r"[blue]\x1b[2J.nrrd" in err


def test_info_does_not_write_over_a_scan(data, scans):
    before = (scans / "b.nii").read_bytes()
    assert data("info", "scans", "--out", "scans/b.nii")[0] == 2
    assert (scans / "b.nii").read_bytes() == before


def test_info_on_an_unfetched_cohort(data):
    status, out, err = data("info", "autopet")
    assert (status, err.count("sinobench data fetch autopet")) == (2, 1)
    assert "test 60, validation 20, train 250" in out


def test_fetch_calls_the_data_sets_own_function(data, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import sinobench\n@sinobench.hookimpl\ndef sinobench_datasets():\n"
        "    return [sinobench.Dataset('mine', None, None, None, fetch=print)]"
    )
    assert data("fetch", "mine", "--patients", "3", "--plugin", "mine.py")[:2] == (0, "3\n")
    status, _, err = data("fetch", "phantoms")
    assert status == 2
    assert "autopet, sarcoma, ibsi-sarcoma" in err


def test_the_head_is_at_the_top_and_the_patients_right_on_the_left():
    activity = np.zeros((4, 3, 2), np.float32)
    activity[-1, 1, 0] = 1
    assert thumbnail_of("a", Volume(activity, (1, 1, 1))).activity[0, 0] == 1
