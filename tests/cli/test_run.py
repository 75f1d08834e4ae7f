import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer

from sinobench.cli import app

FAULTY_PLUGIN = Path(__file__).parents[1] / "runs" / "faulty_plugin.py"
REPORT_IMPORTS = """
import atexit, sys
heavy = {"torch", "numba", "pandas", "nibabel", "distributed"}
atexit.register(lambda: print("imported:", *heavy & set(sys.modules), file=sys.stderr))
from sinobench.cli import main
main(sys.argv[1:])
"""


@pytest.fixture
def run(tiny_plugin):
    return ["run", "--plugin", str(tiny_plugin), "-s", "tiny", "--data", "blobs"]


def in_new_process(*arguments):
    command = [sys.executable, "-c", REPORT_IMPORTS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_json_has_one_row_for_each_method_as_typed(cli, run):
    done = cli(*run, "-m", "mean-view:gain=2", "-m", "mean-view:gain=2", "--slices", 2, "--json")
    (row,) = json.loads(done.out)
    psnr = row.pop("metrics")["psnr"]
    assert psnr["low"] < psnr["mean"] < psnr["high"]
    assert row.pop("seconds") > 0
    names = {"method": "mean-view:gain=2", "scenario": "tiny", "dataset": "blobs"}
    assert (done.code, done.err, row) == (0, "", {**names, "patients": 3, "slices": 6})


def test_one_patient_has_no_interval(cli, run):
    (row,) = json.loads(cli(*run, "-m", "linear", "--patients", 1, "--json").out)
    assert (row["metrics"]["psnr"]["low"], row["metrics"]["psnr"]["high"]) == (None, None)


def test_the_table_adds_baselines_and_references(cli, run):
    done = cli(*run, "-m", "linear")
    assert done.code == 0
    for text in ["3 patients, 12 slices", "la-mlem", "masked-mlem", "linear", "full-angle MLEM"]:
        assert text in done.out


@pytest.mark.slow
def test_stdout_holds_only_json_when_a_plugin_prints(cli, run):
    done = in_new_process(*run, "--plugin", FAULTY_PLUGIN, "-m", "chatty", "--json")
    assert json.loads(done.stdout)[0]["method"] == "chatty"
    for text in ["from a hook", "from Python", "from a library"]:
        assert text in done.stderr


def test_a_stored_rerun_imports_nothing_heavy(cli, run):
    first = cli(*run, "-m", "mean-view")
    exports = [f"--export=table{suffix}" for suffix in (".csv", ".tex", ".md")]
    again = in_new_process(*run, "-m", "mean-view", "--workers", 2, *exports)
    assert again.stdout.split() == first.out.split()
    assert again.stderr.endswith("Wrote table.md\nimported:\n")
    assert all("mean-view" in file.read_text("utf-8") for file in Path().glob("table.*"))


def test_an_export_has_the_baselines_even_if_json_does_not(cli, run):
    done = cli(*run, "-m", "linear", "-s", "tiny-noisy", "--json", "--export", "new/table.csv")
    rows, exported = json.loads(done.out), pd.read_csv("new/table.csv")
    assert [row["method"] for row in rows] == ["linear"] * 2
    ours = exported[exported.method == "linear"]
    assert list(ours.psnr) == pytest.approx([row["metrics"]["psnr"]["mean"] for row in rows])
    assert ours["psnr_over_masked-mlem_p"].between(0, 1).all()


def test_the_validation_split_is_called_development_data(cli, run):
    done = cli(*run, "-m", "linear", "--split", "validation", "--patients", 1, "--export", "t.md")
    assert "development data" in done.out
    assert "development data" in Path("t.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--export table.xlsx", "must end in .csv, .tex, .md"),
        ("--export scans.csv/table.csv", "cannot write scans.csv/table.csv"),
        ("--export folder.md", "it is a folder"),
        (f"--export {'x' * 250}.md", "cannot write"),
        ("--data scans.csv --export ./scans.csv", "it is the data set's manifest"),
        ("--metric snr", "unknown metric 'snr'"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(cli, run, arguments, message):
    Path("scans.csv").write_text("image")
    Path("folder.md").mkdir()
    done = cli(*run, "-m", "linear", *arguments.split())
    assert (done.code, message in done.err) == (2, True)
    assert sorted(map(str, Path().rglob("*"))) == ["folder.md", "scans.csv"]


def test_no_help_shows_a_flags_type(cli):
    def commands(command, *names):
        yield names
        for name, child in getattr(command, "commands", {}).items():
            yield from commands(child, *names, name)

    for names in commands(typer.main.get_command(app)):
        text = cli(*names, "--help").out
        assert ("--help" in text, "<bool>" in text) == (True, False), names


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["list"]], ids=" ".join)
@pytest.mark.slow
def test_help_and_list_import_nothing_heavy(arguments):
    assert in_new_process(*arguments).stderr == "imported:\n"
