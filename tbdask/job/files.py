"""Job files."""

import tomllib
from typing import Any

from tbdask.errors import UsageError
from tbdask.locations import Location, locate

_PATHS = ("masks", "labels", "model", "lungmask_weights", "tls")
_PASTED = set("\xa0\u2018\u2019\u201c\u201d")  # what word processors make of spaces and quotes


def read_job(file: Location) -> dict[str, Any]:
    """Its paths are relative to it."""
    try:
        settings = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"The job file {file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The job file {file} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        pasted = " Retype its curly quotes and no-break spaces." if _PASTED & set(text) else ""
        raise UsageError(f"The job file {file} is not valid TOML: {error}.{pasted}") from None
    for table, name in (*((settings, name) for name in _PATHS), (settings.get("deep"), "weights")):
        if isinstance(table, dict) and isinstance(path := table.get(name), str):
            table[name] = locate(path, file.parent)
    return settings
