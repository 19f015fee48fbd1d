"""Accuracy of the lung mask and the findings, on lesions implanted into real scans. Exits with 1 if a target is missed.

Usage: python benchmarks/findings.py SCAN... [--clear NAME=right] [--seeds dev] [--cases 15] [--phantoms 2]

Tune on the `dev` seeds only. Scans with slices over 5 mm and phantoms are reported apart, and decide nothing.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from figures import Figure, case_figures, lesion_figures, with_all_columns
from implants import SEEDS, Host, scan_name
from scoring import REAL, Row, score
from threadpoolctl import threadpool_limits

from tbdask.anatomy.grid import LEFT, RIGHT

_SIDES = {"both": (RIGHT, LEFT), "right": (RIGHT,), "left": (LEFT,), "none": ()}


def main() -> int:
    options, hosts = _arguments()
    jobs = [(host, seed) for host in hosts for seed in SEEDS[options.seeds][options.skip :][: options.cases]]
    rows = with_all_columns(pd.DataFrame(_scored(jobs, options.workers)))
    if options.rows and options.rows.suffix == ".json":
        rows.to_json(options.rows, orient="records", indent=1)
    elif options.rows:
        rows.to_csv(options.rows, index=False)
    for group, own in rows.groupby("group", sort=False):
        _report(f"{group}, {options.seeds} seeds", own)
    judged = rows[rows.group == REAL] if (rows.group == REAL).any() else rows
    return int(any(figure.verdict not in ("", "yes") for figure in case_figures(judged)))


def _arguments() -> tuple[argparse.Namespace, list[Host]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="*", type=Path, help="NIfTI files to implant into")
    parser.add_argument(
        "--clear",
        action="append",
        default=[],
        metavar="NAME=SIDE",
        help="the lungs of a scan that have no disease of their own: both (the default), right, left or none",
    )
    parser.add_argument(
        "--diseased",
        action="append",
        default=[],
        metavar="NAME=SIDE",
        help="lungs with disease of their own to implant into too, for the mask and for cavities found",
    )
    parser.add_argument("--masks", type=Path, help="true lungs under the scans' file names; others are segmented")
    parser.add_argument("--seeds", choices=SEEDS, default="dev")
    parser.add_argument("--skip", type=int, default=0, help="seeds to pass over, as those once studied are not fresh")
    parser.add_argument("--cases", type=int, default=15, help="per host")
    parser.add_argument("--phantoms", type=int, default=0, help="simulated hosts with 1 mm slices")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--rows", type=Path, help="a .csv or .json file for every case, side and lesion")
    options = parser.parse_args()

    clear, diseased = (dict(pair.partition("=")[::2] for pair in pairs) for pairs in (options.clear, options.diseased))
    names = [scan_name(path) for path in options.scans]
    for name, side in [*clear.items(), *diseased.items()]:
        if name not in names or side not in _SIDES:
            parser.error(f"{name}={side}: give one of {names}, then = and one of {list(_SIDES)}")
    if missing := [path for path in [*options.scans, options.masks] if path and not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    hosts = [
        Host(path, _SIDES[clear.get(name, "both")], _mask(path, options.masks), _SIDES[diseased.get(name, "none")])
        for path, name in zip(options.scans, names, strict=True)
    ]
    hosts += [Host(seed) for seed in SEEDS[options.seeds][: options.phantoms]]
    if not hosts or options.cases < 1:
        parser.error("give at least one scan or phantom, and one case")
    if not 0 <= options.skip < len(SEEDS[options.seeds]):
        parser.error(f"--skip {options.skip}: give 0 to {len(SEEDS[options.seeds]) - 1}")
    return options, hosts


def _mask(scan: Path, folder: Path | None) -> Path | None:
    return folder / scan.name if folder and (folder / scan.name).exists() else None


def _scored(jobs: list[tuple[Host, int]], workers: int) -> list[Row]:
    rows = []
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        for done, own in enumerate(pool.imap(_score, jobs), start=1):
            print(f"{done}/{len(jobs)} {own[0]['host']} seed {own[0]['seed']}", file=sys.stderr)
            rows += own
    return rows


def _score(job: tuple[Host, int]) -> list[Row]:
    with threadpool_limits(1):
        return score(*job)


def _report(title: str, rows: pd.DataFrame) -> None:
    lesions = rows[rows.row == "lesion"]
    kinds = ", ".join(f"{count} {kind}" for kind, count in lesions.kind.value_counts().items())
    print(f"\n## {title}\n")
    print(f"{rows.host.nunique()} anatomies, {(rows.row == 'case').sum()} cases, {len(lesions)} lesions: {kinds}\n")
    print(f"{'Figure':34}{'Value':>9}{'n':>6}{'Target':>10}  Met")
    for figure in case_figures(rows):
        target = f"{figure.comparison} {figure.target:g}" if figure.comparison else ""
        print(f"{figure.name:34}{figure.value:9.4g}{figure.count:6}{target:>10}  {figure.verdict}")
    for column in ("host", "scanner", "difficulty"):
        _breakdown(column, rows, rows[column], case_figures)
    _breakdown("placement", lesions, lesions.placement, lesion_figures)
    cavities = lesions[lesions.kind == "cavity"]
    traits = {
        "in consolidation": cavities.within_ml > 0,
        "drained": cavities.bronchi.astype(bool),
        "fluid level": cavities.fluid_share > 0,
        "wall < 3 mm": cavities.wall_mm < 3,
    }
    first = np.select(list(traits.values()), list(traits), "plain")
    _breakdown("a cavity's first trait", cavities, pd.Series(first, cavities.index), lesion_figures)
    if len(false := rows[rows.row == "false_cavity"]):
        print("\nFalse cavities lie on:", ", ".join(f"{kind} {n}" for kind, n in false.on.value_counts().items()))


def _breakdown(
    title: str, rows: pd.DataFrame, keys: pd.Series, measure: Callable[[pd.DataFrame], list[Figure]]
) -> None:
    columns = {
        key: {figure.name: f"{figure.value:.3g} ({figure.count})" for figure in measure(own)}
        for key, own in rows.groupby(keys)
    }
    if len(columns) > 1:
        print(f"\nBy {title}: value (n)\n{pd.DataFrame(columns).to_string()}")


if __name__ == "__main__":
    sys.exit(main())
