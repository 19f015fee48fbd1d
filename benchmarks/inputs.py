"""Inputs at scale, through the command line: `check` on large cohorts, and `run` on ever thinner slices.

    python benchmarks/inputs.py SCAN.nii.gz DICOM_FOLDER

`check` gets hard links to the scan, and studies whose headers are those of the series. Both are timed with the files
in the system's cache. For `run`, the scan is interpolated along the body into more and more slices, saved as NIfTI and
as DICOM, and put through the default job on one worker. Exits 1 if a target is missed. Run nothing beside it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from pydicom.uid import generate_uid

MOST_CHECK_SECONDS = 10
USUAL_SLICES, MOST_USUAL_MB, MOST_MB = 500, 1000, 2500
TBDASK = sys.executable, "-m", "tbdask"


def timed(*arguments: object) -> tuple[float, float]:
    """Wall seconds from start to exit, and the peak resident MB of the largest process."""
    start = time.perf_counter()
    command = subprocess.Popen([*TBDASK, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(f"tbdask {arguments[0]} {arguments[1]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def write_nifti_cohort(scan: Path, folder: Path, count: int) -> None:
    folder.mkdir()
    (first := folder / "0.nii.gz").write_bytes(scan.read_bytes())
    for index in range(1, count):
        (folder / f"{index}.nii.gz").hardlink_to(first)


def write_study(template: Path, folder: Path, hu: np.ndarray, spacing_mm: np.ndarray) -> None:
    """`hu[i, j, k]` on LPS axes, under the tags of a real slice, as a new study of a new patient."""
    folder.mkdir(parents=True)
    tags = pydicom.dcmread(template)
    tags.PatientID, tags.StudyInstanceUID, tags.SeriesInstanceUID = folder.name, generate_uid(), generate_uid()
    tags.Columns, tags.Rows = hu.shape[:2]
    tags.PixelSpacing, tags.SliceThickness = [f"{mm:.6f}" for mm in spacing_mm[1::-1]], f"{spacing_mm[2]:.4f}"
    tags.ImageOrientationPatient, tags.RescaleSlope, tags.RescaleIntercept = [1, 0, 0, 0, 1, 0], 1, 0
    tags.BitsStored, tags.HighBit, tags.PixelRepresentation = 16, 15, 1
    for k in range(hu.shape[2]):
        tags.SOPInstanceUID, tags.InstanceNumber = generate_uid(), k + 1
        tags.ImagePositionPatient, tags.PixelData = [0, 0, f"{k * spacing_mm[2]:.4f}"], hu[..., k].T.tobytes()
        tags.save_as(folder / f"IM{k:05}")


def write_dicom_cohort(template: Path, folder: Path, studies: int, slices: int) -> None:
    """The slices are small, to spare the disk: `check` reads no pixels."""
    for study in range(studies):
        write_study(template, folder / f"p{study}", np.zeros((32, 32, slices), np.int16), np.array([10, 10, 1.0]))


def write_thinner(scan: Path, template: Path, folder: Path, slices: int) -> None:
    """nifti/ and dicom/, with the scan's extent in that many slices."""
    image = nibabel.as_closest_canonical(nibabel.load(scan)).as_reoriented([[0, -1], [1, -1], [2, 1]])
    thick = np.asarray(image.dataobj, np.int16)
    places, step = np.linspace(0, thick.shape[2] - 1, slices, retstep=True)
    thin = np.empty((*thick.shape[:2], slices), np.int16, order="F")
    for k, place in enumerate(places):
        below, share = int(place), place % 1
        thin[..., k] = np.rint((1 - share) * thick[..., below] + share * thick[..., below + (share > 0)])
    affine = image.affine * [1, 1, step, 1]
    (folder / "nifti").mkdir(parents=True)
    nibabel.save(nibabel.Nifti1Image(thin, affine), folder / "nifti" / "ct.nii.gz")
    write_study(template, folder / "dicom", thin, nibabel.affines.voxel_sizes(affine))


def check_is_fast(scan: Path, template: Path, work: Path, scans: int, studies: int, slices: int = 300) -> bool:
    write_nifti_cohort(scan, work / "nifti", scans)
    write_dicom_cohort(template, work / "dicom", studies, slices)
    (nifti_s, _), (dicom_s, _) = timed("check", work / "nifti"), timed("check", work / "dicom")
    print(f"check, {scans} NIfTI scans: {nifti_s:.1f} s (at most {MOST_CHECK_SECONDS} for 1,000)")
    print(f"check, {studies} DICOM studies of {slices} files: {dicom_s:.1f} s")
    return nifti_s <= MOST_CHECK_SECONDS


def run_scales(scan: Path, template: Path, work: Path, counts: list[int]) -> bool:
    timed("run", scan, "--out", work / "warm-up", "--workers", 1)  # leaves the kernels compiled
    seconds_per_slice, fits = {"nifti": [], "dicom": []}, True
    for slices in sorted(counts):
        most_mb = MOST_USUAL_MB if slices <= USUAL_SLICES else MOST_MB
        with tempfile.TemporaryDirectory(dir=work) as name:
            folder = Path(name)
            with ProcessPoolExecutor(1) as apart:  # A child's peak memory starts from its parent's.
                apart.submit(write_thinner, scan, template, folder, slices).result()
            for kind, rates in seconds_per_slice.items():
                seconds, peak_mb = timed("run", folder / kind, "--out", folder / f"out-{kind}", "--workers", 1)
                print(f"run, {kind}, {slices} slices: {seconds:.1f} s, {peak_mb:.0f} MB (at most {most_mb})")
                rates.append(seconds / slices)
                fits &= peak_mb <= most_mb
    linear = all(later <= earlier for rates in seconds_per_slice.values() for earlier, later in pairwise(rates))
    print(f"time grows {'no ' * linear}faster than the voxels")
    return linear and fits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path, help="a chest CT of 512 × 512 pixels, as .nii.gz")
    parser.add_argument("series", type=Path, help="a folder of uncompressed CT slices")
    parser.add_argument("--scans", type=int, default=1000, help="NIfTI scans to check")
    parser.add_argument("--studies", type=int, default=100, help="DICOM studies to check")
    parser.add_argument("--slices", type=int, nargs="+", default=[250, USUAL_SLICES, 1300], help="sizes to run")
    args = parser.parse_args()
    template = min(args.series.iterdir())
    with tempfile.TemporaryDirectory() as name:
        fast = check_is_fast(args.scan, template, Path(name), args.scans, args.studies)
        scales = run_scales(args.scan, template, Path(name), args.slices)
    return 0 if fast and scales else 1


if __name__ == "__main__":
    sys.exit(main())
