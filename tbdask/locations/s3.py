"""A place on S3, with as much of pathlib's interface as tbdask uses. It holds no credentials, so it may be sent."""

import io
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal

from tbdask.locations.buckets import requesting

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from obstore import ListResult, ObjectMeta

_FIRST_BLOCK_BYTES, _LARGEST_BLOCK_BYTES = 1 << 16, 1 << 24


@dataclass(frozen=True)
class S3Path:
    bucket: str
    key: str = ""

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> S3Path:
        return S3Path(self.bucket, posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    @property
    def parent(self) -> S3Path:
        return self / ".."

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    def absolute(self) -> S3Path:
        return self

    def head(self) -> ObjectMeta:
        with requesting(self) as store:
            return store.head(self.key)

    def is_file(self) -> bool:
        try:
            return bool(self.key and self.head())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        return next(self.files(), None) is not None

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def listing(self) -> ListResult[Sequence[ObjectMeta]]:
        with requesting(self) as store:
            return store.list_with_delimiter(self.key)

    def iterdir(self) -> Iterator[S3Path]:
        found = self.listing()
        keys = (*found["common_prefixes"], *(entry["path"] for entry in found["objects"]))
        return (S3Path(self.bucket, key) for key in keys if key != self.key)

    def files(self) -> Iterator[tuple[str, int]]:
        """The name and size of each file at any depth. A console may mark this folder with an object of its name."""
        with requesting(self) as store:
            for page in store.list(self.key, chunk_size=1000):
                names = ((entry["path"][len(self.key) :].lstrip("/"), entry["size"]) for entry in page)
                yield from ((name, size) for name, size in names if name)

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def read_bytes(self) -> bytes:
        with requesting(self) as store:
            return bytes(store.get(self.key).bytes())

    def read_text(self, encoding: str) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), encoding).read()

    def write_bytes(self, content: bytes) -> None:
        with requesting(self) as store:
            store.put(self.key, content, use_multipart=False)  # the parts of a killed upload would stay, and be billed

    def replace(self, target: S3Path) -> None:
        """A copy and then a deletion, within the bucket."""
        with requesting(self) as store:
            store.rename(self.key, target.key)

    def unlink(self, *, missing_ok: Literal[True]) -> None:
        with requesting(self) as store:
            store.delete(self.key)


class _Reader(io.RawIOBase):
    """Fetches ever larger blocks, so that a header costs little and a whole scan few requests."""

    def __init__(self, path: S3Path) -> None:
        self._path, self._meta, self.name = path, path.head(), str(path)
        self._position, self._block_start, self._block = 0, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._meta["size"])[whence]
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        if self._position >= self._meta["size"]:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            self._fetch()
        data = self._block[self._position - self._block_start :][: len(view := memoryview(buffer))]
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self) -> None:
        follows_on = self._position == self._block_start + len(self._block)
        length = min(max(8 * len(self._block) * follows_on, _FIRST_BLOCK_BYTES), _LARGEST_BLOCK_BYTES)
        span = self._position, min(self._meta["size"], self._position + length)
        with requesting(self._path) as store:
            reply = store.get(self._path.key, options={"range": span, "if_match": self._meta["e_tag"]})
            self._block_start, self._block = self._position, memoryview(reply.bytes())
