"""A run's results as files for other tools."""

import filecmp
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.placement import to_source_grid
from tbdask.anatomy.resample import Resampler
from tbdask.errors import UsageError
from tbdask.inputs.nifti import write_nifti
from tbdask.locations import replacing
from tbdask.pipeline.legends import LEGENDS
from tbdask.store.folder import OutputFolder
from tbdask.store.results import Results
from tbdask.store.scan import ScanStore
from tbdask.store.stages import FindingsRecord, GraphRecord, Stage, SupervoxelsRecord, VolumesRecord
from tbdask.store.volumes import read_volume


class _Export(NamedTuple):
    stage: Stage
    suffix: str
    write: Callable[[ScanStore, Path], None]
    legends: Mapping[str, Callable[[], str]] = {}


def export_results(folder: OutputFolder, what: str, to: Path, *, overwrite: bool = False) -> list[Path]:
    """One file per scan that has `what`. Another of that name, such as the scan itself, is kept unless `overwrite`."""
    if not (export := _EXPORTS.get(what)):
        raise UsageError(f"'{what}' cannot be exported. Choose from: {', '.join(_EXPORTS)}.")
    if not folder.having(VolumesRecord):
        raise UsageError(f"No scan is done in {folder.root}, so there is nothing to export.")
    if not (stores := folder.having(export.stage)):
        raise folder.lacking(what, export.stage)
    paths = [to / f"{store.id}{export.suffix}" for store in stores]
    for store, path in zip(stores, paths, strict=True):
        with _writing(path, overwrite=overwrite) as draft:
            export.write(store, draft)
    for name, text in export.legends.items():
        with _writing(to / name, overwrite=overwrite) as draft:
            draft.write_text(text(), encoding="utf-8")
    return paths


@contextmanager
def _writing(path: Path, *, overwrite: bool) -> Iterator[Path]:
    with replacing(path) as draft:
        yield draft
        if not overwrite and path.exists() and not filecmp.cmp(draft, path, shallow=False):
            raise UsageError(f"{path} exists and holds something else. Give --to another folder, or --overwrite.")


def _on_source_grid(image: str, store: ScanStore, path: Path) -> None:
    scan, labels = store.require(VolumesRecord), read_volume(store.image(image))
    if labels.grid != scan.grid:  # Both follow the patient's axes, so this is far quicker than a general transform.
        labels = Volume(Resampler(labels.voxels, labels.grid, scan.grid).nearest(Box.whole(scan.grid.shape)), scan.grid)
    write_nifti(path, to_source_grid(labels, scan.source), scan.source.affine)


def _supervoxels(store: ScanStore, path: Path) -> None:
    volume = read_volume(store.image("supervoxels"))
    write_nifti(path, volume.voxels.T, volume.grid.affine)


def _graph(store: ScanStore, path: Path) -> None:
    with path.open("wb") as file:
        Results(OutputFolder(store.root)).graph(store.id).write_graphml(file)


_EXPORTS = {
    "masks": _Export(VolumesRecord, ".nii.gz", partial(_on_source_grid, "lungs")),
    "measured-lungs": _Export(FindingsRecord, ".nii.gz", partial(_on_source_grid, "measured_lungs")),
    "lesions": _Export(FindingsRecord, ".nii.gz", partial(_on_source_grid, "lesions"), LEGENDS),
    "supervoxels": _Export(SupervoxelsRecord, ".nii.gz", _supervoxels),
    "graphs": _Export(GraphRecord, ".graphml", _graph),
}
