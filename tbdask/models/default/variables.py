"""What the measurements and the clinical columns have in common, once they are numbers."""

from typing import NamedTuple

from tbdask.arrays import Reals


class Source(NamedTuple):
    """What a reader takes for one input: a table, and perhaps one of its columns."""

    table: str
    column: str = ""
    other_lung: bool = False


class Variables(NamedTuple):
    """`values` is [sample, variable]. `interest` is how likely each is to matter, against the others of its table."""

    values: Reals
    sources: list[Source]
    interest: Reals
