"""A local worker imports this as it starts, and with it all that a scan's tasks need."""

from tbdask.startup import importing

with importing():
    import tbdask.pipeline.features  # noqa: F401
