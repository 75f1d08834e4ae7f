"""The results table in the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len
from rich.text import Text

from sinobench.analysis.table import GROUPS, RANKED_BY, Row, Table, counted
from sinobench.contract.metric import Metric
from sinobench.report.columns import ALL, OWN_N, Column, score_columns, table_notes
from sinobench.report.terminal import output, plain

WIDTH = 80  # characters, in the default table
GAP = 2  # spaces between columns
LEAST_LABEL = 16  # longer labels are folded before the columns are split
UNRANKED = "Not ranked"


def print_table(table: Table, metrics: Mapping[str, Metric], chosen: Sequence[str] = ()) -> None:
    """Print a table by track, the highest PSNR first. `chosen` is as in `score_columns`."""
    rows = [*table.ranking, *(row for row in table.rows if row.withheld and not row.unscored)]
    facts = [counted(table.patients, "patient"), *(counted(r.slices, "slice") for r in rows[:1])]
    if (draws := table.run.setup.sampling.draws) > 1:
        facts.append(counted(draws, "draw"))
    output.print(plain(f"{table.scenario} on {table.dataset}: {', '.join(facts)}", "bold"))

    legend = []
    if rows:
        columns = score_columns(table, rows, metrics, chosen)
        if not chosen:
            columns = _fitting(table, rows, columns)
        output.print("", *_lines(table, rows, columns, chosen), sep="\n", soft_wrap=True)
        legend = list(_legend(table, rows, columns, chosen))
    for texts, style in [(legend, "dim"), (table_notes(table), "yellow")]:
        for text in texts:
            for line in _folded(plain(text), min(output.width, WIDTH)):
                output.print(Text(line, style), soft_wrap=True)
    output.print()


def grid_lines(
    corner: str,
    labels: Sequence[Text],
    columns: Sequence[tuple[str, Sequence[str]]],
    width: int,
    leads: Sequence[str] = (),
    headings: Mapping[int, str] | None = None,
) -> Iterator[Text]:
    """Lay out a grid. Columns that do not fit go in a further one, so that no number is cut.

    Args:
        corner: The title of the labels.
        labels: Each row's. Its style is the row's.
        columns: Each one's title, which may have several lines, and its cells.
        width: The most characters in a line.
        leads: What goes before the corner, and then before each label.
        headings: A line to put above some rows, by their index.
    """
    lead_width = max((len(lead) + GAP for lead in leads), default=0)
    leads = [lead.ljust(lead_width) for lead in leads or [""] * (len(labels) + 1)]
    widest = max(_width(label.plain) for label in [plain(corner), *labels])
    parts: list[list[tuple[str, Sequence[str]]]] = [[]]
    for column in columns:
        needed = lead_width + min(widest, LEAST_LABEL) + sum(map(_span, [*parts[-1], column]))
        if parts[-1] and needed > width:
            parts.append([])
        parts[-1].append(column)

    for part in parts:
        spans = list(map(_span, part))
        label_width = min(widest, max(width - lead_width - sum(spans), LEAST_LABEL))
        titles = [plain(title).plain.split("\n") for title, _ in part]
        head = [_folded(plain(corner), label_width), *titles]
        depth = max(map(len, head))
        head = [[""] * (depth - len(lines)) + lines for lines in head]
        for index, (name, *cells) in enumerate(zip(*head, strict=True), start=1 - depth):
            lead = " " * lead_width if index else leads[0]
            yield _line(lead, name, label_width, cells, spans, "bold")
        yield Text("─" * (lead_width + label_width + sum(spans)))
        for index, label in enumerate(labels):
            if headings and index in headings:
                yield plain(headings[index], "italic")
            first, *rest = _folded(label, label_width)
            cells = [column[index] for _, column in part]
            yield _line(leads[index + 1], first, label_width, cells, spans, str(label.style))
            yield from (Text(" " * lead_width + line, label.style) for line in rest)
        yield Text()


def _lines(
    table: Table, rows: Sequence[Row], columns: Sequence[Column], chosen: Sequence[str]
) -> Iterator[Text]:
    titles = [*GROUPS.values(), UNRANKED]
    section = {row: UNRANKED if row.withheld else GROUPS[row.group] for row in rows}
    rows = sorted(rows, key=lambda row: titles.index(section[row]))
    headings = {list(map(section.get, rows)).index(title): title for title in section.values()}
    styles = ("bold" if _marked(table, r) else "dim" * (r.role == "reference") for r in rows)
    labels = list(map(plain, (row.label for row in rows), styles, strict=True))
    cells = [_cells(table, rows, column) for column in columns]
    width = output.width if chosen else min(output.width, WIDTH)
    return grid_lines("method", labels, cells, width, _ranks(table, rows), headings)


def _fitting(table: Table, rows: Sequence[Row], columns: Sequence[Column]) -> list[Column]:
    """Keep PSNR, and as many other columns as fit. SSIM goes first, and then the time."""
    label_width = min(max(_width(row.label) for row in rows), LEAST_LABEL)
    room = min(output.width, WIDTH) - max(map(len, _ranks(table, rows))) - GAP - label_width
    kept = []
    for column in sorted(columns, key=lambda column: column.name == "ssim"):
        span = _span(_cells(table, rows, column))
        if column.name == RANKED_BY or span <= room:
            kept.append(column)
            room -= span
    return [column for column in columns if column in kept]


def _legend(
    table: Table, rows: Sequence[Row], columns: Sequence[Column], chosen: Sequence[str]
) -> Iterator[str]:
    if table.patients > 1:
        yield "* No method of its track is shown to have a higher PSNR. ± is the 95 % interval."
    else:
        yield "* The highest PSNR of its track. One patient allows no intervals and no ranks."
    shown = {column.name for column in columns}
    found = dict.fromkeys(name for row in rows for name in row.metrics)
    if any(v.n != table.patients for r in rows for name, v in r.metrics.items() if name in shown):
        yield OWN_N
    if absent := [name for name in chosen if name not in found and name != ALL]:
        yield f"No score here for {', '.join(absent)}."
    if not chosen and (others := [name for name in found if name not in shown]):
        yield f"With --metric NAME or --metric all: {', '.join(others)}."


def _marked(table: Table, row: Row) -> bool:
    return table.leads(row) or table.leader(row) is row


def _ranks(table: Table, rows: Sequence[Row]) -> list[str]:
    marks = [f"{'*' if _marked(table, row) else ' '}{table.ranks.get(row, '')}" for row in rows]
    return ["rank" * bool(table.ranks), *marks]


def _cells(table: Table, rows: Sequence[Row], column: Column) -> tuple[str, list[str]]:
    """Return a column's title, and a cell for each row."""
    own_n = f"n={column.n}" * (column.n not in (None, table.patients))
    unit = ", ".join(filter(None, [column.unit, own_n]))
    name = column.name.replace("_", "_\n", len(column.name) >= len("lesion_response"))
    lines = [f"{column.name} over", column.over, own_n] if column.over else [name, unit]
    return "\n".join(filter(None, lines)), [column.cells.get(row, "") for row in rows]


def _span(column: tuple[str, Sequence[str]]) -> int:
    return GAP + max(map(_width, [column[0], *column[1]]))


def _width(text: str) -> int:
    return max(map(cell_len, plain(text).plain.split("\n")))


def _folded(label: Text, width: int) -> list[str]:
    if _width(label.plain.partition(" ")[0]) > width:  # a method's options go on the next line
        label = Text(label.plain.replace(":", ":\n", 1))
    return [line.plain.rstrip() for line in label.wrap(output, width, overflow="fold")]


def _line(
    lead: str, label: str, label_width: int, cells: Sequence[str], spans: Sequence[int], style: str
) -> Text:
    right = (" " * (span - cell_len(cell)) + cell for cell, span in zip(cells, spans, strict=True))
    left = lead + label + " " * (label_width - cell_len(label))
    return Text((left + "".join(right)).rstrip(), style)
