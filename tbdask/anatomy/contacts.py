"""Which regions of a label volume share a face."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbdask.compiled import kernel

_RECENT = 4096


def touching(regions: NDArray[Any]) -> NDArray[np.int64]:
    """Sorted pairs of regions that share a face, lower number first. Zero is no region."""
    keys = np.sort(_contacts(np.ascontiguousarray(regions, np.uint32)))
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=0) > 0], 1 << 32))


@kernel
def _contacts(regions: NDArray[np.uint32]) -> NDArray[np.int64]:
    """Each pair as one number. A small table of recent pairs keeps out most repeats, which saves sorting them."""
    depth, height, width = regions.shape
    keys = np.empty(3 * regions.size, np.int64)  # only the pages that are written take memory
    recent = np.zeros(_RECENT, np.int64)
    found = 0
    for k in range(depth):
        for j in range(height):
            row, behind, below = regions[k, j], regions[k, max(j - 1, 0)], regions[max(k - 1, 0), j]
            for i in range(width):
                here = np.int64(row[i])
                if not here:
                    continue
                for there in (np.int64(row[max(i - 1, 0)]), np.int64(behind[i]), np.int64(below[i])):
                    key, slot = min(here, there) << 32 | max(here, there), (here * there + here + there) % _RECENT
                    keys[found] = key
                    # Arithmetic, since a branch here would be mispredicted at every border.
                    found += (there != here) & (there != 0) & (recent[slot] != key)
                    recent[slot] = key
    return keys[:found]
