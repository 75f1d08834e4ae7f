"""The figure of `sinobench show`: a slice's sinograms, reconstructions and profiles."""

from dataclasses import replace
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import SubFigure

from sinobench.report.figures import COLOURS, GREYS, saved_figure, sinogram_extent, wrapped
from sinobench.report.slice_panels import (
    MARK_COLOUR,
    OUTLINE_COLOUR,
    Display,
    Plane,
    Scale,
    coronal,
    image_scales,
    transaxial,
    usual_top,
)
from sinobench.runs.slice_view import MethodSlice, SliceView

PANEL_IN = 2.15
PROFILES_IN = 2.6
MOST_ACROSS = 6  # images in a row
TITLES = {"completion": "Predicted", "reconstruction": "Projected from the image"}
ANOTHER_BED = "Past a dotted line, a run adds another bed position"


def draw_slice(view: SliceView, title: str, path: Path, display: Display) -> None:
    """Draw a row of references and a row for each method, or else only their images.

    Methods that were given rebinned data follow the others, under references of their own.
    """
    activity, error = image_scales(view, display)
    planes = [transaxial(view, display)]
    planes += [coronal(view, view.coronal, display)] if view.coronal else []
    groups = _by_data(view.answers)
    if display.images_only:
        rows = ceil((len(view.answers) + 2) / MOST_ACROSS)
        columns = ceil((len(view.answers) + 2) / rows)
        height_in = rows * sum(PANEL_IN * _height(plane) + 0.5 for plane in planes) + 0.2
    else:
        rows = len(view.answers) + len(groups)
        spread = any(answer.image_spread is not None for answer in view.answers)
        columns = 2 + 2 * len(planes) + spread
        height_in = rows * (PANEL_IN + 0.3) + 0.6 * len(groups)
    heights_in = [height_in, *[PROFILES_IN] * display.profile]

    with saved_figure(path, title, columns * PANEL_IN + 1.2, sum(heights_in) + 0.4) as figure:
        parts = figure.subfigures(len(heights_in), 1, squeeze=False, height_ratios=heights_in)
        if display.images_only:
            truth = _images_alone(parts[0, 0], view, planes, activity, columns)
        else:
            grid = parts[0, 0].subplots(rows, columns)
            for axes in grid.flat:
                axes.set(xticks=[], yticks=[], frame_on=False)
            starts = np.cumsum([len(group) + 1 for group in groups])[:-1]
            for group, cells in zip(groups, np.split(grid, starts), strict=True):
                _sinograms(cells[:, :2], view, group)
                part = replace(view, answers=group)
                _images_and_errors(cells[:, 2:], part, planes, activity, error)
                _spreads(cells[1:, -1], part, planes[0])
            truth = grid[0, 2]
        if display.profile:
            _profiles(parts[1, 0], truth, view, planes[0])


def _by_data(answers: list[MethodSlice]) -> list[list[MethodSlice]]:
    groups = ([a for a in answers if a.rebinned == rebinned] for rebinned in (False, True))
    return [group for group in groups if group]


def _height(plane: Plane) -> float:
    """Return a picture's height over its width."""
    return float(np.ptp(plane.down) * plane.aspect / np.ptp(plane.across))


def _images(view: SliceView) -> list[list[np.ndarray]]:
    """List, for each plane, the truth, full-angle MLEM and then each method's image."""
    images = [[view.truth, view.full_image, *(answer.image for answer in view.answers)]]
    if plane := view.coronal:
        images += [[plane.truth, plane.full_image, *(np.asarray(a.coronal) for a in view.answers)]]
    return images


def _images_alone(
    figure: SubFigure, view: SliceView, planes: list[Plane], scale: Scale, columns: int
) -> Axes:
    """Draw the images side by side, above any coronal ones. Return the truth's panel."""
    titles = ["Truth", "Full-angle MLEM"]
    titles += [f"{wrapped(answer.label, 30)}\n{answer.psnr:.1f} dB" for answer in view.answers]
    rows = ceil(len(titles) / columns)
    heights = list(map(_height, planes)) * rows
    grid = figure.add_gridspec(len(heights), 2 * columns, height_ratios=heights)
    for depth, (plane, images) in enumerate(zip(planes, _images(view), strict=True)):
        for index, (image, title) in enumerate(zip(images, titles, strict=True)):
            row, column = divmod(index, columns)
            left = 2 * column + (rows * columns - len(titles)) * (row == rows - 1)  # centred
            axes = figure.add_subplot(grid[row * len(planes) + depth, left : left + 2])
            plane.draw(axes, image, scale, "" if depth else title)
        _mark_truth(figure.axes[-len(titles)], plane)
    scale.draw_bar(list(figure.axes), shrink=0.8 / rows, pad=0.01, aspect=25)
    return figure.axes[0]


def _images_and_errors(
    grid: np.ndarray, view: SliceView, planes: list[Plane], activity: Scale, error: Scale
) -> None:
    """Draw two columns for each plane."""
    for depth, (plane, images) in enumerate(zip(planes, _images(view), strict=True)):
        cells, (truth, full, *made) = grid[:, 2 * depth : 2 * depth + 2], images
        titles = ["Truth", "Full-angle MLEM", "Reconstruction", "Absolute error"]
        titles = [f"Coronal {t[0].lower()}{t[1:]}" if depth else t for t in titles]
        plane.draw(cells[0, 0], truth, activity, titles[0])
        plane.draw(cells[0, 1], full, activity, titles[1])
        for (left, right), answer, image in zip(cells[1:], view.answers, made, strict=True):
            plane.draw(left, image, activity, titles[2] + f", {answer.psnr:.1f} dB" * (not depth))
            plane.draw(right, abs(image - truth), error, titles[3])
        _mark_truth(cells[0, 0], plane)
        _bar_below(cells[-1, 0], activity)
        _bar_below(cells[-1, 1], error)


