"""From folders' stacks to studies, and the one series of each that is read."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from tbdask.errors import TbdaskError
from tbdask.inputs.dicom.bundles import Bundle, digest
from tbdask.inputs.dicom.privacy import Identity
from tbdask.inputs.dicom.series import Slices
from tbdask.inputs.dicom.stacks import DAMAGED, Contents, Stack
from tbdask.inputs.dicom.tags import read_file

Index = Callable[[Sequence[Bundle]], list[Contents]]  # reads folders' headers, or remembers them
_Pieces = list[tuple[Bundle, Stack]]  # of one stack

_FEWEST_SLICES = 3
_AXIAL = 0.8  # of the normal's length, along the body
_SHORT_MM = 120  # A test bolus or a few spot slices cover less.
_WIDE_MM = 260  # A field for the head, the spine or the heart is narrower.
_NEAR_THE_LONGEST = 0.8


@dataclass(frozen=True)
class Candidate:
    """A series that could be a scan."""

    slices: Slices

    @cached_property
    def identity(self) -> Identity:
        return identity_in(*self.slices.files()[0]) or Identity.of(Dataset())

    @cached_property
    def place(self) -> str:
        """Its folder below SCANS, or its file if it has but one."""
        (bundle, file), *more = self.slices.files()
        if not more:
            name = posixpath.basename(bundle.names[file])
            return posixpath.join(bundle.folder, name[: -len(".dcm")] if name.lower().endswith(".dcm") else name)
        return posixpath.commonpath([bundle.folder for bundle in self.slices.bundles])

    @property
    def token(self) -> str:
        """Stands for the series wherever its files lie, and tells nothing about it."""
        return digest(self.slices.layout.series, str(self.slices.layout.normal.round(1) + 0.0))[:10]

    def answers_to(self, name: str) -> bool:
        number = name.removesuffix(".0")
        return int(number) == self.slices.traits.number if number.isdecimal() else name == self.identity.series_uid


@dataclass(frozen=True)
class Study:
    series: tuple[Candidate, ...]  # the best first
    left_out: Counter[str]  # the other files in its folders, by kind


@dataclass(frozen=True)
class Sorted:
    studies: list[Study]
    wrecks: dict[Bundle, Counter[str]]  # folders that were meant to hold a CT, and what they hold instead
    left_out: Counter[str]  # all files that belong to no series


def identity_in(bundle: Bundle, file: int) -> Identity | None:
    try:
        return Identity.of(dataset) if (dataset := read_file(bundle, file)) else None
    except TbdaskError:
        raise
    except Exception:  # whatever pydicom runs into
        return None


def sort_into_studies(folders: Iterable[tuple[Bundle, Contents]]) -> Sorted:
    contents = dict(folders)
    others = {bundle: Counter(found.others) for bundle, found in contents.items()}
    loose_ct = {bundle: Counter(found.loose_ct) for bundle, found in contents.items()}
    volumes: dict[str, list[_Pieces]] = defaultdict(list)
    for pieces in _stacks(contents):
        if _level_count(pieces) >= _FEWEST_SLICES:
            volumes[pieces[0][1].layout.study].append(pieces)
            continue
        for bundle, stack in pieces:
            others[bundle]["single image"] += len(stack.frames)
            loose_ct[bundle][stack.layout.study] += len(stack.frames) * (stack.layout.modality == "CT")
    studies = []
    for stacks in volumes.values():
        best, *rest = sorted(stacks, key=_merit_among([_joined(pieces) for pieces in stacks]), reverse=True)
        for copy in _copies(best):
            series = tuple(Candidate(_joined(pieces)) for pieces in (copy, *rest))
            studies.append(Study(series, sum((others[bundle] for bundle, _ in copy), Counter())))

    def is_wreck(bundle: Bundle) -> bool:
        orphans = sum(count for study, count in loose_ct[bundle].items() if study not in volumes)
        return orphans + others[bundle][DAMAGED] * (not contents[bundle].stacks) >= _FEWEST_SLICES

    return Sorted(
        studies, {bundle: others[bundle] for bundle in filter(is_wreck, contents)}, sum(others.values(), Counter())
    )


def _stacks(contents: dict[Bundle, Contents]) -> list[_Pieces]:
    """A stack may go on in another folder."""
    by_series: dict[str, list[_Pieces]] = defaultdict(list)
    for bundle, found in contents.items():
        for stack in found.stacks:
            known = by_series[stack.layout.series]
            if not (same := next((pieces for pieces in known if pieces[0][1].layout.matches(stack.layout)), None)):
                known.append(same := [])
            same.append((bundle, stack))
    return [pieces for known in by_series.values() for pieces in known]


def _joined(pieces: _Pieces) -> Slices:
    bundles, stacks = zip(*pieces, strict=True)
    frames = np.array([(number, *frame) for number, stack in enumerate(stacks) for frame in stack.frames], np.int32)
    places = np.array([place for stack in stacks for place in stack.places])
    return Slices(stacks[0].layout, stacks[0].traits, bundles, frames, places[:, :3], places[:, 3])


def _level_count(pieces: _Pieces) -> int:
    return len(_joined(pieces).levels().slices)


def _copies(pieces: _Pieces) -> list[_Pieces]:
    """Folders that each hold the whole series are scans of their own, as two copies of a file would be."""
    count = _level_count(pieces)
    whole = [[piece] for piece in pieces if _level_count([piece]) == count]
    return whole if len(whole) > 1 else [pieces]


def _merit_among(study: list[Slices]) -> Callable[[_Pieces], tuple[float, ...]]:
    """docs/dicom.md gives the rule."""

    def plane(slices: Slices) -> tuple[bool, ...]:
        return slices.layout.modality in ("CT", ""), abs(slices.layout.normal[2]) > _AXIAL

    def longest_mm(like: Slices, alike: Callable[[Slices], object]) -> float:
        return max(other.levels().extent_mm for other in study if alike(other) == alike(like))

    def kind(slices: Slices) -> tuple[float, ...]:
        is_more_than_a_few = slices.levels().extent_mm >= min(_SHORT_MM, longest_mm(slices, plane) / 2)
        is_wide = slices.layout.columns * slices.layout.pixel_mm[1] >= _WIDE_MM
        return *plane(slices), is_more_than_a_few, slices.traits.is_original, slices.traits.chest, is_wide

    def merit(pieces: _Pieces) -> tuple[float, ...]:
        levels = (slices := _joined(pieces)).levels()
        is_long = levels.extent_mm >= _NEAR_THE_LONGEST * longest_mm(slices, kind)
        return *kind(slices), is_long, -round(levels.usual_step_mm, 1), -(slices.traits.number or 0), len(levels.slices)

    return merit
