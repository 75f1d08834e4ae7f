"""A small scanner and patient, and a stand-in for GATE that flies photons in straight lines."""

import shutil
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from sinobench.cli import main
from sinobench.gate import part, simulate
from sinobench.gate.transport import Hits

RADIUS_MM, HOT_MM, VOXEL_MM = 100, np.array([45, -30, 15]), 10
SCANNER = """
length_mm = 120
tof_ps = 400
iterations = 10
geometry = { pixels = 32, pixel_mm = 10, views = 36 }
"""
PANELS = 'missing = { kind = "panels", width_mm = 400, separation_mm = 300 }'


def save(path, values, ras=False, shift_mm=(0, 0, 0)):
    """Save (z, y, x) in LPS with voxel 16 of each row on the axis, in LPS or RAS order."""
    affine = np.diag([-VOXEL_MM, -VOXEL_MM, VOXEL_MM, 1.0])
    affine[:3, 3] = np.add([-160, -160, -55], shift_mm) * [-1, -1, 1]
    image = nibabel.Nifti1Image(values.T.astype(np.float32), affine)
    nibabel.save(nibabel.as_closest_canonical(image) if ras else image, path)


def write_patient(folder, ras=False):
    """A cylinder of water with one hot sphere, away from every plane of symmetry."""
    z, y, x = (np.indices((12, 32, 32)).T - [5.5, 16, 16]).T * VOXEL_MM
    body = np.hypot(x, y) < RADIUS_MM
    hot = np.linalg.norm(np.stack([x, y, z], -1) - HOT_MM, axis=-1) < 22
    folder.mkdir(parents=True)
    for name, values in [("pet", body + 14.5 * hot), ("mumap", 0.096 * body), ("lesions", hot)]:
        save(folder / f"{name}.nii.gz", values, ras)
    return folder


def straight_lines(world, starts, directions, seed):
    """Absorb in the cylinder, and otherwise in unturned panels. Nothing scatters."""
    rng, (width, _, length) = np.random.default_rng(seed), world["detectors"][0]["size"]
    flat = (directions[:, :2] ** 2).sum(1) + 1e-9
    outward = (starts * directions)[:, :2].sum(1)
    room = (RADIUS_MM**2 - (starts[:, :2] ** 2).sum(1)).clip(min=0)
    water_mm = (np.sqrt(outward**2 + flat * room) - outward) / flat
    depth_mm = np.copysign(world["detectors"][1]["translation"][1], directions[:, 1])
    path_mm = abs(depth_mm - starts[:, 1]) / (abs(directions[:, 1]) + 1e-9)
    ends = starts + path_mm[:, None].astype(float) * directions
    met = (abs(ends[:, 0]) < width / 2) & (abs(ends[:, 2]) < length / 2)
    met &= rng.exponential(12, len(met)) * abs(directions[:, 1]) < 20  # stopped within 20 mm
    photons = np.flatnonzero(met & (rng.random(len(met)) < np.exp(-0.0096 * water_mm)))
    return Hits(photons, ends[photons], path_mm[photons] / 299.79, np.full(len(photons), 511.0))


def stand_in(patch):
    calls = []

    def track(world, starts, directions, seed):
        calls.append(len(starts))
        return straight_lines(world, starts, directions, seed)

    patch.setattr(part, "track", track)
    patch.setattr(part, "gate_version", lambda: "none")
    patch.setattr(simulate, "prepare_gate", lambda: None)
    return calls


@pytest.fixture
def tracked(monkeypatch):
    """Replaces GATE, and lists the number of photons in each call."""
    return stand_in(monkeypatch)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A patient's folder, a scenario file, and the options that name them."""
    root = tmp_path_factory.mktemp("gate")
    patient, scenario = write_patient(root / "scans" / "anna"), root / "small.toml"
    scenario.write_text(SCANNER + PANELS)
    return SimpleNamespace(
        scenario=scenario,
        command=["gate", "simulate", "--data", patient.parent, "-s", scenario],
        settings=SCANNER,
        hot_mm=HOT_MM,
        save=save,
        write_patient=write_patient,
    )


@pytest.fixture(scope="session")
def original(small, tmp_path_factory):
    """A finished simulation of the one study "anna". Tests must not change it."""
    out = tmp_path_factory.mktemp("simulated")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        stand_in(patch)
        main([*map(str, small.command), "--coincidences", "30000", "--binned", "--out", str(out)])
    assert stop.value.code == 0
    return out


@pytest.fixture
def simulated(original, tmp_path):
    return shutil.copytree(original, tmp_path / "simulated")
