"""A numba type holding one number for each of several pairs of series, and its arithmetic.

The type is a plain LLVM vector of doubles, or of twice as many singles, which LLVM lowers to whatever the processor
has: AVX-512, AVX2, NEON or scalars. Spelling it out matters, because the automatic vectoriser stops at 256 bits on many
processors, gives up silently on loops that write several arrays, and never vectorises `exp`.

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

BYTES = 128
"""Several registers wide, so that independent instructions hide each other's latency. On AVX2, half is no faster."""
WIDTH = BYTES // 8
"""In doubles. No result depends on it."""


class _Lanes(types.Type):
    def __init__(self, number: types.Float, degree: int, floor: int) -> None:
        """exp2 uses a polynomial of that degree. The floor keeps products of it clear of slow subnormal numbers."""
        super().__init__(name=f"Lanes({number}, {BYTES})")
        self.number, self.degree, self.floor = number, degree, floor

    @property
    def vector(self) -> ir.VectorType:
        bits = self.number.bitwidth
        return ir.VectorType(ir.DoubleType() if bits == 64 else ir.FloatType(), 8 * BYTES // bits)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


# The polynomials' relative errors are below 1e-15 and 1e-8.
_OF = {lanes.number: lanes for lanes in (_Lanes(types.float64, 10, -300), _Lanes(types.float32, 6, -30))}


def _widen(builder: ir.IRBuilder, value: ir.Value, vector: ir.VectorType) -> ir.Value:
    """A scalar repeated in every lane; lanes pass unchanged."""
    if value.type == vector:
        return value
    first = builder.insert_element(ir.Constant(vector, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None))


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    # fmuladd, unlike fma, stays fast on processors without the fused instruction.
    kind, name = ir.FunctionType(a.type, [a.type] * 3), f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


def _exp2(lanes: _Lanes, builder: ir.IRBuilder, u: ir.Value) -> ir.Value:
    """2^f on [−½, ½] by Chebyshev interpolation, and the whole part of u added to its exponent."""
    vector, digits = lanes.vector, np.finfo(lanes.number.name).nmant
    integers = ir.VectorType(ir.IntType(lanes.number.bitwidth), vector.count)
    series = np.polynomial.Chebyshev.interpolate(np.exp2, lanes.degree, domain=[-0.5, 0.5])
    # Adding `rounder` rounds a number to an integer, which is left in the low bits of the sum.
    floor, rounder, *coefficients, value = (
        ir.Constant(vector, [float(number)] * vector.count)
        for number in (lanes.floor, 1.5 * 2.0**digits, *series.convert(kind=np.polynomial.Polynomial).coef)
    )
    u = builder.select(builder.fcmp_ordered(">", u, floor), u, floor)
    rounded = builder.fadd(u, rounder)
    fraction = builder.fsub(u, builder.fsub(rounded, rounder))
    for coefficient in reversed(coefficients):
        value = _multiply_add(builder, value, fraction, coefficient)
    exponent = builder.shl(builder.bitcast(rounded, integers), ir.Constant(integers, [digits] * vector.count))
    return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), vector)


def _lanewise(emit: Callable[..., ir.Value], *kinds: types.Type) -> tuple[Any, Callable[..., ir.Value]]:
    """The signature and code of an operation whose arguments are lanes of one kind, or scalars."""
    lanes = next(kind for kind in kinds if isinstance(kind, _Lanes))

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(builder, *(_widen(builder, value, lanes.vector) for value in values))

    return lanes(*(kind if kind == lanes else lanes.number for kind in kinds)), generate


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _lanewise(_multiply_add, a, b, c)


@intrinsic
def exp2(typing: Any, u: Any) -> Any:
    """2^u for u ≤ 0."""
    return _lanewise(lambda builder, value: _exp2(u, builder, value), u)


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _OF[array.dtype].vector.as_pointer()), [values[1]], inbounds=True)


@intrinsic
def load(typing: Any, array: Any, slot: Any) -> Any:
    """Row `slot` of a contiguous array with rows of `BYTES`, without a bounds check."""
    lanes = _OF[array.dtype]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, values), align=4, typ=lanes.vector)

    return lanes(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, slot: Any, value: Any) -> Any:
    """Write lanes, or one number in every lane, to such a row."""
    lanes = _OF[array.dtype]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(_widen(builder, values[2], lanes.vector), _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, lanes if value == lanes else lanes.number), generate


def _define(symbol: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
    operation = intrinsic(lambda typing, a, b: _lanewise(emit, a, b))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if {a, b} & {*_OF.values()} else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
