"""The results table as LaTeX, Markdown and CSV. Users' text is escaped, so it stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sinobench.analysis.summary import flatten, ranked_record
from sinobench.analysis.table import GROUPS, Row, Table, counted
from sinobench.contract.metric import Metric
from sinobench.report.columns import Column, score_columns, table_notes
from sinobench.report.terminal import plain

SUFFIXES = (".csv", ".tex", ".md")
FORMULA_STARTS = ("=", "+", "-", "@")
TITLES = {
    "psnr": "PSNR",
    "psnr_full": "PSNR to full-angle",
    "ssim": "SSIM",
    "nrmse": "NRMSE",
    "suvmax_bias": "SUVmax bias",
    "suvmax_error": "SUVmax error",
    "suvmean_bias": "SUVmean bias",
    "suvmean_error": "SUVmean error",
    "lesion_response": "Lesion response",
    "detectability": "Detectability",
    "image_bias": "Bias",
    "image_spread": "Spread",
    "time": "Time",
}
LATEX_SIGNS = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "*": "{*}",
}


def export_text(
    tables: Sequence[Table], suffix: str, metrics: Mapping[str, Metric], chosen: Sequence[str] = ()
) -> str:
    """Write tables in the format of a file's suffix.

    LaTeX and Markdown have the columns that `score_columns` gives for `chosen`. CSV has them all.
    """
    if suffix.lower() == ".csv":
        return csv_text(record for table in tables for record in _records(table))
    write = _latex if suffix.lower() == ".tex" else _markdown
    return "\n".join(
        write(table, score_columns(table, table.ranking, metrics, chosen, tested=True))
        for table in tables
    )


def _records(table: Table) -> Iterator[dict[str, Any]]:
    """Yield a record for each method. One that is not ranked has only a note that says why."""
    names = {"scenario": table.scenario, "dataset": table.dataset}
    remarks = {"table_notes": " ".join(table_notes(table))}
    for row in (row for rows in _sections(table).values() for row in rows):
        standing = {"standing": row.status} if row.status else {}
        yield flatten(ranked_record(table, row)) | standing | remarks
    for row in table.rows:
        if row.withheld:
            method = row.run.setup.method
            yield {"method": method, **names, "label": row.label, "note": row.withheld}
    for name in table.missing:
        yield {"method": name, **names, "label": name, "note": "not run"}


def _latex(table: Table, columns: Sequence[Column]) -> str:
    """Typeset a table for the booktabs package."""

    def number(text: str) -> str:
        value, bracket, count = text.partition(" (")
        return f"${value}${bracket}{count}".replace("±", r"\pm ") if text else ""

    def cells(row: Row) -> list[str]:
        label = latex_text(row.label)
        return [
            str(table.ranks.get(row, "")).replace("\N{EN DASH}", "--"),
            rf"\textbf{{{label}}}" if table.leads(row) else label,
            *(number(column.cells.get(row, "")) for column in columns),
            *[latex_text(row.status)] * bool(row.status),
        ]

    head, body = _head(table, columns), []
    for title, rows in _sections(table).items():
        heading = rf"\multicolumn{{{len(head)}}}{{l}}{{\emph{{{title}}}}}"
        body += [r"\midrule", *map(_latex_line, [[heading], *map(cells, rows)])]
    caption = " ".join([f"sinobench {_title(table)}.", *_caption(table)])
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{ll{'r' * (len(head) - 2)}}}",
        r"\toprule",
        *(_latex_line(map(latex_text, line)) for line in zip(*head, strict=True)),
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(table: Table, columns: Sequence[Column]) -> str:
    def cells(row: Row) -> list[str]:
        label = markdown_text(row.label.strip())
        return [
            str(table.ranks.get(row, "")),
            f"**{label}**" if table.leads(row) else label,
            *(column.cells.get(row, "") for column in columns),
            *[markdown_text(row.status)] * bool(row.status),
        ]

    head = [markdown_text(" ".join(filter(None, lines))) for lines in _head(table, columns)]
    body = []
    for title, rows in _sections(table).items():
        body += [["", f"*{title}*", *[""] * (len(head) - 2)], *map(cells, rows)]
    grid, caption = markdown_table(head, body, text_columns=2), " ".join(_caption(table))
    return f"### {markdown_text(_title(table))}\n\n{grid}\n{markdown_text(caption)}\n"


def _sections(table: Table) -> dict[str, list[Row]]:
    found = {title: [r for r in table.ranking if r.group == key] for key, title in GROUPS.items()}
    return {title: rows for title, rows in found.items() if rows}


def _head(table: Table, columns: Sequence[Column]) -> list[tuple[str, str]]:
    """Return the two lines of each column's title."""
    head = [("", "Rank"), ("", "Method")]
    for column in columns:
        facts = ", ".join(filter(None, [column.unit, f"n={column.n}" * bool(column.n)]))
        title = TITLES.get(column.name, column.name) + f" over {column.over}" * bool(column.over)
        head.append((title, f"({facts})") if facts else ("", title))
    return head + [("", "Standing")] * any(row.status for row in table.ranking)


def _title(table: Table) -> str:
    return f"{table.title}, {counted(table.patients, 'patient')}"


def _caption(table: Table) -> Iterator[str]:
    if table.patients > 1:
        yield (
            "Means with 95 % intervals over the n patients to whom a metric applies. Differences "
            "are paired by patient, and p is from a two-sided t test with Holm's correction over "
            "all pairs of methods in a track, or all pairs across the two tracks. Ranks "
            "are by PSNR within a track, and are shared where those tests cannot separate methods. "
            "Bold: no method of its track is shown to be better."
        )
    else:
        yield "One patient allows no intervals and no ranks."
    yield from (note.removesuffix(".") + "." for note in table_notes(table))


def markdown_table(head: list[str], body: Iterable[list[str]], text_columns: int) -> str:
    """Lay out cells that are already Markdown. Columns after the text columns align right."""
    rule = [":--"] * text_columns + ["--:"] * (len(head) - text_columns)
    return "".join(f"| {' | '.join(line)} |\n" for line in [head, rule, *body])


def csv_text(records: Iterable[Mapping[str, Any]], digits: int | None = None) -> str:
    """Write a column for each key. An apostrophe keeps text from being read as a formula."""

    def cell(value: object) -> object:
        if isinstance(value, str | list):
            text = plain(" ".join(value) if isinstance(value, list) else value).plain
            return "'" * text.lstrip().startswith(FORMULA_STARTS) + text
        return f"{value:.{digits}g}" if digits and isinstance(value, float) else value

    records = list(records)
    names = list(dict.fromkeys(name for record in records for name in record))
    lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in records)]
    csv.writer(content := io.StringIO()).writerows(map(cell, line) for line in lines)
    return content.getvalue()


def latex_text(text: str) -> str:
    escaped = _one_line(text).translate(str.maketrans(LATEX_SIGNS))
    return re.sub(r"-(?=-)", "-{}", escaped)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
