"""Keys under which the ways that people and spreadsheets write one thing are equal."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_MISSING = {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "?", ".", "-", "–", "—", "unknown", "missing"}
_EXCEL_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")


@functools.cache
def heading_key(heading: str) -> str:
    """`Patient ID`, `patient_id` and `PatientID` are one heading."""
    return re.sub(r"[\s_.,#-]", "", heading.casefold())


def name_key(name: str) -> str:
    """`P-007`, `p 7` and `P7` are one name, as are `007`, `7` and `7.0`; `1-12` and `11-2` are two."""
    plain = re.sub(r"^(\d+)[.,]0$", r"\1", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", plain)) or plain


def one_spelling(names: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """For each name the first of its spellings, and a text such as `P-01 = p1` for each name that has several."""
    spellings = defaultdict(list)
    for name in sorted(set(names)):
        spellings[name_key(name)].append(name)
    chosen = {name: alike[0] for alike in spellings.values() for name in alike}
    return chosen, [" = ".join(alike) for alike in spellings.values() if len(alike) > 1]


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING or bool(_EXCEL_ERROR.fullmatch(cell.casefold()))
