"""The work of a scan's stages, which `tbdask.store.stages` declares. A stage's module has two functions:

`settings(work)` gives all that its results depend on, besides the stage before and its method version.
`submit(task, work, finished)` lays out tasks, the last of which makes the stage's record and files. It may be
called by the submitter or by a worker.
"""

from collections.abc import Mapping
from typing import Protocol

from tbdask.pipeline.stages import (
    deep,
    embeddings,
    findings,
    graph,
    pictures,
    projections,
    slices,
    supervoxels,
    volumes,
)
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store import stages
from tbdask.store.records import Inputs, key_of


class StageModule(Protocol):
    def settings(self, work: Work) -> object: ...

    def submit(self, task: StageTasks, work: Work, finished: stages.Finished) -> TaskGraph: ...


MODULES: Mapping[stages.Stage, StageModule] = {
    stages.VolumesRecord: volumes,
    stages.SupervoxelsRecord: supervoxels,
    stages.GraphRecord: graph,
    stages.EmbeddingsRecord: embeddings,
    stages.SlicesRecord: slices,
    stages.ProjectionsRecord: projections,
    stages.DeepRecord: deep,
    stages.FindingsRecord: findings,
    stages.PicturesRecord: pictures,
}


Keys = Mapping[stages.Stage, str]


def recipes(work: Work) -> Keys:
    """What each stage would do to its input."""
    return {stage: key_of(MODULES[stage].settings(work), stage.method_version) for stage in stages.STAGES}


def stage_keys(recipes: Keys, inputs: Inputs) -> Keys:
    """Each stage's key holds that of the one before, so a change redoes just what follows from it."""
    keys: dict[stages.Stage, str] = {}
    for stage, recipe in recipes.items():
        keys[stage] = key_of(keys[stage.follows] if stage.follows else [file.sha256 for file in inputs.files], recipe)
    return keys
