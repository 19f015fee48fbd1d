"""The command line. Each command imports its own machinery, so that --help answers at once."""

import logging
import signal
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tbdask.errors import StoppedError, TbdaskError, explained
from tbdask.locations import locate, on_disk
from tbdask.startup import importing
from tbdask.version import __version__

if TYPE_CHECKING:
    from tbdask.store.summary import Summary

SOME_FAILED, NOT_STARTED, STOPPED = 1, 2, 3

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Out = Annotated[str, Argument(metavar="OUT", help="The output folder of a run.")]
Scans = Annotated[str, Argument(metavar="SCANS", help="A folder of scans, one scan, a zip of DICOM, or a manifest.")]
Masks = Annotated[
    str | None, Option(metavar="PATH", help="Lung masks, matched by name. Scans without one are segmented.")
]
LabelTable = Annotated[
    str | None, Option(metavar="PATH", help="A CSV or Excel table to train on; with --model, to validate on.")
]
Targets = Annotated[str | None, Option(metavar="LIST", help="The table's columns to predict.")]
Clinical = Annotated[str | None, Option(metavar="LIST", help="The table's clinical columns, for the default model.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="The table's column of patients.")]
Site = Annotated[str | None, Option(metavar="COLUMN", help="The table's column of sites. Each is held out in turn.")]
Model = Annotated[
    str | None, Option(metavar="PATH", help="Predict with OUT/model of an earlier run, and its settings.")
]
Features = Annotated[
    str | None, Option(metavar="LIST", help="Any of graph, slices, findings and deep. Default: all but deep.")
]
Models = Annotated[
    str | None, Option(metavar="LIST", help="Any of default, svm, graph-cnn and voting. The first one predicts.")
]
JobFile = Annotated[str | None, Option(metavar="PATH", help="Settings as TOML. Flags override them.")]
Orientation = Annotated[str | None, Option(help="Axes, such as LPS, of scans whose headers give none.")]
Workers = Annotated[int | None, Option(help="Local processes. Default: what the cores and memory allow.")]


class Exportable(StrEnum):
    masks = "masks"
    measured_lungs = "measured-lungs"
    lesions = "lesions"
    supervoxels = "supervoxels"
    graphs = "graphs"
    imageclef_2019_svr = "imageclef-2019-svr"
    imageclef_2019_ctr = "imageclef-2019-ctr"
    imageclef_2020_ctr = "imageclef-2020-ctr"


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Findings, reports, descriptors and models for cohorts of chest CTs. Research software, not a medical device."""


@app.command()
def run(
    scans: Scans,
    out: Annotated[str, Option(metavar="PATH", help="The output folder: new, empty, or from an earlier run.")],
    masks: Masks = None,
    trust_masks: Annotated[
        bool | None, Option(help="Measure findings in given masks as they are, without adding the disease left out.")
    ] = None,
    segmenter: Annotated[
        str | None, Option(metavar="NAME", help="For scans without a mask: builtin or lungmask.")
    ] = None,
    lungmask_weights: Annotated[
        str | None, Option(metavar="PATH", help="The weights file for --segmenter lungmask.")
    ] = None,
    labels: LabelTable = None,
    targets: Targets = None,
    clinical: Clinical = None,
    group: Group = None,
    site: Site = None,
    label_sides: Annotated[
        str | None, Option(metavar="HOW", help="as-given, or swapped if the table's left is the patient's right.")
    ] = None,
    model: Model = None,
    job: JobFile = None,
    features: Features = None,
    common_slice_mm: Annotated[
        float | None, Option(metavar="MM", help="Blur thinner scans to this slice thickness before taking texture.")
    ] = None,
    models: Models = None,
    orientation: Orientation = None,
    workers: Workers = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address or file.")] = None,
    tls: Annotated[
        str | None, Option(metavar="PATH", help="A folder with ca.crt, tls.crt and tls.key, for that scheduler.")
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Delete the results of scans that have gone.")] = False,
) -> None:
    """Process a cohort. Run again, it does only what is missing or stale. Its files may be s3:// URLs."""
    from tbdask.job import Job

    settings = Job.load(
        locate(job) if job else None,
        masks=masks,
        trust_masks=trust_masks,
        segmenter=segmenter,
        lungmask_weights=lungmask_weights,
        labels=labels,
        targets=targets,
        clinical=clinical,
        group=group,
        site=site,
        label_sides=label_sides,
        model=model,
        features=features,
        common_slice_mm=common_slice_mm,
        models=models,
        orientation=orientation,
        workers=workers,
        scheduler=scheduler,
        tls=tls,
    )
    with importing():
        from tbdask.pipeline.run import run_job

    _exit_by_outcome(run_job(locate(scans), locate(out), settings, prune=prune))


@app.command()
def check(
    scans: Scans,
    masks: Masks = None,
    labels: LabelTable = None,
    targets: Targets = None,
    clinical: Clinical = None,
    group: Group = None,
    site: Site = None,
    model: Model = None,
    job: JobFile = None,
    features: Features = None,
    models: Models = None,
    orientation: Orientation = None,
    workers: Workers = None,
    manifest: Annotated[str | None, Option(metavar="FILE", help="Draft a table of the scans, to edit and run.")] = None,
) -> None:
    """Show the cohort, the problems in its headers and tables, and what a run would take."""
    with importing():
        from tbdask.job import Job
        from tbdask.pipeline.check import check_cohort

    settings = Job.load(
        locate(job) if job else None,
        masks=masks,
        labels=labels,
        targets=targets,
        clinical=clinical,
        group=group,
        site=site,
        model=model,
        features=features,
        models=models,
        orientation=orientation,
        workers=workers,
    )
    checkup = check_cohort(locate(scans), settings, locate(manifest) if manifest else None)
    print(checkup)
    raise typer.Exit(NOT_STARTED if checkup.blocking else SOME_FAILED if checkup.failing else 0)


@app.command()
def demo(
    out: Annotated[str, Option(metavar="PATH", help="The output folder.")] = "tbdask-demo",
    scans: Annotated[int, Option(min=1, max=1000, help="How many chests to simulate.")] = 24,
    workers: Workers = None,
) -> None:
    """Simulate a small labelled cohort, and run the whole pipeline on it."""
    with importing():
        from tbdask.pipeline.demo import run_demo

    _exit_by_outcome(run_demo(on_disk(out, "The demo"), scans, workers))


@app.command()
def status(out: Out) -> None:
    """Show done, failed and waiting scans, with reasons and time per stage."""
    with importing():
        from tbdask.pipeline.status import status_lines
        from tbdask.store.folder import OutputFolder

    print(*status_lines(OutputFolder.open(locate(out))), sep="\n")


@app.command()
def export(
    out: Out,
    what: Annotated[Exportable, Option(case_sensitive=False, help="NIfTI volumes, GraphML, or a submission.")],
    to: Annotated[
        str, Option(metavar="PATH", help="A folder, which gets a file per scan; for a submission, the file.")
    ],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that hold something else.")] = False,
) -> None:
    """Write masks, lesions, supervoxels or graphs for other tools, or an ImageCLEF submission."""
    with importing():
        from tbdask.pipeline.export import export_results
        from tbdask.store.folder import OutputFolder

    folder = OutputFolder.open(locate(out))
    print(export_results(folder, what, on_disk(to, "--to"), overwrite=overwrite).summary)


def _exit_by_outcome(summaries: list[Summary]) -> None:
    if any(summary.status == "failed" for summary in summaries):
        raise typer.Exit(SOME_FAILED)


def main() -> None:
    logging.disable(logging.ERROR)  # Dask logs tracebacks of faults that a run reports in its own words
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as batch systems end a job
    try:
        app()
    except (TbdaskError, OSError) as error:
        print(f"tbdask: {explained(error)}", file=sys.stderr)
        sys.exit(STOPPED if isinstance(error, StoppedError) else NOT_STARTED)
