import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import sinobench
from sinobench.board.entry import Entry, write_entry
from sinobench.board.site.tables import SiteRow, tabulate
from sinobench.board.standing import Standing
from sinobench.plugin.registry import Registry
from sinobench.runs.records import Result, Run, Sampling, Setup
from sinobench.runs.store import Store
from sinobench.scanners.scenario import PROTOCOL_VERSION

PLUGIN = Path(__file__).with_name("site_plugin.py")


@pytest.fixture(scope="session")
def scored(tmp_path_factory):
    """Real runs of the site's plugin: their `results`, and a `board` of them."""
    names = runpy.run_path(str(PLUGIN))
    folder = tmp_path_factory.mktemp("scored")
    results, board = folder / "results", folder / "board"
    methods, scenarios = ["linear", names["NAME"]], ["narrow", "wide"]
    sinobench.run(methods, scenarios, "spots", baselines=True, plugin=PLUGIN, out=results)
    for run in Store(results).runs():
        write_entry(Entry(run), board)
    return SimpleNamespace(
        results=results, board=board, plugin=PLUGIN, name=names["NAME"], summary=names["SUMMARY"]
    )


@pytest.fixture(scope="session")
def listed():
    """Makes a row from each patient's PSNR."""

    def make(label, psnr, role="method", track="completion", gap=60, hardware="cpu", **changes):
        scenario = sinobench.Scenario(f"gap{gap}", (sinobench.Wedge(gap),))
        identity = {
            "name": label,
            "metrics": {"psnr": "1"},
            "version": "1",
            "source": "",
            "weights": "",
        }
        about = dict.fromkeys(
            ["summary", "citation", "training_data", "data_summary", "data_citation"], ""
        )
        identity["protocol"] = changes.get("protocol", PROTOCOL_VERSION)
        identity["scenario"] = scenario.settings | changes.pop("settings", {})
        sampling = Sampling(**changes.pop("sampling", {}))
        setup = Setup(label, label, role, scenario.name, "data", sampling, about, identity)
        studies = {f"p{index}": changes.get("fingerprint", "") for index in range(len(psnr))}
        run = Run(setup, "test", changes.get("whole", True), studies, changes.get("trained_on", []))
        for study, value in zip(studies, psnr, strict=True):
            if value is not None:
                facts = {"psnr": value}, track, changes.get("unsupported"), [], [], 0
                run.results[study] = Result(study, "", 4, 0.1, *facts, {"hardware": hardware}, "")
        return SiteRow(run, Entry(run), Standing(len(psnr), failed=changes.get("failed", False)))

    return make


@pytest.fixture(scope="session")
def tabulated():
    registry = Registry()
    return lambda *rows: tabulate(rows, registry)
