"""The CT that texture is described on: the stored one, filtered to `common_slice_mm` if that is set."""

from dataclasses import dataclass

from tbdask.anatomy.grid import Grid
from tbdask.anatomy.resample import Resampler
from tbdask.anatomy.thickness import Thickened, thickening
from tbdask.locations import Location
from tbdask.pipeline.work import Work
from tbdask.store.stages import CT, VolumesRecord
from tbdask.store.volumes import open_voxels


@dataclass(frozen=True)
class TextureCT:
    image: Location
    grid: Grid
    own_mm: float
    wanted_mm: float

    @classmethod
    def of(cls, work: Work, scan: VolumesRecord) -> TextureCT:
        return cls(work.store.image(CT), scan.grid, scan.slice_mm, work.job.common_slice_mm or scan.slice_mm)

    def slices(self) -> Thickened:
        return self._open(resampled=False)

    def on(self, target: Grid) -> Resampler:
        return Resampler(self._open(resampled=True), self.grid, target)

    def _open(self, resampled: bool) -> Thickened:
        weights = thickening(self.own_mm, self.grid.spacing_mm[0], self.wanted_mm, resampled)
        return Thickened(open_voxels(self.image), self.grid.shape[0], weights)


def with_thickness(work: Work, settings: object) -> object:
    """For the first stage of a chain that reads this CT. Later ones inherit its key."""
    return (settings, float(work.job.common_slice_mm)) if work.job.common_slice_mm else settings
