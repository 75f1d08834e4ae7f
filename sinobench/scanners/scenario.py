"""A scanner and a count level, as frozen data, and the standard ones."""

from dataclasses import asdict, dataclass, field, replace
from math import inf
from typing import Any

from sinobench.errors import InputError, check_range, naming
from sinobench.files import hash_files, hash_values
from sinobench.scanners.shapes import (
    Arcs,
    DeadBlocks,
    Detector,
    MaskFile,
    Missing,
    Panels,
    Wedge,
    steepest_slope,
)
from sinobench.tomography.binning import Binning, choose_binning
from sinobench.tomography.geometry import Geometry, Slab

PROTOCOL_VERSION = 2
"""Raised by any change to simulation, MLEM or scoring that moves a score."""

STANDARD_RING = Arcs(800, 180)
STANDARD_LENGTH_MM = 225.0
MAX_BED_BINS = 1_000_000_000
# These are no part of the hash while they have their defaults.
OPTIONAL = ("tof_ps", "length_mm", "blur_mm", "energy_window_kev", "energy_resolution")


@dataclass(frozen=True)
class Scenario:
    """How a patient is measured and reconstructed. The defaults are noise-free.

    Attributes:
        name: What `--scenario` selects.
        missing: What the scanner lacks. A bin is measured if none of these takes it away.
        geometry: The grid.
        iterations: Of the MLEM that turns a completed sinogram into an image.
        counts: Full-angle trues in the patient's average slice. In 3D they fix the dose: they are
            what `STANDARD_RING` would record. Without them the data are line integrals with
            the noise of 10^10 counts, and only `inf` gives exact ones.
        attenuation: Whether tissue absorbs photons.
        background: The share of the prompts that are scatter and randoms.
        oversample: How many times finer the simulation's grid is than the reconstruction's.
        version: Raised whenever a published scenario's numbers change.
        summary: One line for lists and tables.
        tof_ps: The coincidence timing resolution (FWHM), or None for no timing.
        length_mm: The detectors' axial length. It makes the scenario 3D.
        blur_mm: The FWHM of the detectors' Gaussian blur.
        energy_window_kev: The lowest and highest measured energy at which a photon counts.
        energy_resolution: The FWHM of the measured energy at 511 keV, as a share of that. The
            FWHM grows as the root of the energy. The analytic simulation uses neither setting.
    """

    name: str
    missing: tuple[Missing, ...]
    geometry: Geometry = field(default_factory=Geometry)
    iterations: int = 50
    counts: float | None = None
    attenuation: bool = False
    background: float = 0.0
    oversample: int = 1
    version: int = 1
    summary: str = ""
    tof_ps: float | None = None
    length_mm: float | None = None
    blur_mm: float = 0.0
    energy_window_kev: tuple[float, float] = (425.0, 650.0)
    energy_resolution: float = 0.0

    def __post_init__(self) -> None:
        parts = [self.missing] if isinstance(self.missing, Missing) else self.missing
        object.__setattr__(self, "missing", tuple(parts))
        check_range(self, "iterations", 1, 10_000)
        check_range(self, "background", 0, 0.99)
        check_range(self, "oversample", 1, 4)
        for name in ("iterations", "oversample"):
            if getattr(self, name) % 1:
                raise InputError(f"{name} must be a whole number, not {getattr(self, name)}")
        check_range(self, "blur_mm", 0, 50)
        self._check_energies()
        if self.noisy:
            check_range(self, "counts", 1, 1e12)
        if self.tof_ps == inf:
            object.__setattr__(self, "tof_ps", None)
        if self.tof_ps is not None:
            check_range(self, "tof_ps", 10, 10_000)
        if self.length_mm is not None:
            check_range(self, "length_mm", self.geometry.pixel_mm, 5000)
            self._check_3d()

    def _check_energies(self) -> None:
        object.__setattr__(self, "energy_window_kev", window := tuple(self.energy_window_kev))
        if not (len(window) == 2 and 100 <= window[0] < 511 < window[1] < inf):
            raise InputError(
                "energy_window_kev must be [low, high], with low from 100 to under 511 and high "
                f"above 511, not {list(window)}"
            )
        check_range(self, "energy_resolution", 0, 0.5)

    def _check_3d(self) -> None:
        surfaces = {
            (p.separation_mm, p.rotation_degrees) if isinstance(p, Panels) else p.diameter_mm
            for p in self.missing
            if isinstance(p, Detector)
        }
        if len(surfaces) > 1:
            raise InputError("with length_mm, all parts must lie on one ring or one pair of planes")
        slices = getattr(self.grid, "slices", 1)
        for geometry, binning in filter(None, [self.binned(), self.binned(timed=False)]):
            bins = slices * binning.tilts * binning.time_bins * geometry.views * geometry.bins
            if bins > MAX_BED_BINS:
                raise InputError(
                    f"a bed position would have {bins:,} bins, past the limit of "
                    f"{MAX_BED_BINS:,}; choose a shorter length_mm or larger pixels"
                )

    @property
    def noisy(self) -> bool:
        """Whether methods are given Poisson counts, and not line integrals."""
        return self.counts not in (None, inf)

    @property
    def detector(self) -> Detector:
        """The surface of the closed scanner. A wedge or a mask is cut from `STANDARD_RING`.

        Panels are closed by a box that is no narrower than the field of view.
        """
        part = next((part for part in self.missing if isinstance(part, Detector)), STANDARD_RING)
        if not isinstance(part, Panels):
            return part
        return replace(
            part, width_mm=max(part.width_mm, self.geometry.pixels * self.geometry.pixel_mm)
        )

    @property
    def grid(self) -> Geometry:
        """The grid that studies are put on. In 3D it is a `Slab` of nearly cubic voxels."""
        return self.geometry if self.length_mm is None else self.bed

    @property
    def bed(self) -> Slab:
        """The grid of one bed position of a 3D scenario."""
        assert self.length_mm is not None
        slices = round(self.length_mm / self.geometry.pixel_mm)
        return Slab(**vars(self.geometry), slices=slices, slice_mm=self.length_mm / slices)

    def binned(self, timed: bool = True) -> tuple[Geometry, Binning] | None:
        """Return the data's views, tilts and time bins, or None if they are 2D sinograms."""
        grid, tof_ps = self.grid, self.tof_ps if timed else None
        if isinstance(grid, Slab):
            steepest = steepest_slope(self.detector, grid.length_mm)
            return choose_binning(self.geometry, tof_ps, steepest, grid.slice_mm)
        return choose_binning(grid, tof_ps) if tof_ps else None

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides a score, as JSON values. A mask file is given by its hash."""
        settings = asdict(self, dict_factory=lambda items: {k: _plain(v) for k, v in items})
        for part, values in zip(self.missing, settings["missing"], strict=True):
            if isinstance(part, MaskFile):
                with naming(part.path):
                    values["path"] = hash_files([part.path])
        del settings["name"], settings["summary"]
        for name in OPTIONAL:
            if getattr(self, name) == getattr(Scenario, name):
                del settings[name]
        return settings

    @property
    def hash(self) -> str:
        return hash_values(self.settings)


def _plain(value: Any) -> Any:
    """60, 60.0 and NumPy's 60 are the same setting, as are a tuple and a list."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else "inf" if value == inf else value
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _gap(degrees: int) -> Scenario:
    summary = f"{degrees} degrees of views missing, no noise"
    return Scenario(f"gap{degrees}", (Wedge(degrees),), summary=summary)


