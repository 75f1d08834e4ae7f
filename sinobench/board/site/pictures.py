"""One slice's arrays as PNG files, on scales that depend on the truth alone."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.image import imsave
from scipy.ndimage import binary_dilation

from sinobench.analysis.table import without_rebinned
from sinobench.board.site.tables import SiteTable
from sinobench.files import hash_values
from sinobench.report.figures import GREYS, TOP_PERCENTILE

if TYPE_CHECKING:
    from sinobench.runs.slice_view import MethodSlice, SliceView

ERROR_SHARE = 0.25  # of the image's scale, either side of zero
MARGIN = 1.15  # a picture's width over the body's
WIDTH_PX = 256  # images are enlarged to about this, so that a lesion's outline is thin
OUTLINE_COLOUR = "#00b050"


class Panel(NamedTuple):
    caption: str
    values: np.ndarray
    method: str = ""  # its name, or nothing for a panel that is always shown


class Strip(NamedTuple):
    """Panels on one scale, which ends at `top` and starts at 0 or, if `signed`, at -`top`."""

    title: str
    top: float
    unit: str
    panels: list[Panel]
    lesions: np.ndarray | None = None
    signed: bool = False


@dataclass(frozen=True, eq=False)
class ViewerSlice:
    """One slice in one scenario, the best method first. It is `generated`, or of a real patient."""

    table: SiteTable
    generated: bool
    name: str
    strips: list[Strip]

    @classmethod
    def of(cls, view: SliceView, table: SiteTable, generated: bool) -> ViewerSlice:
        name = f"{view.study}, slice {view.index}"
        return cls(table, generated, name, [*_images(view), *_sinograms(view)])

    @property
    def methods(self) -> list[str]:
        return [panel.method for panel in self.strips[0].panels if panel.method]

    def path(self, strip: Strip, panel: Panel) -> str:
        place = self.table.stem, self.name, strip.title, panel.method, panel.caption
        return f"pictures/{hash_values(*place)}.png"

    def files(self) -> dict[str, bytes]:
        return {self.path(s, p): _png(s, p.values) for s in self.strips for p in s.panels}


def _images(view: SliceView) -> Iterator[Strip]:
    body = view.body if view.body.any() else np.ones_like(view.body)
    crop, unit = _square_around(body), view.units or "activity"
    top, truth, lesions = _top(view.truth[body]), view.truth[crop], view.lesions[crop]
    images = [_panel(a, a.image[crop], f", {a.psnr:.2f} dB") for a in view.answers]
    images.append(Panel("Full-angle MLEM", view.full_image[crop]))
    title = f"Image, {len(truth) * view.scenario.geometry.pixel_mm:.0f} mm wide"
    yield Strip(title, top, unit, [*images, Panel("Truth", truth)], lesions)
    if plane := view.coronal:
        crop = np.s_[::-1], crop[1]
        panels = [_panel(answer, np.asarray(answer.coronal)[crop]) for answer in view.answers]
        panels += (
            Panel("Full-angle MLEM", plane.full_image[crop]),
            Panel("Truth", plane.truth[crop]),
        )
        yield Strip("Coronal plane, head up", top, unit, panels, plane.lesions[crop])
    errors = [panel._replace(values=panel.values - truth) for panel in images]
    yield Strip("Image minus truth", ERROR_SHARE * top, unit, errors, lesions, signed=True)


def _sinograms(view: SliceView) -> Iterator[Strip]:
    own = "Sinogram" + ", summed over tilts and time bins" * bool(view.scenario.binned())
    unit = "counts" if view.scenario.noisy else "(line integral)"
    for rebinned, title in enumerate([own, "Sinogram, rebinned to 2D"]):
        if answers := [answer for answer in view.answers if answer.rebinned == rebinned]:
            given, panels = answers[0].given, [_panel(a, a.sinogram) for a in answers]
            measured = np.ma.masked_where(~given.mask, given.measured)
            panels += (
                Panel("Measured, with the gap tinted", measured),
                Panel("True", given.expected),
            )
            yield Strip(title, _top(given.expected), unit, panels)


def _panel(answer: MethodSlice, values: np.ndarray, remark: str = "") -> Panel:
    return Panel(answer.label + remark, values, without_rebinned(answer.label))


def _top(values: np.ndarray) -> float:
    return float(f"{np.percentile(values, TOP_PERCENTILE):.2g}") or 1.0


def _png(strip: Strip, values: np.ndarray) -> bytes:
    colours, low = (colormaps["RdBu_r"], -strip.top) if strip.signed else (GREYS, 0)
    if strip.lesions is not None:
        block = np.ones([1 + WIDTH_PX // values.shape[1]] * 2, bool)
        inside, colours = np.kron(strip.lesions, block), colours.with_extremes(bad=OUTLINE_COLOUR)
        values = np.ma.masked_where(binary_dilation(inside) & ~inside, np.kron(values, block))
    imsave(content := io.BytesIO(), values, low, strip.top, colours, "png", "upper")
    return content.getvalue()


def _square_around(body: np.ndarray) -> tuple[slice, ...]:
    spans = [(indices.min(), indices.max() + 1) for indices in body.nonzero()]
    side = min(len(body), round(MARGIN * max(stop - start for start, stop in spans)))
    starts = (np.clip((start + stop - side) // 2, 0, len(body) - side) for start, stop in spans)
    return tuple(slice(start, start + side) for start in starts)
