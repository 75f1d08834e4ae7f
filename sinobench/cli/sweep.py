"""`sinobench sweep`."""

import json
from math import inf
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sinobench.api.request import Request, with_keywords
from sinobench.cli import options
from sinobench.errors import InputError
from sinobench.plugin.options import parse_options
from sinobench.report.outputs import FIGURES, output_file
from sinobench.report.terminal import say
from sinobench.runs.store import slug

Vary = Annotated[
    list[str] | None,
    Option(metavar="KEY=A,B,...", help="A scenario's setting or a method's option. Once or twice."),
]
Points = Annotated[
    list[str] | None,
    Option(metavar="KEY=A,KEY=B,...", help="One point, in place of every combination. Repeatable."),
]
Against = Annotated[
    str | None,
    Option(
        metavar="KEY=A,...", help="The point to subtract. By default the scenario, or the first."
    ),
]
Metric = Annotated[str, Option(metavar="NAME", help="What to print and plot. The CSV has all.")]
Versus = Annotated[
    str | None, Option(metavar="NAME", help="Plot --metric against this other metric.")
]
Csv = Annotated[Path | None, Option(metavar="FILE.csv", help="By default, beside the results.")]
Plot = Annotated[Path | None, Option(metavar="FILE.png", help="By default, beside the results.")]


@with_keywords(options.REQUEST)
def sweep(
    method: options.Methods,
    vary: Vary = None,
    point: Points = None,
    against: Against = None,
    scenario: options.OneScenario = None,
    metric: Metric = "psnr",
    versus: Versus = None,
    csv: Csv = None,
    plot: Plot = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Score methods as settings vary, with paired differences. Stored results are reused."""
    from sinobench.api.sweeps import plot_metrics, run_sweep
    from sinobench.report.sweep import Curves, print_sweep, write_csv

    request, out = Request(method, scenario, **keywords), keywords["out"]
    plot = plot and output_file(plot, FIGURES)
    csv = csv and output_file(csv, [".csv"], request.data_path)
    names = [metric, *([versus] if versus else [])]
    listed = [parse_options(text, text) for text in point or ()]
    chosen = None if against is None else parse_options(against, against)
    with options.scoring():
        found, errors = run_sweep(request, _settings(vary or []), listed, chosen, names)

    rows, metrics = list(found.rows()), [request.registry.metrics[name] for name in names]
    if as_json:  # JSON has no infinity
        texts = [{k: "inf" if v == inf else v for k, v in row.items()} for row in rows]
        print(json.dumps(texts, indent=2))
    else:
        print_sweep([Curves.of(found, each) for each in metrics])
    if rows:
        stem = "-".join(map(slug, ["sweep", rows[0]["dataset"], found.base.name, *found.keys]))
        write_csv(found, csv := csv or out / f"{stem}.csv")
        say(f"Wrote {csv}")
        if any(row["metrics"] for row in rows):
            plot = plot or out / f"{stem}-{'-'.join(map(slug, names))}.png"
            try:
                plot_metrics(found, metrics, plot)
                say(f"Wrote {plot}")
            except InputError as error:
                errors.append(error)
    options.exit_on(errors)


def _settings(texts: list[str]) -> dict[str, list[str]]:
    settings = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not (key and values):
            raise InputError(f"--vary '{text}' is not of the form KEY=A,B,...")
        if key in settings:
            raise InputError(f"--vary names {key} twice; give all its values in one list")
        settings[key] = values.split(",")
    return settings
