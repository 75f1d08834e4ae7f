import pytest

from sinobench.analysis.table import Table
from sinobench.metrics import STANDARD_METRICS
from sinobench.report.table import print_table

METRICS = {metric.name: metric for metric in STANDARD_METRICS}


@pytest.fixture
def printed(capsys):
    def lines(rows, chosen=()):
        print_table(Table(rows), METRICS, chosen)
        return capsys.readouterr().out.splitlines()

    return lines


def test_rows_are_sorted_within_their_track_and_leaders_are_marked(row, printed):
    lines = printed(
        [
            row("truth", [60, 71, 80], "reference"),
            row("base", [30, 40, 50], "baseline"),
            row("image", [20, 30, 41], track="reconstruction"),
            row("leaky", [90, 91, 92], trained_on="a"),
            row("close", [42.1, 51.9, 62]),
            row("best", [42, 52.1, 62]),
        ]
    )
    start = lines.index("Sinogram completion")
    assert [" ".join(line[:14].split()) for line in lines[start + 1 : start + 10]] == [
        "*1\N{EN DASH}2 best", "*1\N{EN DASH}2 close", "3 base", "Image reconstr", "*1 image",
        "References, wh", "truth", "Not ranked", "leaky",
    ]  # fmt: skip
    assert "+12.03 ±0.14" in lines[start + 1]
    assert "leaky was trained on 1 patient scored here: a" in lines


@pytest.mark.parametrize("label", ["m", "unrolled:output=sinogram (standard, rebinned)", "表" * 90])
def test_one_table_fits_80_columns_whatever_its_labels_and_metrics(row, printed, label):
    rows = [
        row("masked-mlem", [30, 40, 50], "baseline", metrics=METRICS),
        row(label, [132, 142.1, 951.9], metrics=METRICS),
    ]
    lines = printed(rows)
    assert max(len(line) + line.count("表") for line in lines) <= 80
    assert sum(line.startswith("──") for line in lines) == 1
    assert "nrmse" in " ".join(lines).partition("--metric all:")[2]
    everything = printed(rows, ["all"])
    assert max(len(line) + line.count("表") for line in everything) <= 80
    assert all(name.split("_")[-1] in " ".join(everything) for name in METRICS)


def test_a_smaller_n_is_in_the_title_or_else_in_the_cell(row, printed):
    whole, partial = row("whole", [30, 40, 50]), row("partial", [10, 12, 14])
    del partial.run.results["c"].metrics["suvmean_error"]
    assert "11.0 ±12.7 (n=2)" in "".join(printed([whole, partial]))
    assert "%, n=2" in "".join(printed([partial]))
    assert "n counts them" not in "".join(printed([whole]))


def test_a_metric_that_was_asked_for_and_is_absent_is_named(row, printed):
    assert "No score here for ssim." in printed([row("a", [1, 2, 3])], ["ssim"])


def test_fallbacks_and_rebinning_are_noted(row, printed):
    lines = printed([row("net (rebinned)", [0.5, 0.25, 0], metrics=["psnr", "fallbacks"])])
    assert "net fell back on a simpler method in 25 % of slices." in lines
    assert any(line.startswith("A rebinned method was given 2D") for line in lines)
