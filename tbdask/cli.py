"""The command line. Each command imports its own machinery, so that --help answers at once."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tbdask import __version__
from tbdask.errors import UsageError

if TYPE_CHECKING:
    from tbdask.store.summary import Summary

SOME_FAILED, NOT_STARTED = 1, 2

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Out = Annotated[Path, Argument(metavar="OUT", help="The output folder of a run.")]
Workers = Annotated[int | None, Option(help="Local processes. Default: what the cores and memory allow.")]


class Exportable(StrEnum):
    masks = "masks"
    measured_lungs = "measured-lungs"
    lesions = "lesions"
    supervoxels = "supervoxels"
    graphs = "graphs"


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
    scans: Annotated[Path, Argument(metavar="SCANS", help="A folder of NIfTI scans, one scan, or a manifest.")],
    out: Annotated[Path, Option(help="The output folder: new, empty, or from an earlier run.")],
    masks: Annotated[Path | None, Option(help="Lung masks, matched by name. Scans without one are segmented.")] = None,
    trust_masks: Annotated[
        bool | None, Option(help="Measure findings in given masks as they are, without adding the disease left out.")
    ] = None,
    segmenter: Annotated[
        str | None, Option(metavar="NAME", help="For scans without a mask: builtin or lungmask.")
    ] = None,
    lungmask_weights: Annotated[Path | None, Option(help="The weights file for --segmenter lungmask.")] = None,
    labels: Annotated[Path | None, Option(help="A CSV or Excel table to train and evaluate on.")] = None,
    targets: Annotated[str | None, Option(metavar="LIST", help="The table's columns to predict.")] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="The table's column of patients.")] = None,
    model: Annotated[Path | None, Option(help="Predict with OUT/model of an earlier run, and its settings.")] = None,
    job: Annotated[Path | None, Option(help="Settings as TOML. Flags override them.")] = None,
    features: Annotated[str | None, Option(metavar="LIST", help="Any of graph and findings. Default: both.")] = None,
    models: Annotated[str | None, Option(metavar="LIST", help="Models to train: svm.")] = None,
    orientation: Annotated[str | None, Option(help="Axes, such as LPS, of scans whose headers give none.")] = None,
    workers: Workers = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address or file.")] = None,
    prune: Annotated[bool, Option("--prune", help="Delete the results of scans that have gone.")] = False,
) -> None:
    """Process a cohort. Run again, it does only what is missing or stale."""
    from tbdask.job import Job

    settings = Job.load(
        job,
        masks=masks,
        trust_masks=trust_masks,
        segmenter=segmenter,
        lungmask_weights=lungmask_weights,
        labels=labels,
        targets=targets,
        group=group,
        model=model,
        features=features,
        models=models,
        orientation=orientation,
        workers=workers,
        scheduler=scheduler,
    )
    from tbdask.pipeline.run import run_job

    _exit_by_outcome(run_job(scans, out, settings, prune=prune))


@app.command()
def demo(
    out: Annotated[Path, Option(help="The output folder.")] = Path("tbdask-demo"),
    scans: Annotated[int, Option(min=1, max=1000, help="How many chests to simulate.")] = 32,
    workers: Workers = None,
) -> None:
    """Simulate a small labelled cohort, and run the whole pipeline on it."""
    from tbdask.pipeline.demo import run_demo

    _exit_by_outcome(run_demo(out, scans, workers))


@app.command()
def status(out: Out) -> None:
    """Show done, failed and waiting scans, with reasons and time per stage."""
    from tbdask.pipeline.status import status_lines
    from tbdask.store.folder import OutputFolder

    print(*status_lines(OutputFolder.open(out)), sep="\n")


@app.command()
def export(
    out: Out,
    what: Annotated[Exportable, Option(case_sensitive=False, help="NIfTI volumes, or GraphML.")],
    to: Annotated[Path, Option(help="The folder to write, one file to a scan.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that hold something else.")] = False,
) -> None:
    """Write masks, lesions, supervoxels or graphs for other tools."""
    from tbdask.pipeline.export import export_results
    from tbdask.store.folder import OutputFolder

    folder = OutputFolder.open(out)
    written = export_results(folder, what, to, overwrite=overwrite)
    print(f"Wrote the {what} of {len(written)} scans to {to}")
    if lacking := len(folder.members()) - len(written):
        print(f"Scans that have none: {lacking}. See tbdask status, and the run's --features.")


def _exit_by_outcome(summaries: "list[Summary]") -> None:
    if any(summary.status == "failed" for summary in summaries):
        raise typer.Exit(SOME_FAILED)


def main() -> None:
    logging.disable(logging.ERROR)  # Dask logs tracebacks of faults that a run reports in its own words
    try:
        app()
    except (UsageError, OSError) as error:
        advice = ". Check the path, its permissions and the free space." if getattr(error, "errno", None) else ""
        print(f"tbdask: {error}{advice}", file=sys.stderr)
        sys.exit(NOT_STARTED)
