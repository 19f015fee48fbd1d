"""Lung-graph descriptors and validated models for cohorts of chest CTs."""

__version__ = "0.1.0"
