import csv
import io
import json

import pytest
from markdown_it import MarkdownIt

from sinobench.board.site.downloads import headline, results_json, studies_csv
from sinobench.report.export import export_text


@pytest.fixture
def tables(listed, tabulated):
    return tabulated(
        listed("base", [30, 40, 50], "baseline", "reconstruction"),
        listed("=fill|<b>", [28, 38.1, 47.9]),
        listed("base", [30], "baseline", "reconstruction", gap=90),
        listed("=fill|<b>", [31], gap=90),
    )


def test_csv_and_json_hold_the_same_numbers_and_no_formula(tables):
    rows = list(csv.DictReader(io.StringIO(export_text(tables, ".csv", {}))))
    records = json.loads(results_json(tables))["results"]
    assert (rows[0]["method"], records[1]["method"]) == ("'=fill|<b>", "=fill|<b>")
    assert float(rows[0]["psnr_over_base"]) == pytest.approx(-2)
    gain = records[1]["metrics"]["psnr_over_base"]
    assert float(rows[0]["psnr_over_base_low"]) == pytest.approx(gain["low"], rel=1e-5)
    assert (records[1]["rank_best"], records[1]["joint_rank_best"]) == (1, 2)
    assert (records[2]["rank_best"], records[2]["metrics"]["psnr"]["low"]) == (None, None)
    studies = list(csv.DictReader(io.StringIO(studies_csv(tables))))
    assert [row["psnr"] for row in studies[:3]] == ["30", "40", "50"]


def test_the_headline_is_a_markdown_table_of_gains(tables):
    text = headline(tables, "base")
    assert text.splitlines()[2:4] == [
        r"| =fill\|\<b\> | completion | **-2.00 ±0.25** † | +1.00 † |",
        "| base | reconstruction | **0** † | 0 † |",
    ]
    assert ">=fill|&lt;b&gt;</td>" in MarkdownIt().enable("table").render(text)
    assert headline(tables, "base", ["base"]).splitlines()[2:4] == [text.splitlines()[3], ""]


def test_the_latex_table(tables):
    several, single = (export_text([table], ".tex", {}) for table in tables)
    assert r"$38.00 \pm 24.72$ & $-2.00 \pm 0.25$" in several
    assert r"& self-reported \\" in several
    assert r"\pm" not in single
    assert "no intervals and no ranks" in single
