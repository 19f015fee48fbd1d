"""The kinds of value that settings have, as users type them."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from tbdask.locations import Location, S3Path, locate, on_disk


def split_list(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _located(value: object) -> Location:
    if not isinstance(value, str | os.PathLike | S3Path):
        raise ValueError("it should be a path")
    return locate(value)


def _on_disk(value: object, about: ValidationInfo) -> Path:
    return on_disk(_located(value), f"The setting '{about.field_name}'")


Anywhere = Annotated[Location, PlainValidator(_located), PlainSerializer(str)]
OnDisk = Annotated[Path, BeforeValidator(_on_disk)]
Listed = BeforeValidator(split_list), Field(min_length=1)
AnyCase = BeforeValidator(lowered)
