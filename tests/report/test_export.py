import csv
import io

import pytest
from markdown_it import MarkdownIt

from sinobench.analysis.table import Table
from sinobench.metrics import STANDARD_METRICS
from sinobench.report.export import export_text, latex_text

METRICS = {metric.name: metric for metric in STANDARD_METRICS}
AWKWARD = "=a|<b>_\\x{$*"


@pytest.fixture
def table(row):
    rows = [
        row("base", [30, 40, 50], "baseline"),
        row(AWKWARD, [32, 42.1, 51.9]),
        row("leaky", [90, 91, 92], trained_on="a"),
        row("broken", [90]),
    ]
    for each in rows[:2]:
        del each.run.results["c"].metrics["suvmean_error"]
    return Table(rows, missing=["absent"], notes=["100% *development* data"])


def test_csv_has_ranks_differences_and_a_note_for_each_row_without_a_score(table):
    best, base, *others = csv.DictReader(io.StringIO(export_text([table], ".CSV", METRICS)))
    assert (best["method"], best["rank_best"], base["rank_best"]) == (f"'{AWKWARD}", "1", "2")
    assert (best["psnr_n"], best["suvmean_error_n"], best["ms_per_slice"]) == ("3", "2", "200.0")
    assert float(base["psnr_over_leader"]) == pytest.approx(-2)
    assert best["psnr_over_base_p"] == base["psnr_over_leader_p"]
    assert "development" in best["table_notes"]
    assert [(row["psnr"], row["note"]) for row in others] == [
        ("", "trained on 1 of these patients"),
        ("", "unfinished: 1 of 3 studies"),
        ("", "not run"),
    ]


def test_markdown_renders_as_a_table_and_users_text_stays_text(table):
    page = MarkdownIt().enable("table").render(export_text([table], ".md", METRICS))
    for text in [
        "<strong>=a|&lt;b&gt;_\\x{$*</strong></td>",
        ">+2.00 ±0.25</td>",
        ">&lt;0.001</td>",
        ">SUVmean error (%, n=2)</th>",
        "100% *development* data. leaky was trained on 1 patient scored here: a. broken: no score",
        "Not run: absent.",
    ]:
        assert text in page
    assert "91.00" not in page


def test_latex_rows_have_as_many_cells_as_columns(table):
    text = export_text([table], ".tex", METRICS)
    rows = [line for line in text.splitlines() if " & " in line]
    assert ({row.count(" & ") for row in rows}, "{llrrrrrrr}" in text) == ({8}, True)
    assert rows[2].startswith(
        rf"1 & \textbf{{{latex_text(AWKWARD)}}} & $42.00 \pm 24.72$ & $+2.00 \pm 0.25$ & $<0.001$"
    )
    assert r"100\% {*}development{*} data." in text


def test_a_named_metric_replaces_the_usual_ones(table):
    text = export_text([table], ".md", METRICS, ["psnr_full"])
    assert ("PSNR to full-angle over base" in text, "SUVmean" in text) == (True, False)


def test_latex_text_stays_text():
    assert latex_text("a_b:x=1%&#") == r"a\_b:x=1\%\&\#"
    assert latex_text("\\input{a_b} 5% & $#^~--\n\n[x]") == (
        r"\textbackslash{}input\{a\_b\} 5\% \& \$\#\textasciicircum{}\textasciitilde{}-{}-  {[}x]"
    )
