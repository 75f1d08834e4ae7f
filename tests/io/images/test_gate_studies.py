"""Opening folders of GATE's output. No events are read."""

from dataclasses import replace

import numpy as np
import pytest

import sinobench
from sinobench.io.gate_folder import Record
from sinobench.plugin import digests

SCENARIO = next(each for each in sinobench.STANDARD_SCENARIOS if each.name == "walk-through-3d")
BODY = np.ones((40, 8, 8), np.float32)  # 800 mm long, about the origin
HEADER = """NDims = 3
DimSize = 8 8 40
ElementSpacing = 20 20 20
Offset = -70 -70 -390
ElementType = MET_FLOAT
"""


def save(folder, name, values):
    """Write the header into the study's folder, and the voxels outside it."""
    (folder / f"{name}.mhd").write_text(f"{HEADER}ElementDataFile = ../{name}.raw\n")
    values.tofile(folder.parent / f"{name}.raw")


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "anna").mkdir()
    (folder / "events.root").touch()
    save(folder, "source", BODY)
    save(folder, "attenuation", 0.096 * BODY)
    return folder


def test_lesions_beyond_the_scanner_are_left_out_with_a_warning(folder, caplog):
    lesions = np.zeros_like(BODY)
    lesions[-2, 4, 4] = 1
    save(folder, "lesions", lesions)
    volume = sinobench.open_dataset(folder).load("anna", SCENARIO.grid)
    assert volume.activity.any() and volume.lesions is None
    assert "lesions.mhd: the mask lies outside" in caplog.text


def test_a_cached_fingerprint_follows_voxels_outside_the_folder(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SINOBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "LARGE_BYTES", 0)
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)
    data = digests.with_cached_fingerprints(sinobench.open_dataset(folder), folder)
    before = data.fingerprint("anna")
    (2 * BODY).tofile(tmp_path / "new.raw")
    (tmp_path / "new.raw").replace(tmp_path / "source.raw")
    assert data.fingerprint("anna") != before


def test_a_study_is_never_dropped_for_a_misspelt_split(folder):
    record = Record("anna", "test", "scans", "", None, SCENARIO, 0, None, {"coincidences": 1})
    record.write(folder)
    assert sinobench.open_dataset(folder).studies("test") == ["anna"]
    replace(record, split="Test").write(folder)
    with pytest.raises(sinobench.InputError, match="json: unknown split 'Test'"):
        sinobench.open_dataset(folder)
