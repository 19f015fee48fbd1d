"""Where a run stands, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from operator import methodcaller
from statistics import median

from tbdask.errors import counted, some
from tbdask.models.scores import LabelScores
from tbdask.store.folder import OutputFolder
from tbdask.store.stages import STAGES
from tbdask.store.summary import Summary

_NOTABLE_GAP = 0.05
_SCORES = "{model}, {label}: AUC {auc:.2f} ({auc_low:.2f} to {auc_high:.2f}), accuracy {accuracy:.2f}"


def status_lines(folder: OutputFolder) -> Iterator[str]:
    summaries = folder.summaries()
    yield tally(summaries)
    for summary in summaries:
        if summary.message:
            yield f"{summary.status}: {summary.scan}: {summary.message}"
    if waiting := [summary.scan for summary in summaries if summary.status == "waiting"]:
        yield f"waiting: {some(waiting)}"
    for flag, count in Counter(flag for summary in summaries for flag in summary.flags).items():
        yield f"flag on {count}: {flag}"
    yield f"\n{'stage':<12}{'scans':>6}{'median s':>10}{'total s':>10}"
    present = [summary.scan for summary in summaries if summary.status != "missing"]
    for stage in STAGES:
        records = folder.each(methodcaller("read", stage), present)
        if seconds := [record.seconds for record in records if record]:
            yield f"{stage.name:<12}{len(seconds):>6}{median(seconds):>10.2f}{sum(seconds):>10.1f}"
    yield from metric_lines(folder)


def tally(summaries: Iterable[Summary]) -> str:
    counts = Counter(summary.status for summary in summaries)
    return (
        f"{counted(counts.total(), 'scan')}: "
        + ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        + "."
    )


def metric_lines(folder: OutputFolder) -> Iterator[str]:
    if not (predictions := folder.predictions()):
        return
    if predictions.unusual:
        yield f"These scans are unlike the training scans, so their scores mean little: {some(predictions.unusual)}."
    if predictions.evaluation:
        yield f"\n{'Cross-validated' if predictions.out_of_fold else 'Validated'}, with 95% intervals:"
        yield from map(_metric_line, predictions.evaluation.metrics)


def _metric_line(row: LabelScores) -> str:
    """Pooling misleads where prevalence differs between folds, as it can between sites."""
    if row.auc is None or row.auc_low is None:
        return f"{row.model}, {row.label}: no AUC"
    within = row.auc_within_folds
    apart = within is not None and abs(within - row.auc) > _NOTABLE_GAP
    return _SCORES.format_map(dict(row)) + (f"; AUC within folds {within:.2f}" if apart else "")
