"""All that a scan's stages are given."""

from dataclasses import dataclass

from tbdask.inputs.members import ScanFiles
from tbdask.job import Job
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.lungmask import Lungmask
from tbdask.store.scan import ScanStore


@dataclass(frozen=True)
class Work:
    store: ScanStore
    files: ScanFiles
    job: Job
    lungmask: Lungmask | None
    """If it is to segment this scan."""
    backbone: Backbone
