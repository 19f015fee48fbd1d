"""Reading DICOM headers on every core, and only where a folder has changed since the last run."""

from collections.abc import Sequence

from tbdask.inputs.dicom.bundles import Bundle
from tbdask.inputs.dicom.stacks import DAMAGED, Contents, read_contents
from tbdask.locations import S3Path, each
from tbdask.pipeline.machine import default_workers

_FEW_FILES = 3000  # are read in less time than processes take to start


class DicomIndex:
    """`seen` is by the folders' stamps."""

    def __init__(self, remembered: dict[str, Contents]) -> None:
        self._remembered = remembered
        self.seen: dict[str, Contents] = {}

    def __call__(self, bundles: Sequence[Bundle]) -> list[Contents]:
        new = {bundle.stamp: bundle for bundle in bundles if bundle.stamp not in self._remembered}
        self._remembered = self._remembered | dict(zip(new, _read(list(new.values())), strict=True))
        self.seen = {bundle.stamp: self._remembered[bundle.stamp] for bundle in bundles}
        return [self.seen[bundle.stamp] for bundle in bundles]

    def worth_remembering(self) -> dict[str, Contents]:
        """A file that could not be read may be readable next time, with the same stamp."""
        return {stamp: found for stamp, found in self.seen.items() if found.stacks and DAMAGED not in found.others}


def _read(bundles: list[Bundle]) -> list[Contents]:
    if not bundles:
        return []
    if isinstance(at := bundles[0].container, S3Path) or sum(len(bundle.names) for bundle in bundles) <= _FEW_FILES:
        return each(read_contents, bundles, at=at)
    from joblib import Parallel, delayed

    return list(Parallel(default_workers())(delayed(read_contents)(bundle) for bundle in bundles))
