"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import cast

import numba

from tbdask.kernel_cache import keep_on_disk

# Reordered sums and fused multiply-adds let loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use and cache on disk. The GIL is released, so a busy worker still answers its scheduler."""
    return _cached(function, _FAST_MATH)


def exact_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that rounds every operation as written, as NumPy does.

    Use it for arithmetic that several kernels call. Each caller holds a copy that is optimised anew, and which copy
    runs depends on what the process compiled or loaded first. Reordered copies would differ in their last bits.
    """
    return _cached(function, fast_math=False)


def inlined[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper into the kernels that call it, where a call would stop a loop from vectorising."""
    compiler = numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast("Callable[P, R]", compiler(function))


def _cached[**P, R](function: Callable[P, R], fast_math: set[str] | bool) -> Callable[P, R]:
    compiled = numba.njit(nogil=True, fastmath=fast_math, error_model="numpy")(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        keep_on_disk(compiled)
    return cast("Callable[P, R]", compiled)
