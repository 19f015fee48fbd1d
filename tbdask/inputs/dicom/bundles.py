"""The files of one folder that may be DICOM, on a disk, on S3 or in a zip archive."""

import functools
import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, BadZipFile, ZipFile

from tbdask.errors import ScanError
from tbdask.inputs.files import is_clutter, is_image, may_be_dicom
from tbdask.locations import Location, each, stamp, stamps_in

MAX_ARCHIVED_FILES = 2_000_000
MAX_ARCHIVED_FILE_BYTES = 4 << 30
MAX_EXPANSION, _HARMLESS_BYTES = 100, 1 << 30  # CT slices shrink to a half or a quarter


@dataclass(frozen=True)
class Bundle:
    container: Location  # the folder, or the archive
    folder: str  # as a POSIX path below SCANS, where an archive counts as a folder
    names: tuple[str, ...]  # within the container
    stamp: str  # changes whenever one of the files does
    is_archived: bool = False

    def open(self, file: int) -> IO[bytes]:
        if self.is_archived:
            return _archive(self.container, self.stamp.partition(" ")[0]).open(self.names[file])
        return (self.container / self.names[file]).open("rb")

    def location(self, file: int) -> Location:
        return self.container if self.is_archived else self.container / self.names[file]


def loose_bundles(files: Mapping[str, Location]) -> list[Bundle]:
    """`files` are by their paths below SCANS."""
    folders: dict[tuple[str, Location], list[str]] = defaultdict(list)
    for name, path in files.items():
        folders[posixpath.dirname(name), path.parent].append(path.name)

    def bundle(key: tuple[str, Location]) -> Bundle:
        (folder, container), names = key, sorted(folders[key])
        return Bundle(container, folder, tuple(names), digest(*names, *stamps_in(container, names)))

    return each(bundle, folders, at=next(iter(files.values()))) if files else []


def archived_bundles(name: str, archive: Location) -> Iterator[Bundle]:
    """Raises ScanError if the archive is damaged or over the limits. Nothing is ever unpacked to a disk."""
    try:
        version = digest(stamp(archive))
        members = _archive(archive, version).infolist()
    except BadZipFile, OSError, NotImplementedError, UnicodeDecodeError:
        raise ScanError("it is not a whole zip archive, or cannot be read. Copy it again.") from None
    packed, expanded = (sum(getattr(member, size) for member in members) for size in ("compress_size", "file_size"))
    if (
        len(members) > MAX_ARCHIVED_FILES
        or expanded > max(_HARMLESS_BYTES, MAX_EXPANSION * packed)
        or any(member.file_size > MAX_ARCHIVED_FILE_BYTES for member in members)
    ):
        raise ScanError(
            f"the archive would expand to {len(members):,} files of {expanded / 2**30:,.1f} GiB. The limits are "
            f"{MAX_ARCHIVED_FILES:,} files, {MAX_ARCHIVED_FILE_BYTES >> 30} GiB a file, and {MAX_EXPANSION} times "
            "the archive's size. If you trust it, unpack it."
        )
    if any(member.flag_bits & 1 for member in members):
        raise ScanError("the archive has a password. Unpack it.")
    if {member.compress_type for member in members} - {ZIP_STORED, ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA}:
        raise ScanError("the archive is compressed in a way that is not read, such as Deflate64. Unpack it.")
    folders, outer = defaultdict(list), name[: -len(".zip")]
    for member in members:
        parts = member.filename.replace("\\", "/").split("/")
        is_of_interest = may_be_dicom(parts[-1]) or is_image(parts[-1]) or parts[-1].lower().endswith(".zip")
        if is_of_interest and not any(is_clutter(part) for part in parts if part != "."):
            inner = [part for part in parts[:-1] if part]
            repeats_its_name = inner[:1] == [posixpath.basename(outer)]  # as when a folder is zipped
            folders[posixpath.join(outer, *inner[repeats_its_name:])].append(member.filename)
    for folder, names in sorted(folders.items()):
        yield Bundle(archive, folder, tuple(sorted(names)), f"{version} {digest(*names)}", is_archived=True)


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()


@functools.lru_cache(maxsize=4)
def _archive(path: Location, _version: str) -> ZipFile:
    """It stays open, as its list of members takes long to read."""
    return ZipFile(path.open("rb"))
