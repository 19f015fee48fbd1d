"""NIfTI-1 and NIfTI-2 files. nibabel decodes the header; the voxels stream through ISA-L's gzip."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from io import BufferedIOBase
from math import prod
from pathlib import Path
from typing import Any, cast

import numpy as np
from isal import igzip, isal_zlib
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from numpy.typing import ArrayLike, NDArray

from tbdask.anatomy.grid import Shape
from tbdask.errors import ScanError
from tbdask.inputs.stored import StoredImage, times
from tbdask.locations import Location

_GZIP_MAGIC = b"\x1f\x8b"
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # Metres and micrometres. The other codes are millimetres and unknown.
_SLAB_BYTES = 1 << 19  # A slab stays in the cache from inflating to clipping.
_EXTENSION_FLAG_BYTES = 4

# isal leaves the first untyped, and declares the second as an instance.
_GzipFile: Callable[..., BufferedIOBase] = igzip.IGzipFile
_InflateError = cast("type[Exception]", isal_zlib.IsalError)


def open_nifti(path: Location) -> StoredImage:
    """Read the header, and no more."""
    header = _read_header(path)
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # Absurd numbers are refused later, by name.
            return _describe(path, header)
    except (HeaderDataError, ValueError, OverflowError) as error:
        raise ScanError(f"{path}: the NIfTI header is damaged ({error}). Export the image again.") from error


def write_nifti(path: Path, voxels: NDArray[Any], affine: ArrayLike) -> None:
    """Write voxels that are indexed like the affine, compressed if the name ends in .gz.

    The same voxels always give the same bytes.
    """
    header = _header_for(voxels, np.asarray(affine, np.float64))
    compress = partial(_GzipFile, filename="", mode="wb", compresslevel=1, mtime=0)
    with path.open("wb") as file, compress(fileobj=file) if path.suffix.lower() == ".gz" else nullcontext(file) as out:
        out.write(header.binaryblock + bytes(_EXTENSION_FLAG_BYTES))
        for plane in voxels.T:
            out.write(plane.tobytes())


def _header_for(voxels: NDArray[Any], affine: NDArray[np.float64]) -> Nifti1Header:
    header = Nifti1Header(endianness=voxels.dtype.byteorder.replace("|", "="))
    header.set_data_dtype(voxels.dtype)
    header.set_data_shape(voxels.shape)
    header.set_data_offset(header.single_vox_offset)
    header.set_xyzt_units("mm")
    header.set_sform(affine, "scanner")
    header.set_qform(affine, "scanner")
    if not np.allclose(header.get_qform(), affine, atol=3e-3):  # A qform cannot hold shear, and rounds near half turns.
        header["qform_code"] = 0
    return header


@contextmanager
def _stream(path: Location) -> Iterator[BufferedIOBase]:
    """The file's bytes, inflated if they are gzip, whatever the name says."""
    try:
        with path.open("rb") as file:
            compressed = file.peek(2).startswith(_GZIP_MAGIC)
            with _GzipFile(fileobj=file) if compressed else nullcontext(file) as stream:
                yield stream
    except (EOFError, igzip.BadGzipFile, _InflateError) as error:
        raise ScanError(f"{path}: the file is truncated or damaged ({error}). Copy or export it again.") from error
    except OSError as error:
        raise ScanError(f"{path}: cannot be read ({error.strerror}). Check the file and its permissions.") from error


def _read_header(path: Location) -> Nifti1Header:
    with _stream(path) as stream:
        start = stream.read(Nifti2Header.sizeof_hdr)
    if not start:
        raise ScanError(f"{path}: the file is empty. Copy or export it again.")
    kinds: tuple[type[Nifti1Header], ...] = Nifti1Header, Nifti2Header
    for kind in kinds:
        if kind.may_contain_header(start):
            # nibabel's own checks would quietly turn a spacing of zero into 1 mm.
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["magic"] == kind.single_magic:
                return header
    raise ScanError(
        f"{path}: not a NIfTI image, or truncated; it starts with {start[:24]!r}. "
        "Copy it again, or convert it to .nii or .nii.gz."
    )


def _describe(path: Location, header: Nifti1Header) -> StoredImage:
    shape, dtype = _shape(path, header), _dtype(path, header)
    mm_per_unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    slope, intercept = header.get_slope_inter()
    offset = max(header.get_data_offset(), header.single_vox_offset)
    return StoredImage(
        path=path,
        shape=shape,
        spacing_mm=tuple((np.abs(header["pixdim"][1:4], dtype=np.float64) * mm_per_unit).tolist()),
        affines={name: np.vstack([form[:3] * mm_per_unit, form[3]]) for name, form in _forms(header).items()},
        dtype=dtype,
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        slabs=partial(_slabs, path, offset, shape, dtype),
    )


def _shape(path: Location, header: Nifti1Header) -> Shape:
    lengths: tuple[int, ...] = header.get_data_shape()
    i, j, k, *rest = *lengths, 1, 1, 1
    if any(length != 1 for length in rest):
        raise ScanError(
            f"{path}: {times(lengths)} voxels are more than one volume. "
            "Save each phase, time point or channel as a 3D file."
        )
    return i, j, k


def _dtype(path: Location, header: Nifti1Header) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = header.get_data_dtype()
    except KeyError:
        raise HeaderDataError(f"unknown data type {header['datatype']}") from None
    if dtype.kind not in "iuf":
        raise ScanError(
            f"{path}: the voxels are of type {header.get_value_label('datatype')}, not plain numbers. "
            "Export the image again from its source, with one number to a voxel."
        )
    return dtype


def _forms(header: Nifti1Header) -> dict[str, NDArray[np.float64]]:
    forms = {"sform": header.get_sform()} if header["sform_code"] > 0 else {}
    if header["qform_code"] > 0:
        lenient = header.copy()
        lenient["pixdim"] = np.abs(header["pixdim"])
        lenient["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # The standard reads 0 as 1.
        forms["qform"] = lenient.get_qform()
    return forms


def _slabs(path: Location, offset: int, shape: Shape, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    columns, rows, slices = shape
    slice_bytes = columns * rows * dtype.itemsize
    step = max(1, _SLAB_BYTES // slice_bytes)
    with _stream(path) as stream:
        stream.seek(offset)
        for start in range(0, slices, step):
            slab_shape = min(step, slices - start), rows, columns
            data = stream.read(slab_shape[0] * slice_bytes)
            if len(data) < prod(slab_shape) * dtype.itemsize:
                raise EOFError(f"it holds {start + len(data) // slice_bytes} of {slices} slices")
            yield np.frombuffer(data, dtype).reshape(slab_shape)
        # Reading past the end is what makes gzip verify its checksum.
        if len(stream.read(slice_bytes)) == slice_bytes:
            raise ScanError(
                f"{path}: the file holds more than the {times(shape)} voxels of {dtype.name} that its header claims. "
                "Export the image again."
            )
