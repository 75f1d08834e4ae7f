"""How one image of `sinobench show` is drawn: its colour scale, its crop and its marks."""

from dataclasses import dataclass
from math import inf, log
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, Normalize, PowerNorm
from matplotlib.ticker import MaxNLocator

from sinobench.errors import InputError
from sinobench.report.figures import GREYS, TOP_PERCENTILE, wrapped
from sinobench.runs.slice_view import Coronal, SliceView

TISSUE_GREY = 0.1  # the body's median is at least this dark, so that anatomy shows
LEAST_GAMMA = 0.4
MOST_OVERSHOOT = 2  # a method's lesion may stretch the scale to this many times the true one's
MARGIN_MM = 30
MAX_ZOOM = 100
MARK_COLOUR = "tab:blue"
OUTLINE_COLOUR = "#00b050"


@dataclass(frozen=True)
class Display:
    """What a figure shows. `sinobench.show` documents the fields."""

    window: tuple[float, float] | None = None
    zoom: float = 1
    profile: bool = False
    outlines: bool = False
    images_only: bool = False
    spread: bool = False

    def __post_init__(self) -> None:
        if (ends := self.window) is not None:
            numbers = isinstance(ends, tuple | list) and all(isinstance(e, Real) for e in ends)
            if not (numbers and len(ends) == 2 and -inf < ends[0] < ends[1] < inf):
                raise InputError(f"window must be a low and a higher value, not {ends!r:.40}")
        if not isinstance(self.zoom, Real) or not 1 <= float(self.zoom) <= MAX_ZOOM:
            raise InputError(f"zoom must be from 1 to {MAX_ZOOM}, not {self.zoom!r:.40}")
        if self.spread and self.images_only:
            raise InputError("the spread is drawn beside the errors, so not with images only")


@dataclass(frozen=True, eq=False)
class Scale:
    """A colour scale that several panels share."""

    label: str
    colours: Colormap | str
    norm: Normalize

    def draw_bar(self, axes: Axes | list[Axes], **place: Any) -> None:
        """Draw the colour bar beside some panels, or in the `cax` that is given."""
        figure = (axes[0] if isinstance(axes, list) else axes).figure
        figure.colorbar(
            ScalarMappable(self.norm, self.colours),
            extend="both" if self.norm.vmin else "max",
            ticks=MaxNLocator(4),
            format="%g",
            label=wrapped(self.label, 34),
            ax=axes,
            **place,
        )


@dataclass(frozen=True, eq=False)
class Plane:
    """The transaxial or the coronal view. Positions are in pixels across, and rows or slices down.

    Attributes:
        first: The position of an image's first row.
        across, down: The limits of the picture: left and right, and bottom and top.
        aspect: A row's height over a pixel's width.
        outlined: The lesions to outline.
        cut: The row or slice where the other view cuts this one, if there is one.
        edges: The slices past which a run would add another bed position.
    """

    first: int
    across: tuple[float, float]
    down: tuple[float, float]
    aspect: float
    pixel_mm: float
    outlined: np.ndarray | None
    cut: int | None
    edges: tuple[int, ...] = ()

    def draw(self, axes: Axes, image: np.ndarray, scale: Scale, title: str) -> None:
        extent = 0, image.shape[1], self.first + len(image), self.first
        axes.imshow(image, scale.colours, scale.norm, aspect=self.aspect, extent=extent)
        if self.outlined is not None:
            lines = _outlines(self.outlined) + np.array([0, self.first])
            axes.add_collection(LineCollection(list(lines), colors=OUTLINE_COLOUR, linewidths=0.6))
        for edge in self.edges:
            axes.axhline(edge, color=MARK_COLOUR, linewidth=0.9, linestyle=":")
        axes.set(title=title, xticks=[], yticks=[], frame_on=True)
        if self.cut is not None:
            axes.set_yticks([self.cut + 0.5], [""])
            axes.tick_params(axis="y", right=True, color=MARK_COLOUR, length=4, width=1.5)
        axes.set(xlim=self.across, ylim=self.down)

    def draw_ruler(self, axes: Axes) -> None:
        """Draw a scale bar, and mark the patient's right."""
        width_mm = (self.across[1] - self.across[0]) * self.pixel_mm
        length_mm = 10 ** np.floor(np.log10(width_mm / 2.5))
        place: dict[str, Any] = {"transform": axes.transAxes, "color": MARK_COLOUR}
        axes.plot([0.04, 0.04 + length_mm / width_mm], [0.04, 0.04], linewidth=1.5, **place)
        axes.text(0.04, 0.06, f"{length_mm:g} mm", fontsize=7, **place)
        axes.text(0.04, 0.97, "R", fontsize=7, va="top", **place)


