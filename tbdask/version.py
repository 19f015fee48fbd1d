"""Which tbdask this is."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.1.0"


@functools.cache
def build() -> str:
    """Two checkouts of one version can differ, and would store different results under the same keys."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("[!.]*.py"), key=Path.as_posix):
        digest.update(source.read_text(encoding="utf-8").encode())
    return f"{__version__} (source {digest.hexdigest()[:8]})"
