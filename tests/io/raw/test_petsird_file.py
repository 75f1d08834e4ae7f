import sys

import numpy as np
import pytest

import sinobench
from sinobench import Arcs, Geometry, InputError, Scenario
from sinobench.acquisition.measured.coincidences import from_events
from sinobench.io.raw.petsird_file import open_petsird

petsird = pytest.importorskip("petsird")

SOURCE, ROWS, ENERGIES, FWHM_MM = np.array([40.0, 25, -10]), 20, 2, 45
TIME_EDGES = np.linspace(-205, 205, 42, dtype=np.float32)
GRID = Scenario("grid", (), Geometry(48, 5, 60), iterations=15)


def moved(x=0, y=0, z=0, turn=0):
    cos, sin = np.cos(turn), np.sin(turn)
    matrix = [[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z]]
    return petsird.RigidTransformation(matrix=np.array(matrix, np.float32))


def columns(shape):
    """Where each module, a column of 4 mm crystals, lies in the plane and which way it faces."""
    if shape == "panels":
        return [(x, y, np.pi / 2) for y in (-120, 120) for x in np.arange(-158, 160, 4)]
    turns = np.arange(314 if shape == "ring" else 200) * 2 * np.pi / 314
    return [(200 * np.cos(turn), 200 * np.sin(turn), turn) for turn in turns]


def header(shape, efficiencies, alignment):
    box = np.argwhere(np.ones((2, 2, 2))) * [10, 4, 4]
    corners = [petsird.Coordinate(c=corner.astype(np.float32)) for corner in box]
    crystals = petsird.ReplicatedBoxSolidVolume(
        object=petsird.BoxSolidVolume(shape=petsird.BoxShape(corners=corners)),
        transforms=[moved(-5, -2, 4 * row - 2 * ROWS) for row in range(ROWS)],
    )
    modules = petsird.ReplicatedDetectorModule(
        object=petsird.DetectorModule(detecting_elements=crystals),
        transforms=[moved(x, y, turn=turn) for x, y, turn in columns(shape)],
    )
    scanner = petsird.ScannerInformation(
        scanner_geometry=petsird.ScannerGeometry(replicated_modules=[modules]),
        gantry_alignment=alignment,
        tof_bin_edges=[[petsird.BinEdges(edges=TIME_EDGES)]],
        tof_resolution=[[FWHM_MM]],
        event_energy_bin_edges=[petsird.BinEdges(edges=np.array([430, 500, 650], np.float32))],
        detection_efficiencies=petsird.DetectionEfficiencies(
            detection_bin_efficiencies=efficiencies
        ),
    )
    return petsird.Header(scanner=scanner)


def prompts(shape, pairs):
    """Each photon is caught by the column that lies most nearly in its direction."""
    rng = np.random.default_rng(0)
    origins = SOURCE + rng.normal(0, 2, (pairs, 1, 3))
    directions = rng.normal(size=(pairs, 1, 3)) * [[1], [-1]] * [1, 1, 0.3]
    to_columns = np.array(columns(shape))[:, :2] - origins[..., :2]
    distances = np.linalg.norm(to_columns, axis=2)
    flat = np.linalg.norm(directions[..., :2], axis=2)
    cosines = directions[..., :2] @ to_columns.mT / distances[:, None] / flat[..., None]
    column = cosines.argmax(2)
    steps = np.take_along_axis(distances, column, 1) / flat
    row = np.floor((origins[..., 2] + steps * directions[..., 2]) / 4 + ROWS / 2).astype(int)
    paths = steps * np.linalg.norm(directions, axis=2)
    bins = (column * ROWS + row) * ENERGIES + rng.integers(ENERGIES, size=row.shape)
    order = np.argsort(-bins, axis=1)
    bins, paths = (np.take_along_axis(each, order, 1) for each in (bins, paths))
    offsets = (paths[:, 0] - paths[:, 1]) / 2 + rng.normal(0, FWHM_MM / 2.355, pairs)
    kept = ((row >= 0) & (row < ROWS) & (cosines.max(2) > 0.9998)).all(1) & (abs(offsets) < 200)
    times = np.digitize(offsets, TIME_EDGES) - 1
    return [
        petsird.CoincidenceEvent(detection_bins=pair, tof_idx=time)
        for pair, time in zip(bins[kept].tolist(), times[kept].tolist(), strict=True)
    ]


