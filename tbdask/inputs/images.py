"""An image in any format: opening it, and telling whether it has changed."""

import hashlib

from tbdask.inputs.dicom.bundles import digest
from tbdask.inputs.dicom.series import Series
from tbdask.inputs.files import DETACHED, METAIMAGE, NRRD
from tbdask.inputs.metaimage import open_metaimage
from tbdask.inputs.nifti import open_nifti
from tbdask.inputs.nrrd import open_nrrd
from tbdask.inputs.stored import StoredImage
from tbdask.locations import Location, stamp

Source = Location | Series


def open_image(source: Source) -> StoredImage:
    """Read the header, and no more."""
    if isinstance(source, Series):
        return source.open()
    suffix = source.suffix.lower()
    return (open_nrrd if suffix in NRRD else open_metaimage if suffix in METAIMAGE else open_nifti)(source)


def stamp_of(source: Source) -> str:
    return source.stamp() if isinstance(source, Series) else " ".join(map(stamp, _files(source)))


def sha256_of(source: Source) -> str:
    if isinstance(source, Series):
        return source.sha256()
    first, *more = map(_file_sha256, _files(source))
    return digest(first, *more) if more else first


def _file_sha256(path: Location) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(path: Location) -> list[Location]:
    voxels = open_image(path).data_file if path.suffix.lower() in DETACHED else None
    return [path, voxels] if voxels else [path]
