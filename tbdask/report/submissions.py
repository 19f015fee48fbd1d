"""ImageCLEF's submission files: no header, and a line per test scan with its id and probabilities."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tbdask.errors import UsageError, some
from tbdask.inputs.labels.sides import mirrored
from tbdask.inputs.spelling import heading_key

FORMATS = {
    "imageclef-2019-svr": ("SVR_Severity",),
    # This is not the label table's order.
    "imageclef-2019-ctr": (
        "CTR_LeftLungAffected", "CTR_RightLungAffected", "CTR_Calcification", "CTR_Caverns", "CTR_Pleurisy",
        "CTR_LungCapacityDecrease",
    ),
    "imageclef-2020-ctr": (
        "LeftLungAffected", "RightLungAffected", "CavernsLeft", "CavernsRight", "PleurisyLeft", "PleurisyRight",
    ),
}  # fmt: skip


class Scores(NamedTuple):
    by_scan: Mapping[str, Mapping[str, float | None]]
    sides_swapped: bool = False
    """Whether the labels were trained under the other side's name, which a submission must undo."""


def submission(name: str, scores: Scores) -> str:
    """The file's text, which has passed `validate`."""
    labels = [mirrored(label) if scores.sides_swapped else label for label in FORMATS[name]]
    columns = matching_columns(name, labels, list(next(iter(scores.by_scan.values()))))
    lines = ([scan, *(_number(row[column]) for column in columns)] for scan, row in scores.by_scan.items())
    text = "".join(",".join(fields) + "\n" for fields in lines)
    validate(name, text, scores.by_scan)
    return text


def validate(name: str, text: str, scans: Collection[str]) -> None:
    """Raises UsageError unless each of `scans` has one line, with the format's fields, all from 0 to 1."""
    rows = [line.split(",") for line in text.splitlines()]
    times, fields = Counter(row[0] for row in rows), 1 + len(FORMATS[name])
    faults = {
        f"lines without {fields} fields (an id may hold no comma)": [row[0] for row in rows if len(row) != fields],
        "ids that are missing": [scan for scan in scans if not times[scan]],
        "ids that are repeated": [scan for scan, count in times.items() if count > 1],
        "ids that are not test scans": [scan for scan in times if scan not in scans],
        "values that are no number from 0 to 1": [row[0] for row in rows if not all(map(_is_probability, row[1:]))],
    }
    for fault, where in faults.items():
        if where:
            raise UsageError(f"The submission for {name} would have {fault}: {some(where)}.")


def matching_columns(name: str, labels: Iterable[str], predicted: Collection[str]) -> list[str]:
    found = {label: [column for column in predicted if _key(column) == _key(label)] for label in labels}
    if unclear := [label for label, columns in found.items() if len(columns) != 1]:
        raise UsageError(
            f"{name} needs one prediction of two classes for each of: {', '.join(unclear)}. "
            f"There are predictions for: {', '.join(predicted)}. Train on that year's label table; "
            "the run says why if it skips a label."
        )
    return [column for (column,) in found.values()]


def _key(label: str) -> str:
    return heading_key(label).removeprefix("ctr").removeprefix("svr")


def _number(probability: float | None) -> str:
    """Enough decimals to keep the ranking, on which the AUC rests."""
    return "" if probability is None else f"{probability:.10f}"


def _is_probability(text: str) -> bool:
    try:
        return 0 <= float(text) <= 1
    except ValueError:
        return False