@pytest.fixture
def write(tmp_path):
    def write(shape="ring", pairs=200, efficiencies=(), alignment=None, more=(), delayed=0):
        events = prompts(shape, pairs)
        blocks = [
            petsird.TimeBlock.EventTimeBlock(
                petsird.EventTimeBlock(prompt_events=[[part]], delayed_events=[[part[:delayed]]])
            )
            for part in (events[::2], [], events[1::2])
        ]
        with petsird.BinaryPETSIRDWriter(str(tmp_path / "scan.bin")) as writer:
            writer.write_header(header(shape, list(efficiencies), alignment))
            writer.write_time_blocks([*blocks, *more])
        return tmp_path / "scan.bin"

    return write


@pytest.mark.parametrize(
    ("shape", "scenario"), [("ring", GRID), ("panels", GRID), ("panels", None)]
)
@pytest.mark.slow
def test_the_file_describes_its_own_scanner_and_timing(write, shape, scenario):
    path = write(shape, 20_000, alignment=moved(z=500))
    result = sinobench.reconstruct(path, "masked-mlem", scenario, iterations=10)
    peak = np.unravel_index(result.image.argmax(), result.image.shape)
    assert (result.affine @ [*peak, 1])[:3] == pytest.approx([40, 25, 490], abs=3)
    assert "z = -40 to 40 mm, with a crystal pitch of 4 x 4 mm" in result.notes[1]
    assert "time bins at 307 ps" in result.notes[-3]  # 300 ps, and the file's bins of 10 mm


def test_events_are_weighted_by_their_crystals_efficiencies(write):
    efficiencies = np.ones((314, ROWS, ENERGIES)) * [0.2, 0.8]
    efficiencies[:, : ROWS // 2] *= 3
    with open_petsird(write(efficiencies=[efficiencies.ravel().tolist()])) as file:
        events = file.sample
    crystals = np.where(events.hits[..., 2] < 0, 1.5, 0.5)
    assert events.weights == pytest.approx(1 / crystals.prod(1))


@pytest.mark.slow
def test_delayed_events_and_the_energy_window_come_from_the_file(write):
    path = write(pairs=4000, delayed=100)
    flat = sinobench.reconstruct(path, "masked-mlem", GRID, iterations=1, rebin=True)
    assert flat.scan.sinogram.sum() == len(prompts("ring", 4000))
    assert flat.randoms_fraction == pytest.approx(200 / float(flat.scan.sinogram.sum()), rel=1e-3)
    with open_petsird(path) as file:
        assert from_events(path, file, GRID, False, id).scenario.energy_window_kev == (430, 650)


def test_what_cannot_be_used_is_refused_by_cause(write, monkeypatch):
    def refused(path, cause, scenario=None):
        with pytest.raises(InputError, match=rf"scan\.bin: .*{cause}"):
            sinobench.reconstruct(path, "masked-mlem", scenario)

    refused(write("open ring"), "neither a full ring nor two panels")
    refused(write(), "is 300 ps, but", Scenario("a", Arcs(400, 180), tof_ps=200))
    refused(write(pairs=0), "no prompt coincidences")
    bed = petsird.TimeBlock.BedMovementTimeBlock(petsird.BedMovementTimeBlock(transform=moved(z=9)))
    refused(write(more=[bed]), "bed or gantry moves")
    path = write()
    whole = path.read_bytes()
    path.write_bytes(whole[:-50])
    refused(path, "cut short")
    path.write_bytes(whole.replace(b"PETSIRD", b"PETSIRX", 1))
    refused(path, "own version of the format")
    monkeypatch.setitem(sys.modules, "petsird", None)
    refused(path, "--extra petsird")
