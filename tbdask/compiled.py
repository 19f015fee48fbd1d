"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

# Reordered sums and fused multiply-adds let loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use and cache on disk. The GIL is released, so a busy worker still answers its scheduler."""
    compiler = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast("Callable[P, R]", compiler(function))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper into the kernels that call it, where a call would stop a loop from vectorising."""
    compiler = numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast("Callable[P, R]", compiler(function))
