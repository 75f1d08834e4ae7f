"""`sinobench compare`."""

import json
import shlex
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

from sinobench.analysis.comparison import Comparison
from sinobench.api.request import Request, with_keywords
from sinobench.cli import options
from sinobench.report.comparison import print_comparison
from sinobench.runs.store import slug


@with_keywords(options.REQUEST)
def compare(
    a: Annotated[str, Argument(help="A method, as NAME[:KEY=VALUE,...].")],
    b: Annotated[str, Argument(help="The method to measure it against.")],
    scenario: options.Scenarios = None,
    metric: Annotated[str, Option(metavar="NAME", help="The metric to compare.")] = "psnr",
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Compare two methods patient by patient. Stored results are reused."""
    request = Request([a, b], scenario or None, **keywords)
    with options.scoring():
        as_typed = {request.plan(s).scenarios[0].name: s for s in scenario or () if s != "all"}
        comparisons, errors = request.compare(metric)

    rows = list(map(asdict, comparisons))
    for found, row in zip(comparisons, rows, strict=True):
        typed = as_typed.get(found.scenario, found.scenario) if scenario else None
        for case in row["worst"]:
            case["command"] = _show_command(found, typed, keywords, case)
        if not as_json:
            commands = [case["command"] for case in row["worst"]]
            print_comparison(found, request.registry.metrics[metric], commands)
    if as_json:
        print(json.dumps(rows, indent=2))
    options.exit_on(errors)


def _show_command(
    found: Comparison, scenario: str | None, keywords: dict[str, Any], case: dict[str, Any]
) -> str:
    """Return the `show` command that draws a case, quoted for a POSIX shell."""
    selection = ("data", "split", "slices", "draws", "seed")
    pairs = [
        *(("method", method) for method in (found.a, found.b)),
        *(("plugin", file) for file in keywords["plugin"] or ()),
        *([("scenario", scenario)] if scenario else []),
        *((key, keywords[key]) for key in selection if keywords[key] != getattr(Request, key)),
        ("patient", case["study"]),
        ("slice", case["slice"]),
        *([("draw", case["draw"])] if case["draw"] > 1 else []),
        ("out", f"{slug(found.scenario)}-{slug(case['study'])}-{case['slice']}.png"),
    ]
    return "sinobench show " + " ".join(f"--{key} {shlex.quote(str(v))}" for key, v in pairs)