def _spreads(cells: np.ndarray, view: SliceView, plane: Plane) -> None:
    """Draw each spread on a scale of its own, and say how far it is from the method's error."""
    for axes, answer in zip(cells, view.answers, strict=True):
        if (spread := answer.image_spread) is not None:
            size = np.linalg.norm(spread[view.body])
            error = np.linalg.norm((answer.image - view.truth)[view.body])
            share = f"{100 * size / error:.0f} % of the error's size" if error else "not the error"
            scale = Scale("standard deviation", "viridis", Normalize(0, usual_top([spread])))
            plane.draw(axes, spread, scale, f"Spread of samples,\n{share}")
            _bar_below(axes, scale)


def _mark_truth(axes: Axes, plane: Plane) -> None:
    plane.draw_ruler(axes)
    if any(min(plane.down) < edge < max(plane.down) for edge in plane.edges):
        axes.set_xlabel(wrapped(ANOTHER_BED, 30), fontsize=8)


def _bar_below(axes: Axes, scale: Scale) -> None:
    scale.draw_bar(axes, cax=axes.inset_axes((0, -0.09, 1, 0.05)), orientation="horizontal")


def _profiles(figure: SubFigure, truth: Axes, view: SliceView, plane: Plane) -> None:
    """Plot the row and the column through the focus, and mark them on the truth."""
    (row, column), pair = view.focus, figure.subplots(1, 2, sharey=True)
    truth.axhline(row + 0.5, color=MARK_COLOUR, linewidth=0.6, linestyle="--")
    truth.axvline(column + 0.5, color=MARK_COLOUR, linewidth=0.6, linestyle="--")
    labels = ["Truth", "Full-angle MLEM", *(wrapped(answer.label, 28) for answer in view.answers)]
    cuts: list[tuple[str, Any, int, tuple[float, float]]] = [
        ("right to left", np.s_[row], column, plane.across),
        ("front to back", np.s_[:, column], row, plane.down),
    ]
    for axes, (direction, cut, centre, limits) in zip(pair, cuts, strict=True):
        pixels = np.arange(int(min(limits)), min(ceil(max(limits)), len(view.truth)))
        x_mm = (pixels - centre) * plane.pixel_mm
        for x in x_mm[view.lesions[cut][pixels]]:
            ends = x - plane.pixel_mm / 2, x + plane.pixel_mm / 2
            axes.axvspan(*ends, color=OUTLINE_COLOUR, alpha=0.1, linewidth=0)
        true, full, *made = (image[cut][pixels] for image in _images(view)[0])
        lines = axes.plot(x_mm, true, color="k", linewidth=1.8)
        lines += axes.plot(x_mm, full, color="0.5", linewidth=1, linestyle="--")
        for values, colour in zip(made, cycle(COLOURS)):
            lines += axes.plot(x_mm, values, color=colour, linewidth=1.1)
        axes.set(title=f"Profile from {direction}", xlabel="mm")
        axes.spines[["top", "right"]].set_visible(False)
    pair[0].set(ylabel=view.units or "activity", ylim=(0, None))
    pair[1].legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5))


def _sinograms(grid: np.ndarray, view: SliceView, answers: list[MethodSlice]) -> None:
    """Draw methods that were given the same data, under those data."""
    given, gap = answers[0].given, ~answers[0].given.mask
    errors = [(answer.sinogram - given.expected) * gap for answer in answers]
    unit = "counts" if view.scenario.counts else "line integral"
    worst = usual_top([e[gap] for e in errors])
    counts = Scale(unit, GREYS, Normalize(0, usual_top([given.expected])))
    difference = Scale("difference in the missing bins", "RdBu_r", Normalize(-worst, worst))
    panels = [
        ("Limited", np.ma.masked_where(gap, given.measured), counts),
        ("True", given.expected, counts),
    ]
    for answer, error in zip(answers, errors, strict=True):
        panels += [(TITLES[answer.track], answer.sinogram, counts)]
        panels += [("Difference from true", error, difference)]
    extent = sinogram_extent(replace(view.scenario.geometry, views=len(gap)))
    for axes, (title, values, scale) in zip(grid.flat, panels, strict=True):
        axes.imshow(values, scale.colours, scale.norm, aspect="auto", extent=extent)
        axes.set(title=title, frame_on=True, box_aspect=1)
    _bar_below(grid[-1, 0], counts)
    _bar_below(grid[-1, 1], difference)
    labels = [data_label(view, answers[0]), *(answer.label for answer in answers)]
    for place, (row, label) in enumerate(zip(grid, labels, strict=True)):
        row[0].set(yticks=[0, 60, 120], ylabel="view, degrees")
        row[0].annotate(
            wrapped(label, 24 if place else 30),
            (0, 0.5),
            (-44, 0),
            xycoords="axes fraction",
            textcoords="offset points",
            rotation=90,
            ha="right",
            va="center",
            multialignment="center",
            weight="bold" if place else "normal",
        )


def data_label(view: SliceView, answer: MethodSlice) -> str:
    """Say how a timed or 3D scenario's data became the sinograms that are drawn."""
    if (binned := view.scenario.binned()) is None:
        return ""
    geometry, binning = binned
    if answer.rebinned:
        how = ["SSRB"] * binning.oblique + ["no timing"] * bool(binning.tof_ps)
        return f"Rebinned to {view.scenario.geometry.views} views: {', '.join(how)}"
    axes = {"tilts": binning.tilts, "time bins": binning.time_bins}
    summed = " and ".join(f"{count} {name}" for name, count in axes.items() if count > 1)
    return f"{geometry.views} views" + f", summed over {summed}" * bool(summed)
