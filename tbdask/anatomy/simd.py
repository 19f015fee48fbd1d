"""Sixteen floats as one value inside a kernel, so that a sum of many terms stays in the processor's registers.

Numba vectorises only innermost loops, and would store and reload such a sum after every term. LLVM fits these vectors
to the registers that a processor has. As in any kernel, no index is checked.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from tbdask.arrays import Floats

WIDTH = 16

Vector = Floats  # of that length


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line. A vector that straddles two lines takes twice as long to move."""
    size = math.prod(shape)
    memory = np.empty(size + WIDTH, np.float32)
    start = -memory.ctypes.data // memory.itemsize % WIDTH
    return memory[start : start + size].reshape(shape)


def load(array: Floats, at: int) -> Vector:
    return array.flat[at : at + WIDTH]


def store(array: Floats, at: int, vector: Vector) -> None:
    array.flat[at : at + WIDTH] = vector


def repeat(value: float | np.float32) -> Vector:
    return np.full(WIDTH, value, np.float32)


def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
    return a * b + c


# The rest teaches Numba the instruction for each of these four.


class _VectorType(types.Type):
    pass


_VECTOR, _IN_LLVM = _VectorType("Vector"), ir.VectorType(ir.FloatType(), WIDTH)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IN_LLVM))

type_callable(load)(lambda _: lambda array, at: _VECTOR(array, types.intp))
type_callable(store)(lambda _: lambda array, at, vector: types.void(array, types.intp, _VECTOR))
type_callable(repeat)(lambda _: lambda value: _VECTOR(types.float32))
type_callable(multiply_add)(lambda _: lambda a, b, c: _VECTOR(_VECTOR, _VECTOR, _VECTOR))


@lower_builtin(load, types.Array, types.intp)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=4, typ=_IN_LLVM)


@lower_builtin(store, types.Array, types.intp, _VECTOR)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=4)
    return context.get_dummy_value()


@lower_builtin(repeat, types.float32)
def _repeat(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = builder.insert_element(_IN_LLVM(None), values[0], ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@lower_builtin(multiply_add, _VECTOR, _VECTOR, _VECTOR)
def _multiply_add(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = ir.FunctionType(_IN_LLVM, [_IN_LLVM] * 3)
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32"), values)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (array, at) = signature.args[0], values[:2]
    assert (kind.dtype, kind.layout) == (types.float32, "C"), "vectors need contiguous float32"
    first = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(first, [at]), _IN_LLVM.as_pointer())
