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
from tbdask.store.frames import Vet, lazy_table, partitioned
from tbdask.store.measurements import measurements_table
from tbdask.store.stages import measuring_stages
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
    def summaries(self) -> list[Summary]:
        return self.folder.summaries()

    @cached_property
    def keys(self) -> dict[str, dict[str, str]]:
        """By stage, for the scans that have the features of all the job's models. So they are compared on the same."""
        names = self._stage_names(self.job.models)
        ready = (summary for summary in self.summaries if summary.published.keys() >= {*names})
        return dict(sorted((summary.scan, {name: summary.published[name] for name in names}) for summary in ready))

    @cached_property
    def origins(self) -> pd.DataFrame:
        """Each scan's image, mask and scanner, and its patient as the roster names them."""
        rows = {summary.scan: summary.row._asdict() | {"image_hash": summary.image_hash} for summary in self.summaries}
        return pd.DataFrame([rows[scan] for scan in self.keys], list(self.keys))

    @cached_property
    def trainer(self) -> Trainer:
        workers = self.submitter()
        vet = partial(require, workers.needs)
        return Trainer(workers.client, partial(self.partitions, vet=vet), vet, self.say)

    def partitions(self, tables: Sequence[str], scans: Sequence[str], vet: Vet = None) -> list[Partition]:
        groups = partitioned(scans, tables)
        by_table = [self._parts(table, groups, vet) for table in tables]
        return [dict(zip(tables, parts, strict=True)) for parts in zip(*by_table, strict=True)]

    def made_from(self, model: str) -> dict[str, dict[str, str]]:
        names = self._stage_names([model])
        return {scan: {name: keys[name] for name in names} for scan, keys in self.keys.items()}

    def confirm_claim(self) -> None:
        self.submitter().needs.claim.confirm()

    def _stage_names(self, models: Sequence[str]) -> list[str]:
        features = (feature for model in models for feature in self.job.learns_from(model))
        return [stage.name for stage in measuring_stages(features)]

    def _parts(self, table: str, groups: Sequence[Sequence[str]], vet: Vet) -> list[Delayed | pd.DataFrame]:
        if table in SCHEMAS:
            return list(lazy_table(self.folder, table, groups, self.keys, vet).to_delayed())
        facts = getattr(self, table)  # `clinical` and the two below have a short row per scan, and no Parquet files
        return [facts.reindex(scans).reset_index(names="scan") for scans in groups]

    @cached_property
    def measurements(self) -> pd.DataFrame:
        header, rows = measurements_table(self.summaries)
        return pd.DataFrame(rows, columns=header).set_index("scan").astype(float)

    @cached_property
    def acquisition(self) -> pd.DataFrame:
        scanner = self.origins[["kernel", "vendor"]]
        return scanner.mask(scanner == "").assign(slice_mm=self.origins.slice_mm.round(2))
