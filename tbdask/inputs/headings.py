"""Headings that give a column its role, in label tables and manifests alike."""

import re

from tbdask.inputs.spelling import heading_key

SCAN = re.compile(r"(scan|file|image|ct|series|study|case)(id|name|path|file)|scan|file|image|id|name|path")
PATIENT = re.compile(r"(patient|subject|participant|pat|subj|pt)(id|no|nr|num|number|code|name)?|pid|mrn")
TIMEPOINT = re.compile(r"timepoint|tp|visit(id|no|nr|num|number|name)?|(scan|study|ct|exam|visit|acquisition)?date")


def is_heading(role: re.Pattern[str], heading: str) -> bool:
    return bool(role.fullmatch(heading_key(heading)))


def is_key_heading(heading: str) -> bool:
    return is_heading(SCAN, heading) or is_heading(PATIENT, heading)


def timepoint_heading(headings: list[str]) -> str | None:
    """Of `visit` and `date` the first counts, unless a column is called `timepoint`."""
    found = [heading for heading in headings if is_heading(TIMEPOINT, heading)]
    return min(found, key=lambda heading: heading_key(heading) != "timepoint", default=None)
