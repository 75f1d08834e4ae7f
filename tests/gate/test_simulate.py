"""The command, with a stand-in for GATE."""

import json
import sys
from math import inf

import numpy as np
import pytest
import uproot

from sinobench.gate import part, study, transport
from sinobench.gate.study import direction_limit

pytestmark = pytest.mark.slow


def events(folder, tree="Coincidences"):
    with uproot.open(f"{folder}/anna/events.root") as file:
        return file[tree].arrays(library="np")


def totals(folder):
    return json.loads((folder / "anna" / "sinobench-gate.json").read_text())["totals"]


def test_a_stopped_simulation_resumes_to_the_same_events(cli, small, tracked, monkeypatch):
    monkeypatch.setattr(study, "PILOT_DECAYS", 40_000)
    monkeypatch.setattr(study, "PART_PAIRS", 50_000)
    command = [*small.command, "--coincidences", 5000]
    done = cli(*command, "--out", "whole")
    assert done.code == 0 and " left" in done.err
    calls, track = len(tracked), part.track

    def stopping(*arguments):
        if len(tracked) == calls + 5:
            raise KeyboardInterrupt
        return track(*arguments)

    monkeypatch.setattr(part, "track", stopping)
    assert cli(*command, "--out", "stopped").code == 130
    assert "unfinished" in cli("run", "--data", "stopped", "-m", "osem").err
    monkeypatch.setattr(part, "track", track)
    assert cli(*command, "--out", "stopped").code == 0
    assert len(tracked) == 2 * calls + 1  # only the first half of the third part ran twice
    whole = events("whole")
    assert 5000 <= len(whole["Random"]) < 5500
    np.testing.assert_equal(events("stopped"), whole)

    assert cli(*command, "--out", "stopped").code == 0
    assert len(tracked) == 2 * calls + 1
    assert cli(*command, "--seed", 1, "--out", "other").code == 0
    assert not np.array_equal(events("other")["GlobalTime2"][:99], whole["GlobalTime2"][:99])


def test_deleted_events_are_joined_again_from_the_parts(cli, small, tracked, simulated):
    before = events(simulated)
    for name in ("events.root", "counts.npz"):
        (simulated / "anna" / name).unlink()
    assert cli(*small.command, "--coincidences", 30_000, "--out", simulated).code == 0
    np.testing.assert_equal(events(simulated), before)
    assert not tracked


def test_it_never_writes_among_the_scans(cli, small, tracked):
    done = cli(*small.command, "--out", small.command[3] / "simulated")
    assert done.code == 2 and "within the data" in done.err


def test_a_larger_budget_adds_to_what_is_there(cli, small, tracked, simulated):
    before = events(simulated)["GlobalTime2"]
    assert cli(*small.command, "--coincidences", 34_000, "--out", simulated).code == 0
    after = events(simulated)["GlobalTime2"]
    assert len(after) == totals(simulated)["coincidences"] >= 34_000
    assert np.array_equal(after[: len(before)], before)
    assert not (simulated / "anna" / "counts.npz").exists()


def test_partners_are_tracked_only_for_recorded_photons(cli, small, tracked):
    cli(*small.command, "--coincidences", 1000, "--out", "out")
    assert tracked[1] < tracked[0] / 10
    assert not events("out")["Random"].any()


def test_an_activity_gives_randoms_and_as_many_delayed_events(cli, small, tracked):
    cli(*small.command, "--coincidences", 3000, "--activity-mbq", 100, "--out", "out")
    assert tracked[0] == tracked[1]
    randoms = int(events("out")["Random"].sum())
    assert randoms > 300
    assert len(events("out", "Delayed")["Random"]) == pytest.approx(randoms, rel=0.2)


def test_the_direction_limit_loses_under_two_percent():
    rng = np.random.default_rng(0)
    limits = np.array([direction_limit(rng.exponential(10, 3000)) for _ in range(200)])
    lost = np.exp(-limits / 10)
    assert lost.mean() > 0.01 and lost.max() < 0.02
    assert direction_limit(np.ones(400)) == direction_limit(np.empty(0)) == inf
    assert direction_limit(np.ones(3000)) == study.LEAST_LIMIT_DEGREES


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--seed", 1], "another seed"),
        (["--activity-mbq", 5], "another activity"),
        (["-s", "walk-through-3d"], "another scenario"),
        (["-s", "gap60"], "has no detectors"),
        (["--study", "bert"], "unknown test study 'bert'"),
        (["--split", "validation"], "no patient in its validation split"),
        (["--workers", 2, "--scheduler", "x"], "either workers or a scheduler"),
    ],
)
def test_other_settings_leave_a_folder_alone(cli, small, tracked, simulated, change, cause):
    before = totals(simulated)
    done = cli(*small.command, "--out", simulated, *change)
    assert done.code == 2 and cause in done.err
    assert totals(simulated) == before and not tracked


def test_a_folder_of_other_files_is_not_written_to(cli, small, tracked, tmp_path):
    folder = small.write_patient(tmp_path / "out" / "anna")
    assert "holds other files" in cli(*small.command, "--out", "out").err
    assert len(list(folder.iterdir())) == 3


def test_a_patient_who_does_not_fit_is_refused(cli, small, tracked, tmp_path):
    tight = 'missing = { kind = "arcs", diameter_mm = 150, arc_degrees = 90 }'
    (tmp_path / "tight.toml").write_text(small.settings + tight)
    done = cli(*small.command, "-s", "tight.toml", "--out", "out")
    assert done.code == 2 and "would cut anna" in done.err


def test_without_gate_the_message_says_how_to_install_it(cli, small, monkeypatch, tmp_path):
    monkeypatch.setattr(transport, "find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "opengate", None)
    done = cli(*small.command, "--out", "out")
    assert done.code == 2 and "--extra gate" in done.err
    assert not (tmp_path / "out").exists()
