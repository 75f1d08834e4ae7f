import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import sinobench
from sinobench.contract.method import resolve
from sinobench.plugin.registry import Registry
from sinobench_learned.training.state import STATE_FILE

SMALL = "unrolled:stages=2,width=8"

# Checkpoints at every step, and dies halfway through its fifth writing of `file`.
KILLED_TRAINING = """
import contextlib, itertools, os, signal, sinobench
from sinobench.cli import main
from sinobench_learned.training import loop

@contextlib.contextmanager
def replacing(path, real=sinobench.replacing, calls=itertools.count(1)):
    with real(path) as temporary:
        yield temporary
        if path.name == "{file}" and next(calls) == 5:
            os.truncate(temporary, os.path.getsize(temporary) // 2)
            os.kill(os.getpid(), signal.SIGKILL)

sinobench.replacing, loop.VALIDATION_STACKS = replacing, 1
loop.CHECKPOINT_SECONDS, loop.CHECKPOINT_SHARE = 0, 1e9
main()
"""


@pytest.fixture
def arguments(tiny_plugin):
    def make(out, *more, method=SMALL):
        data = ["--data", "blobs", "-s", "tiny", "-s", "tiny-noisy", "--plugin", str(tiny_plugin)]
        return ["train", "-m", method, "--device", "cpu", *data, "--out", out, *map(str, more)]

    return make


def weights(folder):
    tensors = load_file(folder / STATE_FILE)
    return torch.cat([v.ravel() for k, v in sorted(tensors.items()) if k.startswith("network/")])


@pytest.mark.parametrize("method", ["unrolled:stages=1,width=16", "sd-control:width=16"])
@pytest.mark.slow
def test_training_lowers_the_validation_loss(cli, arguments, tmp_path, method):
    for steps in (1, 40):
        more = "--data", "phantoms", "--steps", steps, "--learning-rate", 0.008
        assert cli(*arguments("a", *more, method=method)).code == 0
    (_, first), (step, last) = sinobench.Card.read(tmp_path / "a").details["validation"]
    assert step == 40
    assert last < first - 0.01


@pytest.mark.slow
def test_the_card_records_the_studies_that_were_seen(cli, arguments, tmp_path):
    assert cli(*arguments("a", "--steps", 1)).code == 0
    card = sinobench.Card.read(tmp_path / "a")
    assert card.data == "blobs"
    assert set(card.studies) == {f"{s}-{i}" for s in ("train", "validation") for i in range(3)}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("file", [STATE_FILE, "model.safetensors"])
@pytest.mark.slow
def test_a_killed_training_resumes_to_the_same_weights(cli, arguments, tmp_path, file):
    assert cli(*arguments("whole", "--steps", 30)).code == 0
    script = KILLED_TRAINING.format(file=file)
    command = [sys.executable, "-c", script, *arguments("killed", "--steps", 30)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert sinobench.Card.read(tmp_path / "killed").details["steps"] == 4
    assert cli(*arguments("killed", "--steps", 30)).code == 0
    assert torch.equal(weights(tmp_path / "killed"), weights(tmp_path / "whole"))


@pytest.fixture
def loop():
    """The module that `train` will use. A registry may import a plugin anew, so one comes first."""
    Registry()
    return import_module("sinobench_learned.training.loop")


@pytest.fixture
def before_each_step(monkeypatch, loop):
    """Calls a function with the number of the step that is about to be taken."""

    def install(function, steps=loop.Loader.steps):
        def batches(loader, start):
            for step, batch in enumerate(steps(loader, start), start + 1):
                function(step)
                yield batch

        monkeypatch.setattr(loop.Loader, "steps", batches)

    return install


@pytest.mark.slow
def test_ctrl_c_saves_its_step_and_a_second_stops_at_once(
    cli, arguments, tmp_path, before_each_step
):
    assert cli(*arguments("whole", "--steps", 6)).code == 0
    presses = [3, 5, 5]

    def press(step):
        while step in presses:
            presses.remove(step)
            signal.raise_signal(signal.SIGINT)

    before_each_step(press)
    for _ in range(2):
        assert cli(*arguments("a", "--steps", 6)).code == 130
        assert sinobench.Card.read(tmp_path / "a").details["steps"] == 3
    assert cli(*arguments("a", "--steps", 6)).code == 0
    assert torch.equal(weights(tmp_path / "a"), weights(tmp_path / "whole"))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(("save_seconds", "saved"), [(1, [3, 6, 9, 12]), (40, [3, 11, 12])])
@pytest.mark.slow
def test_slow_saves_are_spaced_out(
    cli, arguments, monkeypatch, before_each_step, save_seconds, saved, loop
):
    clock, steps = [0], []

    def save(folder, progress, *_):
        clock.append(save_seconds)
        steps.append(progress.step)

    before_each_step(lambda _: clock.append(101))
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: sum(clock)))
    monkeypatch.setattr(loop, "save_state", save)
    assert cli(*arguments("a", "--steps", 12)).code == 0
    assert steps == saved


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
@pytest.mark.slow
def test_two_processes_train_as_one(cli, arguments, tmp_path):
    assert cli(*arguments("one", "--steps", 12, "--batch-size", 16)).code == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = ["--multi_gpu", "--num_processes", "2", "--main_process_port", port]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "accelerate.commands.launch",
            *launch,
            "-m",
            "sinobench",
            *arguments("two", "--steps", 12, "--batch-size", 16),
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    one, two = (sinobench.Card.read(tmp_path / name).details for name in ("one", "two"))
    assert two["processes"] == 2
    # Each process crops its own slabs to their activity, so the losses differ a little.
    assert two["validation"][0] == pytest.approx(one["validation"][0], abs=6e-3)


