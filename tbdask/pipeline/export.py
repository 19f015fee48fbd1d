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
from tbdask.errors import UsageError, counted, some
from tbdask.inputs.nifti import write_nifti
from tbdask.locations import replacing
from tbdask.pipeline.legends import LEGENDS
from tbdask.report.submissions import FORMATS, Scores, submission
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


class Exported(NamedTuple):
    paths: list[Path]
    summary: str


def export_results(folder: OutputFolder, what: str, to: Path, *, overwrite: bool = False) -> Exported:
    """A file that is in the way, such as a scan of the same name, is kept unless `overwrite`."""
    if what in FORMATS:
        return _export_submission(folder, what, to, overwrite=overwrite)
    if what in _EXPORTS:
        return _export_scans(folder, what, to, overwrite=overwrite)
    raise UsageError(f"'{what}' cannot be exported. Choose from: {', '.join((*_EXPORTS, *FORMATS))}.")


def _export_submission(folder: OutputFolder, what: str, to: Path, *, overwrite: bool) -> Exported:
    """The test scans are those without labels. None may be left out, or the organisers would refuse the file."""
    if to.is_dir():
        raise UsageError(f"{to} is a folder, and a submission is one file. Give --to a file, such as {to / 'run.csv'}.")
    if not (predictions := folder.current_predictions()):
        raise UsageError(f"{folder.root} has no predictions. Run it with --labels or --model.")
    present = [scan for scan, member in folder.members().items() if not member.missing]
    if not (tested := sorted(set(present) - predictions.labelled)):
        raise UsageError(
            f"Every scan in {folder.root} has labels, so there is nothing to submit. "
            "Run the test scans into another folder with --model, or add them to SCANS."
        )
    by_scan = predictions.by_scan()
    if lacking := [scan for scan in tested if scan not in by_scan]:
        raise UsageError(
            f"A submission needs every test scan, and these have no prediction: {some(lacking)}. "
            "See tbdask status, and run again with --labels or --model."
        )
    text = submission(what, Scores({scan: by_scan[scan] for scan in tested}, predictions.sides_swapped))
    with _writing(to, overwrite=overwrite) as draft:
        draft.write_bytes(text.encode())
    swapped = " Left and right are the label table's, not the patient's." if predictions.sides_swapped else ""
    return Exported([to], f"Wrote {counted(len(tested), 'test scan')} to {to}: {some(tested)}.{swapped}")


def _export_scans(folder: OutputFolder, what: str, to: Path, *, overwrite: bool) -> Exported:
    export = _EXPORTS[what]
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
    summary = f"Wrote the {what} of {len(paths)} scans to {to}"
    if lacking := len(folder.members()) - len(paths):
        summary += f"\nScans that have none: {lacking}. See tbdask status, and the run's --features."
    return Exported(paths, summary)


@contextmanager
def _writing(path: Path, *, overwrite: bool) -> Iterator[Path]:
    with replacing(path) as draft:
        yield draft
        if not overwrite and path.exists() and not filecmp.cmp(draft, path, shallow=False):
            raise UsageError(f"{path} exists and holds something else. Give --to another place, or --overwrite.")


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
