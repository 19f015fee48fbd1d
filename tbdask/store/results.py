"""An output folder, for reading from Python."""

from typing import TYPE_CHECKING, Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

from tbdask.errors import UsageError
from tbdask.locations import Location
from tbdask.store.folder import OutputFolder
from tbdask.store.frames import lazy_table, partitioned
from tbdask.store.measurements import measurements_table
from tbdask.store.scan import ScanStore
from tbdask.store.stages import CT, STAGES, FindingsRecord, GraphRecord, Stage, VolumesRecord
from tbdask.store.summary import ScanRow
from tbdask.store.tables import read_rows
from tbdask.store.volumes import AXES, open_array, read_grid

if TYPE_CHECKING:
    import igraph


class Results:
    """Tables hold the features that are finished. Large tables and volumes are lazy."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder = folder

    def __repr__(self) -> str:
        return f"tbdask.open({str(self.path)!r})"

    @property
    def path(self) -> Location:
        return self._folder.root

    @property
    def scans(self) -> pd.DataFrame:
        """Every scan with its status, as in scans.csv."""
        return pd.DataFrame([summary.row for summary in self._folder.summaries()], columns=ScanRow._fields)

    @property
    def measurements(self) -> pd.DataFrame:
        """As in measurements.csv. A side where no aerated lung was found is NaN."""
        self._keys(FindingsRecord, "measurements")
        header, rows = measurements_table(self._folder.summaries())
        return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(header[1:], float))

    @property
    def lesions(self) -> dd.DataFrame:
        return self._table("lesions")

    @property
    def nodes(self) -> dd.DataFrame:
        return self._table("nodes")

    @property
    def edges(self) -> dd.DataFrame:
        return self._table("edges")

    @property
    def descriptors(self) -> dd.DataFrame:
        return self._table("descriptors")

    @property
    def embeddings(self) -> dd.DataFrame:
        return self._table("embeddings")

    @property
    def slices(self) -> dd.DataFrame:
        return self._table("slices")

    @property
    def projections(self) -> dd.DataFrame:
        return self._table("projections")

    @property
    def deep(self) -> dd.DataFrame:
        return self._table("deep")

    @property
    def predictions(self) -> pd.DataFrame:
        return self._frame("predictions", "labels or a model")

    @property
    def metrics(self) -> pd.DataFrame:
        """Scores by model and label. This table and the next three are as in the CSV files of their names."""
        return self._frame("metrics", "labels")

    @property
    def models(self) -> pd.DataFrame:
        return self._frame("models", "labels")

    @property
    def differences(self) -> pd.DataFrame:
        return self._frame("differences", "labels")

    @property
    def feature_sets(self) -> pd.DataFrame:
        return self._frame("feature_sets", "labels and the model voting")

    def ct(self, scan: str) -> xr.DataArray:
        """HU at the scan's own resolution. The coordinates z, y and x are RAS millimetres."""
        return self._volume(scan, CT)

    def lungs(self, scan: str) -> xr.DataArray:
        """1 = right and 2 = left, on the grid of `ct`."""
        return self._volume(scan, "lungs")

    def measured_lungs(self, scan: str) -> xr.DataArray:
        """1 = right and 2 = left, with all disease, on the grid of the findings."""
        return self._volume(scan, "measured_lungs")

    def lesion_volume(self, scan: str) -> xr.DataArray:
        """The values of `tbdask.findings.results.Tissue`, on the grid of `measured_lungs`."""
        return self._volume(scan, "lesions")

    def supervoxels(self, scan: str) -> xr.DataArray:
        """Each voxel's `node`, on the 1 mm grid."""
        return self._volume(scan, "supervoxels")

    def graph(self, scan: str) -> "igraph.Graph":
        """The lung graph, with the columns of `nodes` and `edges` as attributes. Node n is vertex n − 1."""
        import igraph  # slow to import, and needed nowhere else

        store = self._done(scan, GraphRecord)
        nodes, edges = (
            read_rows(name, [store.rows(name)]).drop_columns("scan").to_pydict() for name in ("nodes", "edges")
        )
        ends = np.column_stack([edges.pop("source"), edges.pop("target")]) - 1
        return igraph.Graph(len(nodes["node"]), ends, graph_attrs={"scan": scan}, vertex_attrs=nodes, edge_attrs=edges)

    def _done(self, scan: str, stage: Stage) -> ScanStore:
        store = self._folder.scan(scan)
        if not (published := store.published()):
            raise UsageError(f"No scan '{scan}' is done in {self.path}. `tbdask status` lists the scans.")
        if stage.name not in published:
            raise self._folder.lacking(f"{stage.name} for '{scan}'", stage)
        return store

    def _keys(self, stage: Stage, what: str) -> dict[str, str]:
        if not (keys := self._folder.keys(stage)) and self._folder.keys(VolumesRecord):
            raise self._folder.lacking(what, stage)
        return keys

    def _volume(self, scan: str, name: str) -> xr.DataArray:
        stage = next(stage for stage in STAGES if name in stage.images)
        return _lazy_volume(self._done(scan, stage).image(name), name)

    def _table(self, name: str) -> dd.DataFrame:
        keys = self._keys(next(stage for stage in STAGES if name in stage.tables), name)
        return lazy_table(self._folder, name, partitioned(list(keys), [name]), keys)

    def _frame(self, stem: str, source: str) -> pd.DataFrame:
        predictions = self._folder.current_predictions()
        if not predictions or not (table := predictions.tables().get(stem)):
            raise UsageError(f"{self.path} has no {stem}. Run it with {source}.")
        return pd.DataFrame(table[1], columns=table[0])


def _lazy_volume(image: Location, name: str) -> xr.DataArray:
    grid = read_grid(image)
    axes = zip(AXES, grid.shape, grid.spacing_mm, grid.origin_mm, strict=True)
    coords: dict[str, Any] = {
        axis: (axis, origin + step * np.arange(length), {"units": "mm"}) for axis, length, step, origin in axes
    }
    return xr.DataArray(da.from_zarr(open_array(image)), coords, AXES, name)
