"""What `sinobench compare` prints."""

from collections.abc import Sequence

from sinobench.analysis.comparison import Comparison
from sinobench.analysis.statistics import Estimate
from sinobench.analysis.table import counted
from sinobench.contract.metric import Metric
from sinobench.report.columns import format_estimate
from sinobench.report.terminal import output, plain


def print_comparison(found: Comparison, metric: Metric, commands: Sequence[str]) -> None:
    """Print a comparison. The `commands` that show its worst cases are not wrapped."""

    def line(text: str = "", style: str = "") -> None:
        output.print(plain(text, style), soft_wrap=True)

    def number(value: float, signed: bool = False) -> str:
        text = format_estimate(Estimate(value, None, None), metric.unit, signed)
        return f"{text} {metric.unit}".strip()

    best = metric.best if isinstance(metric.best, str) else f"closer to {metric.best:g}"
    where = f"{found.scenario} on {found.dataset}, {counted(found.patients, 'patient')}"
    line(f"{where}: {metric.name} ({best} is better)", "bold")
    for letter, score, method in [("A", found.mean_a, found.a), ("B", found.mean_b, found.b)]:
        note = " (rebinned)" * (method in found.rebinned)
        line(f"  {letter}      {number(score)}  {method}{note}")

    mean, low, high = found.difference.mean, found.difference.low, found.difference.high
    interval = "one patient gives no interval"
    if low is not None and high is not None:
        interval = f"95 % interval {number(low, True)} to {number(high, True)}"
        interval += ", which includes zero" * (low <= 0 <= high)
    line(f"  A - B  {number(mean, True)}; {interval}")
    share = f"{found.won} of {counted(found.patients, 'patient')} ({100 * found.share_won:.0f} %)"
    line(f"  A wins {share}" + f" and ties {found.tied}" * (found.tied > 0))
    for method, patients in found.trained_on.items():
        line(f"{method} was trained on {counted(len(patients), 'patient')} scored here", "yellow")

    line("\nWhere A does worst against B:", "bold")
    for case, command in zip(found.worst, commands, strict=True):
        line(
            f"  # {case.study}: {metric.name} {number(case.difference, True)}; "
            f"PSNR of slice {case.slice} {case.psnr_difference:+z.2f} dB",
            "dim",
        )
        line(f"  {command}")
    line()
