import csv
import json
import re
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from sinobench.board.entry import read_board
from sinobench.board.site.notes import read_notes
from sinobench.board.standing import Evidence, write_receipt
from sinobench.runs.store import Store

ROOT = Path(__file__).parents[3]


@pytest.fixture
def build(cli):
    return lambda *more: cli("leaderboard", "build", "--site", "site", "--receipts", "kept", *more)


def text(name):
    return Path("site", name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_viewer_shows_what_was_scored(build, scored, viewer_cases):
    chosen = "--scenario", "wide", "--patient", "test-2", "--slice", 0, "--slice", 2
    assert build("--from", scored.results, "--plugin", scored.plugin, *chosen).code == 0
    runs = {r.setup.label: r for r in Store(scored.results).runs() if r.setup.scenario == "wide"}
    cases = viewer_cases("site")
    assert [case.slice for case in cases] == ["test-2, slice 0", "test-2, slice 2"]
    for case, index in zip(cases, (0, 2), strict=True):
        assert case.captions.keys() == {"la-mlem", "masked-mlem", "linear", scored.name}
        for label, caption in case.captions.items():
            stored = runs[label].results["test-2"].slice_psnr[0][index]
            assert float(caption.split()[-2]) == pytest.approx(stored, abs=0.011)
    assert "self-reported" not in text("results/spots/wide.html")
    pages = [path.read_text(encoding="utf-8") for path in Path("site/methods").iterdir()]
    (own,) = (page for page in pages if "--plugin site_plugin.py" in page)
    assert "not the cited paper" not in own


def test_a_method_that_fails_is_absent_from_the_viewer_alone(
    build, scored, viewer_cases, monkeypatch
):
    monkeypatch.setenv("SITE_PLUGIN_FAILS", "1")
    done = build("--board", scored.board, "--plugin", scored.plugin, "--scenario", "wide")
    assert done.code == 0
    assert f"Not in the viewer: {scored.name} failed" in done.err
    assert viewer_cases("site")[0].captions.keys() == {"la-mlem", "masked-mlem", "linear"}
    assert scored.name in [row["method"] for row in json.loads(text("results.json"))["results"]]


def test_a_method_that_has_changed_or_gone_is_absent_from_the_viewer(
    build, scored, viewer_cases, tmp_path
):
    plugin = tmp_path / "renamed.py"
    plugin.write_text(scored.plugin.read_text().replace("Method(NAME,", "Method('other',"))
    board = shutil.copytree(scored.board, tmp_path / "board")
    head = board / "spots/wide/linear.json"
    head.write_text(re.sub(r'"weights": "\w*"', '"weights": "other"', head.read_text()))
    done = build("--board", board, "--plugin", plugin, "--scenario", "wide")
    assert "linear has changed since it was scored" in done.err
    assert f"{scored.name} is not installed" in done.err
    assert viewer_cases("site")[0].captions.keys() == {"la-mlem", "masked-mlem"}


def test_patient_images_are_there_only_while_they_are_asked_for(build, cli, tiny_plugin):
    def save(level):
        activity = np.zeros((32, 32, 3), "f4")
        activity[10:22, 12:20] = level
        nibabel.save(nibabel.Nifti1Image(activity, np.diag([18.75, 18.75, 3, 1])), "scan.nii")

    save(1.5)
    cli("run", "-m", "linear", "-s", "tiny", "--data", "scan.nii", "--plugin", tiny_plugin)
    private = "--from", "results", "--plugin", tiny_plugin
    assert "give --data" in build(*private, "--slice", 1).err
    assert "holds patient images" in build(*private, "--data", "scan.nii").err
    assert "holds patient images" in text("viewer.html")
    assert list(Path("site").rglob("*.png"))

    assert build(*private).code == 0
    assert not list(Path("site").rglob("*.png"))
    assert "viewer.html" not in text("index.html")
    assert "One patient allows no intervals" in text("index.html")
    assert "±" not in text("results/scan/tiny.html")

    save(2)
    assert "has changed since it was scored" in build(*private, "--data", "scan.nii").err


def test_standing_comes_from_receipts(build, scored):
    entries = {entry.name: entry for entry in read_board(scored.board)}
    evidence = {
        entries["spots/wide/masked-mlem"].digest: Evidence(studies={"test-0": True}),
        entries["spots/wide/linear"].digest: Evidence(studies={"test-0": False}),
    }
    write_receipt(evidence, {}, Path("kept"))
    assert build("--board", scored.board, "--no-viewer").code == 0
    rows = json.loads(text("results/spots/wide.json"))["results"]
    standings = {row["method"]: row["standing"] for row in rows}
    assert standings["masked-mlem"] == "spot-checked: 1 of 4 patients recomputed"
    assert standings["la-mlem"] == "self-reported"
    assert "linear" not in standings
    for suffix in ".csv", ".json", ".tex", ".md":
        assert "not reproduced" in text(f"results/spots/wide{suffix}")
    assert "not reproduced" in text("results/spots/wide.html")
    assert "† self-reported" in text("index.html")


def test_only_a_reproduced_entry_is_unmarked_wherever_it_shows(build, scored):
    def marked():
        assert build("--board", scored.board, "--no-viewer").code == 0
        lines = text("headline.md").splitlines()
        assert all("†" in line for line in lines if "**" in line) == ("†" in lines[-1])
        index = text("index.html")
        places = {
            "headline": next(line for line in lines if line.startswith("| linear")),
            "overview": re.search(r">linear</a></th>.*?</tr>", index, re.DOTALL)[0],
            "plot": re.search(r"<li data-series.*>linear</a>.*", index)[0],
            "metrics": text("results/spots/wide.html").partition('class="metrics"')[2],
            **{
                name: text(name)
                for name in ("results/spots/wide.tex", "results.csv", "studies.csv")
            },
        }
        return [name for name, part in places.items() if re.search("†|self-reported", part)]

    assert len(marked()) == 7
    passed = Evidence(studies={f"test-{index}": True for index in range(4)}, seeds=1)
    write_receipt({entry.digest: passed for entry in read_board(scored.board)}, {}, Path("kept"))
    assert marked() == []


def test_a_table_names_the_methods_that_it_lacks_in_every_form(build, scored, tmp_path):
    board = shutil.copytree(scored.board, tmp_path / "board")
    (board / "spots/wide/linear.json").unlink()
    assert build("--board", board, "--no-viewer").code == 0
    assert not {"viewer.html", "pictures"} & {path.name for path in Path("site").iterdir()}
    for suffix in ".html", ".csv", ".json", ".tex", ".md":
        wide, narrow = (text(f"results/spots/{name}{suffix}") for name in ("wide", "narrow"))
        assert re.search("not run.{0,30}linear|linear.{0,30}not run", wide, re.I | re.S), suffix
        assert "not run" not in narrow.lower()
        assert "viewer.html" not in wide
    assert "not run" in text("methods/linear.html")


def test_downloads_agree_with_the_page(build, scored):
    assert build("--board", scored.board, "--no-viewer").code == 0
    rows = csv.DictReader(text("results/spots/wide.csv").splitlines())
    row = next(row for row in rows if row["method"] == "la-mlem")
    line = re.search(r">la-mlem</a>.*?</tr>", text("results/spots/wide.html"), re.DOTALL)[0]
    typeset = re.search(r".* & \S*la-mlem\S* & .*", text("results/spots/wide.tex"))[0]
    for column, places in {"ms_per_slice": 1, "suvmean_error": 1, "psnr_over_leader": 2}.items():
        shown = f"{abs(float(row[column])):.{places}f}"
        assert (shown in line, shown in typeset) == (True, True), column
    assert "self-reported" in line and "self-reported" in typeset


def test_times_on_two_kinds_of_hardware_are_kept_apart(build, scored, tmp_path):
    board = shutil.copytree(scored.board, tmp_path / "board")
    for path in board / "spots/wide/la-mlem.json", board / "spots/wide/linear.json":
        path.write_text(re.sub(r'"hardware": ".*"', '"hardware": "abacus"', path.read_text()))
    assert build("--board", board, "--no-viewer").code == 0
    page = text("results/spots/wide.html")
    assert page.count("Time, ms a slice") == page.count('<figure class="plot">') == 2
    (plot,) = (part for part in page.split("<figure") if "time, on abacus" in part)
    assert (">linear</a>" in plot, ">masked-mlem</a>" in plot) == (True, False)


def test_a_new_metric_is_shown_and_defined_like_the_others(build, cli, tiny_plugin):
    Path("count.py").write_text(
        "import sinobench\n@sinobench.hookimpl\ndef sinobench_metrics():\n"
        "    return [sinobench.Metric('retries', lambda _: 7, 'lower', '', 'Tries again')]"
    )
    plugins = "--plugin", tiny_plugin, "--plugin", "count.py"
    cli("run", "-m", "linear", "-s", "tiny-noisy", "--data", "blobs", "--patients", 1, *plugins)
    assert build("--from", "results", "--no-viewer", *plugins).code == 0
    for page in "methods/linear.html", "results/blobs/tiny-noisy.html":
        assert "retries" in text(page) and ">7.000 <" in text(page)
    assert re.search(r"retries</dt><dd>Tries again.\s+The lower the better", text("index.html"))
    assert "100,000 full-angle trues a slice, 30% background, attenuation." in text("index.html")


def test_the_guides_commands_are_those_that_the_plugin_tests_run(build, scored, monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/name")
    assert build("--board", scored.board, "--no-viewer").code == 0
    guide = text("index.html").partition('id="enter"')[2]
    shown = re.search(r"<pre>(.*)</pre>", guide, re.DOTALL)[1].splitlines()
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs/plugins.md").read_text("utf-8"), re.DOTALL)
    tested = [line.partition("#")[0].strip() for line in block[1].splitlines()]
    assert [command for command in tested if command in shown] == shown != []
    assert 'href="https://github.com/owner/name"' in guide


def test_the_boards_notes_are_shown_and_are_no_scores(build, scored, tmp_path):
    board = shutil.copytree(scored.board, tmp_path / "board")
    notes = (ROOT / "leaderboard/notes.toml").read_text(encoding="utf-8")
    (board / "notes.toml").write_text(notes.replace("ibsi-sarcoma/gap60", "spots/wide"), "utf-8")
    assert build("--board", board, "--no-viewer").code == 0
    assert "sd-control (sd15) <small>not yet run" in text("index.html")
    assert "55.08 dB" in text("index.html")
    assert "sd-control" not in text("results.csv") + text("headline.md")
    assert text("headline.md").startswith("| Method | Track | wide<br>spots (4) |\n")

    (board / "notes.toml").write_text("headlines = []")
    done = build("--board", board, "--no-viewer")
    assert (done.code, "notes.toml: headlines" in done.err) == (2, True)


def test_the_commands_of_pending_methods_are_the_documented_ones():
    guide = (ROOT / "docs/reproduce-the-paper.md").read_text(encoding="utf-8").splitlines()
    for pending in read_notes(ROOT / "leaderboard").pending:
        assert set(pending.commands) <= set(guide)


@pytest.mark.skipif(not any(ROOT.glob("leaderboard/**/*.json")), reason="the board is empty")
@pytest.mark.slow
def test_the_repositorys_board_builds_and_the_readme_holds_its_headline(build):
    assert build("--board", ROOT / "leaderboard", "--no-viewer").code == 0
    (page,) = Path("site/methods").glob("sd-control_compact-3d*")
    top = page.read_text(encoding="utf-8").partition("<h2>")[0]
    assert "fine-tune of Stable Diffusion" in top
    assert 'href="https://arxiv.org/abs/2511.09383"' in top
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    table = re.search(r"(^\|.*\n)+", text("headline.md"), re.MULTILINE)[0]
    table, readme = (re.sub(" [†‡§]", "", each) for each in (table, readme))  # receipts differ
    assert table in readme, "paste the first table of the site's headline.md into README.md"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "nowhere"], "nowhere holds no results"),
        (["--board", "nowhere"], "nowhere holds no entries"),
        (["--patient", "nobody"], "no patient 'nobody'"),
        (["--slice", "99"], "slice 99 of test-0 is not scored"),
        (["--scenario", "gap60"], "no scores in gap60 on spots"),
        (["--data", "phantoms"], "no scores on phantoms"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(build, scored, arguments, message):
    done = build("--board", scored.board, "--plugin", scored.plugin, *arguments)
    assert done.code == 2
    assert message in done.err
    assert not Path("site").exists()
