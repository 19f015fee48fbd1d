"""A scan's stages. Each module's `submit` lays out tasks, the last of which stores results and returns their record.

A module's `METHOD_VERSION` goes up whenever its results change, which makes stored ones stale.
"""
