import os
import runpy
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from sinobench.analysis.table import Row
from sinobench.cli import main
from sinobench.runs.records import Result, Run, Sampling, Setup
from sinobench.scanners.scenario import PROTOCOL_VERSION

TINY_PLUGIN = Path(__file__).with_name("tiny_plugin.py")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Parallel tests get a thread each, and so do the programs that they start."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A shell's background job ignores Ctrl-C, and the tests and their children would too."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SINOBENCH_TEST_DATA")
    if not folder:
        pytest.skip("SINOBENCH_TEST_DATA does not name a folder of real scans")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_plugin():
    return TINY_PLUGIN


@pytest.fixture(scope="session")
def tiny():
    """The names that the tiny plugin defines: GRID, TINY, NOISY, BLOBS and so on."""
    return SimpleNamespace(**runpy.run_path(str(TINY_PLUGIN)))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def row():
    """Makes a table's row from the scores of three patients, which every metric shares."""

    def make(
        label, values, role="method", track="completion", hardware=("cpu",) * 3, trained_on=(),
        metrics=("psnr", "psnr_full", "suvmean_error"),
    ):  # fmt: skip
        identity = {"protocol": PROTOCOL_VERSION, "metrics": metrics}
        setup = Setup(label, label, role, "gap", "data", Sampling(), {}, identity)
        run = Run(setup, "test", True, dict.fromkeys("abc", ""), list(trained_on))
        for index, (study, value) in enumerate(zip("abc", values, strict=False)):
            scores, place = dict.fromkeys(metrics, value), {"hardware": hardware[index]}
            facts = scores, track, None, [], [], 0, place
            run.results[study] = Result(study, "", 10, index + 1, *facts, "")
        return Row(run)

    return make
