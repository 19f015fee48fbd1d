"""The 40 Riesz responses by Pictologics, for kernels.py to run with a Python that has it.

    python benchmarks/pictologics_riesz.py HU.npy

Prints the CPU seconds of all 40 on one thread. Each is timed the second time, when its filter is cached.
"""

import os
import sys
import time

import numpy as np

os.environ |= {"NUMBA_NUM_THREADS": "1", "PICTOLOGICS_DISABLE_WARMUP": "1"}

from pictologics.filters.riesz import get_riesz_orders, riesz_simoncelli

hu, total = np.load(sys.argv[1]), 0.0
for level in (1, 2, 3, 4):
    for order in get_riesz_orders(3):
        riesz_simoncelli(hu, level, order)
        start = time.process_time()
        riesz_simoncelli(hu, level, order)
        total += time.process_time() - start
print(total)
