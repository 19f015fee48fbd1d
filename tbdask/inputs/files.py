"""Walk a folder for images, by name alone."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from tbdask.locations import Location, S3Path

WORKBOOKS, UNREAD_SHEETS = (".xlsx", ".xlsm"), (".xls", ".ods", ".numbers")
NRRD, METAIMAGE, DETACHED = (".nrrd", ".nhdr"), (".mha", ".mhd"), (".nhdr", ".mhd")

_SHEETS = (".csv", ".tsv", ".txt", *WORKBOOKS, *UNREAD_SHEETS)
_IMAGES = (".nii.gz", ".nii", *NRRD, *METAIMAGE)
_OTHER_IMAGES = (".hdr", ".hdr.gz", ".mgz", ".nii.bz2")
_OTHER_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".7z", ".rar", ".dcm.gz")
# DICOM files may have any name, so only these are passed over unopened.
_NEVER_DICOM = (
    *_IMAGES,
    *_SHEETS,
    ".raw",
    ".zraw",
    ".gz",
    ".zip",
    ".json",
    ".xml",
    ".html",
    ".pdf",
    ".png",
    ".jpg",
    ".md",
)


@dataclass
class Listing:
    """What lies below a root. Names are POSIX paths below it."""

    images: dict[str, Location] = field(default_factory=dict)
    maybe_dicom: dict[str, Location] = field(default_factory=dict)
    zips: dict[str, Location] = field(default_factory=dict)
    other_formats: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def list_images(root: Location, skip: Collection[Location] = ()) -> Listing:
    """The images below an absolute folder, except in the folders to `skip`; or the file `root` itself."""
    listing = Listing()
    for name, path in _files(root, skip, listing.unreadable).items():
        if is_image(name):
            listing.images[name] = path
        elif name.lower().endswith(_OTHER_IMAGES + _OTHER_ARCHIVES):
            listing.other_formats.append(name)
        elif isinstance(path, Path) and not path.is_file():  # a link to a folder that is offline, or a pipe
            listing.unreadable += [] if path.exists() else [str(path)]
        elif name.lower().endswith(".zip"):
            listing.zips[name] = path
        elif may_be_dicom(name):
            listing.maybe_dicom[name] = path
    return listing


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGES)


def may_be_dicom(name: str) -> bool:
    return bool(name) and not name.lower().endswith(_NEVER_DICOM)


def is_sheet(path: Location) -> bool:
    return path.suffix.lower() in _SHEETS and not path.is_dir()


def bare(name: str) -> PurePosixPath:
    """The name without its image extension. Other dots stay: they are common in ids."""
    extension = next((extension for extension in _IMAGES if name.lower().endswith(extension)), "")
    return PurePosixPath(name[: len(name) - len(extension)])


def fold(text: str) -> str:
    """The same for any two names that a file system may take for one."""
    return normalize("NFC", text).casefold()


def _files(root: Location, skip: Collection[Location], unreadable: list[str]) -> dict[str, Location]:
    if not root.is_dir():
        return {root.name: root}
    if isinstance(root, S3Path):
        skipped = tuple(f"{folder}/" for folder in skip if str(folder).startswith(f"{root}/"))
        names = (name for name, size in root.files() if size or is_image(name))  # Empty objects mark folders.
        paths = {name: root / name for name in names if not any(map(is_clutter, name.split("/")))}
        return {name: path for name, path in paths.items() if not str(path).startswith(skipped)}
    on_disk = [folder for folder in skip if isinstance(folder, Path)]
    return {path.relative_to(root).as_posix(): path for path in _walk(root, on_disk, unreadable)}


def _walk(root: Path, skip: Collection[Path], unreadable: list[str]) -> Iterator[Path]:
    """Links are followed, as cohorts are often put together from them, but no folder is entered twice."""
    seen = {root.resolve(), *(folder.resolve() for folder in skip)}
    walk = os.walk(root, onerror=lambda error: unreadable.append(error.filename), followlinks=True)
    for parent, folders, files in walk:
        fresh = []
        for folder in sorted(folders):
            if not is_clutter(folder) and (target := Path(parent, folder).resolve()) not in seen:
                seen.add(target)
                fresh.append(folder)
        folders[:] = fresh
        yield from (Path(parent, file) for file in sorted(files) if not is_clutter(file))


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX" or name.endswith(".zarr")
