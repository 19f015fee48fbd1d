"""The roles of a label table's columns. Faults leave out the file's name, which `read_labels` adds."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from tbdask.errors import UsageError, some
from tbdask.inputs.headings import PATIENT, TIMEPOINT, is_heading, is_key_heading
from tbdask.inputs.labels.classes import holds_classes, holds_numbers, to_classes
from tbdask.inputs.spelling import heading_key

_IMAGECLEF_TARGET = re.compile(
    r"svrseverity|(ctr)?((left|right)lungaffected|lungcapacitydecrease|calcification|(pleurisy|caverns)(left|right)?)"
)
_IMAGECLEF_CLINICAL = re.compile(r"md[_ .-]", re.IGNORECASE)
_LIKELY_CLINICAL = re.compile(
    r"age(group|years)?|sex|gender|bmi|weight|height|hiv(status)?|diabetes|smok\w+|alcohol\w*"
)
_FREE_TEXT = re.compile(r"(note|comment|remark)s?")  # a few filled cells would pass for classes
_SEVERITY_SCORE = "mdseverity"  # SVR_Severity is this score, thresholded


class Roles(NamedTuple):
    targets: list[str]
    clinical: list[str]


def patient_column(table: pd.DataFrame, group: str | None) -> str | None:
    name = group or next((heading for heading in table.columns if is_heading(PATIENT, heading)), None)
    return find_column(table, name, "--group") if name else None


def site_column(table: pd.DataFrame, site: str, key: str, chosen: Sequence[str]) -> str:
    """`key` names the rows, and `chosen` are the targets and clinical columns."""
    heading = find_column(table, site, "--site")
    if heading == key or is_key_heading(heading):
        raise UsageError(f"column '{heading}' names scans or patients. Give --site a column of hospitals or scanners.")
    if _is_score(heading) or heading_key(heading) in map(heading_key, chosen):
        raise UsageError(f"column '{heading}' cannot be the site, and also a target or a clinical column. Choose one.")
    return heading


def assign_roles(
    table: pd.DataFrame, targets: Sequence[str] | None, clinical: Sequence[str] | None, keys: Sequence[str | None]
) -> Roles:
    """The columns that were asked for, or else those whose role is beyond doubt. `keys` are taken already."""
    others = [heading for heading in table.columns if heading and heading not in keys and not _identifies(heading)]
    known = [heading for heading in others if _IMAGECLEF_CLINICAL.match(heading) and not _is_score(heading)]
    inputs = _chosen(table, clinical, "--clinical", keys) if clinical else known
    outputs = _chosen(table, targets or _evident_targets(table, others, inputs, bool(clinical)), "--targets", keys)
    if clinical and (both := [heading for heading in inputs if heading in outputs]):
        raise UsageError(f"{some(both)} cannot be both predicted and an input. Take it out of --targets or --clinical.")
    return Roles(outputs, [find_column(table, name, "--clinical") for name in inputs if name not in outputs])


def _chosen(table: pd.DataFrame, names: Sequence[str], option: str, keys: Sequence[str | None]) -> list[str]:
    chosen = [find_column(table, name, option) for name in names]
    for heading in chosen:
        if _is_score(heading):
            raise UsageError(f"{heading} is never used. Its classes, HIGH (1 to 3) and LOW, belong in SVR_Severity.")
        if heading in keys or heading == "scan":
            raise UsageError(f"column '{heading}' names scans or patients. Choose other columns with {option}.")
    return list(dict.fromkeys(chosen))


def _is_score(heading: str) -> bool:
    """Also `md_Severity (1-5)`, and the `md_Severity.1` of a repeated column."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold()).startswith(_SEVERITY_SCORE)


def _identifies(heading: str) -> bool:
    return is_key_heading(heading) or is_heading(TIMEPOINT, heading)


def _evident_targets(table: pd.DataFrame, others: Sequence[str], clinical: Sequence[str], settled: bool) -> list[str]:
    """If `clinical` is `settled`, the suggestion adds nothing to it."""
    candidates = [
        name for name in others if name not in clinical and not _IMAGECLEF_CLINICAL.match(name) and not _is_score(name)
    ]
    if not candidates:
        raise UsageError(f"there is no target among the columns ({_listed(table)}). Add a column of classes.")
    if len(others) == 1 or all(is_heading(_IMAGECLEF_TARGET, heading) for heading in candidates):
        return candidates
    targets, likely = _likely_roles(table, candidates)
    options = {"--targets": targets, "--clinical": clinical if settled else [*clinical, *likely]}
    suggestion = " ".join(f"{option} {_as_argument(headings)}" for option, headings in options.items() if headings)
    raise UsageError(f"say which of the columns ({_listed(table)}) to predict. For example: {suggestion}")


def _likely_roles(table: pd.DataFrame, candidates: Sequence[str]) -> Roles:
    """Classes are targets; measurements and facts about the person are clinical; free text is neither."""
    columns = {name: to_classes(table[find_column(table, name, "--targets")]) for name in candidates}
    varied = {
        name: column for name, column in columns.items() if column.nunique() > 1 and not is_heading(_FREE_TEXT, name)
    }
    if not (usable := [name for name, column in varied.items() if holds_classes(column)]):
        raise UsageError(
            f"there is no usable target: none of {some(candidates)} holds a few classes. Add a column that does."
        )
    targets = [name for name in usable if not is_heading(_LIKELY_CLINICAL, name)] or usable
    return Roles(
        targets, [name for name in varied if name not in targets and (name in usable or holds_numbers(varied[name]))]
    )


def _as_argument(headings: Sequence[str]) -> str:
    return shlex.quote(",".join(heading.replace(",", "") for heading in headings))


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    wanted = heading_key(name)
    found: list[str] = [heading for heading in table.columns.tolist() if heading and heading_key(heading) == wanted]
    if not found:
        raise UsageError(f"there is no column '{name}'. Give {option} one of: {_listed(table)}.")
    if len(found) > 1:
        raise UsageError(f"{len(found)} columns are named '{name}'. Rename or remove all but one.")
    return found[0]


def _listed(table: pd.DataFrame) -> str:
    return ", ".join(filter(None, table.columns))
