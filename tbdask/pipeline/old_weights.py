"""Files in the format of PyTorch before 1.6, which it can no longer read without running the code in them."""

import pickle
from contextlib import suppress
from pathlib import Path

from tbdask.errors import UsageError

_START = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)  # torch's magic number


def refuse_old_format(weights: Path) -> None:
    """For a file that failed to load. Any other cause is left to the caller."""
    with suppress(OSError), weights.open("rb") as file:
        if file.read(len(_START)) == _START:
            raise UsageError(
                f"{weights} is in PyTorch's old format, which cannot be read without running any code that it holds. "
                "If you trust its source, convert it once in Python, and give the new file: "
                "torch.save(torch.load(OLD, map_location='cpu', weights_only=False), NEW)"
            ) from None
