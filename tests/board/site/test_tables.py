import pytest

from sinobench.analysis.ranking import Rank
from sinobench.board.entry import file_name
from sinobench.board.site.overview import deciding_table, overview
from sinobench.board.site.plots import gap_plots, time_plots
from sinobench.board.site.tables import strongest_baseline

LOW, MIDDLE, HIGH = [30, 40, 50], [32, 42.1, 51.9], [35, 45.2, 54.8]


def test_tracks_are_ranked_apart_and_together_without_the_references(listed, tabulated):
    (table,) = tabulated(
        listed("base", LOW, "baseline", "reconstruction"),
        listed("oracle", [60, 70, 80], "reference"),
        listed("fill", MIDDLE),
        listed("image", HIGH, track="reconstruction"),
    )
    assert [(r.label, table.ranks.get(r), table.joint_ranks.get(r)) for r in table.ranking] == [
        ("image", Rank(1, 1), Rank(1, 1)),
        ("fill", Rank(1, 1), Rank(2, 2)),
        ("base", Rank(2, 2), Rank(3, 3)),
        ("oracle", None, None),
    ]
    gain = table.gains[table.row("fill")]["psnr", "base"]
    assert (gain.mean, gain.high) == pytest.approx((2, 2 + 4.303 * 0.1 / 3**0.5), abs=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"sampling": {"seed": 1}},
        {"sampling": {"slices": 2}},
        {"sampling": {"draws": 2}},
        {"protocol": 0},
        {"fingerprint": "edited"},
        {"settings": {"iterations": 7}},
    ],
)
def test_unlike_runs_are_never_paired(listed, tabulated, change):
    tables = tabulated(listed("base", LOW, "baseline"), listed("other", HIGH, **change))
    assert sorted(len(table.rows) for table in tables) == [1, 1]
    assert not any(t.gains[row] for t in tables for row in t.rows if row.label == "other")
    assert tables[0].stem != tables[1].stem
    assert tables[0].title != tables[1].title


def test_lesion_response_does_not_split_a_table(listed, tabulated):
    probed = listed("other", HIGH, sampling={"lesion_response": True})
    assert len(tabulated(listed("base", LOW), probed)) == 1


def test_a_part_of_the_patients_is_labelled_and_leaves_the_whole_its_address(listed, tabulated):
    whole, part = tabulated(listed("a", LOW), listed("a", HIGH[:2], whole=False))
    assert (whole.stem, whole.caveats) == ("results/data/gap60", [])
    assert "only the first 2 patients" in part.title


@pytest.mark.parametrize(
    ("psnr", "change", "why"),
    [
        ([90, 90, None], {}, "unfinished: 2 of 3 studies"),
        (HIGH, {"failed": True}, "not reproduced"),
        (HIGH, {"trained_on": ["p0"]}, "trained on 1 of these patients"),
        (HIGH, {"unsupported": "needs a wedge"}, "unsupported: needs a wedge"),
    ],
)
def test_a_run_that_cannot_stand_has_no_score(listed, tabulated, psnr, change, why):
    base = listed("base", LOW, "baseline")
    tables = tabulated(base, listed("x", psnr, **change), listed("x", HIGH, gap=90))
    assert [row.label for row in tables[0].ranking] == ["base"]
    cells = {row.label: cells for row, cells in overview(tables, "base").items()}
    assert cells["x"][0].reason.startswith(why)
    assert (cells["x"][1].reason, cells["base"][1].reason) == ("no baseline", "not run")


def test_the_latest_run_of_a_method_is_shown(listed, tabulated):
    (table,) = tabulated(listed("a", HIGH), listed("a", LOW))
    assert [row.metrics["psnr"].mean for row in table.rows] == [40]


def test_gains_lead_with_the_stronger_baseline(listed, tabulated):
    tables = tabulated(listed("a", LOW, "baseline"), listed("b", MIDDLE, "baseline"))
    assert strongest_baseline(tables) == "b"
    assert tables[0].gain_columns == [("psnr", "b"), ("psnr", "a")]


def test_time_is_plotted_only_on_like_hardware(listed, tabulated):
    (table,) = tabulated(
        listed("base", LOW, "baseline"), listed("a", MIDDLE), listed("b", HIGH, hardware="gpu")
    )
    assert table.row("b").ms_by_hardware == {"gpu": pytest.approx(25)}
    (plot,) = time_plots(table, "base")
    assert [series[0].row.label for series in plot.series] == ["a", "base"]


def test_the_gap_plot_joins_scenarios_that_differ_only_in_the_gap(listed, tabulated):
    noisy = listed("a", LOW, gap=90, settings={"counts": 1000})
    tables = tabulated(listed("a", LOW, gap=120), listed("a", HIGH, gap=30), noisy)
    (plot,) = gap_plots(tables)
    assert [text for _, text in plot.x_ticks] == ["30", "120"]
    first, last = plot.series[0]
    heights = {text: y for y, text in plot.y_ticks}
    assert (first.y, last.y) == (heights["45"], heights["40"])
    assert first.x < last.x


REALISTIC = {"missing": [{"kind": "panels"}], "counts": 1000}


def test_the_deciding_table_is_realistic_current_and_whole(listed, tabulated):
    def table(gap, names="ab", **changes):
        settings = REALISTIC | changes.pop("settings", {})
        return [listed(n, LOW, gap=gap, settings=settings, **changes) for n in names]

    def chosen(*tables):
        found = deciding_table(tabulated(*(row for rows in tables for row in rows)), [])
        return found and found.scenario

    unfit = (
        table(10, settings={"counts": None}),
        table(20, settings={"missing": [{"kind": "wedge"}]}),
    )
    old, timed = table(30, protocol=1), {"tof_ps": 300}
    assert (chosen(*unfit), chosen(table(40, "a")), chosen(*unfit, old)) == (None, None, "gap30")
    assert chosen(old, table(40), table(50, settings=timed)) == "gap50"
    assert chosen(old, table(40, "abc"), table(50, settings=timed)) == "gap40"


def test_development_data_decide_nothing(listed, tabulated):
    tables = tabulated(
        listed("a", [90, 40, 50], settings=REALISTIC),
        listed("b", [30, 41, 51.1], settings=REALISTIC),
    )
    assert deciding_table(tables, []).ranking[0].label == "a"
    assert deciding_table(tables, ["p0"]).ranking[0].label == "b"
    assert deciding_table(tables, ["p0", "p1"]) is deciding_table(tables, ["data"]) is None


def test_every_name_gets_a_file_of_its_own():
    names = ["a", "A", "a b", "a-b", "../a", "..", "é", "a" * 99, "a" * 100, file_name("A")]
    files = [file_name(name) for name in names]
    assert len({file.lower() for file in files}) == len(names)
    assert all(file.replace("-", "_").isidentifier() for file in files)
