"""The work of a scan's stages, which `tbdask.store.stages` declares. A stage's module has two functions:

`settings(work)` gives all that its results depend on, besides the stage before and its method version.
`submit(task, work)` lays out tasks, the last of which stores the results and returns their record.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from distributed import Future

from tbdask.pipeline.stages import findings, graph, pictures, supervoxels, volumes
from tbdask.pipeline.tasks import Tasks
from tbdask.pipeline.work import Work
from tbdask.store import stages
from tbdask.store.records import Inputs, key_of


class StageModule(Protocol):
    def settings(self, work: Work) -> object: ...

    def submit(self, task: Tasks, work: Work) -> Future[Any]: ...


MODULES: Mapping[stages.Stage, StageModule] = {
    stages.VolumesRecord: volumes,
    stages.SupervoxelsRecord: supervoxels,
    stages.GraphRecord: graph,
    stages.FindingsRecord: findings,
    stages.PicturesRecord: pictures,
}


def stage_keys(work: Work, inputs: Inputs) -> dict[stages.Stage, str]:
    """Each stage's key holds that of the one before, so a change redoes just what follows from it."""
    keys: dict[stages.Stage, str] = {}
    for stage in stages.STAGES:
        before = keys[stage.follows] if stage.follows else [file.sha256 for file in inputs.files]
        keys[stage] = key_of(before, MODULES[stage].settings(work), stage.method_version)
    return keys
