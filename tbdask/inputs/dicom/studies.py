"""From folders' stacks to studies, and the one series of each that is read."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydicom import Dataset

from tbdask.errors import TbdaskError
from tbdask.inputs.dicom.bundles import Bundle, digest
from tbdask.inputs.dicom.privacy import Identity
from tbdask.inputs.dicom.series import Slices
from tbdask.inputs.dicom.spacing import Levels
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


class _Joined(NamedTuple):
    """One stack, and its levels for as long as it is being sorted."""

    pieces: _Pieces
    slices: Slices
    levels: Levels

    @classmethod
    def of(cls, pieces: _Pieces) -> Self:
        bundles, stacks = zip(*pieces, strict=True)
        frames = np.array([(number, *frame) for number, stack in enumerate(stacks) for frame in stack.frames], np.int32)
        places = np.array([place for stack in stacks for place in stack.places])
        slices = Slices(stacks[0].layout, stacks[0].traits, bundles, frames, places[:, :3], places[:, 3])
        return cls(pieces, slices, slices.levels())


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
    volumes: dict[str, list[_Joined]] = defaultdict(list)
    for joined in map(_Joined.of, _stacks(contents)):
        if len(joined.levels.slices) >= _FEWEST_SLICES:
            volumes[joined.slices.layout.study].append(joined)
            continue
        for bundle, stack in joined.pieces:
            others[bundle]["single image"] += len(stack.frames)
            loose_ct[bundle][stack.layout.study] += len(stack.frames) * (stack.layout.modality == "CT")
    studies = []
    for stacks in volumes.values():
        best, *rest = _best_first(stacks)
        for copy in _copies(best):
            series = tuple(Candidate(joined.slices) for joined in (copy, *rest))
            studies.append(Study(series, sum((others[bundle] for bundle in copy.slices.bundles), Counter())))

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


def _copies(stack: _Joined) -> list[_Joined]:
    """Folders that each hold the whole series are scans of their own, as two copies of a file would be."""
    apart = (_Joined.of([piece]) for piece in stack.pieces)
    whole = [piece for piece in apart if len(piece.levels.slices) == len(stack.levels.slices)]
    return whole if len(whole) > 1 else [stack]


def _best_first(study: list[_Joined]) -> list[_Joined]:
    """docs/dicom.md gives the rule. A series' length counts against the longest of those that tie with it so far."""
    merits: list[tuple[float, ...]] = [()] * len(study)
    for step in (_plane, _kind, _fineness):
        longest_mm: dict[tuple[float, ...], float] = defaultdict(float)
        for stack, merit in zip(study, merits, strict=True):
            longest_mm[merit] = max(longest_mm[merit], stack.levels.extent_mm)
        merits = [merit + step(stack, longest_mm[merit]) for stack, merit in zip(study, merits, strict=True)]
    return [study[n] for n in sorted(range(len(study)), key=merits.__getitem__, reverse=True)]


def _plane(stack: _Joined, _longest_mm: float) -> tuple[float, ...]:
    layout = stack.slices.layout
    return layout.modality in ("CT", ""), abs(layout.normal[2]) > _AXIAL


def _kind(stack: _Joined, longest_mm: float) -> tuple[float, ...]:
    layout, traits = stack.slices.layout, stack.slices.traits
    is_more_than_a_few = stack.levels.extent_mm >= min(_SHORT_MM, longest_mm / 2)
    return is_more_than_a_few, traits.is_original, traits.chest, layout.columns * layout.pixel_mm[1] >= _WIDE_MM


def _fineness(stack: _Joined, longest_mm: float) -> tuple[float, ...]:
    levels, number = stack.levels, stack.slices.traits.number or 0
    is_long = levels.extent_mm >= _NEAR_THE_LONGEST * longest_mm
    return is_long, -round(levels.usual_step_mm, 1), -number, len(levels.slices)
