"""The extra axes of 3D and time-of-flight data: tilts (polar angles) and time bins."""

from dataclasses import dataclass, replace
from math import atan, ceil, degrees, hypot, log, pi, radians, sqrt, tan

from sinobench.errors import InputError, check_range
from sinobench.tomography.geometry import Geometry

FWHM_PER_SIGMA = sqrt(8 * log(2))
MM_PER_PS = 0.299792458 / 2  # how far along its line an event moves with its time difference
TIME_BINS_PER_FWHM = 2.4
BODY_SIGMA_MM = 80.0  # how far activity lies from a line's midpoint, without timing
ANGLE_ERROR_PIXELS = 0.7  # a tilt's width in radians, times the timing's sigma in pixels
WIDEST_TILT_RADIANS = 0.18
VIEW_PER_TILT = 0.6  # a view's width over a tilt's


@dataclass(frozen=True)
class Binning:
    """Data with timing or oblique lines have the shape (slices, tilts, time bins, views, bins).

    In view theta, depth runs along (-sin theta, cos theta), with y towards the front. It is zero
    where a line is nearest the axis. A bin holds the events whose most likely point lies in its
    range of depth, and whose line crosses the middle of that range in its slice. Without timing
    there is one time bin, at depth zero. The middle tilt and the middle time bin are at zero.

    Attributes:
        slice_mm: The slices' spacing.
        tilts: How many, an odd number.
        tilt_degrees: The width of each. A line of positive tilt rises towards the head with depth.
        tof_ps: The coincidence timing resolution (FWHM), or None for no timing.
        time_bins: How many. The two outermost also hold all that lies beyond them.
        time_bin_mm: The range of depth in each.
    """

    slice_mm: float = 1.0
    tilts: int = 1
    tilt_degrees: float = 0.0
    tof_ps: float | None = None
    time_bins: int = 1
    time_bin_mm: float = 0.0

    def __post_init__(self) -> None:
        check_range(self, "slice_mm", 1e-3)
        check_range(self, "tilts", 1, 999)
        check_range(self, "tilt_degrees", 0, 179 / self.tilts)
        check_range(self, "time_bins", 1, 999 if self.tof_ps else 1)
        if self.tilts % 2 == 0 or (self.tilts > 1 and not self.tilt_degrees):
            raise InputError("tilts must be an odd number, with a tilt_degrees above 0")
        if self.tof_ps is not None:
            check_range(self, "tof_ps", 1)
            check_range(self, "time_bin_mm", 1e-3)

    @property
    def oblique(self) -> bool:
        """Whether lines cross slices."""
        return self.tilt_degrees > 0

    @property
    def sigma_mm(self) -> float:
        """The standard deviation of an event's position along its line; 0 without timing."""
        return (self.tof_ps or 0) * MM_PER_PS / FWHM_PER_SIGMA

    @property
    def depths_mm(self) -> list[float]:
        """The middle of each time bin."""
        return [(j - (self.time_bins - 1) / 2) * self.time_bin_mm for j in range(self.time_bins)]

    def slopes(self, offset: float = 0.0) -> list[float]:
        """Return each tilt's tangent, at its middle or `offset` of its width from there."""
        steps = (k - self.tilts // 2 + offset for k in range(self.tilts))
        return [tan(radians(step * self.tilt_degrees)) for step in steps]

    def untimed(self) -> Binning:
        return Binning(self.slice_mm, self.tilts, self.tilt_degrees)


def choose_binning(
    geometry: Geometry, tof_ps: float | None, steepest: float = 0.0, slice_mm: float = 1.0
) -> tuple[Geometry, Binning]:
    """Choose the views, tilts and time bins for lines of slopes up to `steepest`.

    An error in a line's angle acts over the timing kernel, not over the whole body, so better
    timing needs fewer views and tilts. Without timing, all of the geometry's views are kept.
    """
    fwhm_mm = (tof_ps or 0) * MM_PER_PS
    lever_mm = min(fwhm_mm / FWHM_PER_SIGMA or BODY_SIGMA_MM, BODY_SIGMA_MM)
    width = min(ANGLE_ERROR_PIXELS * geometry.pixel_mm / lever_mm, WIDEST_TILT_RADIANS)
    tilts = 2 * max(0, ceil(atan(steepest) / width - 0.5)) + 1
    binning = Binning(slice_mm, tilts, 2 * degrees(atan(steepest)) / tilts)
    if tof_ps is None:
        return geometry, binning
    views = min(geometry.views, 4 * ceil(pi / (VIEW_PER_TILT * width) / 4))
    time_bin_mm = max(fwhm_mm / TIME_BINS_PER_FWHM, geometry.pixel_mm)
    time_bins = 2 * round(geometry.pixels * geometry.pixel_mm / time_bin_mm / 2) + 1
    timed = replace(binning, tof_ps=tof_ps, time_bins=time_bins, time_bin_mm=time_bin_mm)
    return replace(geometry, views=views), timed


def binning_blur_mm(geometry: Geometry, binning: Binning) -> float:
    """Return the FWHM by which binning blurs events: a bin's width, and its range of directions.

    Projecting with this `blur_mm` wins back most of what is lost against list mode.
    """
    width_mm = min(geometry.pixel_mm, binning.slice_mm)
    return FWHM_PER_SIGMA * hypot(width_mm, ANGLE_ERROR_PIXELS * geometry.pixel_mm) / sqrt(12)
