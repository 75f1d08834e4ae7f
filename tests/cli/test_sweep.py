import csv
import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from sinobench import InputError
from sinobench.runs import scoring

AWKWARD = "@$\\x{$[red]'"
SOME_PATIENTS = """
import sinobench

@sinobench.hookimpl
def sinobench_metrics():
    return [sinobench.Metric("odd", lambda o: None if o.subject.study == "test-1" else [1.0])]
"""


@pytest.fixture
def sweep(cli, tiny_plugin):
    plugins = "--plugin", tiny_plugin, "--plugin", tiny_plugin.with_name("odd_methods.py")
    return lambda *more: cli("sweep", *plugins, "-s", "tiny", "--data", "blobs", *more)


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def figures(monkeypatch):
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, path: (saved.append(f), save(f, path, dpi=30)))
    return saved


def psnrs(result, method):
    rows = json.loads(result.out)
    return [row["metrics"]["psnr"]["mean"] for row in rows if row["method"] == method]


@pytest.mark.slow
def test_the_table_the_csv_and_the_plot_hold_the_same_scores(sweep, figures):
    vary = "--vary", "gap_degrees=30,90", "--vary", "iterations=3,6"
    result = sweep("-m", "linear", "-m", AWKWARD, *vary)
    assert result.code == 0
    assert AWKWARD in result.out
    assert Path("results/sweep-blobs-tiny-gap_degrees-iterations-psnr.png").exists()
    rows = read_csv("results/sweep-blobs-tiny-gap_degrees-iterations.csv")
    assert [row["method"] for row in rows] == ["linear", f"'{AWKWARD}"] * 4
    assert all(f"{float(row['psnr']):.2f} ±" in result.out for row in rows)

    panel = figures[0].axes[0]
    line, _, (bars,) = panel.containers[1]
    rows = [row for row in rows if (row["method"], row["iterations"]) == ("linear", "6")]
    means, lows = ([float(row[f"psnr_difference{end}"]) for row in rows] for end in ("", "_low"))
    assert panel.get_title() == "linear"
    assert (list(line.get_xdata()), list(line.get_ydata())) == ([30, 90], means)
    assert [bar[0, 1] for bar in bars.get_segments()] == pytest.approx(lows)
    assert means[0] > means[1]
    assert all(f"{mean:+.2f} ±" in result.out for mean in means)


@pytest.mark.slow
def test_iterations_reach_every_method_that_has_them(sweep, cli, tiny_plugin):
    result = sweep("-m", "map-rdp", "-m", "reproject", "--vary", "iterations=2,5", "--json")
    run = "run", "--plugin", tiny_plugin, "-s", "tiny", "--data", "blobs", "--json"
    alone = cli(*run, "-m", "map-rdp:iterations=2", "-m", "map-rdp:iterations=5")
    assert psnrs(result, "map-rdp") == [r["metrics"]["psnr"]["mean"] for r in json.loads(alone.out)]
    assert "does not reach" not in result.err

    explicit = sweep(
        "-m", "map-rdp", "-m", "reproject", "--vary", "scenario.iterations=2,5", "--json"
    )
    assert psnrs(explicit, "reproject") == psnrs(result, "reproject")
    assert "scenario.iterations does not reach map-rdp" in explicit.err
    flags = [row["unaffected_by"] for row in json.loads(explicit.out)]
    assert flags == [["scenario.iterations"], []] * 2


@pytest.mark.slow
def test_a_method_that_lacks_the_option_or_fixes_it_is_marked(sweep, figures):
    result = sweep(
        "-m", "mean-view", "-m", "linear", "-m", "mean-view:gain=3", "--vary", "gain=1,2"
    )
    assert (result.code, result.out.count("(unaffected by gain)")) == (0, 4)
    labels = [text.get_text() for text in figures[0].legends[0].texts]
    assert ["unaffected" in label for label in labels] == [False, True, True]


@pytest.mark.slow
def test_listed_points_are_set_against_the_chosen_one(sweep, figures):
    points = "--point", "gap_degrees=90,counts=inf", "--point", "gap_degrees=30,counts=1e3"
    result = sweep("-m", "linear", *points, "--against", "gap_degrees=30", "--json")
    first, second = json.loads(result.out, parse_constant=pytest.fail)
    assert (first["counts"], first["against"]) == ("inf", "gap_degrees=30,counts=1000")
    expected = first["metrics"]["psnr"]["mean"] - second["metrics"]["psnr"]["mean"]
    assert first["differences"]["psnr"]["mean"] == pytest.approx(expected)
    drawn = figures[0].axes[0].containers[0].lines[0].get_xdata()
    assert list(drawn) == pytest.approx([expected, 0])


@pytest.mark.slow
def test_infinity_is_drawn_past_the_last_value(sweep, figures):
    assert sweep("-m", "linear", "--vary", "counts=inf,1e3,1e5", "--patients", 1).code == 0
    panel = figures[0].axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["1000", "1e5", "inf"]
    assert 1e5 < panel.containers[0].lines[0].get_xdata()[-1] < panel.get_xlim()[1]


