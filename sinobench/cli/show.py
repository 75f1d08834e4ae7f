"""`sinobench show`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sinobench.api.request import Request, with_keywords
from sinobench.api.show import SHARED, draw_request
from sinobench.cli import options
from sinobench.errors import InputError
from sinobench.report.terminal import say

Patient = Annotated[str | None, Option(metavar="ID", help="A patient or study; else the first.")]
Slice = Annotated[
    int | None,
    Option(
        "--slice", min=0, metavar="N", help="From 0 at the feet; else the one with most lesion."
    ),
]
Picture = Annotated[Path, Option("--out", metavar="FILE.png", help="A .png, .pdf or .svg file.")]
Window = Annotated[
    str | None, Option(metavar="[LOW,]HIGH", help="The activities that are white and black.")
]
Zoom = Annotated[float, Option(metavar="FACTOR", help="Magnify about the largest lesion.")]
Profile = Annotated[bool, Option("--profile", help="Plot profiles through that lesion.")]
Outlines = Annotated[bool, Option("--outlines", help="Outline the lesions.")]
ImagesOnly = Annotated[bool, Option("--images-only", help="Leave out sinograms and errors.")]
Spread = Annotated[
    bool, Option("--spread", help="Add the spread of a method's samples, which is not its error.")
]


@with_keywords({name: options.REQUEST[name] for name in ("data", *SHARED)})
def show(
    method: Annotated[list[str] | None, options.METHODS] = None,
    scenario: options.OneScenario = None,
    patient: Patient = None,
    index: Slice = None,
    out: Picture = Path("show.png"),
    window: Window = None,
    zoom: Zoom = 1,
    profile: Profile = False,
    outlines: Outlines = False,
    images_only: ImagesOnly = False,
    spread: Spread = False,
    draw: Annotated[int, Option(min=1, metavar="N", help="Which of the --draws to show.")] = 1,
    **keywords: Any,
) -> None:
    """Draw what methods make of one slice. With no method, draw the scenario's scanner."""
    request = Request(list(dict.fromkeys(method or ())), scenario, **keywords)
    flags = {"profile": profile, "outlines": outlines, "images_only": images_only, "spread": spread}
    ends = None if window is None else _window(window)
    file, errors = draw_request(request, out, patient, index, draw, window=ends, zoom=zoom, **flags)
    if file:
        say(f"Wrote {file}")
    options.exit_on(errors)


def _window(text: str) -> tuple[float, ...]:
    try:
        ends = tuple(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"--window '{text}' is not of the form HIGH or LOW,HIGH") from None
    return (0, *ends) if len(ends) == 1 else ends
