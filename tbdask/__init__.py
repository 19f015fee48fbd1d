"""Measured findings, reports, lung-graph descriptors and validated models for cohorts of chest CTs."""

from tbdask.api import check, export, open, run
from tbdask.errors import StoppedError, UsageError
from tbdask.version import __version__

__all__ = ["StoppedError", "UsageError", "__version__", "check", "export", "open", "run"]
