"""The command line and Python take the same options, and give the same warnings."""

import inspect
import sys
from pathlib import Path

import numpy as np
import pytest

import sinobench
from sinobench.api.request import KEYWORDS
from sinobench.cli.options import REQUEST

BROKEN = "The plugin unloadable_plugin is broken and was left out: ZeroDivisionError"
SCAN = "-s tiny --data blobs --slices 1"


@pytest.fixture
def broken_plugin(tmp_path, monkeypatch):
    """An installed plugin that fails on import."""
    (info := tmp_path / "site" / "unloadable-0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: unloadable\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[sinobench]\nunloadable_plugin = unloadable_plugin\n")
    Path(info.parent, "unloadable_plugin.py").write_text("1 / 0")
    monkeypatch.setattr(sys, "path", [*sys.path, str(info.parent)])


def test_every_keyword_is_an_option_and_is_documented():
    assert KEYWORDS.keys() <= REQUEST.keys()
    for name in KEYWORDS:
        assert f"{name}: " in sinobench.run.__doc__
    for function in (sinobench.run, sinobench.compare, sinobench.sweep):
        parameters = inspect.signature(function).parameters
        assert KEYWORDS.keys() <= parameters.keys()
        assert (parameters["draws"].default, parameters["out"].default) == (1, "results")


VOLUME = sinobench.Volume(np.ones((1, 4, 4), np.float32), (1, 1, 1))
WRONG = {
    "method": [None, np.ones((2, 2)), np.ones(2), lambda scan: scan, [["linear"]]],
    "scenario": [60, np.ones((2, 2)), {"counts": 1e5}],
    "data": [None, VOLUME, VOLUME.activity, lambda: VOLUME, ["a.nii"]],
    "seed": [None, -1, 0.5, "1"],
    "draws": [None, 2.5, 0, True],
    "slices": [2.5, [1, 2], 0],
    "patients": [2.5, "2", ["test-0"]],
    "workers": [1.5, "auto"],
    "split": [None, np.ones(2)],
    "lesion_response": ["no", np.ones(2)],
    "plugin": [sinobench, np.ones((2, 2))],
    "out": [False],
    "scheduler": [8786],
}


@pytest.mark.parametrize(("name", "value"), [(n, v) for n in WRONG for v in WRONG[n]])
def test_a_wrong_argument_is_refused_by_name(tiny, name, value):
    good = {"method": "linear", "scenario": tiny.TINY, "data": tiny.BLOBS, "out": None}
    with pytest.raises(sinobench.InputError, match=name):
        sinobench.run(**good | {name: value})


def test_numpys_numbers_and_names_are_taken(tiny, tmp_path):
    one = np.int64(1)
    numbers = {"patients": one, "slices": one, "seed": one, "lesion_response": np.False_}
    frame = sinobench.run(np.array(["linear"]), tiny.TINY, tiny.BLOBS, out=tmp_path, **numbers)
    assert frame.loc[0, ["method", "patients", "slices"]].tolist() == ["linear", 1, 1]


@pytest.mark.parametrize("name", ["run", "compare", "sweep", "simulate", "check_method"])
def test_python_warns_once_of_a_broken_plugin(broken_plugin, tiny, name):
    few = {"scenario": tiny.TINY, "data": tiny.BLOBS, "patients": 1, "out": None}
    arguments, keywords = {
        "run": (["linear"], few),
        "compare": (["linear", "la-mlem"], few),
        "sweep": (["linear", {"iterations": [2]}], few),
        "simulate": ([tiny.load("a", tiny.GRID), tiny.TINY], {}),
        "check_method": (["linear", tiny.TINY], {}),
    }[name]
    with pytest.warns(UserWarning, match=BROKEN) as caught:
        getattr(sinobench, name)(*arguments, **keywords)
    assert sum(BROKEN in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize(
    "command",
    [
        f"run -m linear {SCAN}",
        f"compare linear la-mlem {SCAN}",
        pytest.param(f"sweep -m linear --vary iterations=2 {SCAN}", marks=pytest.mark.slow),
        pytest.param(f"show -m linear {SCAN}", marks=pytest.mark.slow),
        "plugin check linear -s tiny",
    ],
)
def test_a_command_warns_once_of_a_broken_plugin(broken_plugin, cli, tiny_plugin, command):
    done = cli(*command.split(), "--plugin", tiny_plugin)
    assert (done.code, done.err.count(f"Warning: {BROKEN}")) == (0, 1)
