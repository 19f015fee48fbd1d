"""NRRD files, attached or detached. pynrrd decodes the header."""

import io
from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import nrrd
import numpy as np
from numpy.typing import NDArray

from tbdask.errors import ScanError
from tbdask.inputs.raw import Encoding, RawVoxels, data_file, header_lines, one_volume
from tbdask.inputs.stored import StoredImage
from tbdask.locations import Location

_ENCODINGS: dict[str, Encoding] = {"raw": "raw", "gzip": "gzip", "gz": "gzip", "bzip2": "bzip2", "bz2": "bzip2"}
_TO_RAS = {
    "right-anterior-superior": (1, 1, 1), "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1), "las": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1), "lps": (-1, -1, 1),
}  # fmt: skip
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001}


def open_nrrd(path: Location) -> StoredImage:
    lines, length = header_lines(path, is_last=lambda line: not line)
    try:
        header = {name.replace(" ", ""): value for name, value in nrrd.read_header(lines).items()}
        return _describe(path, header, length)
    except (nrrd.NRRDError, KeyError, ValueError, IndexError, TypeError) as error:
        raise ScanError(
            f"{path}: not a NRRD image, or its header is damaged ({type(error).__name__}: {error!s:.80}). "
            "Export the image again."
        ) from error


def _describe(path: Location, header: dict[str, Any], header_bytes: int) -> StoredImage:
    sizes: list[int] = header["sizes"].tolist()
    # An axis of channels or layers may come first, and has no direction.
    directions = np.array(header.get("spacedirections", np.eye(len(sizes), 3)), np.float64)
    axes = sorted(range(len(sizes)), key=lambda axis: np.isnan(directions[axis]).all())
    encoding = _ENCODINGS.get(header["encoding"].lower())
    if not encoding or header.get("lineskip"):
        raise ScanError(f"{path}: its voxels are stored as text, or after lines of text. Save it as raw or gzip NRRD.")
    # 3D Slicer gives overlapping segments a layer each.
    layers = sizes[0] if axes[0] and ("Segment0_ID" in header or path.name.lower().endswith(".seg.nrrd")) else 1
    shape, dtype = one_volume(path, [sizes[axis] for axis in axes[: 3 if layers > 1 else None]]), _dtype(header)
    stored_shape = layers * shape[0], shape[1], shape[2]
    source, start = (data_file(path, header["datafile"]), 0) if "datafile" in header else (path, header_bytes)
    if (skip := header.get("byteskip", 0)) < 0:
        start, skip = -prod(stored_shape) * dtype.itemsize, 0
    mm_per_unit = _MM_PER_UNIT.get(header.get("spaceunits", ["mm"])[0], 1.0)
    steps_mm = directions[axes[:3], :3] * mm_per_unit
    spacing_mm = np.linalg.norm(steps_mm, axis=1) if "spacedirections" in header else np.abs(header["spacings"][:3])
    return StoredImage(
        path=path,
        shape=shape,
        spacing_mm=tuple(spacing_mm.tolist()),
        affines=_affines(header, steps_mm, mm_per_unit) if min(shape) > 1 else {},
        dtype=dtype,
        slabs=partial(_flattened, RawVoxels(source, encoding, stored_shape, dtype, start, skip), layers),
        data_file=source if "datafile" in header else None,
    )


def _flattened(voxels: RawVoxels, layers: int) -> Iterator[NDArray[Any]]:
    for slab in voxels.slabs():
        yield slab.reshape(*slab.shape[:2], -1, layers).max(axis=3) if layers > 1 else slab


def _dtype(header: dict[str, Any]) -> np.dtype[Any]:
    """pynrrd knows the many names of each type, and tells by reading one voxel."""
    voxel = {name: header[name] for name in ("type", "endian") if name in header}
    alone = voxel | {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw"}
    dtype: np.dtype[Any] = nrrd.read_data(alone, io.BytesIO(bytes(8))).dtype
    return dtype


def _affines(header: dict[str, Any], steps_mm: NDArray[np.float64], mm_per_unit: float) -> dict[str, Any]:
    """None unless the space is the patient's."""
    if "spacedirections" not in header or not (signs := _TO_RAS.get(header.get("space", "").lower())):
        return {}
    affine = np.eye(4)
    affine[:3] = np.column_stack([*steps_mm, np.multiply(header.get("spaceorigin", (0, 0, 0)), mm_per_unit)])
    return {"space directions": np.diag([*signs, 1]) @ affine}
