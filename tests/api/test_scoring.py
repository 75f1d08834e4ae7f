import json
from pathlib import Path

import pytest
from scipy.stats import ttest_rel

import sinobench
from sinobench.analysis.statistics import scores
from sinobench.runs import scoring
from sinobench.runs.store import Store

FAULTY_PLUGIN = Path(__file__).parents[1] / "runs" / "faulty_plugin.py"


@pytest.fixture
def command(cli, tiny_plugin):
    selection = "--plugin", tiny_plugin, "-s", "tiny", "--data", "blobs", "--json"
    return lambda *arguments: json.loads(cli(*arguments, *selection).out)


def test_run_gives_the_commands_scores(command, tiny_plugin):
    psnr = command("run", "-m", "mean-view:gain=2")[0]["metrics"]["psnr"]
    frame = sinobench.run("mean-view:gain=2", "tiny", "blobs", plugin=tiny_plugin, out=None)
    assert frame.loc[0, ["psnr", "psnr_low", "psnr_high", "psnr_n"]].tolist() == list(psnr.values())
    assert frame.loc[0, ["patients", "slices"]].tolist() == [3, 12]


def test_compare_gives_the_commands_difference(command, tiny_plugin):
    (found,) = command("compare", "linear", "mean-view")
    row = sinobench.compare("linear", "mean-view", "tiny", "blobs", plugin=tiny_plugin).iloc[0]
    difference = [row.difference, row.difference_low, row.difference_high, row.patients]
    assert (difference, row.won) == (list(found["difference"].values()), found["won"])


def test_sweep_reuses_the_commands_results(command, tiny_plugin, monkeypatch):
    rows = command("sweep", "-m", "linear", "--vary", "gap_degrees=30,90", "--plot", "a.svg")
    monkeypatch.setattr(scoring, "load_subject", None)
    vary = {"gap_degrees": [30, 90]}
    keywords = {"plugin": tiny_plugin, "plot": "b.svg", "versus": "ssim"}
    frame = sinobench.sweep("linear", vary, "tiny", "blobs", **keywords)
    assert "ssim (higher is better)" in Path("b.svg").read_text("utf-8")
    assert list(frame.gap_degrees) == [30, 90]
    assert list(frame.psnr) == [row["metrics"]["psnr"]["mean"] for row in rows]


def test_a_sweeps_difference_from_the_base_has_the_paired_t_interval(tiny, tmp_path):
    frame = sinobench.sweep(
        "linear", {"gap_degrees": [30, 60]}, tiny.TINY, tiny.BLOBS, out=tmp_path
    )
    psnr = {r.setup.scenario: list(scores(r, "psnr").values()) for r in Store(tmp_path).runs()}
    interval = ttest_rel(psnr["tiny+gap_degrees=30"], psnr["tiny"]).confidence_interval()
    found = frame.loc[0, ["psnr_difference_low", "psnr_difference_high"]]
    assert found.tolist() == pytest.approx(list(interval))
    assert frame.loc[1, ["against", "psnr_difference"]].tolist() == ["gap_degrees=60", 0]


def test_a_method_objects_option_can_be_varied(tiny, tiny_plugin):
    methods = [sinobench.Method("mine", tiny.mean_view), "mean-view"]
    frame = sinobench.sweep(
        methods, {"gain": [1, 2]}, "tiny", "blobs", plugin=tiny_plugin, out=None
    )
    assert frame.psnr[0] == frame.psnr[1] != frame.psnr[2] == frame.psnr[3]


def test_a_sweeps_error_carries_the_other_rows(tiny):
    keywords = {"plugin": FAULTY_PLUGIN, "out": None}
    with pytest.raises(sinobench.MethodError) as caught:
        sinobench.sweep(["nan", "linear"], {"counts": [1e4]}, tiny.TINY, tiny.BLOBS, **keywords)
    assert list(caught.value.rows.method) == ["linear"]


def test_run_raises_a_failure_with_its_cause_after_storing_the_rest(tiny, tmp_path):
    methods = ["raises", "nan", "linear"]
    with pytest.raises(sinobench.MethodError, match="raises failed on test-0") as caught:
        sinobench.run(methods, tiny.TINY, tiny.BLOBS, plugin=FAULTY_PLUGIN, out=tmp_path)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "nan failed" in caught.value.__notes__[0]
    assert len(list(tmp_path.rglob("test-*.json"))) == 3


def test_compare_and_sweep_report_every_failure(tiny):
    keywords = {"scenario": tiny.TINY, "data": tiny.BLOBS, "plugin": FAULTY_PLUGIN, "out": None}
    for function, arguments in [
        (sinobench.compare, ("raises", "nan")),
        (sinobench.sweep, (["raises", "nan"], {"iterations": [2]})),
    ]:
        with pytest.raises(sinobench.MethodError, match="raises failed") as caught:
            function(*arguments, **keywords)
        assert "nan failed" in caught.value.__notes__[0]


def test_two_methods_cannot_share_a_name(tiny):
    methods = ["linear", sinobench.Method("linear", tiny.mean_view)]
    with pytest.raises(sinobench.InputError, match="two different methods are named 'linear'"):
        sinobench.run(methods, tiny.TINY, tiny.BLOBS, out=None)


def test_run_exports_the_commands_table(cli, tiny_plugin):
    selection = "--plugin", tiny_plugin, "-s", "tiny", "--data", "blobs"
    cli("run", "-m", "linear", *selection, "--metric", "ssim", "--export", "command.md")
    keywords = {"plugin": tiny_plugin, "metric": "ssim", "export": "python.md"}
    assert list(sinobench.run("linear", "tiny", "blobs", **keywords).method) == ["linear"]
    assert Path("python.md").read_bytes() == Path("command.md").read_bytes()
