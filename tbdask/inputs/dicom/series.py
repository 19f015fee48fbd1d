"""One series as an image. Messages call it by its id, as its folder may bear the patient's name."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array
from pydicom.uid import JPEG2000, JPEG2000Lossless

from tbdask.anatomy.grid import AIR_HU
from tbdask.errors import ScanError, TbdaskError, UnreadableError
from tbdask.inputs.dicom.bundles import Bundle, digest
from tbdask.inputs.dicom.spacing import Levels, even_grid
from tbdask.inputs.dicom.stacks import Layout, Traits
from tbdask.inputs.dicom.tags import frame_count, of_frame, read_file
from tbdask.inputs.stored import LPS_TO_RAS, StoredImage
from tbdask.locations import Location

_OFF_LINE_MM = 0.5


class Slices(NamedTuple):
    """A stack, from however many folders."""

    layout: Layout
    traits: Traits
    bundles: tuple[Bundle, ...]
    frames: NDArray[np.int32]  # rows of a bundle, a file in it, and a frame in that
    positions: NDArray[np.float64]
    thickness_mm: NDArray[np.float64]

    def levels(self) -> Levels:
        return Levels.of(self.positions @ self.layout.normal)

    def files(self) -> list[tuple[Bundle, int]]:
        return [(self.bundles[bundle], file) for bundle, file in np.unique(self.frames[:, :2], axis=0).tolist()]

    def __str__(self) -> str:
        levels = self.levels()
        number = "without a number" if self.traits.number is None else self.traits.number
        return f"series {number} ({len(levels.slices)} slices, {levels.usual_step_mm:.3g} mm apart)"


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    found: Slices | str  # or else why there is none

    def __str__(self) -> str:
        return self.name if isinstance(self.found, str) else f"{self.name}, DICOM {self.found}"

    @property
    def slices(self) -> Slices:
        if isinstance(self.found, str):
            raise ScanError(f"{self}: {self.found}")
        return self.found

    def sample(self) -> Location | None:
        """One of its files."""
        return None if isinstance(self.found, str) else self.found.bundles[0].location(self.found.frames[0, 1])

    def stamp(self) -> str:
        return digest(self.slices.layout.series, *(bundle.stamp for bundle in self.slices.bundles))

    def sha256(self) -> str:
        """Of the files' contents, whatever their names and places."""
        hashes = set()
        for bundle, file in self.slices.files():
            with self._decoding("a file"), bundle.open(file) as stream:
                hashes.add(hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]
        return digest(*sorted(hashes))

    def open(self) -> StoredImage:
        layout, traits, levels = self.slices.layout, self.slices.traits, self.slices.levels()
        if layout.modality not in ("CT", ""):
            raise ScanError(f"{self}: its modality is {layout.modality}, not CT. Give a chest CT.")
        try:
            indices, flags = even_grid(
                levels.heights_mm, self.slices.thickness_mm[[level[0] for level in levels.slices]]
            )
        except ScanError as fault:
            raise ScanError(f"{self}: {fault}") from None
        affine = self._affine(levels, len(indices))
        return StoredImage(
            path=str(self),
            shape=(layout.columns, layout.rows, len(indices)),
            spacing_mm=tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist()),
            affines={"position": LPS_TO_RAS @ affine},
            dtype=np.dtype(np.uint8 if layout.bits <= 8 else np.int16),
            slabs=functools.partial(self._slabs, levels, indices),
            flags=(*flags, *(["repeated slices left out"] if len(levels.slices) < len(self.slices.frames) else [])),
            slice_mm=levels.usual_step_mm if flags else None,
            kernel=traits.kernel,
            vendor=traits.vendor,
        )

    def _affine(self, levels: Levels, slices: int) -> NDArray[np.float64]:
        """With a tilted gantry, slices do not advance along their normal."""
        layout, positions = self.slices.layout, self.slices.positions
        first, last = positions[levels.slices[0][0]], positions[levels.slices[-1][0]]
        on_line = first + np.outer((positions - first) @ layout.normal / levels.extent_mm, last - first)
        if (off_mm := np.abs(positions - on_line).max()) > _OFF_LINE_MM:
            raise ScanError(
                f"{self}: its slices do not line up: one lies {off_mm:.3g} mm to the side. "
                "It may mix two reconstructions. Export each as a series of its own."
            )
        along_row, along_column = np.reshape(layout.cosines, (2, 3)) * np.array(layout.pixel_mm)[::-1, None]
        return np.vstack(
            [np.column_stack([along_row, along_column, (last - first) / (slices - 1), first]), [0, 0, 0, 1]]
        )

    def _slabs(self, levels: Levels, indices: NDArray[np.float64]) -> Iterator[NDArray[Any]]:
        @functools.lru_cache(maxsize=1)
        def dataset(bundle: int, file: int) -> Any:
            return read_file(self.slices.bundles[bundle], file, pixels=True)

        level = functools.lru_cache(maxsize=2)(functools.partial(self._level, levels, dataset))
        for index in indices:
            lower, share = int(index), np.float32(index % 1)
            yield (level(lower) * (1 - share) + level(lower + 1) * share if share else level(lower))[np.newaxis]

    def _level(self, levels: Levels, dataset: Callable[[int, int], Dataset], level: int) -> NDArray[np.float32]:
        where, frames = f"the slice at {levels.heights_mm[level]:.1f} mm", self.slices.frames[levels.slices[level]]
        with self._decoding(where):
            first, *repeats = (_hounsfield(dataset(bundle, file), frame) for bundle, file, frame in frames.tolist())
            first = first.reshape(self.slices.layout.rows, self.slices.layout.columns)
        if not all(np.array_equal(first, repeat) for repeat in repeats):
            raise ScanError(
                f"{self}: {where} comes {len(frames)} times, with different pixels. "
                "It may mix phases or reconstructions. Export each as a series of its own."
            )
        return first

    @contextmanager
    def _decoding(self, what: str) -> Iterator[None]:
        try:
            yield
        except TbdaskError:
            raise
        except Exception as error:  # Its text may quote a tag or a path.
            cause = getattr(error, "strerror", None) or "truncated, damaged, or compressed in an unknown way"
            kind = UnreadableError if getattr(error, "errno", None) else ScanError
            raise kind(f"{self}: {what} cannot be read ({cause}). Copy or export the series again.") from None


