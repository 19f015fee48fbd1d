"""What the side-by-side benchmarks share."""

import time
import timeit


def seconds(function) -> float:
    """CPU time, the best of three. The first call may compile."""
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=3))
