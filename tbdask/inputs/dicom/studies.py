"""From folders' stacks to studies, and the one series of each that is read."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from tbdask.errors import TbdaskError
from tbdask.inputs.dicom.bundles import Bundle, digest
from tbdask.inputs.dicom.privacy import Identity
from tbdask.inputs.dicom.series import Slices
from tbdask.inputs.dicom.stacks import Contents, Stack
from tbdask.inputs.dicom.tags import read_file

Index = Callable[[Sequence[Bundle]], list[Contents]]  # reads folders' headers, or remembers them

_FEWEST_SLICES = 3
_AXIAL = 0.8  # of the normal's length, along the body
_WIDE_MM = 260  # A field for the head, the spine or the heart is narrower.
_NEAR_THE_LONGEST = 0.8


@dataclass(frozen=True)
class Candidate:
    """A series that could be a scan."""

    slices: Slices

    @cached_property
    def identity(self) -> Identity:
        try:
            return Identity.of(read_file(*self.slices.files()[0]) or Dataset())
        except TbdaskError:
            raise
        except Exception:  # The file has changed since it was sorted, and the scan will fail by that.
            return Identity.of(Dataset())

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
        return (
            name.removesuffix(".0").lstrip("0") == str(self.slices.traits.number).lstrip("0")
            or name == self.identity.series_uid
        )


@dataclass(frozen=True)
class Study:
    """Its series, the best first."""

    series: tuple[Candidate, ...]
    left_out: Counter[str]  # the other files in their folders, by kind


def find_studies(folders: Iterable[tuple[Bundle, Contents]]) -> tuple[list[Study], Counter[str]]:
    """And all the files that belong to no series, by kind."""
    parts: dict[str, list[list[tuple[Bundle, Stack]]]] = defaultdict(list)
    others: dict[Bundle, Counter[str]] = {}
    for bundle, contents in folders:
        others[bundle] = Counter(contents.others)
        for stack in contents.stacks:
            known = parts[stack.layout.study]
            if not (same := next((part for part in known if part[0][1].layout.matches(stack.layout)), None)):
                known.append(same := [])
            same.append((bundle, stack))
    for part in (part for known in parts.values() for part in known if not _is_volume(part)):
        for bundle, stack in part:
            others[bundle]["single image"] += len(stack.frames)
    studies = []
    for known in parts.values():
        if volumes := sorted(filter(_is_volume, known), key=_ranking(known), reverse=True):
            for copy in _copies(volumes[0]):
                series = tuple(Candidate(_joined(part)) for part in (copy, *volumes[1:]))
                studies.append(Study(series, sum((others[bundle] for bundle, _ in copy), Counter())))
    return studies, sum(others.values(), Counter())


def _joined(part: list[tuple[Bundle, Stack]]) -> Slices:
    bundles, stacks = zip(*part, strict=True)
    frames = [(number, *frame) for number, stack in enumerate(stacks) for frame in stack.frames]
    positions = [position for stack in stacks for position in stack.positions]
    return Slices(stacks[0].layout, stacks[0].traits, bundles, np.array(frames, np.int32), np.array(positions))


def _is_volume(part: list[tuple[Bundle, Stack]]) -> bool:
    return len(_joined(part).levels().slices) >= _FEWEST_SLICES


def _copies(part: list[tuple[Bundle, Stack]]) -> Iterator[list[tuple[Bundle, Stack]]]:
    """Folders that each hold the whole series are scans of their own, as two copies of a file would be."""
    count = len(_joined(part).levels().slices)
    whole = [[piece] for piece in part if len(_joined([piece]).levels().slices) == count]
    yield from whole if len(whole) > 1 else [part]


def _ranking(parts: list[list[tuple[Bundle, Stack]]]) -> Callable[[list[tuple[Bundle, Stack]]], tuple[float, ...]]:
    def kind(slices: Slices) -> tuple[float, ...]:
        layout, traits = slices.layout, slices.traits
        is_wide = layout.columns * layout.pixel_mm[1] >= _WIDE_MM
        return layout.modality in ("CT", ""), abs(layout.normal[2]) > _AXIAL, traits.is_original, traits.chest, is_wide

    def merit(part: list[tuple[Bundle, Stack]]) -> tuple[float, ...]:
        slices, levels = _joined(part), _joined(part).levels()
        peers = (other for other in map(_joined, parts) if kind(other) == kind(slices))
        is_long = levels.extent_mm >= _NEAR_THE_LONGEST * max(peer.levels().extent_mm for peer in peers)
        return *kind(slices), is_long, -round(levels.usual_step_mm, 1), -(slices.traits.number or 0), len(levels.slices)

    return merit
