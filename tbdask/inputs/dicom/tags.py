"""Reading DICOM files with pydicom, which must not repeat their values in warnings, logs or errors."""

import logging
import warnings
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.multival import MultiValue

from tbdask.inputs.dicom.bundles import Bundle

_PREAMBLE_BYTES, _MAGIC = 128, b"DICM"
_FIRST_GROUPS = b"\x02\x00", b"\x08\x00"  # with which a file without a preamble starts

warnings.filterwarnings("ignore", module=r"pydicom\.")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


class EmptyFileError(Exception):
    pass


def read_file(bundle: Bundle, file: int, *, pixels: bool = False) -> Dataset | None:
    """None if it is not DICOM. A damaged file raises whatever pydicom runs into."""
    with bundle.open(file) as stream:
        start = stream.read(_PREAMBLE_BYTES + len(_MAGIC))
        if not start:
            raise EmptyFileError
        if start[_PREAMBLE_BYTES:] != _MAGIC and not start.startswith(_FIRST_GROUPS):
            return None
        stream.seek(0)
        dataset = pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        syntax = pydicom.uid.ImplicitVRLittleEndian if is_implicit else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    parts = value if isinstance(value, MultiValue) else [] if value is None else [value]
    return " ".join(str(part).strip() for part in parts)


def frame_count(dataset: Dataset) -> int:
    """Of those that can have a position."""
    return len(dataset.get("PerFrameFunctionalGroupsSequence") or ()) or 1


def of_frame(dataset: Dataset, frame: int, group: str) -> Dataset:
    """Where a frame's tags of one functional group are. A classic file has them at its top."""
    for sequence, item in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        groups: Any = dataset.get(sequence)
        if groups and (found := groups[item].get(group)):
            return found[0]  # type: ignore[no-any-return]
    return dataset