def transaxial(view: SliceView, display: Display) -> Plane:
    """Crop to a square around the body or, with a zoom, to a smaller one around the lesion."""
    side, pixel_mm = len(view.truth), view.scenario.geometry.pixel_mm
    body = _body(view).copy()
    if view.coronal:  # both views have the same columns
        body[view.coronal.row] |= view.coronal.body.any(0)
    width = min(np.ptp(_bounds(body), axis=1).max() + 2 * MARGIN_MM / pixel_mm, side) / display.zoom
    box = _bounds(view.target if display.zoom > 1 else body)
    (top, bottom), across = (_span(ends.mean(), width, 0, side) for ends in box)
    outlined = view.lesions if display.outlines else None
    cut = view.coronal.row if view.coronal else None
    return Plane(0, across, (bottom, top), 1, pixel_mm, outlined, cut)


def coronal(view: SliceView, plane: Coronal, display: Display) -> Plane:
    """Put the head up, and take the transaxial view's columns. A zoom also crops the length."""
    flat, feet, head = transaxial(view, display), int(plane.slices[0]), int(plane.slices[-1]) + 1
    aspect = plane.slice_mm / flat.pixel_mm
    height = np.ptp(flat.across) / aspect if display.zoom > 1 else inf
    down = _span(view.index + 0.5, min(height, head - feet), feet, head)
    edges = tuple(feet + 1 + int(edge) for edge in np.flatnonzero(np.diff(plane.final)))
    outlined = plane.lesions if display.outlines else None
    return Plane(feet, flat.across, down, aspect, flat.pixel_mm, outlined, view.index, edges)


def image_scales(view: SliceView, display: Display) -> tuple[Scale, Scale]:
    """Return the scales of activity and of its error. By default, no lesion saturates either.

    With no lesion marked, the hottest pixel may be one. If tissue would be too pale beside the
    lesion, the scale becomes a power law.
    """
    body = _body(view)
    marked = view.lesions | view.target
    truth, images = view.truth[marked], np.array([a.image[marked] for a in view.answers])
    if plane := view.coronal:
        truth = np.append(truth, plane.truth[plane.lesions])
        images = np.hstack([images, [np.asarray(a.coronal)[plane.lesions] for a in view.answers]])
    made = max(images.max(), view.full_image[marked].max())
    lesion = max(truth.max(), min(made, MOST_OVERSHOOT * truth.max()))
    tissue = float(np.median(view.truth[body]))
    top = float(max(lesion, min(usual_top([view.truth[body]]), tissue / TISSUE_GREY))) or 1.0
    pale = 0 < tissue < 0.9 * TISSUE_GREY * top and not display.window
    gamma = max(LEAST_GAMMA, log(TISSUE_GREY) / log(tissue / top)) if pale else 1
    low, high = display.window or (0, top)
    errors = usual_top([(answer.image - view.truth)[body] for answer in view.answers])
    worst = min(max(errors, abs(images - truth).max()), high - low)
    note = f" (power {gamma:.2f})" * pale
    return (
        Scale((view.units or "activity") + note, GREYS, PowerNorm(gamma, low, high)),
        Scale("absolute error" + note, "inferno", PowerNorm(gamma, 0, worst)),
    )


def usual_top(arrays: list[np.ndarray]) -> float:
    """Return the top of a colour scale: a high percentile of the values' magnitudes."""
    values = abs(np.array(arrays))
    return (float(np.percentile(values, TOP_PERCENTILE)) if values.size else 0.0) or 1.0


def _body(view: SliceView) -> np.ndarray:
    return view.body if view.body.any() else np.ones_like(view.body)


def _bounds(mask: np.ndarray) -> np.ndarray:
    """Return the edges of the box around a mask: (top, bottom) and (left, right)."""
    return np.array([[indices.min(), indices.max() + 1] for indices in mask.nonzero()])


def _span(centre: float, width: float, low: float, high: float) -> tuple[float, float]:
    start = float(np.clip(centre - width / 2, low, high - width))
    return start, start + width


def _outlines(mask: np.ndarray) -> np.ndarray:
    """Return the pixel edges around a mask, as (edges, 2 ends, x and y)."""
    level, upright = (
        np.argwhere(np.diff(mask, axis=axis, prepend=False, append=False))[:, None, ::-1]
        for axis in (0, 1)
    )
    return np.concatenate(
        [level + np.array([[0, 0], [1, 0]]), upright + np.array([[0, 0], [0, 1]])]
    )
