"""Where a file lies: on a disk or on S3. What the two do differently is here, and nowhere else."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tbdask.errors import UsageError
from tbdask.locations.s3 import S3Path

if TYPE_CHECKING:
    from obstore import ObjectMeta

__all__ = ["Location", "S3Path"]

Location = Path | S3Path
AnyPath = str | os.PathLike[str] | S3Path

DRAFT = ".draft-"

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+]+)://(?P<bucket>[^/]*)(?P<key>.*)", re.IGNORECASE | re.DOTALL)
_REQUESTS_AT_ONCE = 32


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text))


def locate(given: AnyPath, start: Location | None = None) -> Location:
    """A path or an s3:// URL as the user wrote it. A relative one lies below `start`."""
    if isinstance(given, S3Path):
        return given
    if not (url := _URL.fullmatch(text := os.fspath(given))):
        if text.lower().startswith("s3:/"):
            raise UsageError("A URL on S3 starts with s3:// and two slashes. In Python, give it as text, not a Path.")
        text = os.path.expanduser(text)  # noqa: PTH111, as pathlib's raises on a name such as "~a.nii"
        return start / text if start and not Path(text).is_absolute() else Path(text)
    if url["scheme"].lower() != "s3":
        raise UsageError(f"tbdask does not open {url['scheme']}:// URLs. Give a path or s3://BUCKET/FOLDER.")
    if not re.fullmatch(r"[\w.-]+", url["bucket"]):  # It is not repeated, as it may hold a password.
        raise UsageError("Write s3://BUCKET/FOLDER. Credentials and the server go in the AWS_* variables, not the URL.")
    return S3Path(url["bucket"]) / url["key"]


def on_disk(given: AnyPath, role: str) -> Path:
    if isinstance(path := locate(given), S3Path):
        raise UsageError(f"{role} cannot be on S3. Give a path.")
    return path


def identity(path: Location) -> str:
    """The same for all paths that lead to one file."""
    return str(path) if isinstance(path, S3Path) else os.path.realpath(path)


def stamp(path: Location) -> str:
    """Changes whenever the file's content does."""
    if isinstance(path, S3Path):
        return _object_stamp(path.head())
    status = path.stat()  # A copy can keep another file's modification time, but not its change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamps_in(folder: Location, names: Iterable[str]) -> list[str]:
    """Of some of a folder's files. One that has gone has an empty stamp."""
    if isinstance(folder, S3Path):
        listed = {meta["path"].rpartition("/")[2]: _object_stamp(meta) for meta in folder.listing()["objects"]}
        return [listed.get(name, "") for name in names]
    return [_stamp_if_there(folder / name) for name in names]


def _stamp_if_there(path: Path) -> str:
    with suppress(FileNotFoundError):
        return stamp(path)
    return ""


def _object_stamp(meta: ObjectMeta) -> str:
    return f"{meta['size']} {meta['e_tag'] or meta['last_modified']}"


def size(path: Location) -> int | None:
    try:
        return path.head()["size"] if isinstance(path, S3Path) else path.stat().st_size
    except FileNotFoundError:
        return None


def sizes_below(folder: Location) -> dict[str, int]:
    """Of the files at any depth, by their POSIX paths below the folder."""
    if isinstance(folder, S3Path):
        return dict(folder.files())
    return dict(_sizes_on_disk(str(folder), ""))


def _sizes_on_disk(folder: str, prefix: str) -> Iterator[tuple[str, int]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _sizes_on_disk(entry.path, f"{prefix}{entry.name}/")
            else:
                with suppress(FileNotFoundError):  # another writer's draft
                    yield prefix + entry.name, entry.stat().st_size


def put(path: Location, content: bytes) -> None:
    """The file is whole or as it was, whatever happens, and whoever else writes it."""
    if isinstance(path, S3Path):
        path.write_bytes(content)
    else:
        with replacing(path) as draft:
            draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden draft to write, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{secrets.token_hex(4)}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def move(source: Location, target: Location) -> None:
    """Within one disk or bucket, if there is such a file."""
    if source.is_file():
        if isinstance(target, Path):
            target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)  # type: ignore[arg-type]


def delete_folder(folder: Location) -> None:
    if isinstance(folder, S3Path):
        for name in sizes_below(folder):
            (folder / name).unlink(missing_ok=True)
    elif folder.exists():
        shutil.rmtree(folder)


def each[T, R](function: Callable[[T], R], items: Iterable[T], *, at: Location) -> list[R]:
    """Map a function that waits for the storage `at`. On a disk, threads would only contend for the interpreter."""
    return concurrently(function, items) if isinstance(at, S3Path) else list(map(function, items))


def concurrently[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))
