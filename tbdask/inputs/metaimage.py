"""MetaImage files, .mha or .mhd. Their space is LPS, as ITK writes them."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from tbdask.errors import ScanError
from tbdask.inputs.raw import RawVoxels, data_file, header_lines, one_volume
from tbdask.inputs.stored import LPS_TO_RAS, StoredImage
from tbdask.locations import Location

_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4",
    "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip
_SYNONYMS = {
    "Position": "Offset", "Origin": "Offset", "Rotation": "TransformMatrix", "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}  # fmt: skip
_LAST_FIELD = "ElementDataFile"


def open_metaimage(path: Location) -> StoredImage:
    lines, length = header_lines(path, is_last=lambda line: line.startswith(_LAST_FIELD))
    fields = (map(str.strip, line.split("=", 1)) for line in lines if "=" in line)
    try:
        return _describe(path, {_SYNONYMS.get(name, name): value for name, value in fields}, length)
    except (KeyError, ValueError) as error:
        raise ScanError(
            f"{path}: not a MetaImage, or its header is damaged ({type(error).__name__}: {error!s:.80}). "
            "Export the image again."
        ) from error


def _describe(path: Location, header: dict[str, str], header_bytes: int) -> StoredImage:
    def is_true(name: str, default: str = "False") -> bool:
        return header.get(name, default).startswith(("T", "t", "1"))

    lengths = [int(length) for length in header["DimSize"].split()]
    channels = int(header.get("ElementNumberOfChannels", 1))
    shape = one_volume(path, [*lengths, channels] if channels > 1 else lengths)
    if not is_true("BinaryData", "True"):
        raise ScanError(f"{path}: its voxels are stored as text. Save it again with binary data.")
    order = ">" if is_true("BinaryDataByteOrderMSB") else "<"
    dtype = np.dtype(order + _TYPES[header["ElementType"].removeprefix("MET_")])
    is_attached = header[_LAST_FIELD].upper() == "LOCAL"
    source, start = (path, header_bytes) if is_attached else (data_file(path, header[_LAST_FIELD]), 0)
    if skipped := int(header.get("HeaderSize", 0)):
        start = skipped if skipped > 0 else -prod(shape) * dtype.itemsize
    spacing_mm = _numbers(header.get("ElementSpacing") or header["ElementSize"])[:3]
    affine = np.eye(4)
    if is_oriented := "TransformMatrix" in header and min(shape) > 1:
        affine[:3, :3] = _numbers(header["TransformMatrix"]).reshape(len(lengths), -1)[:3, :3].T * spacing_mm
        affine[:3, 3] = _numbers(header.get("Offset", "0 0 0"))[:3]
    return StoredImage(
        path=path,
        shape=shape,
        spacing_mm=tuple(np.abs(spacing_mm).tolist()),
        affines={"TransformMatrix": LPS_TO_RAS @ affine} if is_oriented else {},
        dtype=dtype,
        slabs=RawVoxels(source, "zlib" if is_true("CompressedData") else "raw", shape, dtype, start).slabs,
        slope=float(header.get("ElementToIntensityFunctionSlope", 1)),
        intercept=float(header.get("ElementToIntensityFunctionOffset", 0)),
        data_file=None if is_attached else source,
    )


def _numbers(text: str) -> NDArray[np.float64]:
    return np.array(text.split(), np.float64)