@pytest.mark.slow
def test_a_point_that_cannot_be_simulated_leaves_the_others(sweep, monkeypatch):
    score = scoring.score

    def refuse_the_base(plan, subject, scenario, *rest):
        if scenario.name == "tiny":
            raise InputError("it does not fit")
        return score(plan, subject, scenario, *rest)

    monkeypatch.setattr(scoring, "score", refuse_the_base)
    result = sweep("-m", "linear", "--vary", "gap_degrees=30,60,90", "--csv", "a.csv")
    assert result.code == 2
    assert "No score at gap_degrees = 60: cannot simulate test-0 in tiny: it does not" in result.out
    rows = read_csv("a.csv")
    assert [(r["gap_degrees"], r["against"]) for r in rows] == [
        (g, "gap_degrees=30") for g in ("30", "90")
    ]


@pytest.mark.slow
def test_a_metric_that_applies_to_some_patients_shows_their_number(sweep, figures):
    Path("some.py").write_text(SOME_PATIENTS)
    result = sweep(
        "--plugin", "some.py", "-m", "linear", "--vary", "views=18,36", "--metric", "odd"
    )
    assert "3 patients" in result.out
    assert result.out.count("(n=2)") == 3
    assert figures[0].get_supxlabel() == "odd applies to 2 of the patients."


@pytest.mark.slow
def test_a_sweep_over_length_says_what_it_compares(cli, figures):
    Path("3d.toml").write_text(
        'base = "partial-ring-3d"\ngeometry = {pixels = 32, pixel_mm = 18.75, views = 24}'
    )
    arguments = "-m", "masked-mlem", "-s", "3d.toml", "--vary", "length_mm=75,150", "--patients", 1
    result = cli("sweep", *arguments)
    assert "on phantoms-168.75mm" in result.out
    assert "same time in each bed position" in result.out
    assert "same time in each bed position" in figures[0].get_supxlabel()


@pytest.mark.slow
def test_a_method_that_cannot_use_timing_is_marked(sweep):
    result = sweep("-m", "linear", "--vary", "tof_ps=400,inf", "--patients", 1)
    assert "linear (rebinned if timed)" in result.out


@pytest.mark.slow
def test_one_metric_is_plotted_against_another(sweep, figures):
    vary = "--vary", "gain=1,2,3", "--vary", "gap_degrees=30,60"
    result = sweep("-m", "mean-view", *vary, "--metric", "suvmean_bias", "--versus", "nrmse")
    assert (result.code, "suvmean_bias, %" in result.out, ": nrmse" in result.out) == (
        0,
        True,
        True,
    )
    assert Path("results/sweep-blobs-tiny-gain-gap_degrees-suvmean_bias-nrmse.png").exists()
    rows = read_csv("results/sweep-blobs-tiny-gain-gap_degrees.csv")
    axes = figures[0].axes[0]
    assert axes.containers[1].lines[0].get_xydata().tolist() == [
        [float(r["nrmse"]), float(r["suvmean_bias"])] for r in rows if r["gap_degrees"] == "60"
    ]
    assert [text.get_text() for text in axes.texts] == ["1", "2", "3"] * 2
    assert figures[0].legends[0].texts[1].get_text() == "mean-view, gap_degrees = 60"


def test_a_failing_or_declining_method_leaves_the_others(sweep):
    methods = "-m", "crash", "-m", "quiet-only", "-m", "linear"
    files = "--csv", "a.csv", "--plot", "a.svg"
    result = sweep(*methods, "--vary", "counts=1e3,1e6", "--patients", 1, *files, "--json")
    assert result.code == 1
    rows = json.loads(result.out)
    assert [(row["counts"], row["method"], bool(row["metrics"])) for row in rows] == [
        (counts, method, method == "linear")
        for counts in (1e3, 1e6)
        for method in ("quiet-only", "linear")
    ]
    assert read_csv("a.csv")[0]["unsupported"] == "it cannot bear noise"
    assert Path("a.svg").exists()


def test_a_metric_that_applies_nowhere_is_named(sweep):
    result = sweep("-m", "linear", "--vary", "counts=1e3", "--patients", 1, "--metric", "psnr_full")
    assert result.code == 2
    assert "psnr_full applies at no point" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--vary gap_degrees", "not of the form KEY=A,B"),
        ("--vary counts=1 --vary counts=2", "twice"),
        ("--vary gap_degrees=30,200", "gap_degrees must be from 0 to 179"),
        ("--vary counts=1,2 --against counts=3", "against fits 0 points"),
        ("--vary counts=1,2 --against views=3", "unknown varied key 'views'"),
        ("--point counts=1 --point views=3", "every point must give the same keys"),
        ("--point counts", "not of the form key=value"),
        ("-m map-rdp --vary method.iterations=2,2.5", "bad option iterations=2.5"),
        ("", "lists points or varies"),
        ("--vary counts=1 --plot a.txt", "must end in .png"),
        ("--vary counts=1 --versus noise", "unknown metric 'noise'"),
        ("--vary counts=1 --csv a.png", "must end in .csv"),
    ],
)
def test_bad_input_is_refused_before_any_work(sweep, arguments, message):
    result = sweep("-m", "linear", *arguments.split())
    assert result.code == 2
    assert message in result.err
    assert not list(Path().iterdir())
