import pytest
from scipy.stats import ttest_rel

from sinobench.analysis.ranking import Rank
from sinobench.analysis.summary import flatten, ranked_record, summarise
from sinobench.analysis.table import Table


def test_plain_runs_can_be_ranked(row):
    base, better = row("base", [30, 40, 50], "baseline"), row("better", [32, 42.1, 51.9])
    table = Table([base, better])
    assert table.ranks == {better: Rank(1, 1), base: Rank(2, 2)}
    assert (table.leader(base), table.leads(better), table.leads(base)) == (better, True, False)
    assert ranked_record(table, better)["metrics"]["psnr_over_base"]["mean"] == pytest.approx(2)


def test_a_pair_has_one_p_value_corrected_within_its_track_or_across_tracks(row):
    scores = {"base": [30, 40, 50], "best": [32, 42.1, 51.9], "next": [31, 41.4, 50.5]}
    base, best, second = (
        row("base", scores["base"], "baseline"),
        *(row(name, scores[name]) for name in ("best", "next")),
    )
    other = row("other", [35, 45.01, 55], track="reconstruction")
    truth = row("truth", [60, 71, 80], "reference")
    table = Table([base, second, best, other, truth])
    smallest_of_three = 3 * ttest_rel(scores["best"], scores["base"]).pvalue
    assert table.gains[best]["psnr", "base"].p == pytest.approx(smallest_of_three)
    assert table.behind_leader[base].p == pytest.approx(smallest_of_three)
    assert table.behind_leader[base].mean == pytest.approx(-2)
    across = 3 * ttest_rel([35, 45.01, 55], scores["base"]).pvalue
    assert table.gains[other]["psnr", "base"].p == pytest.approx(across)
    assert (table.gains[truth]["psnr", "base"].p, [*table.behind_leader]) == (None, [second, base])


def test_times_are_given_overall_and_by_hardware(row):
    mixed = row("mixed", [1, 2, 3], hardware=["cpu", "cpu", "other"])
    assert mixed.ms_per_slice == 200
    assert mixed.ms_by_hardware == {"cpu": 150, "other": 300}


def test_a_reference_shows_no_psnr_full_and_no_time(row):
    reference = row("truth", [60, 70, 80], "reference")
    assert list(reference.metrics) == ["psnr", "suvmean_error"]
    assert reference.gain("psnr_full", row("base", [30, 40, 50])) is None
    assert (reference.ms_per_slice, reference.ms_by_hardware) == (None, {})


def test_an_unfinished_run_has_no_scores_and_one_trained_on_the_patients_no_rank(row):
    unfinished, leaky = row("unfinished", [90, 90]), row("leaky", [90, 91, 92], trained_on="a")
    assert (unfinished.metrics, leaky.metrics["psnr"].mean) == ({}, 91)
    assert Table([base := row("base", [30, 40, 50]), unfinished, leaky]).ranking == [base]


def test_a_metric_that_applies_to_some_patients_has_its_own_n(row):
    partial = row("partial", [10, 12, 14])
    del partial.run.results["c"].metrics["suvmean_error"]
    (record,) = summarise([partial.run])
    assert (record["patients"], record["metrics"]["suvmean_error"]["n"]) == (3, 2)
    assert (flatten(record)["psnr_n"], flatten(record)["suvmean_error_n"]) == (3, 2)
