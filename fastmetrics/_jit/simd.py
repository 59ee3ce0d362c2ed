"""Fixed-width vectors for kernels, lowered to LLVM's portable vector instructions.

LLVM sizes an auto-vectorized loop by its widest type, so byte tallies beside float32 scores get
a quarter of a register. With these types a kernel states its width. Operators act lane by lane
and wrap around; a scalar operand takes the vector's type; comparisons give boolean vectors.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.internals import check_index

Vector: TypeAlias = Any
_Typed: TypeAlias = Any  # what an intrinsic returns: a signature and a code generator, or None

READ_AHEAD = 3072  # cells, for prefetching
# Memory is read a third faster as so many streams side by side, each fetched so far ahead.
STREAMS, STREAM_AHEAD = 8, 256

_INT32 = ir.IntType(32)
_BYTES = ir.IntType(8).as_pointer()


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: _VectorType) -> Any:
    if isinstance(given, _VectorType):
        return value
    blank = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(
        blank, context.cast(builder, value, given, wanted.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT32, wanted.lanes)(None))


def _define_operator(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    @type_callable(function)
    def type_it(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if isinstance(left, _VectorType) and (right == left or isinstance(right, types.Number)):
                return _VectorType(types.boolean, left.lanes) if compares else left
            return None

        return typer

    @lower_builtin(function, _VectorType, _VectorType)
    @lower_builtin(function, _VectorType, types.Number)
    def lower_it(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        right = _as_vector(context, builder, args[1], other, vector)
        return emit(builder, vector.dtype, args[0], right)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        return getattr(builder, "f" + name if isinstance(dtype, types.Float) else name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define_operator(getattr(operator, _name), _arithmetic(_name))
    _define_operator(getattr(operator, "i" + _name.rstrip("_")), _arithmetic(_name))
_define_operator(operator.lshift, _arithmetic("shl"))
_define_operator(operator.rshift, _arithmetic("ashr"))  # of signed integers
_define_operator(operator.truediv, _arithmetic("div"))  # of floats
for _name, _symbol in {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), compares=True)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The address of `array[start]` and the items from there on. The stride must be one item."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    start = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(array.data, [start]), builder.sub(array.nitems, start)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, args)


def _on_stack(builder: Any, kind: Any, size: int | None = None) -> Any:
    with builder.goto_entry_block():
        return builder.alloca(kind, size)


def _check_bounds(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> None:
    size = context.make_array(signature.args[0])(context, builder, args[0]).nitems
    start = context.cast(builder, args[1], signature.args[1], types.intp)
    for index in (start, builder.add(start, start.type(lanes - 1))):
        check_index(context, builder, index, size)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, start: Any, lanes: Any) -> _Typed:
    """`array[start:start + lanes]`, all of which must exist."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _check_bounds(context, builder, signature, args, vector.lanes)
        address, _ = _address(context, builder, signature, args)
        pointer = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(address, pointer), align=1)

    return vector(array, start, lanes), generate


@intrinsic(prefer_literal=True)
def load_padded(typing: Any, array: Any, start: Any, lanes: Any) -> _Typed:
    """`array[start:start + lanes]`, with zeros in the lanes past the array's end."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _check_bounds(context, builder, signature, args, 1)
        address, left = _address(context, builder, signature, args)
        kind = context.get_value_type(vector)
        direct, before = builder.bitcast(address, kind.as_pointer()), builder.block
        with builder.if_then(builder.icmp_signed("<", left, left.type(vector.lanes)), likely=False):
            builder.store(kind(None), padded := _on_stack(builder, kind))
            size = builder.mul(left, left.type(array.dtype.bitwidth // 8))
            ends = (builder.bitcast(end, _BYTES) for end in (padded, address))
            _call(builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), *ends, size, ir.IntType(1)(0))
            copying = builder.block
        source = builder.phi(kind.as_pointer())
        source.add_incoming(direct, before)
        source.add_incoming(padded, copying)
        return builder.load(source, align=1)

    return vector(array, start, lanes), generate


@intrinsic
def store(typing: Any, array: Any, start: Any, vector: Any) -> _Typed:
    """`array[start:start + lanes] = vector`."""
    if vector.dtype != array.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _check_bounds(context, builder, signature, args, vector.lanes)
        address, _ = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, start, vector), generate


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, array: Any, start: Any, items: Any) -> _Typed:
    """Start reading `array[start:start + items]` into the second-level cache.

    That level has room for more reads in flight than the first. Harmless at any address.
    """
    if not isinstance(items, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args)[0], _BYTES)
        for offset in range(0, items.literal_value * array.dtype.bitwidth // 8, 64):
            line = builder.gep(address, [_INT32(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(_INT32, (0, 2, 1)))

    return types.void(array, start, items), generate


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> _Typed:
    """A vector with `value` in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _VectorType(types.unliteral(value), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], value, vector)

    return vector(value, lanes), generate


