import shutil
import sys
from pathlib import Path

import pytest

import sinobench
from sinobench.board.entry import read_board
from sinobench.board.fill_file import read_wanted
from sinobench.plugin.registry import Registry
from sinobench.runs.runner import TaskQueue
from sinobench.scanners.scenario import PROTOCOL_VERSION, STANDARD_SCENARIOS

ROOT = Path(__file__).parents[2]
WANTED = """
methods = ["honest", "linear"]
[data.ward]
description = "Two scans"
credit = "Ours"
[[tables]]
data = "{data}"
scenarios = {scenarios}
{more}
"""
pytestmark = pytest.mark.slow


def want(more="", data="blobs", scenarios=("tiny",)):
    Path("leaderboard").mkdir(exist_ok=True)
    text = WANTED.format(data=data, scenarios=list(scenarios), more=more)
    Path("leaderboard/fill.toml").write_text(text)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def files():
    return {path: path.read_bytes() for path in Path("leaderboard").rglob("*/*/*.*")}


@pytest.fixture
def fill(desk, monkeypatch):
    """Fills the board. The answer's `scored` has the method of each result that was computed."""
    record, scored = TaskQueue.record, []

    def noting(queue, task, spec, result):
        scored.append(spec)
        record(queue, task, spec, result)

    def run(*more):
        scored.clear()
        done = desk.cli("leaderboard", "fill", *desk.plugins, *more)
        done.scored = sorted(scored)
        return done

    monkeypatch.setattr(TaskQueue, "record", noting)
    want()
    return run


def test_a_filled_board_verifies_and_is_not_scored_again(fill, desk):
    done = fill()
    assert (done.code, done.out) == (0, "")
    assert {"honest", "linear", "masked-mlem", "full-angle MLEM"} < desk.entries().keys()
    assert desk.verify("--all", "--seed", 1).out.splitlines()[-1] == "6 reproduced"
    before = files()
    shutil.rmtree("results")
    assert (fill().scored, files()) == ([], before)


def test_only_the_chosen_methods_and_tables_are_filled(fill, desk):
    want(scenarios=["tiny", "tiny-noisy"])
    assert fill("-m", "linear", "-s", "tiny", "--data", "blobs").code == 0
    assert "honest" not in desk.entries()
    assert {entry.table for entry in read_board(Path("leaderboard"))} == {"blobs/tiny"}
    assert fill("-s", "tiny").scored == ["honest"] * 3
    assert "Did you mean 'linear'" in fill("-m", "lineer").err


def test_time_runs_out_in_order_of_importance_and_the_holes_are_named(fill, monkeypatch):
    want(scenarios=["tiny-noisy", "tiny"])
    done = fill("--minutes", 0)
    assert (done.code, done.scored, files()) == (1, [], {})

    def minutes_by_studies():
        return 60 * len(list(Path("results").glob("fill/*/*/linear-*/test-*")))

    monkeypatch.setattr("sinobench.cli.leaderboard.monotonic", minutes_by_studies)
    done = fill("--minutes", 4)
    assert {entry.table for entry in read_board(Path("leaderboard"))} == {"blobs/tiny-noisy"}
    (line,) = done.out.splitlines()
    assert line.startswith("blobs/tiny lacks la-mlem, masked-mlem, honest, linear")
    assert (done.code, line.endswith("1 of 3 studies scored")) == (1, True)
    done = fill()
    assert (done.code, done.scored.count("linear")) == (0, 2)


