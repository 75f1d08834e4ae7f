import json
from dataclasses import replace

import numpy as np
import pytest

import sinobench
from sinobench_datasets import gate
from sinobench_datasets.phantoms import PHANTOMS


def test_the_checksum_measures_how_far_an_image_has_moved():
    rng = np.random.default_rng(1)
    image = rng.exponential(size=(8, 32, 32))

    def distance(other):
        sums = gate.checksum(image)
        return np.linalg.norm(gate.checksum(other) - sums) / np.linalg.norm(sums)

    assert distance(image * rng.normal(1, 1e-3, image.shape)) < gate.TOLERANCE
    for other in (image * 1.01, image[::-1], image * rng.normal(1, 0.02, image.shape)):
        assert distance(other) > gate.TOLERANCE


@pytest.mark.parametrize("study", gate.STUDIES)
@pytest.mark.slow
def test_each_truth_is_the_one_that_was_simulated(study):
    volume = gate.GATE.load(study, gate.SCENARIO.grid)
    record = json.loads((gate.FOLDER / study / "sinobench-gate.json").read_text())
    assert record["fingerprint"] == PHANTOMS.fingerprint(study)
    assert record["totals"]["coincidences"] >= 500_000
    assert volume.lesions.any()
    assert volume.recording.counts.stat().st_size < 700_000


@pytest.mark.slow
def test_the_scatter_of_a_small_patient_is_within_three_points_of_the_flags():
    folder = gate.FOLDER / "test-01"
    totals = json.loads((folder / "sinobench-gate.json").read_text())["totals"]
    result = sinobench.reconstruct(
        folder / gate.COUNTS, "masked-mlem:iterations=1", gate.SCENARIO,
        attenuation=folder / gate.ATTENUATION,
    )  # fmt: skip
    flagged = totals["scattered"] / totals["coincidences"]
    assert result.scatter_fraction == pytest.approx(flagged, abs=0.03)


def test_another_truth_is_refused(monkeypatch):
    other = sinobench.Volume(np.ones((48, 128, 128)), (4.6875,) * 3)
    monkeypatch.setattr(gate, "PHANTOMS", replace(PHANTOMS, load=lambda study, geometry: other))
    with pytest.raises(sinobench.InputError, match="cannot be the truth"):
        gate.load("test-00", gate.SCENARIO.grid)


def test_it_cannot_be_trained_or_tuned_on(cli):
    assert "not training" in cli("train", "-m", "unrolled", "--data", "gate").err
    assert "no patient" in cli("run", "-m", "osem", "--data", "gate", "--split", "validation").err
    with pytest.raises(sinobench.InputError, match="not training"):
        sinobench.training_batches("gate", "walk-through-3d", split="validation")


@pytest.mark.slow
def test_it_scores_in_its_own_scenario():
    row = sinobench.run("osem", data="gate", patients=1, out=None).iloc[0]
    assert row["scenario"] == "walk-through-3d"
    assert abs(row["suvmean_bias"]) < 40
