import json
import shlex
from pathlib import Path

import pytest

from sinobench.report import slice_figure

AWKWARD = "@$\\x{$[red]'"


@pytest.fixture
def selection(tiny_plugin):
    odd = tiny_plugin.with_name("odd_methods.py")
    return "--plugin", tiny_plugin, "--plugin", odd, "--data", "blobs"


def test_it_reuses_a_run_and_agrees_with_it(cli, selection):
    ran = json.loads(cli("run", "-m", "linear", "-s", "tiny", *selection, "--json").out)[0]
    stored = {path: path.stat().st_mtime_ns for path in Path().rglob("test-*.json")}
    result = cli("compare", "linear", "mean-view", "-s", "tiny", *selection, "--json")
    (found,) = json.loads(result.out)
    assert len(stored) == 3
    assert stored == {path: path.stat().st_mtime_ns for path in stored}
    assert found["mean_a"] == ran["metrics"]["psnr"]["mean"]
    assert found["difference"]["mean"] == pytest.approx(found["mean_a"] - found["mean_b"])


def test_a_pasted_command_draws_the_slice_that_it_names(cli, selection, monkeypatch):
    Path("my scanner.toml").write_text('base = "tiny-noisy"')
    sampling = "--slices", 2, "--draws", 3, "--seed", 5, "--split", "validation"
    arguments = "compare", AWKWARD, "stack-mean", "-s", "my scanner.toml", *selection, *sampling
    worst = json.loads(cli(*arguments, "--json").out)[0]["worst"]
    printed = [
        line.strip() for line in cli(*arguments).out.splitlines() if "sinobench show" in line
    ]
    assert printed == [case["command"] for case in worst]

    views = []
    monkeypatch.setattr(slice_figure, "draw_slice", lambda view, *_: views.append(view))
    for case in worst:
        assert cli(*shlex.split(case["command"])[1:]).code == 0
        a, b = views[-1].answers
        assert a.psnr - b.psnr == pytest.approx(case["psnr_difference"], abs=0.02)
    assert len({view.study for view in views}) == 3


def test_a_pasted_command_works_in_the_datas_own_scenario(cli, tiny_plugin):
    own = 'lambda study: study, scenario=replace(TINY, name="own")'
    Path("own.py").write_text(tiny_plugin.read_text().replace("lambda study: study", own))
    done = cli("compare", "linear", "mean-view", "--plugin", "own.py", "--data", "blobs", "--json")
    command = json.loads(done.out)[0]["worst"][0]["command"]
    assert cli(*shlex.split(command)[1:]).code == 0


@pytest.mark.slow
def test_it_says_which_method_had_rebinned_data(cli, selection):
    Path("timed.toml").write_text('base = "tiny"\ntof_ps = 400')
    arguments = "compare", "linear", "la-mlem", "-s", "timed.toml", *selection, "--patients", 1
    assert json.loads(cli(*arguments, "--json").out)[0]["rebinned"] == ["linear"]
    out = cli(*arguments).out
    assert "linear (rebinned)" in out and out.count("rebinned") == 1


def test_one_patient_gives_no_interval(cli, selection):
    arguments = "-s", "tiny", "--patients", 1, "--metric", "lesion_response"
    out = cli("compare", "linear", "la-mlem", *selection, *arguments).out
    assert "lesion_response (closer to 1 is better)" in out
    assert "one patient gives no interval" in out


@pytest.mark.parametrize(
    ("arguments", "code", "message", "scenarios"),
    [
        ("linear linear", 2, "compare two different ones", []),
        ("all linear", 2, "compare two different ones", []),
        ("linear la-mlem --metric pnsr", 2, "unknown metric 'pnsr'", []),
        ("linear crash", 1, "crash failed on test-0", []),
        ("linear quiet-only", 2, "quiet-only is unsupported in tiny-noisy", ["tiny"]),
        ("linear la-mlem --metric psnr_full", 2, "psnr_full applies to no patient", ["tiny"]),
    ],
)
def test_what_cannot_be_compared_is_named(cli, selection, arguments, code, message, scenarios):
    both = "-s", "tiny", "-s", "tiny-noisy", "--patients", 1, "--json"
    result = cli("compare", *arguments.split(), *selection, *both)
    assert result.code == code
    assert message in result.err
    assert [row["scenario"] for row in json.loads(result.out or "[]")] == scenarios