def _clinical(name: str, missing: Missing, summary: str, counts: float = 300_000) -> Scenario:
    physics: dict[str, Any] = {"attenuation": True, "background": 0.3, "oversample": 2}
    return Scenario(name, (missing,), iterations=20, counts=counts, summary=summary, **physics)


_WALK_THROUGH = _clinical(
    "walk-through", Panels(700, 500), "Two panels, 700 mm wide and 500 mm apart"
)
_PARTIAL_RING = _clinical(
    "partial-ring", Arcs(800, 120), "Two opposite 120 degree arcs of an 800 mm ring"
)

STANDARD_SCENARIOS = (
    *map(_gap, (60, 30, 90, 120)),
    replace(
        _gap(60),
        name="gap60-hires",
        geometry=Geometry(400, 2.036),
        summary="gap60 on autoPET's grid of 400 x 400",
    ),
    _clinical("gap60-clinical", Wedge(60), "gap60 with noise, attenuation and background"),
    _clinical("gap60-lowdose", Wedge(60), "gap60-clinical at a tenth of the counts", 30_000),
    _WALK_THROUGH,
    _PARTIAL_RING,
    _clinical("block-gaps", DeadBlocks(656, 504, 9), "A 656 mm ring with one position in 9 dead"),
    replace(
        _WALK_THROUGH,
        name="walk-through-tof",
        tof_ps=300,
        summary="walk-through at 300 ps, slice by slice",
    ),
    replace(
        _WALK_THROUGH,
        name="walk-through-3d",
        tof_ps=300,
        length_mm=225,
        summary="walk-through in 3D, 225 mm long, at 300 ps",
    ),
    replace(
        _PARTIAL_RING,
        name="partial-ring-3d",
        length_mm=225,
        summary="partial-ring in 3D, 225 mm long, with no timing",
    ),
)
