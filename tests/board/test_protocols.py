"""A board and a folder of results that outlive the protocol that they were made under."""

import csv
import shutil
import sys
from pathlib import Path

import pytest

import sinobench.api.leaderboard
import sinobench.board.verify  # noqa: F401 (imported now, so that they keep no raised version)
from sinobench.board.entry import read_board
from sinobench.board.standing import read_standings
from sinobench.scanners.scenario import PROTOCOL_VERSION

OLD, NEW = PROTOCOL_VERSION, PROTOCOL_VERSION + 1
pytestmark = pytest.mark.slow


@pytest.fixture
def aged(desk, monkeypatch):
    """A committed board of five verified entries, whose protocol has since been raised."""
    desk.enter("honest")
    assert desk.verify("--all", "--seed", 1).code == 0
    Path("leaderboard/requirements.txt").touch()
    desk.commit()
    for name, module in list(sys.modules.items()):
        if name.startswith("sinobench.") and "PROTOCOL_VERSION" in vars(module):
            monkeypatch.setattr(module, "PROTOCOL_VERSION", NEW)
    return desk


def build(desk, *more):
    places = "--site", "site", "--receipts", "receipts"
    done = desk.cli("leaderboard", "build", *places, *desk.plugins, *more)
    assert done.code == 0, done.err


def text(name):
    return Path("site", name).read_text(encoding="utf-8")


def test_verify_leaves_old_entries_aside_and_their_receipts_count(aged, monkeypatch):
    monkeypatch.setattr("sinobench.board.recompute.score", None)
    Path("leaderboard/requirements.txt").write_text("entrants.py==2\n")
    for words in [], ["--all"], ["--since", "HEAD"]:
        done = aged.verify(*words)
        assert done.code == 0
        assert done.out.startswith(f"5 left aside: scored under protocol {OLD}")
    assert aged.standing("honest").status == "reproduced"


def test_an_old_entry_can_be_neither_added_nor_changed(aged):
    done = aged.add("--board", "another")
    assert (done.code, Path("another").exists()) == (2, False)
    assert f"it was scored under protocol {OLD}" in done.err

    aged.edit_rows("honest", lambda rows: rows[0].update(psnr=99))
    done = aged.verify("--since", "HEAD")
    assert (done.code, done.out.splitlines()[-1]) == (1, "1 failed")
    assert f"honest: it is new or changed, but of protocol {OLD}" in done.err


@pytest.mark.parametrize("protocol", [OLD, NEW + 1])
def test_a_new_entry_cannot_escape_verification_by_its_protocol(aged, protocol):
    aged.run("mean-view")
    aged.add("--method", "mean-view")
    aged.edit_head("mean-view", lambda head: head["setup"]["identity"].update(protocol=protocol))
    folder = Path(f"leaderboard/protocol-{protocol}/generated/tiny")
    folder.mkdir(parents=True)
    for path in Path(f"leaderboard/protocol-{NEW}").rglob("mean-view.*"):
        shutil.move(path, folder)
    done = aged.verify("--since", "HEAD", "--minutes", 0, "-m", "mean-view")
    assert (done.code, done.out.splitlines()[-1]) == (1, "1 failed")


def test_new_entries_are_kept_beside_old_ones_of_the_same_name(aged):
    before = {path: path.read_bytes() for path in Path("leaderboard").rglob("*.*")}
    aged.enter("honest")
    assert before == {path: path.read_bytes() for path in before}
    assert aged.verify("--since", "HEAD", "--minutes", 0, "--seed", 1).code == 0
    standings = read_standings(read_board(Path("leaderboard")), Path("receipts"))
    assert [standing.status for standing in standings.values()] == ["reproduced"] * 10
    assert {"generated/tiny/honest", f"protocol-{NEW}/generated/tiny/honest"} < set(standings)

    shutil.rmtree("leaderboard/generated")
    assert "0 entered, 5 already" in aged.add().err
    shutil.copytree(f"leaderboard/protocol-{NEW}/generated", "leaderboard/generated")
    assert "holds one entry twice" in aged.verify().err


@pytest.mark.parametrize("source", [(), ("--from", "results")])
def test_the_site_shows_each_protocol_apart(aged, source):
    build(aged, *source)
    assert f"no results under today's protocol {NEW}" in text("index.html")
    assert f"do not show the results of protocol {OLD}" in text("viewer.html")

    aged.run("mean-view")
    aged.add("--method", "mean-view")
    build(aged, *source)
    assert "do not show" not in text("viewer.html")
    assert f"Results of protocol {OLD}" in text("index.html")
    for suffix in ".html", ".tex":
        old = text(f"results/protocol-{OLD}/generated/tiny{suffix}")
        assert (f"protocol {OLD}" in old, "mean-view" in old) == (True, False)
        assert "honest" not in text(f"results/generated/tiny{suffix}")
    new, old = text("headline.md").split(f"Scored under protocol {OLD}")
    assert ("honest" in new, "honest" in old, "mean-view" in old) == (False, True, False)
    for name in "results.csv", "studies.csv":
        rows = {
            (row["label"], int(row["protocol"])) for row in csv.DictReader(text(name).splitlines())
        }
        assert {("honest", OLD), ("mean-view", NEW), ("la-mlem", OLD), ("la-mlem", NEW)} < rows
