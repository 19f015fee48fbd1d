"""Measured findings, reports, lung-graph descriptors and validated models for cohorts of chest CTs."""

from tbdask.api import export, open, run
from tbdask.errors import UsageError

__all__ = ["UsageError", "export", "open", "run"]
__version__ = "0.1.0"
