"""A method whose label says "rebinned" in some scenarios is still one method."""

from dataclasses import replace
from pathlib import Path

import pytest

import sinobench
from sinobench.runs.plan import Plan


@pytest.mark.slow
def test_it_is_entered_verified_and_shown_as_one_method(desk, monkeypatch):
    run_of = Plan.run_of

    def rebinning(plan, choice, scenario):
        run = run_of(plan, choice, scenario)
        if scenario.name != "tiny-noisy" or run.setup.role == "reference":
            return run
        label = run.setup.label
        label = f"{label[:-1]}, rebinned)" if label.endswith(")") else f"{label} (rebinned)"
        return replace(run, setup=replace(run.setup, label=label))

    monkeypatch.setattr(Plan, "run_of", rebinning)
    sinobench.Card("weighted", "small", "generated", {}).write(Path("net"))
    desk.enter("linear", "-m", "weighted:weights=net", "-s", "tiny-noisy")
    assert desk.verify("--all", "--seed", 1).out.splitlines()[-1] == "13 reproduced"
    built = desk.cli("leaderboard", "build", "--site", "s", "--receipts", "receipts", *desk.plugins)
    assert built.code == 0

    def text(name):
        return Path("s", name).read_text(encoding="utf-8")

    assert len(list(Path("s/methods").iterdir())) == 7
    assert text("methods/linear.html").count("<small>rebinned</small>") == 1
    assert text("index.html").count("<small>rebinned") == 4
    for suffix in ".html", ".tex", ".csv":
        assert "weighted:weights=net (small, rebinned)" in text(
            f"results/generated/tiny-noisy{suffix}"
        )
    (line,) = (line for line in text("headline.md").splitlines() if "weighted" in line)
    name, _, plain, rebinned = line.strip("| ").split(" | ")
    assert name == "weighted:weights=net (small)"
    assert ("±" in plain, "±" in rebinned) == (True, True)
    assert ("rebinned" in plain, "rebinned" in rebinned) == (False, True)
