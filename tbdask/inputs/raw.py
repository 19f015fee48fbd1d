"""Voxels that follow a header, plain or compressed. They stream, so a false header cannot take all memory."""

import bz2
import io
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import prod
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np
from isal import igzip, igzip_lib, isal_zlib
from numpy.typing import NDArray

from tbdask.anatomy.grid import Shape
from tbdask.errors import ScanError, UnreadableError
from tbdask.inputs.stored import times
from tbdask.locations import Location

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Encoding = Literal["raw", "gzip", "zlib", "bzip2"]

_SLAB_BYTES = 1 << 19  # A slab stays in the cache from inflating to clipping.
_LONGEST_HEADER_BYTES = 1 << 20

# isal leaves the first untyped, and declares the second as an instance.
GzipFile: Callable[..., io.BufferedIOBase] = igzip.IGzipFile
_InflateError = cast("type[Exception]", isal_zlib.IsalError)


class RawVoxels(NamedTuple):
    """`start` counts bytes of the file, and from its end if it is negative. `skip` counts bytes once inflated."""

    path: Location
    encoding: Encoding
    shape: Shape
    dtype: np.dtype[Any]
    start: int = 0
    skip: int = 0

    def slabs(self) -> Iterator[NDArray[Any]]:
        columns, rows, slices = self.shape
        slice_bytes = columns * rows * self.dtype.itemsize
        step = max(1, _SLAB_BYTES // slice_bytes)
        with reading(self.path) as file:
            file.seek(self.start if self.start >= 0 else max(0, file.seek(0, io.SEEK_END) + self.start))
            with inflated(file, self.encoding) as stream:
                if self.skip:
                    stream.seek(self.skip, io.SEEK_CUR)
                for first in range(0, slices, step):
                    slab_shape = min(step, slices - first), rows, columns
                    data = stream.read(slab_shape[0] * slice_bytes)
                    if len(data) < prod(slab_shape) * self.dtype.itemsize:
                        raise EOFError(f"it holds {first + len(data) // slice_bytes} of {slices} slices")
                    yield np.frombuffer(data, self.dtype).reshape(slab_shape)
                # Reading past the end is what makes a compressed stream verify its checksum.
                if len(stream.read(slice_bytes)) == slice_bytes:
                    raise ScanError(
                        f"{self.path}: the file holds more than the {times(self.shape)} voxels of {self.dtype.name} "
                        "that its header claims. Export the image again."
                    )


@contextmanager
def reading(path: Location) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise UnreadableError(f"{path}: there is no such file. Correct the path, or leave this scan out.") from None
    except (EOFError, _InflateError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise UnreadableError(
                f"{path}: cannot be read ({error.strerror}). Check the file and its permissions."
            ) from error
        raise ScanError(f"{path}: the file is truncated or damaged ({error}). Copy or export it again.") from error


def inflated(file: io.BufferedReader, encoding: Encoding) -> AbstractContextManager[io.BufferedIOBase]:
    match encoding:
        case "raw":
            return nullcontext(file)
        case "gzip":
            return GzipFile(fileobj=file)
        case "bzip2":
            return bz2.BZ2File(file)
        case "zlib":
            return io.BufferedReader(_ZlibStream(file))


def header_lines(path: Location, is_last: Callable[[str], bool]) -> tuple[list[str], int]:
    """A header of text, and the number of bytes that it takes."""
    lines: list[str] = []
    with reading(path) as file:
        while file.tell() < _LONGEST_HEADER_BYTES and (line := file.readline(_LONGEST_HEADER_BYTES)):
            lines.append(line.decode(errors="surrogateescape").strip())
            if is_last(lines[-1]):
                break
        if not lines:
            raise ScanError(f"{path}: the file is empty. Copy or export it again.")
        return lines, file.tell()


def data_file(header: Location, name: str) -> Location:
    """The file that a detached header names. Another's header must not be able to point at any file of the user's."""
    relative = posixpath.normpath(name.replace("\\", "/"))
    if name.startswith("LIST") or ("%" in name and " " in name) or relative.startswith(("/", "..")):
        raise ScanError(
            f"{header}: its voxels are in '{name}', which is not one file in or below the header's folder. "
            "Save the image as a single file."
        )
    if not (path := header.parent / relative).is_file():
        raise ScanError(f"{header}: its voxels are in {relative}, which is not there. Copy that file too.")
    return path


def one_volume(path: Location, lengths: Sequence[int]) -> Shape:
    i, j, k, *rest = *lengths, 1, 1, 1
    if any(length != 1 for length in rest):
        raise ScanError(
            f"{path}: {times(tuple(lengths))} voxels are more than one volume. "
            "Save each phase, time point or channel as a 3D file."
        )
    return i, j, k


class _ZlibStream(io.RawIOBase):
    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._inflater: Any = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view, data = memoryview(buffer), b""
        while not data and not self._inflater.eof:
            wanted = _SLAB_BYTES if self._inflater.needs_input else 0
            packed = self._file.read(wanted)
            if not (data := self._inflater.decompress(packed, len(view))) and wanted and not packed:
                raise EOFError("the compressed stream has no end")
        view[: len(data)] = data
        return len(data)
