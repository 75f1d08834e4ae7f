"""The downloads that `sinobench run --export` has no format for."""

import json
from collections.abc import Collection, Sequence

from sinobench.analysis.summary import ranked_record
from sinobench.board.site.overview import Cell, overview
from sinobench.board.site.tables import SiteTable, marks, marks_key
from sinobench.report.columns import format_estimate
from sinobench.report.export import csv_text, markdown_table, markdown_text

FORMAT = 1


def results_json(tables: Sequence[SiteTable]) -> str:
    """Write each ranked row, and under `absent` why each other method has no score."""
    results = [
        ranked_record(table, row)
        | {"standing": row.standing and str(row.standing), "command": row.entry.command}
        for table in tables
        for row in table.ranking
    ]
    absent = [_place(t) | {"label": k, "note": v} for t in tables for k, v in t.absent.items()]
    content = {"format": FORMAT, "results": results, "absent": absent}
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def studies_csv(tables: Sequence[SiteTable]) -> str:
    records = (
        {"label": row.label, **_place(table), "caveats": ", ".join(table.caveats)}
        | {"standing": row.status, "study": study, "slices": result.slices}
        | {name: value for name, value in result.metrics.items() if name in row.metrics}
        for table in tables
        for row in table.ranking
        for study, result in row.run.results.items()
    )
    return csv_text(records, digits=6)


def headline(tables: Sequence[SiteTable], baseline: str, methods: Collection[str] = ()) -> str:
    """Write the gain and lesion error of some methods, or all, as Markdown."""
    head = ["Method", "Track"]
    for table in tables:
        facts = [table.scenario, f"{table.dataset} ({table.patients})", *table.caveats]
        head.append("<br>".join(map(markdown_text, facts)))
    body = [
        [markdown_text(row.name), row.group, *(_markdown(c, row.name == baseline) for c in cells)]
        for row, cells in overview(tables, baseline).items()
        if not methods or row.run.setup.method in methods
    ]
    warning = (
        f"Scored under protocol {tables[0].protocol}, which does not compare with today's.\n\n"
    )
    legend = (
        f"\nPSNR gain over {markdown_text(baseline)} in dB, with its 95 % interval over the "
        "patients (counted in brackets), and the error of lesions' SUVmean.\nBold: no method of "
        "its track is shown to be better. References see the truth and are not ranked.\n"
        f"{marks_key(row for table in tables for row in table.ranking)}"
    )
    grid = markdown_table(head, body, text_columns=2)
    return warning * (not tables[0].current) + grid + legend.rstrip() + "\n"


def _place(table: SiteTable) -> dict[str, object]:
    return {"scenario": table.scenario, "dataset": table.dataset, "protocol": table.protocol}


def _markdown(cell: Cell, is_baseline: bool) -> str:
    if cell.row is None:
        return cell.reason.partition(":")[0]
    text = "0" if is_baseline else format_estimate(cell.gain, "dB", signed=True)
    text = f"{'**' * cell.leads}{text}{'**' * cell.leads} {marks([cell.row])}".strip()
    lesion = f"<br>{cell.lesion.mean:.1f} %" if cell.lesion else ""
    return text + lesion + "<br>rebinned" * cell.row.rebinned
