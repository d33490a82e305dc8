"""A numba type holding one double for each of `WIDTH` pairs of series, and its arithmetic.

The type is a plain LLVM vector, which LLVM lowers to whatever the processor has: AVX-512, AVX2, NEON or
scalars. Spelling it out matters, because the automatic vectoriser stops at 256 bits on many processors,
gives up silently on loops that write several arrays, and never vectorises `exp`.

numba's cache watches only `solver.py`: after editing this file, delete `__pycache__`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# numba's own annotations miss that an intrinsic is called without its first argument.
intrinsic: Any = extending.intrinsic

WIDTH = 16
"""Several registers wide, so that independent instructions hide each other's latency."""

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)

# 2^f on [−½, ½] by Chebyshev interpolation; the relative error is below 1e-15.
_EXP2 = np.polynomial.Chebyshev.interpolate(np.exp2, 10, domain=[-0.5, 0.5]).convert(kind=np.polynomial.Polynomial).coef
# Adding this rounds a double to an integer, which is left in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{WIDTH}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _DOUBLES)


_LANES = _Lanes()


def _constant(value: float) -> ir.Constant:
    return ir.Constant(_DOUBLES, [float(value)] * WIDTH)


def _widen(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A scalar repeated in every lane; lanes pass unchanged."""
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(_constant(0), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    # fmuladd, unlike fma, stays fast on processors without the fused instruction.
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64"), [a, b, c])


def _exp2(builder: ir.IRBuilder, u: ir.Value) -> ir.Value:
    # The floor keeps the exponent in range, and products of the result clear of slow subnormal numbers.
    floor = _constant(-300)
    u = builder.select(builder.fcmp_ordered(">", u, floor), u, floor)
    rounded = builder.fadd(u, _constant(_ROUNDER))
    fraction = builder.fsub(u, builder.fsub(rounded, _constant(_ROUNDER)))
    value = _constant(_EXP2[-1])
    for coefficient in _EXP2[-2::-1]:
        value = _multiply_add(builder, value, fraction, _constant(coefficient))
    exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), ir.Constant(_INTEGERS, [52] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _DOUBLES)


def _lanewise(emit: Callable[..., ir.Value], *kinds: types.Type) -> tuple[Any, Callable[..., ir.Value]]:
    """The signature and code of an operation whose arguments are lanes or scalars."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(builder, *(_widen(builder, value) for value in values))

    return _LANES(*(kind if kind == _LANES else types.float64 for kind in kinds)), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _lanewise(lambda builder, lanes: lanes, value)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _lanewise(_multiply_add, a, b, c)


@intrinsic
def exp2(typing: Any, u: Any) -> Any:
    """2^u for u ≤ 0."""
    return _lanewise(_exp2, u)


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()), [values[1]], inbounds=True)


@intrinsic
def load(typing: Any, array: Any, slot: Any) -> Any:
    """Row `slot` of a contiguous (slots, WIDTH) array, without a bounds check."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_DOUBLES)

    return _LANES(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, slot: Any, lanes: Any) -> Any:
    """Write row `slot` of a contiguous (slots, WIDTH) array, without a bounds check."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _LANES), generate


def _define(symbol: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
    operation = intrinsic(lambda typing, a, b: _lanewise(emit, a, b))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if _LANES in (a, b) else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
