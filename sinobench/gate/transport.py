"""Handing photons to GATE, and reading back where they interact in the detectors."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import uproot

from sinobench.acquisition.measured.background.compton import ANNIHILATION_KEV
from sinobench.errors import InputError, require

SCRIPT = Path(__file__).with_name("geant4.py")
# Without this, Geant4's libraries do not load on Linux.
GLIBC_TUNABLE = "glibc.rtld.optional_static_tls=2000000"


@dataclass(frozen=True, eq=False)
class Hits:
    """The steps that photons took in the detectors, in order.

    Attributes:
        photons: The index of the photon that took each step.
        points_mm: (steps, xyz), where each ended.
        times_ns: When, since the decay.
        energies_kev: What each deposited.
    """

    photons: np.ndarray
    points_mm: np.ndarray
    times_ns: np.ndarray
    energies_kev: np.ndarray


NO_HITS = Hits(np.empty(0, int), np.empty((0, 3)), np.empty(0), np.empty(0))


def require_gate() -> None:
    """Fail with the install command if GATE is absent. It is not imported into this process."""
    if find_spec("opengate") is None:
        require("opengate", "gate")


def gate_version() -> str:
    return version("opengate")


def prepare_gate() -> None:
    """Import GATE once with its output shown, because its first import downloads Geant4's data."""
    require_gate()
    if _python("-c", "import opengate", stdout=sys.__stderr__).returncode:
        raise InputError("GATE does not start. Its first import must download Geant4's data")


def track(world: dict[str, Any], starts: np.ndarray, directions: np.ndarray, seed: int) -> Hits:
    """Fire a 511 keV photon from each of (photons, xyz), in a world as `geant4.py` reads it."""
    require_gate()
    if not len(starts):
        return NO_HITS
    columns = {"Energy": np.full(len(starts), ANNIHILATION_KEV / 1000, np.float32)}
    for name, vectors in [("Start", starts), ("Direction", directions)]:
        columns |= {f"{name}_{axis}": v for axis, v in zip("XYZ", vectors.T, strict=True)}
    with TemporaryDirectory(prefix="sinobench-gate-") as scratch:
        folder = Path(scratch)
        with uproot.recreate(folder / "photons.root", compression=None) as file:
            file.mktree("Photons", dict.fromkeys(columns, np.float32)).extend(columns)
        settings = {**world, "photons": len(starts), "seed": seed}
        (folder / "world.json").write_text(json.dumps(settings))
        done = _python(str(SCRIPT), scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            ending = "\n".join(done.stdout.strip().splitlines()[-8:])
            raise InputError(f"GATE stopped with exit code {done.returncode}:\n{ending}")
        return _read_hits(folder / "hits.root")


def _python(*arguments: str, **streams: Any) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", *arguments]  # -P keeps this package's names off the path
    tunables = ":".join(filter(None, [GLIBC_TUNABLE, os.environ.get("GLIBC_TUNABLES")]))
    variables = os.environ | {"GLIBC_TUNABLES": tunables}
    return subprocess.run(command, env=variables, errors="replace", **streams)


def _read_hits(path: Path) -> Hits:
    if not path.exists():  # GATE writes no file if nothing was hit
        return NO_HITS
    with uproot.open(path, array_cache=None) as file:
        hits = file["Hits"].arrays(library="np")
    points_mm = np.stack([hits[f"PostPosition_{axis}"] for axis in "XYZ"], axis=1)
    return Hits(hits["EventID"], points_mm, hits["GlobalTime"], 1000 * hits["TotalEnergyDeposit"])
