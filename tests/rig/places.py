"""A folder or an S3 prefix behind one interface, which shares no code with tbdask's. `str()` gives the argument."""

from dataclasses import dataclass, replace
from pathlib import Path


class Place:
    def contents(self):
        """The bytes of every file below, by relative name."""
        files = {name: (self / name).read() for name in self.names()}
        return {name: content for name, content in files.items() if content is not None}

    def fill(self, source):
        """Copy another place's files here."""
        for name, content in source.contents().items():
            (self / name).write(content)
        return self


@dataclass(frozen=True)
class Folder(Place):
    path: Path

    def __str__(self):
        return str(self.path)

    def __truediv__(self, name):
        return Folder(self.path / name)

    def names(self):
        return sorted(file.relative_to(self.path).as_posix() for file in self.path.rglob("*") if file.is_file())

    def read(self):
        """None if there is no such file."""
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def write(self, content):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(content)

    def delete(self):
        self.path.unlink()


@dataclass(frozen=True)
class Prefix(Place):
    client: object
    bucket: str
    key: str

    def __str__(self):
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name):
        return replace(self, key=f"{self.key}/{name}")

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=f"{self.key}/")
        return sorted(entry["Key"].removeprefix(f"{self.key}/") for page in pages for entry in page.get("Contents", ()))

    def read(self):
        """None if there is no such object."""
        try:
            return self.client.get_object(Bucket=self.bucket, Key=self.key)["Body"].read()
        except self.client.exceptions.NoSuchKey:
            return None

    def write(self, content):
        self.client.put_object(Bucket=self.bucket, Key=self.key, Body=content)

    def delete(self):
        self.client.delete_object(Bucket=self.bucket, Key=self.key)