@pytest.mark.parametrize("method", [SMALL, "sd-control:width=16"])
@pytest.mark.slow
def test_one_checkpoint_trains_and_runs_with_timing_and_in_3d(cli, tiny, tmp_path, method):
    registry = Registry()
    scenarios = [replace(tiny.NOISY, name="timed", tof_ps=600), replace(tiny.NOISY, length_mm=75)]
    choice = registry.method(method)
    training = sinobench.Training(tiny.BLOBS, tmp_path / "a", None, scenarios, steps=12)
    resolve(choice.method.trainer)(replace(training, options=choice.options, device="cpu"))
    native = f"{choice.method.name}:weights=a"
    methods = [native, f"{native},rebinned=true"]
    scores = sinobench.run(methods, scenarios, tiny.BLOBS, patients=1, baselines=False, out=None)
    assert [registry.method(each).volumetric for each in methods] == [True, False]
    assert len(scores) == 4
    assert scores.psnr.is_unique


@pytest.mark.slow
def test_the_time_budget_ends_training(cli, arguments, tmp_path):
    assert cli(*arguments("a", "--steps", 10**9, "--minutes", 0.005)).code == 0
    assert 1 <= sinobench.Card.read(tmp_path / "a").details["steps"] < 10**9


@pytest.mark.slow
def test_other_work_in_the_folder_is_never_overwritten(cli, arguments, tmp_path):
    cli(*arguments("a", "--steps", 1))
    before = (tmp_path / "a" / "model.safetensors").read_bytes()
    assert "another seed" in cli(*arguments("a", "--steps", 2, "--seed", 1)).err
    (tmp_path / "a" / STATE_FILE).unlink()
    assert "not empty" in cli(*arguments("a", "--steps", 2)).err
    assert (tmp_path / "a" / "model.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("method", "more", "cause"),
    [
        ("linear", [], "nothing to train"),
        (SMALL, ["--recipe", "sd15"], "unknown recipe"),
        ("unrolled:depth=3", [], "no option 'depth'"),
        (SMALL, ["--steps", 1, "--epochs", 1], "not both"),
    ],
)
def test_a_bad_request_is_named(cli, arguments, method, more, cause):
    done = cli(*arguments("a", *more, method=method))
    assert done.code == 2
    assert cause in done.err


@pytest.mark.slow
def test_a_damaged_or_foreign_checkpoint_is_named(cli, arguments, tmp_path, scan):
    cli(*arguments("a", "--steps", 1))
    with pytest.raises(sinobench.InputError, match="is for unrolled"):
        sinobench.apply("sd-control:weights=a", scan)
    file, card = tmp_path / "a" / "model.safetensors", tmp_path / "a" / "card.json"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(sinobench.InputError, match="cannot load the weights"):
        sinobench.apply("unrolled:weights=a", scan)
    card.write_text(json.dumps({"format": 99}))
    with pytest.raises(sinobench.InputError, match="format 99"):
        sinobench.apply("unrolled:weights=a", scan)
