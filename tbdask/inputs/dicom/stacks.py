"""Sorting a folder's files into stacks: the slices of one series that share a plane and a pixel grid."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from pydicom import Dataset

from tbdask.errors import TbdaskError
from tbdask.inputs.dicom.bundles import Bundle, digest
from tbdask.inputs.dicom.tags import EmptyFileError, frame_count, of_frame, read_file, text
from tbdask.inputs.files import may_be_dicom

Place = tuple[float, float, float, float]  # a position in LPS, and a thickness or 0

DAMAGED, _UNPLACED = "damaged or unreadable file", "image without a usable position, orientation or pixel spacing"

_EMPTY = "empty file"
_NOT_IMAGES = {"SR": "report", "RTSTRUCT": "RTSTRUCT", "SEG": "segmentation", "RTDOSE": "dose map"}
_CHEST = re.compile(r"chest|thora|lung|pulm|hrct|\bcap\b", re.IGNORECASE)
_ELSEWHERE = re.compile(r"head|brain|skull|neck|abd|pelv|spine|heart|card", re.IGNORECASE)
_SAME_PLANE, _UNIT_LENGTH = 2e-3, 0.02
_CT_IMAGE = "1.2.840.10008.5.1.4.1.1.2"  # and its enhanced kinds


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

    def matches(self, other: Layout) -> bool:
        pairs = zip((*self.cosines, *self.pixel_mm), (*other.cosines, *other.pixel_mm), strict=True)
        return self[:-2] == other[:-2] and all(abs(ours - theirs) < _SAME_PLANE for ours, theirs in pairs)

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
    places: list[Place] = []


class Contents(BaseModel):
    stacks: list[Stack] = []
    others: Counter[str] = Counter()  # the files that are no slices, by kind
    loose_ct: Counter[str] = Counter()  # those of them that are CT images, by study


def read_contents(bundle: Bundle) -> Contents:
    contents, stand_in = Contents(), functools.cache(functools.partial(_middle_file_hash, bundle))
    for file, name in enumerate(bundle.names):
        try:
            kind = _sort_file(contents, bundle, file, stand_in)
        except TbdaskError:
            raise
        except EmptyFileError:
            kind = DAMAGED if _is_named_dicom(name) else _EMPTY
        except Exception:  # whatever pydicom runs into, which may quote a tag
            kind = DAMAGED
        if kind:
            contents.others[kind] += 1
    # Among slices, an empty file is what an interrupted copy left.
    if (empty := contents.others.pop(_EMPTY, 0)) and contents.stacks:
        contents.others[DAMAGED] += empty
    return contents


def _sort_file(contents: Contents, bundle: Bundle, file: int, stand_in: Callable[[], str]) -> str | None:
    """Adds its slices to their stacks, or else returns what kind of file it is, if that is worth telling."""
    if not may_be_dicom(name := bundle.names[file]):
        return "image or archive that is read only once unpacked"
    if (dataset := read_file(bundle, file)) is None:
        return DAMAGED if _is_named_dicom(name) else None
    if kind := _other_kind(dataset):
        return kind
    uid = text(dataset, "StudyInstanceUID") or text(dataset, "SeriesInstanceUID") or stand_in()
    study = digest(text(dataset, "PatientID"), text(dataset, "PatientName").rstrip("^= ").casefold(), uid)
    try:
        frames = list(_frames(dataset, study))
    except AttributeError, TypeError, ValueError:
        contents.loose_ct[study] += frame_count(dataset) * (text(dataset, "Modality") == "CT")
        return _UNPLACED if _is_ct_image(dataset) else "image without a position, such as a dose report"
    for frame, (layout, place) in enumerate(frames):
        if not (stack := next((stack for stack in reversed(contents.stacks) if stack.layout.matches(layout)), None)):
            contents.stacks.append(stack := Stack(layout=layout, traits=_traits(dataset)))
        stack.frames.append((file, frame))
        stack.places.append(place)
    return None


def _middle_file_hash(bundle: Bundle) -> str:
    """Tells folders apart where an anonymiser has blanked the UIDs."""
    with bundle.open(len(bundle.names) // 2) as stream:
        return hashlib.sha256(stream.read(1 << 20)).hexdigest()


def _is_named_dicom(name: str) -> bool:
    return name.lower().endswith((".dcm", ".ima"))


def _is_ct_image(dataset: Dataset) -> bool:
    sop_class = text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")
    return f"{sop_class}.".startswith(f"{_CT_IMAGE}.")


def _other_kind(dataset: Dataset) -> str | None:
    if "DirectoryRecordSequence" in dataset:
        return "DICOMDIR"
    if kind := _NOT_IMAGES.get(text(dataset, "Modality")):
        return kind
    if re.search("LOCALIZER|SCOUT|TOPO", text(dataset, "ImageType")):
        return "scout"
    if "BitsAllocated" not in dataset:
        return DAMAGED if _is_ct_image(dataset) or "Modality" not in dataset else "file without an image"
    return None


def _frames(dataset: Dataset, study: str) -> Iterator[tuple[Layout, Place]]:
    series = digest(study, text(dataset, "SeriesInstanceUID"), text(dataset, "SeriesNumber"))
    matrix = int(dataset.Rows), int(dataset.Columns), int(dataset.BitsAllocated)
    for frame in range(frame_count(dataset)):
        measures = of_frame(dataset, frame, "PixelMeasuresSequence")
        cosines = _numbers(of_frame(dataset, frame, "PlaneOrientationSequence").ImageOrientationPatient, 6)
        pixel_mm = _numbers(measures.PixelSpacing, 2)
        x, y, z = _numbers(of_frame(dataset, frame, "PlanePositionSequence").ImagePositionPatient, 3)
        if min(pixel_mm) <= 0 or not _are_perpendicular_units(cosines):
            raise ValueError("not a plane of pixels")
        layout = Layout(study, series, text(dataset, "Modality"), *matrix, cosines, pixel_mm)
        yield layout, (x, y, z, _thickness_mm(measures))


def _thickness_mm(measures: Dataset) -> float:
    """Only a hint, so one that cannot be read counts as none."""
    with suppress(TypeError, ValueError):
        return _numbers([measures.get("SliceThickness")], 1)[0]
    return 0.0


def _numbers(values: list[Any], count: int) -> tuple[float, ...]:
    if len(numbers := tuple(map(float, values))) != count or not all(map(isfinite, numbers)):
        raise ValueError("not a position, a direction or a spacing")
    return numbers


@functools.lru_cache(maxsize=64)
def _are_perpendicular_units(cosines: tuple[float, ...]) -> bool:
    directions = np.reshape(cosines, (2, 3))
    return bool(np.allclose(directions @ directions.T, np.eye(2), atol=_UNIT_LENGTH))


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
