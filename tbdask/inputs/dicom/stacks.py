"""Sorting a folder's files into stacks: the slices of one series that share a plane and a pixel grid."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from pydicom import Dataset

from tbdask.errors import TbdaskError
from tbdask.inputs.dicom.bundles import Bundle, digest
from tbdask.inputs.dicom.tags import frame_count, of_frame, read_file, text

Position = tuple[float, float, float]

DAMAGED = "unreadable file"

_NOT_IMAGES = {"SR": "report", "RTSTRUCT": "RTSTRUCT", "SEG": "segmentation", "RTDOSE": "dose map"}
_CHEST = re.compile(r"chest|thora|lung|pulm|hrct|\bcap\b", re.IGNORECASE)
_ELSEWHERE = re.compile(r"head|brain|skull|neck|abd|pelv|spine|heart|card", re.IGNORECASE)
_SAME_PLANE = 2e-3


class Layout(NamedTuple):
    """What the slices of a stack share. It may be stored, as it holds no identifier but in a hash with a UID."""

    study: str
    series: str
    modality: str
    rows: int
    columns: int
    bits: int
    cosines: tuple[float, ...]
    pixel_mm: tuple[float, ...]  # between rows, and between columns

    def matches(self, other: "Layout") -> bool:
        ours, theirs = (np.array([*layout.cosines, *layout.pixel_mm]) for layout in (self, other))
        return self == other or (self[:-2] == other[:-2] and bool(np.abs(ours - theirs).max() < _SAME_PLANE))

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.cosines[:3], self.cosines[3:])


class Traits(NamedTuple):
    """What a series is chosen by, and what a report says of it."""

    number: int | None
    is_original: bool
    chest: int  # 1 if its tags say so, −1 if they name only another part of the body
    kernel: str
    vendor: str


class Stack(BaseModel):
    layout: Layout
    traits: Traits
    frames: list[tuple[int, int]] = []  # a file of the bundle, and a frame in it
    positions: list[Position] = []  # LPS


class Contents(BaseModel):
    stacks: list[Stack] = []
    others: Counter[str] = Counter()  # the files that are no slices, by kind


def read_contents(bundle: Bundle) -> Contents:
    contents = Contents()
    for file, name in enumerate(bundle.names):
        try:
            if (dataset := read_file(bundle, file)) is None:
                contents.others[DAMAGED] += name.lower().endswith((".dcm", ".ima"))
            elif kind := _other_kind(dataset):
                contents.others[kind] += 1
            else:
                _add(contents.stacks, dataset, file)
        except TbdaskError:
            raise
        except Exception:  # whatever pydicom runs into, which may quote a tag
            contents.others[DAMAGED] += 1
    contents.others = +contents.others
    return contents


def _other_kind(dataset: Dataset) -> str | None:
    if "DirectoryRecordSequence" in dataset:
        return "DICOMDIR"
    if kind := _NOT_IMAGES.get(text(dataset, "Modality")):
        return kind
    if re.search("LOCALIZER|SCOUT|TOPO", text(dataset, "ImageType")):
        return "scout"
    if not of_frame(dataset, 0, "PlanePositionSequence").get("ImagePositionPatient"):
        return "image without a position, such as a dose report" if "Rows" in dataset else "file without an image"
    return None


def _add(stacks: list[Stack], dataset: Dataset, file: int) -> None:
    for frame, (layout, position) in enumerate(list(_frames(dataset))):
        if not (stack := next((stack for stack in reversed(stacks) if stack.layout.matches(layout)), None)):
            stacks.append(stack := Stack(layout=layout, traits=_traits(dataset)))
        stack.frames.append((file, frame))
        stack.positions.append(position)


def _frames(dataset: Dataset) -> Iterator[tuple[Layout, Position]]:
    series_uid = text(dataset, "SeriesInstanceUID")
    study = digest(text(dataset, "PatientID"), text(dataset, "StudyInstanceUID") or series_uid)
    series = digest(study, series_uid, text(dataset, "SeriesNumber"))
    shared = (
        study,
        series,
        text(dataset, "Modality"),
        int(dataset.Rows),
        int(dataset.Columns),
        int(dataset.BitsAllocated),
    )
    for frame in range(frame_count(dataset)):
        cosines = _numbers(of_frame(dataset, frame, "PlaneOrientationSequence").ImageOrientationPatient, 6)
        pixel_mm = _numbers(of_frame(dataset, frame, "PixelMeasuresSequence").PixelSpacing, 2)
        x, y, z = _numbers(of_frame(dataset, frame, "PlanePositionSequence").ImagePositionPatient, 3)
        yield Layout(*shared, cosines, pixel_mm), (x, y, z)


def _numbers(values: list[float], count: int) -> tuple[float, ...]:
    if len(numbers := tuple(map(float, values))) != count or not np.isfinite(numbers).all():
        raise ValueError("not a position, a direction or a spacing")
    return numbers


def _traits(dataset: Dataset) -> Traits:
    # A protocol's body part is often the whole study's, so the series' own description goes first.
    texts = text(dataset, "SeriesDescription"), text(dataset, "BodyPartExamined")
    verdicts = (1 if _CHEST.search(words) else -1 if _ELSEWHERE.search(words) else 0 for words in texts)
    number = text(dataset, "SeriesNumber")
    return Traits(
        number=int(number) if number.isdecimal() else None,
        is_original=not re.search("DERIVED|MIP|MINIP", f"{text(dataset, 'ImageType')} {texts[0].upper()}"),
        chest=next(filter(None, verdicts), 0),
        kernel=text(of_frame(dataset, 0, "CTReconstructionSequence"), "ConvolutionKernel"),
        vendor=text(dataset, "Manufacturer"),
    )
