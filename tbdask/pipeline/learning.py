"""What training and prediction share: a folder's finished features, and the way to its workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import dask.dataframe as dd
import pandas as pd

from tbdask.job import Job
from tbdask.models.learner import Learner
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.fitness import require
from tbdask.pipeline.learners import learner_of
from tbdask.pipeline.tasks import Submitter
from tbdask.pipeline.training import Trainer
from tbdask.store.folder import OutputFolder
from tbdask.store.frames import lazy_table
from tbdask.store.records import Table
from tbdask.store.stages import VolumesRecord, stages_of


@dataclass(frozen=True)
class Learning:
    folder: OutputFolder
    job: Job
    backbone: Backbone
    submitter: Callable[[], Submitter]
    say: Callable[[str], None]

    @cached_property
    def keys(self) -> dict[str, dict[str, str]]:
        """By stage, for the scans that have the features of all the job's models. So they are compared on the same."""
        features = [feature for model in self.job.models for feature in self.job.learns_from(model)]
        return dict(sorted(self.folder.keys_of_all(stages_of(features)).items()))

    @cached_property
    def origins(self) -> pd.DataFrame:
        """Those scans' `image_hash` and `mask_source`."""
        records = self.folder.each(lambda store: store.require(VolumesRecord), self.keys)
        values = [(record.image_hash, record.mask_source) for record in records]
        return pd.DataFrame(values, list(self.keys), ["image_hash", "mask_source"])

    @cached_property
    def trainer(self) -> Trainer:
        workers = self.submitter()
        return Trainer(workers.client, self.rows, partial(require, workers.needs), self.say)

    def learner(self, model: str) -> Learner:
        return learner_of(model, self.job, self.backbone)

    def rows(self, tables: Sequence[str], scans: Iterable[str]) -> dd.DataFrame:
        return lazy_table(self.folder, tables, {scan: self.keys[scan] for scan in scans})

    def made_from(self, model: str) -> dict[str, dict[str, str]]:
        names = [stage.name for stage in stages_of(self.job.learns_from(model))]
        return {scan: {name: keys[name] for name in names} for scan, keys in self.keys.items()}

    def confirm_claim(self) -> None:
        self.submitter().needs.claim.confirm()


def as_table(frame: pd.DataFrame) -> Table:
    return list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
