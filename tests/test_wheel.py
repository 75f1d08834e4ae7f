import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
@pytest.mark.slow
def test_the_wheel_runs_from_any_folder_with_its_weights(tmp_path):
    build = ["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, Path(__file__).parents[1]]
    subprocess.run(build, check=True)
    installed = tmp_path / "site-packages"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    for name in ("counts.npz", "attenuation.nii.gz", "checksum.json"):
        assert len(list(installed.glob(f"sinobench_datasets/gate/*/{name}"))) == 6
    program = (
        "import sys, sinobench_learned as learned, sinobench.cli;"
        "print(learned.WEIGHTS, sinobench.__file__, file=sys.stderr); sinobench.cli.main()"
    )
    arguments = [
        "run",
        "-m",
        "sd-control",
        "-m",
        "unrolled",
        "--patients",
        "1",
        "--slices",
        "1",
        "--json",
    ]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(str(installed)) == 2
    assert [row["metrics"]["psnr"]["mean"] > 20 for row in json.loads(done.stdout)] == [True, True]