def test_ctrl_c_keeps_the_old_entries_and_the_finished_studies(fill, desk, monkeypatch):
    fill()
    before, record = files(), TaskQueue.record
    want("draws = 2")

    def interrupted(queue, task, *rest):
        if task.study == "test-2":
            raise KeyboardInterrupt
        record(queue, task, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(TaskQueue, "record", interrupted)
        assert (fill().code, files()) == (130, before)
    assert fill().scored.count("linear") == 1
    assert {entry.run.setup.sampling.draws for entry in desk.entries().values()} == {2}


def test_an_edit_replaces_an_entry_only_if_its_scores_move(fill, desk):
    fill()
    before = files()
    edit("entrants.py", "def honest(", "# A comment.\ndef honest(")
    assert (fill().scored, files()) == (["honest"], before)
    edit("entrants.py", "iterations=20):", "iterations=2):")
    assert fill().scored == ["honest"] * 3
    assert {path.stem for path, text in files().items() if text != before[path]} == {"honest"}


def test_new_weights_new_data_and_lesion_response_replace_entries(fill, desk):
    edit("leaderboard/fill.toml", '"honest"', '"weighted:weights=net"')
    for data in "first", "second":
        sinobench.Card("weighted", "small", data, {}).write(Path("net"))
        done = fill()
    assert done.scored == ["weighted:weights=net"] * 3
    edit("tiny_plugin.py", "range(3)", "range(2)")
    edit("leaderboard/fill.toml", '"blobs"', '"blobs"\nlesion_response = true')
    assert fill().code == 0
    for entry in desk.entries().values():
        assert ["lesion_response" in r.metrics for r in entry.run.results.values()] == [True] * 2


def test_an_earlier_protocols_table_goes_once_all_of_it_is_replaced(fill, monkeypatch):
    fill()
    for name, module in list(sys.modules.items()):
        if name.startswith("sinobench.") and "PROTOCOL_VERSION" in vars(module):
            monkeypatch.setattr(module, "PROTOCOL_VERSION", PROTOCOL_VERSION + 1)
    fill("-m", "linear")
    assert sum(entry.archived for entry in read_board(Path("leaderboard"))) == 6
    assert fill().code == 0
    assert [entry.archived for entry in read_board(Path("leaderboard"))] == [False] * 6
    assert not Path("leaderboard/blobs").exists()


def test_scans_are_given_by_path_and_their_entries_stay_without_them(fill, desk, scans):
    want(data="ward")
    done = fill()
    assert (done.code, "give the folder of ward as --scans PATH" in done.out) == (1, True)
    assert fill("--scans", scans).code == 0
    assert desk.entries()["linear"].run.setup.about["data_citation"] == "Ours"
    done = fill()
    assert (done.code, done.scored) == (0, [])
    assert "unknown data set 'other'" in fill("--scans", scans.rename("other")).err


def test_a_cohort_that_is_not_fetched_is_a_hole_that_says_how_to_fetch_it(fill, monkeypatch):
    monkeypatch.setenv("SINOBENCH_CACHE", "cache")
    want(data="sarcoma")
    done = fill()
    assert (done.code, "sinobench data fetch sarcoma" in done.out) == (1, True)


@pytest.mark.parametrize(("mood", "cause"), [("breaks", "NaN"), ("declines", "needs a GPU")])
def test_a_method_that_fails_leaves_a_hole_and_stops_no_other(fill, desk, monkeypatch, mood, cause):
    monkeypatch.setenv("MOOD", mood)
    edit("leaderboard/fill.toml", '"honest"', '"moody"')
    done = fill()
    assert (done.code, done.out.startswith("blobs/tiny lacks moody: ")) == (1, True)
    assert cause in done.out
    assert "linear" in desk.entries()


def test_workers_give_the_same_entries(fill, desk):
    assert fill("--workers", 1).code == 0
    assert desk.verify("--all", "--seed", 1).out.splitlines()[-1] == "6 reproduced"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("slice = 4", "tables.0.slice"),
        ("slices = 0", "slices must be at least 1"),
        ('without = ["linaer"]', "Did you mean 'linear'"),
        ('[[tables]]\ndata = "blobs"\nscenarios = ["tiny"]', "blobs/tiny twice"),
        ('[[tables]]\ndata = "Blobs"\nscenarios = ["tiny"]', "Did you mean 'blobs'"),
        ('[data.clinic]\ndescription = ""\ncredit = "Ours"', "data.clinic.description"),
        ('[[tables]]\ndata = "blobs"\nscenarios = ["huge"]', "unknown scenario 'huge'"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_runs(fill, more, message):
    want(more)
    done = fill()
    assert (done.code, done.scored, message in done.err) == (2, [], True)


def test_the_repositorys_file_has_every_standard_scenario():
    tables = read_wanted(ROOT / "leaderboard", Registry())
    covered = {table.scenario for table in tables if table.data == "phantoms"}
    assert covered == {scenario.name for scenario in STANDARD_SCENARIOS}
