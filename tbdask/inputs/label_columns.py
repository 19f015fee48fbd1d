"""The roles of a label table's columns. Faults leave out the file's name, which `read_labels` adds."""

import re
import shlex
from collections.abc import Sequence

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.headings import PATIENT, TIMEPOINT, is_heading
from tbdask.inputs.label_classes import holds_classes, to_classes
from tbdask.inputs.label_ids import match_scans
from tbdask.inputs.spelling import heading_key

_SCAN = re.compile(r"(scan|file|image|ct|series|study|case)(id|name|path|file)|scan|file|image|id|name|path")
_IMAGECLEF_TARGET = re.compile(
    r"svrseverity|(ctr)?((left|right)lungaffected|lungcapacitydecrease|calcification|(pleurisy|caverns)(left|right)?)"
)
_CLINICAL = re.compile(r"md[_ .-]", re.IGNORECASE)
_SEVERITY_SCORE = "mdseverity"  # SVR_Severity is this score, thresholded


def is_key_heading(heading: str) -> bool:
    return is_heading(_SCAN, heading) or is_heading(PATIENT, heading)


def id_position(table: pd.DataFrame, scans: Sequence[str]) -> int:
    """The position of the column that names the scans."""
    return max(range(table.shape[1]), key=lambda position: _merit_as_ids(table.iloc[:, position], scans))


def _merit_as_ids(cells: pd.Series, scans: Sequence[str]) -> tuple[int, ...]:
    """Where scans are named by numbers, row numbers, patients and labels match some of them too."""
    matches = match_scans(cells, scans)
    counts_rows = list(cells) in ([str(n + start) for n in range(len(cells))] for start in (0, 1))
    return (
        not matches.empty,
        is_heading(_SCAN, cells.name),
        cells.nunique() > len(cells) / 2 and not counts_rows,
        matches["scan"][matches["exact"]].nunique(),
        matches["scan"].nunique(),
    )


def patient_column(table: pd.DataFrame, group: str | None) -> str | None:
    name = group or next((heading for heading in table.columns if is_heading(PATIENT, heading)), None)
    return _find(table, name, "--group") if name else None


def target_columns(table: pd.DataFrame, targets: Sequence[str] | None, keys: Sequence[str | None]) -> list[str]:
    """The columns that were asked for, or else those whose role is beyond doubt. `keys` name scans and patients."""
    others = [heading for heading in table.columns if heading and heading not in keys and not _is_visit(heading)]
    chosen = [_find(table, name, "--targets") for name in targets or _evident_targets(table, others)]
    for heading in chosen:
        if heading_key(heading) == _SEVERITY_SCORE:
            raise UsageError(f"{heading} is never used. Its classes, HIGH (1 to 3) and LOW, belong in SVR_Severity.")
        if heading in keys or heading == "scan":
            raise UsageError(f"column '{heading}' names scans or patients. Choose other columns with --targets.")
    return list(dict.fromkeys(chosen))


def _is_visit(heading: str) -> bool:
    return is_heading(PATIENT, heading) or is_heading(TIMEPOINT, heading)


def _evident_targets(table: pd.DataFrame, others: Sequence[str]) -> list[str]:
    candidates = [name for name in others if not _CLINICAL.match(name) and heading_key(name) != _SEVERITY_SCORE]
    if not candidates:
        raise UsageError(f"there is no target among the columns ({_listed(table)}). Add a column of classes.")
    if len(others) == 1 or all(is_heading(_IMAGECLEF_TARGET, heading) for heading in candidates):
        return candidates
    classes = {heading: to_classes(table[_find(table, heading, "--targets")]) for heading in candidates}
    usable = [heading for heading, column in classes.items() if column.nunique() > 1 and holds_classes(column)]
    if not usable:
        raise UsageError(
            f"there is no usable target: none of {some(candidates)} holds a few classes. Add a column that does."
        )
    raise UsageError(
        f"say which of the columns ({_listed(table)}) to predict. "
        f"These hold classes: --targets {shlex.quote(','.join(usable))}"
    )


def _find(table: pd.DataFrame, name: str, option: str) -> str:
    found: list[str] = [heading for heading in table.columns if heading and heading_key(heading) == heading_key(name)]
    if not found:
        raise UsageError(f"there is no column '{name}'. Give {option} one of: {_listed(table)}.")
    if len(found) > 1:
        raise UsageError(f"{len(found)} columns are named '{name}'. Rename or remove all but one.")
    return found[0]


def _listed(table: pd.DataFrame) -> str:
    return ", ".join(filter(None, table.columns))