@intrinsic
def lane_numbers(typing: Any, like: Any) -> _Typed:
    """0, 1, 2, ... in the type of `like`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0].type([args[0].type.element(lane) for lane in range(like.lanes)])

    return like(like), generate


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> _Typed:
    """`np.where`. One of the two values may be a scalar."""
    vector = chosen if isinstance(chosen, _VectorType) else otherwise

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            _as_vector(context, builder, args[1], chosen, vector),
            _as_vector(context, builder, args[2], otherwise, vector),
        )

    return vector(mask, chosen, otherwise), generate


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> _Typed:
    """Lanes in another type. A float is not made an integer; `truncate` does that."""
    result = _VectorType(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = vector.dtype, result.dtype
        is_signed = isinstance(old, types.Integer) and old.signed
        if old == new:
            return args[0]
        if isinstance(old, types.Float):
            change = builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc
        elif isinstance(new, types.Float):
            change = builder.sitofp if is_signed else builder.uitofp
        else:
            change = builder.sext if is_signed else builder.zext
            change = builder.trunc if getattr(old, "bitwidth", 1) > new.bitwidth else change
        return change(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> _Typed:
    """The same bits as lanes of another type of the same size."""
    result = _VectorType(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def multiply_add(typing: Any, vector: Any, factor: Any, addend: Any) -> _Typed:
    """`vector * factor + addend`, rounded once on every CPU. The last two may be scalars."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = [_as_vector(context, builder, value, kind, vector) for value, kind in pairs]
        name = f"llvm.fma.v{vector.lanes}f{vector.dtype.bitwidth}"
        return _call(builder, name, args[0].type, *operands)

    return vector(vector, factor, addend), generate


@intrinsic
def truncate(typing: Any, vector: Any) -> _Typed:
    """Float lanes as int32, which must hold them."""
    result = _VectorType(types.int32, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptosi(args[0], context.get_value_type(result))

    return result(vector), generate


@intrinsic
def interleave(typing: Any, left: Any, right: Any) -> _Typed:
    """A vector twice as long, whose lanes come from `left` and `right` in turn."""
    result = _VectorType(left.dtype, 2 * left.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        picks = [lane // 2 + lane % 2 * left.lanes for lane in range(result.lanes)]
        return builder.shuffle_vector(*args, ir.VectorType(_INT32, result.lanes)(picks))

    return result(left, left), generate


def _halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    picks = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
    return [builder.shuffle_vector(vector, vector, pick) for pick in picks]


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while vector.type.count > 1:
        vector = combine(*_halves(builder, vector))
    return builder.extract_element(vector, _INT32(0))


@intrinsic
def lane_sum(typing: Any, vector: Any) -> _Typed:
    """The sum of the lanes, whose number is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], partial(_arithmetic("add"), builder, vector.dtype))

    return vector.dtype(vector), generate


@intrinsic
def lane_max(typing: Any, vector: Any) -> _Typed:
    """The largest of the lanes, whose number is a power of two. NaN gives no defined result."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        greater = partial(_comparison(">"), builder, vector.dtype)
        return _fold(builder, args[0], lambda a, b: builder.select(greater(a, b), a, b))

    return vector.dtype(vector), generate


@intrinsic
def bitmask(typing: Any, mask: Any) -> _Typed:
    """A boolean vector as an integer, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def nan_bits(typing: Any, vector: Any) -> _Typed:
    """0 unless a lane is NaN. Without AVX-512, a mask of every lane costs three times as much."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(vector.dtype, types.Float):
            return ir.IntType(64)(0)
        masks = [
            builder.fcmp_unordered("uno", *_halves(builder, half))
            for half in _halves(builder, args[0])
        ]
        mask = builder.or_(*masks)
        return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))

    return types.int64(vector), generate


@intrinsic
def count_bits(typing: Any, bits: Any) -> _Typed:
    """How many bits of an int64 are set."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(*args)


@inlined
def lowest_bit(bits: int) -> int:
    """The position of the lowest set bit; 64 if there is none."""
    return count_bits((bits & -bits) - 1)


@inlined
def first_bits(count: int) -> int:
    """An int64 with its lowest `count` bits set."""
    return -1 if count >= 64 else (1 << count) - 1


@intrinsic(prefer_literal=True)
def scratch(typing: Any, size: Any, dtype: Any) -> _Typed:
    """An uninitialized array on the calling function's stack, of a constant size."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.get_data_type(kind.dtype)
        data = _on_stack(builder, item, size.literal_value)
        data.align = 64
        array, width = context.make_array(kind)(context, builder), context.get_abi_sizeof(item)
        shape, stride = (context.get_constant(types.intp, n) for n in (size.literal_value, width))
        context.populate_array(
            array, data=data, shape=[shape], strides=[stride], itemsize=stride, meminfo=None
        )
        return array._getvalue()

    return kind(size, dtype), generate
