"""Write a cohort of real chests with implanted lesions, and labels with the prevalences of ImageCLEF 2019.

Usage: python -m benchmarks.implanted_cohort CT... --to FOLDER [--clear NAME=right] [--scans 200] [--seed 0]

Run again with the same arguments, it writes only the scans that are missing.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import implants
from benchmarks.cohort_hosts import cropped, mirrored, thinned
from benchmarks.cohort_labels import Plan, label_table, plan_cohort, planned_chest, planned_lesions, truth_of
from tbdask import phantom
from tbdask.anatomy.grid import SIDE_NAMES, Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.inputs.cohort import find_scans
from tbdask.inputs.nifti import write_nifti
from tbdask.inputs.scans import read_scan
from tbdask.locations import replacing

_SIDES = {name: side for side, name in SIDE_NAMES.items()}


def main() -> None:
    options, sources, clear = _arguments()
    plans = plan_cohort(list(sources), options.scans, options.seed)
    records = [options.to / "truth" / f"case-{number:03}.json" for number in range(len(plans))]
    for name, source in sources.items():
        host = _prepared(source, clear.get(name), options.to / "hosts")
        for number, (plan, record) in enumerate(zip(plans, records, strict=True)):
            if plan.host == name and not record.exists():
                ct, truth = _case(plan, host, np.random.default_rng([options.seed, 2, number]))
                _save(ct, scan := options.to / "scans" / f"{record.stem}.nii")
                with replacing(record) as draft:
                    draft.write_text(json.dumps({"Filename": scan.name, **truth}))
                print(scan.name, name, plan.difficulty, file=sys.stderr)
    truths = pd.DataFrame([json.loads(record.read_text()) for record in records])
    truths.to_csv(options.to / "truth.csv", index=False)
    label_table(truths, options.seed).to_csv(options.to / "labels.csv", index=False)


def _arguments() -> tuple[argparse.Namespace, dict[str, Path], dict[str, int]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hosts", nargs="+", type=Path, metavar="CT", help="a scan, or a folder with one DICOM series")
    parser.add_argument("--to", type=Path, required=True, metavar="FOLDER")
    parser.add_argument(
        "--clear",
        action="append",
        default=[],
        metavar="NAME=SIDE",
        help="the one lung of a host that has no disease, right or left; its reflection replaces the other",
    )
    parser.add_argument("--scans", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    sources = {implants.scan_name(path): path for path in options.hosts}
    clear = dict(pair.partition("=")[::2] for pair in options.clear)
    for name, side in clear.items():
        if name not in sources or side not in _SIDES:
            parser.error(f"--clear {name}={side}: give one of {list(sources)}, then = and one of {list(_SIDES)}")
    if missing := [path for path in options.hosts if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    if len(sources) < len(options.hosts) or options.scans < len(sources) or options.seed < 0:
        parser.error("give hosts with different names, at least one scan for each, and a seed of 0 or more")
    design = json.dumps({"hosts": list(sources), "clear": clear, "scans": options.scans, "seed": options.seed})
    if (saved := options.to / "design.json").exists() and json.loads(saved.read_text()) != json.loads(design):
        parser.error(f"{options.to} holds another cohort: give a new folder, or the arguments in {saved}")
    options.to.mkdir(parents=True, exist_ok=True)
    saved.write_text(design)
    return options, sources, {name: _SIDES[side] for name, side in clear.items()}


def _prepared(source: Path, clear: int | None, folder: Path) -> implants.Host:
    name = implants.scan_name(source)
    scan, mask = folder / f"{name}.nii", folder / f"{name}-lungs.nii"
    if not mask.exists():
        found = find_scans(source, None, known={}, holds=lambda *_: False, ignore=None).scans
        if len(found) != 1:
            sys.exit(f"{source} holds {len(found)} scans: give each host apart")
        ct = read_scan(found[0].path).ct
        chest = cropped(ct, segment_lungs(ct))
        ct, lungs = thinned(*(mirrored(*chest, clear) if clear else chest))
        _save(ct, scan)
        _save(Volume(lungs, ct.grid), mask)
    return implants.Host(scan, mask=mask)


def _case(plan: Plan, host: implants.Host, rng: np.random.Generator) -> tuple[Volume[np.int16], dict[str, object]]:
    (ct, lungs), lost = planned_chest(plan, implants.untouched(host), rng)
    kernel, slice_mm = implants.scanner(host, plan.variant)
    if slice_mm:
        ct, lungs = phantom.thick_slices(ct, slice_mm), phantom.thick_lungs(Volume(lungs, ct.grid), slice_mm)
    lung_ml = {side: np.count_nonzero(lungs == side) * ct.grid.voxel_ml for side in SIDE_NAMES}
    ill = phantom.implant_lesions(ct, lungs, planned_lesions(plan, lung_ml, rng), rng)
    ct = ill.ct
    if kernel != "own":
        ct = phantom.sharp_kernel(ct, rng) if kernel == "sharp" else phantom.soft_kernel(ct)
    setting = {"host": plan.host, "difficulty": plan.difficulty, "kernel": kernel, "slice_mm": ct.grid.spacing_mm[0]}
    volumes = {f"{name}_lung_ml": lung_ml[side] for side, name in SIDE_NAMES.items()}
    return ct, {**setting, **volumes, **truth_of(ill, lungs, lost)}


def _save(volume: Volume[Any], path: Path) -> None:
    """Uncompressed, as compressing would cost about as much as making it."""
    with replacing(path) as draft:
        write_nifti(draft, volume.voxels.T, volume.grid.affine)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
