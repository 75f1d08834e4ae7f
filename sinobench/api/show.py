"""Drawing a slice or a scanner, as `sinobench show` does."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sinobench.api.request import KEYWORDS, Request, raise_first, with_keywords
from sinobench.contract.dataset import Dataset
from sinobench.errors import InputError, Unsupported
from sinobench.plugin.registry import Methods
from sinobench.report.outputs import FIGURES, output_file
from sinobench.runs.records import whole_number
from sinobench.scanners.scenario import Scenario

SHARED = ("split", "slices", "draws", "seed", "device", "plugin")


@with_keywords({name: KEYWORDS[name] for name in SHARED})
def show(
    method: Methods = (),
    scenario: str | Path | Scenario | None = None,
    data: str | Path | Dataset = "phantoms",
    *,
    out: str | Path = "show.png",
    patient: str | None = None,
    slice: int | None = None,
    draw: int = 1,
    window: Sequence[float] | None = None,
    zoom: float = 1,
    profile: bool = False,
    outlines: bool = False,
    images_only: bool = False,
    spread: bool = False,
    **keywords: Any,
) -> Path:
    """Draw what methods make of one slice or, with no method, the scanner. Return the file.

    Other arguments are as in `run`, and select the same measurement. If a method fails, the others
    are drawn before the error is raised.

    Args:
        out: A .png, .pdf or .svg file.
        patient: A patient or a study. By default the first.
        slice: Counted from 0 at the feet. By default the one with the most lesion.
        draw: Which of the `draws`, counted from 1.
        window: The activities that are white and black. By default no lesion saturates.
        zoom: Magnify this many times about the largest lesion, or else the hottest pixel.
        profile: Plot the row and the column through that lesion's hottest pixel.
        outlines: Outline the lesions.
        images_only: Leave out the sinograms and the errors.
        spread: Add the standard deviation of a method's samples. It is no estimate of the error.
    """
    display = {"window": window, "zoom": zoom, "profile": profile, "outlines": outlines}
    display |= {"images_only": images_only, "spread": spread}
    request = Request(method, scenario, data, **keywords)
    file, errors = draw_request(request, out, patient, slice, draw, **display)
    raise_first(errors)
    assert file is not None
    return file


def draw_request(
    request: Request,
    out: str | Path,
    patient: str | None,
    index: int | None,
    draw: int,
    **options: Any,
) -> tuple[Path | None, list[Exception]]:
    """Return the file, if any was drawn, and the errors. `options` are the fields of `Display`."""
    file = output_file(out, FIGURES)

    from sinobench.report.slice_panels import Display

    display, log = Display(**options), logging.getLogger("sinobench")
    scenarios = request.registry.scenarios_named(request.scenario or "gap60")
    if len(scenarios) > 1:
        raise InputError("show draws one scenario")
    if not request.method:
        from sinobench.report.scanner_figure import draw_scanner

        if (request.data, patient, index, display) != ("phantoms", None, None, Display()):
            raise InputError("to see a slice, name a --method; without one, show draws the scanner")
        draw_scanner(scenarios[0], file)
        return file, []

    from sinobench.report.slice_figure import draw_slice
    from sinobench.runs.scoring import load_subject
    from sinobench.runs.slice_view import find_study, view_slice
    from sinobench.tomography.products import resolve_device

    plan, seed, draws = request.plan(), request.seed, request.draws
    scenario = plan.scenarios[0]
    index = None if index is None else whole_number("slice", index, 0)
    draw, study = whole_number("draw", draw), find_study(plan.data, patient, plan.split)
    device = resolve_device(request.device)
    subject = load_subject(plan.data, study, scenario, request.slices, device)
    view = view_slice(subject, scenario, plan.choices, index, seed, draw, draws, display.spread)
    if not view.answers:
        return None, [*view.failures]
    if display.outlines and not view.lesions.any():
        log.warning("slice %d of %s has no marked lesion to outline", view.index, study)
    if display.spread and all(answer.image_spread is None for answer in view.answers):
        log.warning("no method gave several samples here, so there is no spread to draw")
    for declined in (each for each in view.failures if isinstance(each, Unsupported)):
        log.warning("%s", declined)
    which = f", draw {draw} of {draws}" * (draws > 1) + f", seed {seed}" * (seed > 0)
    title = f"{scenario.name} on {plan.data.name}: {study}, slice {view.index}{which}"
    draw_slice(view, title, file, display)
    return file, [each for each in view.failures if not isinstance(each, Unsupported)]
