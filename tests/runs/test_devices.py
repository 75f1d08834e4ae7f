import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import sinobench

EMULATOR = Path(__file__).parents[1] / "emulated_gpu.py"
TIMED_3D = """
counts = 1e5
attenuation = true
iterations = 3
tof_ps = 400
length_mm = 24
geometry = { pixels = 32, views = 36 }
missing = { kind = "panels", width_mm = 700, separation_mm = 500 }
"""


@pytest.mark.parametrize("scenario", ["gap60", "walk-through"])
@pytest.mark.parametrize("gpu", ["cuda", "mps"])
@pytest.mark.slow
def test_a_gpu_scores_as_the_cpu_does(gpu, scenario):
    if not getattr(torch, gpu).is_available():
        pytest.skip(f"needs a GPU for {gpu}")
    cpu, other = (
        sinobench.run("all", scenario, patients=2, slices=4, device=device, out=None)
        for device in ("cpu", gpu)
    )
    assert (cpu.psnr - other.psnr).abs().max() < 0.05


@pytest.mark.parametrize(
    "asked",
    [
        "-m all -s tiny -s tiny-noisy --slices 2",
        "-m osem -s tiny-noisy --slices 2 --lesion-response",
        "-m osem -m linear -m unrolled:mirrors=1 -s 3d.toml",
    ],
)
@pytest.mark.slow
def test_an_emulated_gpu_without_float64_scores_as_the_cpu_does(cli, tiny_plugin, asked):
    Path("3d.toml").write_text(TIMED_3D)
    command = "run", *asked.split(), "--plugin", tiny_plugin, "--data", "blobs", "--patients", "1"
    here = cli(*command, "--json", "--device", "cpu", "--out", "cpu")
    there = subprocess.run(
        [sys.executable, EMULATOR, *command, "--json", "--device", "emulated"],
        capture_output=True,
        text=True,
    )
    assert (here.code, there.returncode) == (0, 0), there.stderr
    for expected, found in zip(json.loads(here.out), json.loads(there.stdout), strict=True):
        assert found["metrics"].keys() == expected["metrics"].keys()
        psnr = (row["metrics"]["psnr"]["mean"] for row in (found, expected))
        assert next(psnr) == pytest.approx(next(psnr), abs=0.05), found["method"]
