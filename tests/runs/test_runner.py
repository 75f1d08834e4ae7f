"""What a run computes, and what it does about methods and input that are at fault."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import sinobench
from sinobench.plugin.registry import Registry
from sinobench.runs.plan import Plan
from sinobench.runs.records import Sampling
from sinobench.runs.runner import execute
from sinobench.runs.store import Store

NOISY = ("-s", "tiny-noisy", "--draws", 2)


def test_a_rerun_computes_only_what_is_missing(bench):
    assert len(bench.run("linear", "--patients", 2).new) == 2
    whole = bench.run("linear fill")
    assert len(whole.new) == 4
    again = bench.run("linear fill")
    assert (again.code, again.new, again.rows) == (0, [], whole.rows)


def test_scores_do_not_depend_on_order_or_company(bench):
    alone = bench.run("random", *NOISY, "--out", "a").scores
    forwards = bench.run("linear random masked-mlem", *NOISY, "--out", "b").scores
    backwards = bench.run("masked-mlem random linear", *NOISY, "--out", "c").scores
    assert forwards == backwards
    assert forwards["random"] == alone["random"]


def test_a_method_that_changes_its_scan_harms_no_other_and_not_its_own_score(bench):
    clean = bench.run("linear fill", *NOISY, "--out", "a").scores
    after = bench.run("vandal linear", *NOISY, "--out", "b").scores
    assert after == {"vandal": clean["fill"], "linear": clean["linear"]}


def test_a_model_and_each_study_are_loaded_once_for_all_scenarios(bench, monkeypatch):
    from sinobench.runs import scoring

    loaded, load = [], scoring.load_subject
    monkeypatch.setattr(scoring, "load_subject", lambda *a: loaded.append(a[1]) or load(*a))
    assert len(bench.run("random linear", "-s", "tiny", "-s", "tiny-noisy").rows) == 4
    assert loaded == ["test-0", "test-1", "test-2"]
    assert len(Path("loads.log").read_text().splitlines()) == 1


def test_progress_rises_with_each_draw_to_the_whole(tiny_plugin):
    registry, shares = Registry([tiny_plugin]), []
    names = registry.methods_named(["linear", "la-mlem"]), registry.scenarios_named(["tiny"])
    plan = Plan(registry, *names, registry.dataset("blobs"), sampling=Sampling(draws=2))
    execute(plan, None, progress=lambda share, note: shares.append(share))
    assert shares == sorted(shares)
    assert sorted(set(shares)) == pytest.approx([step / 12 for step in range(13)])


@pytest.mark.slow
def test_negative_fills_are_clipped_and_counted(bench):
    scores = bench.run("fill fill:value=-1").scores
    assert scores["fill:value=-1"] == scores["fill"]
    counts = {r.setup.method: r.results["test-0"].clipped_bins for r in Store("results").runs()}
    assert counts == {"fill": 0, "fill:value=-1": 4 * 12 * 32}


@pytest.mark.parametrize(
    ("method", "code", "cause"),
    [
        ("nan", 1, "NaN"),
        ("cropped", 1, "shape (4, 35, 32), not (4, 36, 32)"),
        ("bare", 1, "returned Tensor"),
        ("raises", 1, "ZeroDivisionError: no counts"),
        ("exits", 1, "SystemExit"),
        ("unimportable", 1, "No module named 'no_such_module'"),
        ("unloadable", 1, "loader failed: ZeroDivisionError"),
        ("fussy:steps=0", 2, "steps must be positive"),
        ("weightless", 2, "no-such-weights: no such file or folder"),
        ("needy", 2, "needs the option strength"),
    ],
)
def test_a_failing_method_is_named_once_and_the_others_finish(bench, method, code, cause):
    done = bench.run(f"{method} linear")
    (message,) = [line for line in done.err.splitlines() if line != "from a hook"]
    assert message.startswith(f"Error: {method}")
    assert cause in message
    assert (done.code, list(done.scores), len(done.new)) == (code, ["linear"], 3)


def test_missing_weights_do_not_stop_all(bench, monkeypatch):
    named = Registry.methods_named

    def with_few(registry, specs):
        registry.methods = {n: registry.methods[n] for n in ("weightless", "la-mlem", "linear")}
        return named(registry, specs)

    monkeypatch.setattr(Registry, "methods_named", with_few)
    done = bench.cli(*bench.arguments("all"))
    assert done.code == 2
    assert "weightless: no score" in done.out
    assert "linear" in done.out
    assert "weightless: no-such-weights" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["linaer"], "Did you mean 'linear'?"),
        (["linear", "-s", "gap61"], "unknown scenario 'gap61'"),
        (["linear", "-s", "none.toml"], "none.toml"),
        (["linear", "--data", "phantom"], "Did you mean 'phantoms'?"),
        (["linear", "--data", "none.nii.gz"], "none.nii.gz: no such file"),
        (["linear", "--plugin", "none.py"], "none.py: no such plugin file"),
        (["la-mlem fill:colour=red"], "fill has no option 'colour'; its options are value"),
        (["la-mlem fill:value=much"], "bad option value=much"),
        (["la-mlem fill:value"], "not of the form key=value"),
        (["la-mlem fill:weights=none"], "none: no such file or folder of weights"),
        (["linear", "--split", "train"], "must be test or validation"),
        (["linear", "--draws", 10**9], "draws must be from 1"),
        (["linear", "--device", "cuda"], "CUDA was asked for"),
        (["la-mlem", "--device", "cuda", "--workers", 2], "CUDA was asked for"),
        (["linear", "--device", "abacus"], "cannot use the device 'abacus'"),
        (["linear", "--out", "file"], "cannot store results in file"),
        (["linear", "--workers", 2, "--scheduler", "unused"], "either workers or a scheduler"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_refused_before_any_work(bench, monkeypatch, arguments, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    Path("file").touch()
    bench.run("linear", "--patients", 1)
    stored = bench.stored()
    done = bench.run(*arguments)
    assert (done.code, done.out, bench.stored()) == (2, "", stored)
    assert cause in done.err
    assert done.err.count("\n") <= 2


def test_an_unsupported_scenario_is_no_failure_and_is_stored(bench):
    done = bench.run("declines", "--draws", 2)
    assert (done.code, done.scores, len(done.new)) == (0, {"declines": {}}, 3)
    assert done.rows[0]["unsupported"] == "needs time of flight"


@pytest.mark.parametrize("damage", ["truncated", "dangling"])
def test_one_unreadable_patient_costs_only_its_own_results(bench, write_scan, damage):
    for name in "abc":
        write_scan(f"scans/{name}.nii", name)
    whole = bench.run("linear fill", "--data", "scans", "--out", "whole").scores
    scan = Path("scans/b.nii")
    scan.write_bytes(scan.read_bytes()[:2000])
    if damage == "dangling":
        scan.unlink()
        scan.symlink_to("gone.nii")

    done = bench.run("linear fill", "--data", "scans")
    assert (done.code, done.rows, len(done.new)) == (2, [], 4)
    assert done.err.count("\nError: ") == 1
    assert "b.nii" in done.err
    assert not any(run.complete for run in Store("results").runs())

    scan.unlink()
    write_scan(scan, "b")
    done = bench.run("linear fill", "--data", "scans")
    assert (done.code, done.scores, len(done.new)) == (0, whole, 2)


def test_studies_that_fail_when_fingerprinted_are_skipped_and_summed_up(bench, tiny):
    def fingerprint(study):
        return study if study == "9" else Path("absent").read_text()

    data = replace(tiny.BLOBS, studies=lambda split: list("0123456789"), fingerprint=fingerprint)
    with pytest.raises(sinobench.InputError, match="fingerprint of 0") as caught:
        sinobench.run("linear", tiny.TINY, data)
    assert len(caught.value.__notes__) == 5
    assert "9 studies could not be scored" in caught.value.__notes__[-1]
    assert [json.loads(text)["result"]["study"] for _, text in bench.stored().values()] == ["9"]


@pytest.mark.parametrize("match", ["id", "content", "neither"])
def test_a_test_patient_on_a_checkpoints_card_is_flagged(bench, match):
    Path("net.py").write_text(
        "import sinobench\n"
        "def net(scan, weights=''): return sinobench.Sinogram(scan.sinogram)\n"
        "@sinobench.hookimpl\n"
        "def sinobench_methods(): return [sinobench.Method('net', net)]\n"
    )
    seen = {"id": {"test-1/later": "x"}, "content": {"alias": "test-1"}, "neither": {"a": "b"}}
    sinobench.Card("net", "small", "blobs", seen[match]).write(Path("checkpoint"))
    bench.plugins.append("net.py")
    (row,) = bench.run("net:weights=checkpoint").rows
    table = bench.cli(*bench.arguments("net:weights=checkpoint")).out
    assert row.get("trained_on") == (None if match == "neither" else ["test-1"])
    assert ("trained on 1 patient scored here: test-1" in table) == (match != "neither")


def test_a_method_keeps_one_track_in_all_studies(tiny):
    answers = iter([sinobench.Sinogram, None, None])

    def fickle(scan):
        return kind(scan.sinogram) if (kind := next(answers)) else sinobench.Image(scan.mlem())

    with pytest.raises(sinobench.MethodError, match=r"on test-1 .* an Image for others"):
        sinobench.run(sinobench.Method("fickle", fickle), tiny.TINY, tiny.BLOBS, out=None)