def _stored(dataset: Dataset, frame: int) -> NDArray[Any]:
    syntax, frames = dataset.file_meta.TransferSyntaxUID, frame_count(dataset)
    row_bytes = dataset.Columns * dataset.BitsAllocated // 8
    if not syntax.is_compressed and len(dataset.PixelData) >= (frames * dataset.Rows) * row_bytes + min(
        row_bytes, 2 * dataset.Rows
    ):
        raise ValueError("more pixels than the header claims, which pydicom would read askew")
    # GDCM ends the process on some damaged JPEG 2000 files.
    plugin = "pillow" if syntax in (JPEG2000, JPEG2000Lossless) else ""
    return pixel_array(dataset, index=frame if frames > 1 else None, decoding_plugin=plugin)


def _hounsfield(dataset: Dataset, frame: int) -> NDArray[np.float32]:
    """With padding as air, before anything is interpolated."""
    stored = _stored(dataset, frame)
    scaling = of_frame(dataset, frame, "PixelValueTransformationSequence")
    hu: NDArray[np.float32] = stored.astype(np.float32) * np.float32(scaling.get("RescaleSlope") or 1)
    hu += np.float32(scaling.get("RescaleIntercept") or 0)
    if isinstance(padding := dataset.get("PixelPaddingValue"), int):
        is_padding = stored == np.array(padding).astype(stored.dtype)
        # Some scanners name a value that tissue has too, such as 0.
        hu[is_padding & (np.abs(hu) > -AIR_HU)] = AIR_HU
    np.maximum(hu, AIR_HU, out=hu)
    return hu
