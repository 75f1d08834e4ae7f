"""The command line. Commands import slow libraries only when they run."""

import logging
import warnings
from importlib.metadata import version
from typing import Annotated, Any

import typer

from sinobench.cli import (
    compare,
    data,
    gate,
    leaderboard,
    listing,
    options,
    plugin,
    reconstruct,
    run,
    show,
    sweep,
    train,
)
from sinobench.errors import InputError, MethodError, Unsupported
from sinobench.plugin.registry import BrokenPluginWarning
from sinobench.report.terminal import showing_warnings

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command("list")(listing.listing)
app.command()(show.show)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command()(train.train)
app.command()(reconstruct.reconstruct)
app.add_typer(data.app, name="data")
app.add_typer(gate.app, name="gate")
app.add_typer(plugin.app, name="plugin")
app.add_typer(leaderboard.app, name="leaderboard")


def _print_version(asked: bool) -> None:
    if asked:
        print(version("sinobench"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The benchmark for limited-angle PET."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and a failed method with 1, each with one message."""
    show_other = warnings.showwarning

    def show_warning(message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        if category is BrokenPluginWarning:
            logging.getLogger("sinobench").warning(message)
        else:
            show_other(message, category, *rest, **more)

    always = warnings.catch_warnings(action="always", category=BrokenPluginWarning)
    try:
        with showing_warnings(), always:
            warnings.showwarning = show_warning
            app(arguments, prog_name="sinobench")
    except (InputError, Unsupported, MethodError, OSError) as error:
        options.exit_on([error])
