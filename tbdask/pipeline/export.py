"""A run's results as files for other tools."""

import filecmp
from collections.abc import Callable
from pathlib import Path

from tbdask.anatomy.placement import to_source_grid
from tbdask.errors import UsageError
from tbdask.inputs.nifti import write_nifti
from tbdask.store.files import replacing
from tbdask.store.folder import OutputFolder
from tbdask.store.results import Results
from tbdask.store.scan import ScanStore
from tbdask.store.volumes import read_source_grid, read_volume


def export_results(folder: OutputFolder, what: str, to: Path, *, overwrite: bool = False) -> list[Path]:
    """One file per done scan. Another file of that name, which may be the scan itself, is kept unless `overwrite`."""
    if what not in _WRITERS:
        raise UsageError(f"'{what}' cannot be exported. Choose from: {', '.join(_WRITERS)}.")
    if not (done := folder.done()):
        raise UsageError(f"No scan is done in {folder.root}, so there is nothing to export.")
    suffix, write = _WRITERS[what]
    paths = [to / f"{store.id}{suffix}" for store in done]
    for store, path in zip(done, paths, strict=True):
        with replacing(path) as draft:
            write(store, draft)
            if not overwrite and path.exists() and not filecmp.cmp(draft, path, shallow=False):
                raise UsageError(f"{path} exists and holds something else. Give --to another folder, or --overwrite.")
    return paths


def _mask(store: ScanStore, path: Path) -> None:
    source = read_source_grid(store)
    write_nifti(path, to_source_grid(read_volume(store.lungs), source), source.affine)


def _supervoxels(store: ScanStore, path: Path) -> None:
    volume = read_volume(store.supervoxels)
    write_nifti(path, volume.voxels.T, volume.grid.affine)


def _graph(store: ScanStore, path: Path) -> None:
    with path.open("wb") as file:
        Results(OutputFolder(store.root)).graph(store.id).write_graphml(file)


_WRITERS: dict[str, tuple[str, Callable[[ScanStore, Path], None]]] = {
    "masks": (".nii.gz", _mask),
    "supervoxels": (".nii.gz", _supervoxels),
    "graphs": (".graphml", _graph),
}
