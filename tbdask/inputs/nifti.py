"""NIfTI-1 and NIfTI-2 files. nibabel decodes the header; the voxels stream through ISA-L's gzip."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from numpy.typing import ArrayLike, NDArray

from tbdask.errors import ScanError
from tbdask.inputs.raw import Encoding, GzipFile, RawVoxels, inflated, one_volume, reading
from tbdask.inputs.stored import StoredImage
from tbdask.locations import Location

_GZIP_MAGIC = b"\x1f\x8b"
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # Metres and micrometres. The other codes are millimetres and unknown.
_EXTENSION_FLAG_BYTES = 4


def open_nifti(path: Location) -> StoredImage:
    """Read the header, and no more."""
    header, encoding = _read_header(path)
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # Absurd numbers are refused later, by name.
            return _describe(path, header, encoding)
    except (HeaderDataError, ValueError, OverflowError) as error:
        raise ScanError(f"{path}: the NIfTI header is damaged ({error}). Export the image again.") from error


def write_nifti(path: Path, voxels: NDArray[Any], affine: ArrayLike) -> None:
    """Write voxels that are indexed like the affine, compressed if the name ends in .gz.

    The same voxels always give the same bytes.
    """
    header = _header_for(voxels, np.asarray(affine, np.float64))
    compress = partial(GzipFile, filename="", mode="wb", compresslevel=1, mtime=0)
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


def _read_header(path: Location) -> tuple[Nifti1Header, Encoding]:
    with reading(path) as file:
        encoding: Encoding = "gzip" if file.peek(2).startswith(_GZIP_MAGIC) else "raw"  # whatever the name says
        with inflated(file, encoding) as stream:
            start = stream.read(Nifti2Header.sizeof_hdr)
    if not start:
        raise ScanError(f"{path}: the file is empty. Copy or export it again.")
    kinds: tuple[type[Nifti1Header], ...] = Nifti1Header, Nifti2Header
    for kind in kinds:
        if kind.may_contain_header(start):
            # nibabel's own checks would quietly turn a spacing of zero into 1 mm.
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["magic"] == kind.single_magic:
                return header, encoding
    raise ScanError(
        f"{path}: not a NIfTI image, or truncated; it starts with {start[:24]!r}. "
        "Copy it again, or convert it to .nii or .nii.gz."
    )


def _describe(path: Location, header: Nifti1Header, encoding: Encoding) -> StoredImage:
    shape, dtype = one_volume(path, header.get_data_shape()), _dtype(path, header)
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
        slabs=RawVoxels(path, encoding, shape, dtype, skip=offset).slabs,
    )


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
