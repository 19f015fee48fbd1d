"""What training and prediction share: all that is known of a folder's scans, and the way to its workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd
from dask.delayed import Delayed

from tbdask.job import Job
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.fitness import require
from tbdask.pipeline.tasks import Submitter
from tbdask.pipeline.training import Partition, Trainer
from tbdask.store.folder import OutputFolder
from tbdask.store.frames import lazy_table, partitioned
from tbdask.store.measurements import measurements_table
from tbdask.store.stages import VolumesRecord, measuring_stages
from tbdask.store.summary import Summary
from tbdask.store.tables import SCHEMAS


@dataclass(frozen=True)
class Learning:
    """`clinical` is indexed by scan, and need not hold all."""

    folder: OutputFolder
    job: Job
    backbone: Backbone
    clinical: pd.DataFrame
    submitter: Callable[[], Submitter]
    say: Callable[[str], None]

    @cached_property
    def keys(self) -> dict[str, dict[str, str]]:
        """By stage, for the scans that have the features of all the job's models. So they are compared on the same."""
        features = [feature for model in self.job.models for feature in self.job.learns_from(model)]
        return dict(sorted(self.folder.keys_of_all(measuring_stages(features)).items()))

    @cached_property
    def summaries(self) -> list[Summary]:
        return self.folder.summaries()

    @cached_property
    def patients(self) -> pd.Series:
        """As the roster names them."""
        return pd.Series({scan: member.patient for scan, member in self.folder.members().items()})[list(self.keys)]

    @cached_property
    def origins(self) -> pd.DataFrame:
        """Each scan's image, mask and scanner."""
        rows = [
            record.model_dump(include={"image_hash", "mask_source", "slice_mm", "kernel", "vendor"})
            for record in self.folder.each(lambda store: store.require(VolumesRecord), self.keys)
        ]
        return pd.DataFrame(rows, list(self.keys))

    @cached_property
    def trainer(self) -> Trainer:
        workers = self.submitter()
        return Trainer(workers.client, self.partitions, partial(require, workers.needs), self.say)

    def partitions(self, tables: Sequence[str], scans: Sequence[str]) -> list[Partition]:
        groups = partitioned(scans, tables)
        by_table = [self._parts(table, groups) for table in tables]
        return [dict(zip(tables, parts, strict=True)) for parts in zip(*by_table, strict=True)]

    def made_from(self, model: str) -> dict[str, dict[str, str]]:
        names = [stage.name for stage in measuring_stages(self.job.learns_from(model))]
        return {scan: {name: keys[name] for name in names} for scan, keys in self.keys.items()}

    def confirm_claim(self) -> None:
        self.submitter().needs.claim.confirm()

    def _parts(self, table: str, groups: Sequence[Sequence[str]]) -> list[Delayed | pd.DataFrame]:
        if table in SCHEMAS:
            return list(lazy_table(self.folder, table, groups, self.keys).to_delayed())
        return [self._facts[table].reindex(scans).reset_index(names="scan") for scans in groups]

    @cached_property
    def _facts(self) -> dict[str, pd.DataFrame]:
        """The tables that have a short row per scan, and no Parquet files."""
        header, rows = measurements_table(self.summaries)
        scanner = self.origins[["kernel", "vendor"]]
        return {
            "measurements": pd.DataFrame(rows, columns=header).set_index("scan").astype(float),
            "clinical": self.clinical,
            "acquisition": scanner.mask(scanner == "").assign(slice_mm=self.origins.slice_mm.round(2)),
        }
