"""The Python interface. Each function imports its own machinery, so that `import tbdask` is instant."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from tbdask.locations import AnyPath, locate, on_disk

if TYPE_CHECKING:
    from distributed import Client

    from tbdask.pipeline.check import Checkup
    from tbdask.store.results import Results


class Settings(TypedDict, total=False):
    """The keys of a job file."""

    masks: AnyPath | None
    trust_masks: bool
    segmenter: str
    lungmask_weights: AnyPath | None
    labels: AnyPath | None
    model: AnyPath | None
    targets: Sequence[str] | None
    clinical: Sequence[str] | None
    group: str | None
    site: str | None
    label_sides: str | None
    orientation: str | None
    common_slice_mm: float | None
    features: Sequence[str] | None
    models: Sequence[str] | None
    folds: int
    seed: int
    workers: int | None
    scheduler: str | None
    tls: AnyPath | None
    graph: Mapping[str, object]
    slices: Mapping[str, object]
    deep: Mapping[str, object]
    default_model: Mapping[str, object]
    graph_cnn: Mapping[str, object]
    voting: Mapping[str, object]


def run(
    scans: AnyPath,
    out: AnyPath,
    *,
    job: AnyPath | None = None,
    client: "Client | None" = None,
    prune: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> "Results":
    """Process a cohort as `tbdask run` does, on `client` or else on a local cluster of its own.

    Raises UsageError if the run cannot start, and StoppedError if the storage or the cluster fails it later.
    A scan that fails raises nothing: see `scans` in the results.
    """
    from tbdask.job import Job
    from tbdask.pipeline.run import run_job

    resolved = Job.load(locate(job) if job else None, **settings)
    run_job(locate(scans), locate(out), resolved, client=client, prune=prune, quiet=quiet)
    return open(out)


def check(
    scans: AnyPath, *, job: AnyPath | None = None, manifest: AnyPath | None = None, **settings: Unpack[Settings]
) -> "Checkup":
    """Read headers and tables as `tbdask check` does, and draft a `manifest` if one is named. Print the result."""
    from tbdask.job import Job
    from tbdask.pipeline.check import check_cohort

    resolved = Job.load(locate(job) if job else None, **settings)
    return check_cohort(locate(scans), resolved, locate(manifest) if manifest else None)


def open(out: AnyPath) -> "Results":
    """The tables and volumes of an output folder."""
    from tbdask.store.folder import OutputFolder
    from tbdask.store.results import Results

    return Results(OutputFolder.open(locate(out)))


def export(out: AnyPath, what: str, to: AnyPath, *, overwrite: bool = False) -> list[Path]:
    """Write `what`, such as "masks" or "lesions", as `tbdask export` does, and return the files."""
    from tbdask.pipeline.export import export_results
    from tbdask.store.folder import OutputFolder

    return export_results(OutputFolder.open(locate(out)), what, on_disk(to, "An export"), overwrite=overwrite).paths
