"""What makes a stored result stale. Every change keeps the names, and is made in one process."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import sinobench
from sinobench.plugin import digests
from sinobench.plugin.registry import Registry

OPTIONS = "weights=None, table=None"
PLUGIN = """
import importlib, json, runpy, typing
from pathlib import Path
import sinobench
{imports}
def level(scan, {options}):
    return sinobench.Sinogram(scan.sinogram * 0 + {value})
@sinobench.hookimpl
def sinobench_methods():
    return [sinobench.Method("level", {function})]
"""


def write_plugin(path="level.py", value="1", imports="", function="level", options=OPTIONS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        PLUGIN.format(value=value, imports=imports, function=function, options=options)
    )
    return Path(path)


def edit(path, old, new):
    """An edit of equal length within the same second, which cached bytecode would miss."""
    before = Path(path).stat().st_mtime_ns
    Path(path).write_text(Path(path).read_text().replace(old, new))
    os.utime(path, ns=(before, before))


@pytest.fixture(autouse=True)
def forget_modules(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in [name for name in sys.modules if name.startswith("lab")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "change",
    [("--seed", 1), ("--slices", 2), ("--draws", 2), ("--split", "validation")],
    ids=str,
)
@pytest.mark.slow
def test_sampling_and_split(bench, change):
    first, second = bench.run("linear"), bench.run("linear", *change)
    assert len(second.new) == 3
    assert second.scores != first.scores
    assert bench.run("linear").new == []


@pytest.mark.parametrize("change", [{"missing": (sinobench.Wedge(90),)}, {"iterations": 3}])
def test_a_scenarios_numbers(bench, tiny, change):
    first = sinobench.run("linear", tiny.TINY, tiny.BLOBS).psnr[0]
    assert sinobench.run("linear", replace(tiny.TINY, **change), tiny.BLOBS).psnr[0] != first
    assert len(bench.stored()) == 6


@pytest.mark.parametrize("remembered", [False, True])
def test_a_volumes_bytes(bench, write_scan, monkeypatch, remembered):
    if remembered:
        monkeypatch.setattr(digests, "LARGE_BYTES", 0)
        monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)
    write_scan("scans/a.nii", "a")
    write_scan("scans/b.nii", "b")
    first, before = bench.run("linear", "--data", "scans"), Path("scans/b.nii").stat()
    write_scan("scans/b.nii", "c")
    os.utime("scans/b.nii", ns=(before.st_atime_ns, before.st_mtime_ns))
    second = bench.run("linear", "--data", "scans")
    assert [path.name[0] for path in second.new] == ["b"]
    assert second.scores != first.scores


def test_large_scans_are_not_hashed_again(bench, write_scan, monkeypatch):
    monkeypatch.setattr(digests, "LARGE_BYTES", 0)
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)
    write_scan("scans/a.nii")
    first = bench.run("linear", "--data", "scans")
    monkeypatch.setattr("sinobench.io.images.dataset.hash_files", lambda paths: pytest.fail("read"))
    assert bench.run("linear", "--data", "scans").rows == first.rows != []


def test_another_folder_of_the_same_name(bench, write_scan):
    for folder, seed in [("here", "a"), ("there", "b"), ("copy", "a")]:
        write_scan(f"{folder}/scans/a.nii", seed)
    runs = [bench.run("linear", "--data", f"{name}/scans") for name in ("here", "there", "copy")]
    assert [len(run.new) for run in runs] == [1, 1, 0]
    assert runs[0].scores == runs[2].scores != runs[1].scores


def test_another_data_set_object_of_the_same_name(bench, tiny):
    def psnr(suffix):
        data = replace(tiny.BLOBS, load=lambda study, grid: tiny.load(study + suffix, grid))
        return sinobench.run("linear", tiny.TINY, data).psnr[0]

    first, second = psnr("a"), psnr("b")
    stored = bench.stored()
    assert psnr("a") == first != second
    assert bench.stored() == stored
    assert len(stored) == 6


def test_a_registered_data_sets_code(bench, tiny_plugin):
    Path("copy.py").write_text(tiny_plugin.read_text())
    bench.plugins = ["copy.py"]
    first = bench.run("linear")
    edit("copy.py", "uniform(3, 6)", "uniform(7, 9)")
    assert bench.run("linear").scores != first.scores


def test_a_method_object_is_never_stored(bench, tiny):
    def psnr(gain):
        method = sinobench.Method("mine", lambda scan: tiny.mean_view(scan, gain))
        return sinobench.run(method, tiny.TINY, tiny.BLOBS).psnr[0]

    assert psnr(1) != psnr(2)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    "option", ["weights=net", "weights=net/a.pt", "table=net", "table=net/a.pt"]
)
@pytest.mark.slow
def test_a_checkpoints_bytes(bench, option):
    bench.plugins.append(write_plugin("net/../level.py"))
    Path("net/a.pt").write_text("1")
    assert len(bench.run(f"level:{option}").new) == 3
    Path("net/README.md").write_text("A note")
    assert bench.run(f"level:{option}").new == []
    edit("net/a.pt", "1", "2")
    assert len(bench.run(f"level:{option}").new) == 3


@pytest.mark.parametrize("option", ["weights", "table"])
def test_the_names_in_a_checkpoint(bench, option):
    """The bytes, in the order of the names, are the same before and after."""
    value = f"float(Path({option}, 'b.pt').read_text())"
    bench.plugins.append(write_plugin("net/../level.py", value))
    Path("net/b.pt").write_text("1")
    Path("net/c.pt").write_text("2")
    bench.run(spec := f"level:{option}=net")
    Path("net/b.pt").rename("net/a.pt")
    Path("net/c.pt").rename("net/b.pt")
    scores = bench.run(f"{spec} fill:value=2").scores
    assert scores[spec] == scores["fill:value=2"]


def assert_edit_is_scored(bench, path):
    """The level goes from 1 to 2 and back. The scores must be those of the code on disk."""
    expected = bench.run("fill:value=1 fill:value=2").scores
    for old, new, computed in [("1", "1", 3), ("1", "2", 3), ("2", "1", 0)]:
        edit(path, old, new)
        done = bench.run("level")
        assert (done.scores["level"], len(done.new)) == (expected[f"fill:value={new}"], computed)


def test_a_plugin_file(bench):
    bench.plugins.append(write_plugin("level.py", "1"))
    assert_edit_is_scored(bench, "level.py")


@pytest.mark.parametrize(
    ("path", "plugin"),
    [
        ("lab.py", {"imports": "from lab import VALUE"}),
        ("lab.py", {"imports": "from lab_between import VALUE"}),
        ("lab/values.py", {"imports": "from lab.values import VALUE"}),
        ("lab.py", {"function": "'lab_between:level'"}),
        ("src/lab.py", {"imports": "import sys; sys.path.append('src'); from lab import VALUE"}),
        ("lab.py", {"imports": "VALUE = importlib.import_module('lab').VALUE"}),
        ("lab.py", {"imports": "VALUE = importlib.import_module('la' + 'b').VALUE"}),
        ("lab.py", {"imports": "VALUE = runpy.run_path(Path('lab').stem + '.py')['VALUE']"}),
        ("x/lab.py", {"imports": "VALUE = runpy.run_path('x/lab.py')['VALUE']"}),
        ("x/a.toml", {"imports": "exec((Path(__file__).parent / 'x' / 'a.toml').read_text())"}),
    ],
    ids=lambda value: None if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_a_module_that_a_plugin_imports(bench, path, plugin):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("VALUE = 1\n")
    write_plugin("lab_between.py", "VALUE", "from lab import VALUE")
    bench.plugins.append(write_plugin("level.py", "VALUE", **plugin))
    assert_edit_is_scored(bench, path)


@pytest.fixture(params=["site-packages", "editable"])
def package(request, bench, monkeypatch):
    """The folder of an installed plugin, to be filled."""
    (info := Path(request.param, "lab-0.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Name: lab\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[sinobench]\nlab = lab\n")
    monkeypatch.syspath_prepend(info.parent.absolute())
    return info.with_name("lab")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("values.py", "from .values import VALUE"),
        ("config.json", "exec(next(Path(__file__).parent.glob('conf*')).read_text())"),
    ],
)
@pytest.mark.slow
def test_a_file_of_an_installed_package(bench, package, name, line):
    write_plugin(package / "__init__.py", "VALUE", line)
    (package / name).write_text("VALUE = 1\n")
    assert_edit_is_scored(bench, package / name)


def test_two_modules_that_swap_names(bench, package):
    """The bytes, in the order of the names, are the same before and after."""
    write_plugin(package / "__init__.py", "VALUE", "from .b import VALUE")
    (package / "b.py").write_text("VALUE = 1\n")
    (package / "c.py").write_text("VALUE = 2\n")
    bench.run("level")
    (package / "b.py").rename(package / "a.py")
    (package / "c.py").rename(package / "b.py")
    scores = bench.run("level fill:value=2").scores
    assert scores["level"] == scores["fill:value=2"]


def test_retraining_one_network_of_a_package_leaves_the_others_results(bench, package):
    networks = (
        'level), *(sinobench.Method(n, level, weights=[Path(__file__).parent / n]) for n in "ab"'
    )
    write_plugin(package / "__init__.py", function=networks)
    for name in "a/net.pt", "b/net.pt", "config.json":
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).write_text("1")

    def rerun_after_editing(name):
        (package / name).write_text("2")
        return {path.parent.name.partition("-")[0] for path in bench.run("a b level").new}

    bench.run("a b level")
    assert rerun_after_editing("a/net.pt") == {"a", "level"}  # which declares none, so may read any
    assert rerun_after_editing("config.json") == {"a", "b", "level"}


def test_results_notes_and_hidden_files_in_a_package_do_not_count(bench, package):
    write_plugin(package / "__init__.py")
    out = package / "results"
    first = bench.run("level", "--out", out)
    for name in ["README.md", "train.log", ".DS_Store", "a.py~", "results/sweep-a.csv"]:
        (package / name).write_text("1")
    assert bench.run("level", "--out", out).rows == first.rows != []
    assert len(list(out.glob("*/*/level-*"))) == 1


def test_other_files_beside_a_plugin_file_do_not_count(bench, write_scan):
    script = "SCANS = 'scans'\nif __name__ == '__main__': open('scores.csv', 'w')"
    bench.plugins.append(write_plugin(imports=script))
    assert len(bench.run("level").new) == 3
    write_scan("scans/a.nii")
    for name in ["scores.csv", "analysis.py", "config.json"]:
        Path(name).write_text("1")
    assert bench.run("level").new == []


@pytest.mark.parametrize(
    ("options", "spec", "read"),
    [
        ("at: Path = Path('net/net.onnx')", "level", "at"),
        ("at='net/net.onnx'", "level", "at"),
        ("at: 'Path | None' = None", "level:at=net", "at / 'net.onnx'"),
        ("at: str = 'small'", "level:at=net", "Path(at, 'net.onnx')"),
        ("at: list[Path] = []", 'level:at=["net"]', "at[0] / 'net.onnx'"),
    ],
)
@pytest.mark.slow
def test_a_path_in_an_option(bench, options, spec, read):
    Path("net").mkdir()
    value = f"float(Path({read}).read_text())"
    bench.plugins.append(write_plugin("code/level.py", value, options=options))
    for level in "12":
        Path("net/net.onnx").write_text(level)
        scores = bench.run(f"{spec} fill:value={level}").scores
        assert scores[spec] == scores[f"fill:value={level}"]


@pytest.mark.parametrize(
    "options", ["mode: typing.Literal['1', '2'] = '1'", "mode=1", "mode: str = 'fast'"]
)
def test_a_file_with_the_name_of_a_value_does_not_count(bench, options):
    bench.plugins.append(write_plugin(options=options))
    assert len(bench.run("level:mode=2 level").new) == 6
    Path("2").touch()
    Path("fast").touch()
    assert bench.run("level:mode=2 level").new == []


def test_a_log_that_an_option_names_does_not_count(bench):
    bench.plugins.append(write_plugin(value="open(log, 'a').write('.')", options="log='calls.log'"))
    assert [len(bench.run("level").new) for _ in range(2)] == [3, 0]


def test_a_file_named_sinogram_leaves_a_bundled_networks_hashes(bench):
    before = Registry().method("unrolled:output=sinogram").hashes
    Path("sinogram").touch()
    assert Registry().method("unrolled:output=sinogram").hashes == before


@pytest.mark.slow
def test_a_default_path_is_keyed_without_importing_the_method(bench):
    Path("net").write_text("1")
    options = "at=Path('net')"
    write_plugin("lab.py", "float(at.read_text())", "open('imported', 'w')", options=options)
    bench.plugins.append(write_plugin(function="'lab:level'"))
    first = bench.run("level")
    Path("imported").unlink()
    command = [sys.executable, "-m", "sinobench", *bench.arguments("level"), "--json"]
    subprocess.run(command, check=True, capture_output=True)
    assert not Path("imported").exists()
    Path("net").write_text("2")
    assert bench.run("level").scores != first.scores


def test_a_module_that_was_imported_and_edited_before_any_run(bench, monkeypatch):
    Path("lab.py").write_text("VALUE = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert __import__("lab").VALUE == 1
    edit("lab.py", "1", "2")
    bench.plugins.append(write_plugin("level.py", "VALUE", "from lab import VALUE"))
    scores = bench.run("level fill:value=2").scores
    assert scores["level"] == scores["fill:value=2"]


def test_plugins_in_turn_with_modules_of_one_name(bench):
    for value in "121":
        plugin = write_plugin(f"{value}/level.py", "VALUE", "from lab import VALUE")
        Path(value, "lab.py").write_text(f"VALUE = {value}\n")
        scores = bench.run(f"level fill:value={value}", "--plugin", plugin, "--out", "new").scores
        assert scores["level"] == scores[f"fill:value={value}"]


@pytest.mark.parametrize("victim", ["level.py", "net/a.pt", "scans/b.nii"])
def test_a_change_during_the_run_is_not_stored_under_the_old_key(bench, write_scan, victim):
    write_scan("scans/a.nii")
    write_scan("scans/b.nii")
    bench.plugins += [write_plugin("net/../level.py"), "meddler.py"]
    Path("net/a.pt").write_text("1")
    meddling = f"open({victim!r}, 'a').write(' ')"
    edit(write_plugin("meddler.py", meddling), '"level"', '"meddler"')
    done = bench.run("meddler level:weights=net", "--data", "scans")
    assert done.code == 2
    assert "changed during the run" in done.err or "data of b differ" in done.err
    stored = [path.name[0] for path in done.new if path.parent.name.startswith("level")]
    assert stored == (["a"] if victim == "scans/b.nii" else [])
