"""Teach Numba the vectors of `simd`, by generating LLVM's portable vector instructions for them.

Each function that `simd` declares has a definition here, which gets the types of its arguments.
That returns the call's signature and a function that generates its code, or None to refuse those
types.
"""

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastmetrics._jit import simd
from fastmetrics._jit.internals import array_memory, array_over, call_relay, check_index, has_avx512

_Typed: TypeAlias = Any  # what a definition returns: a signature and a code generator, or None
_Definition: TypeAlias = Callable[..., _Typed]
# Takes an LLVM builder, the Numba type of a lane and two vectors, and returns the result.
_Emitter: TypeAlias = Callable[[Any, Any, Any, Any], Any]

_CACHE_LINE = 64  # bytes
_AVX512_BITS = 512
_BIT = ir.IntType(1)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_BYTE_POINTER = ir.IntType(8).as_pointer()
# What llvm.prefetch is told: for reading, into the second-level cache, as data.
_PREFETCH_HINTS = (_INT32(0), _INT32(2), _INT32(1))


def _implements(declared: Callable[..., Any]) -> Callable[[_Definition], _Definition]:
    """Return a decorator that makes a definition the meaning of a function in compiled code."""

    def register(define: _Definition) -> _Definition:
        @type_callable(declared)
        def type_it(context: Any) -> Any:
            @wraps(declared)  # Numba reads the parameters' names.
            def typer(*arg_types: Any) -> Any:
                typed = define(*arg_types)
                if typed is None:
                    return None
                signature, _ = typed
                return signature

            return typer

        @lower_builtin(declared, types.VarArg(types.Any))
        def lower_it(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            _, generate = define(*signature.args)
            result = generate(context, builder, signature, args)
            return context.get_dummy_value() if result is None else result

        return define

    return register


# The type and its operators


class _VectorType(types.Type):
    """Numba's type for a vector of `lanes` values of the type `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba to hold a vector as one LLVM vector, which can stay in registers."""

    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: _VectorType) -> Any:
    """Return `value`, of the type `given`, as a vector. A scalar is cast and put in every lane."""
    if isinstance(given, _VectorType):
        return value
    lane = context.cast(builder, value, given, wanted.dtype)
    blank = context.get_value_type(wanted)(ir.Undefined)
    in_first_lane = builder.insert_element(blank, lane, _INT32(0))
    zeros = ir.VectorType(_INT32, wanted.lanes)(None)
    return builder.shuffle_vector(in_first_lane, blank, zeros)


def _arithmetic(instruction: str) -> _Emitter:
    """Return an emitter of an instruction of LLVM's builder, or of its counterpart for floats."""

    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        name = f"f{instruction}" if isinstance(dtype, types.Float) else instruction
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> _Emitter:
    """Return an emitter of the comparison `symbol`. As in Python, NaN satisfies only `!=`."""

    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit


def _define_operator(function: Any, emit: _Emitter, *, compares: bool = False) -> None:
    """Define an `operator` function for a vector, with a like vector or a scalar on its right."""

    @type_callable(function)
    def type_it(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if not isinstance(left, _VectorType):
                return None
            if right != left and not isinstance(right, types.Number):
                return None
            return _VectorType(types.boolean, left.lanes) if compares else left

        return typer

    @lower_builtin(function, _VectorType, _VectorType)
    @lower_builtin(function, _VectorType, types.Number)
    def lower_it(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        right = _as_vector(context, builder, args[1], other, vector)
        return emit(builder, vector.dtype, args[0], right)


_define_operator(operator.add, _arithmetic("add"))
_define_operator(operator.iadd, _arithmetic("add"))
_define_operator(operator.sub, _arithmetic("sub"))
_define_operator(operator.isub, _arithmetic("sub"))
_define_operator(operator.mul, _arithmetic("mul"))
_define_operator(operator.imul, _arithmetic("mul"))
_define_operator(operator.truediv, _arithmetic("div"))  # of floats
_define_operator(operator.and_, _arithmetic("and_"))
_define_operator(operator.iand, _arithmetic("and_"))
_define_operator(operator.or_, _arithmetic("or_"))
_define_operator(operator.ior, _arithmetic("or_"))
_define_operator(operator.xor, _arithmetic("xor"))
_define_operator(operator.ixor, _arithmetic("xor"))
_define_operator(operator.lshift, _arithmetic("shl"))
_define_operator(operator.rshift, _arithmetic("ashr"))  # of signed integers
_define_operator(operator.eq, _comparison("=="), compares=True)
_define_operator(operator.ne, _comparison("!="), compares=True)
_define_operator(operator.lt, _comparison("<"), compares=True)
_define_operator(operator.le, _comparison("<="), compares=True)
_define_operator(operator.gt, _comparison(">"), compares=True)
_define_operator(operator.ge, _comparison(">="), compares=True)


# Memory


def _locate(context: Any, builder: Any, signature: Any, args: Any, checked: int) -> tuple[Any, Any]:
    """Return the address of `array[start]`, and the number of items from there to the end.

    `array` and `start` are the first two of `args`. Under NUMBA_BOUNDSCHECK, the code raises unless
    there are `checked` items.
    """
    data, size = array_memory(context, builder, signature.args[0], args[0])
    start = context.cast(builder, args[1], signature.args[1], types.intp)
    if checked:
        check_index(context, builder, start, size)
        check_index(context, builder, builder.add(start, start.type(checked - 1)), size)
    return builder.gep(data, [start]), builder.sub(size, start)


def _call(builder: Any, name: str, result_type: Any, args: list[Any]) -> Any:
    """Emit a call to LLVM's built-in function `name`, which is declared on its first use."""
    function = builder.module.globals.get(name)
    if function is None:
        function_type = ir.FunctionType(result_type, [arg.type for arg in args])
        function = ir.Function(builder.module, function_type, name)
    return builder.call(function, args)


def _on_stack(builder: Any, item_type: Any, size: int | None = None) -> Any:
    """Return a pointer to stack memory, which is reserved once a call even if this is in a loop."""
    with builder.goto_entry_block():
        return builder.alloca(item_type, size)


def _padded_copy(builder: Any, vector_type: Any, address: Any, size: Any) -> Any:
    """Return a pointer to a vector on the stack that has `size` bytes from `address`, then 0s."""
    padded = _on_stack(builder, vector_type)
    builder.store(vector_type(None), padded)
    destination = builder.bitcast(padded, _BYTE_POINTER)
    source = builder.bitcast(address, _BYTE_POINTER)
    volatile = _BIT(0)
    _call(builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), [destination, source, size, volatile])
    return padded


@_implements(simd.load)
def _load(array: Any, start: Any, lanes: Any) -> _Typed:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _locate(context, builder, signature, args, checked=vector.lanes)
        pointer_type = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(address, pointer_type), align=1)

    return vector(array, start, lanes), generate


@_implements(simd.load_padded)
def _load_padded(array: Any, start: Any, lanes: Any) -> _Typed:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, remaining = _locate(context, builder, signature, args, checked=1)
        vector_type = context.get_value_type(vector)
        direct = builder.bitcast(address, vector_type.as_pointer())
        direct_block = builder.block
        is_short = builder.icmp_signed("<", remaining, remaining.type(vector.lanes))
        with builder.if_then(is_short, likely=False):
            size = builder.mul(remaining, remaining.type(array.dtype.bitwidth // 8))
            padded = _padded_copy(builder, vector_type, address, size)
            padded_block = builder.block
        source = builder.phi(vector_type.as_pointer())
        source.add_incoming(direct, direct_block)
        source.add_incoming(padded, padded_block)
        return builder.load(source, align=1)

    return vector(array, start, lanes), generate


@_implements(simd.store)
def _store(array: Any, start: Any, vector: Any) -> _Typed:
    if vector.dtype != array.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _locate(context, builder, signature, args, checked=vector.lanes)
        value = args[2]
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    return types.void(array, start, vector), generate


def _as_mask(builder: Any, bits: Any, lanes: int) -> Any:
    """Return the lowest bits of an int64 as a boolean vector."""
    return builder.bitcast(builder.trunc(bits, ir.IntType(lanes)), ir.VectorType(_BIT, lanes))


def _pack(array: Any, start: Any, vector: Any, *, is_exact: bool) -> _Typed:
    """Define `store_packed` or `store_packed_exactly`, for a vector of whole AVX-512 registers.

    LLVM's portable instruction packs straight into memory, which AMD's CPUs do very slowly. So with
    AVX-512, each register is packed by itself and then stored.
    """
    if vector.dtype != array.dtype or not array.mutable:
        return None
    lanes = _AVX512_BITS // vector.dtype.bitwidth
    suffix = f"v{lanes}f{vector.dtype.bitwidth}"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        checked = 0 if is_exact else vector.lanes
        address, _ = _locate(context, builder, signature, args, checked=checked)
        _, _, values, all_bits = args
        for first in range(0, vector.lanes, lanes):
            register = _shuffle(builder, values, values, list(range(first, first + lanes)))
            bits = builder.and_(builder.lshr(all_bits, _INT64(first)), _INT64((1 << lanes) - 1))
            mask = _as_mask(builder, bits, lanes)
            count = builder.ctpop(bits)
            if has_avx512(context):
                name = f"llvm.x86.avx512.mask.compress.{suffix}"
                packed = _call(builder, name, register.type, [register, register, mask])
                pointer = builder.bitcast(address, register.type.as_pointer())
                if is_exact:
                    written = builder.sub(builder.shl(_INT64(1), count), _INT64(1))
                    operands = [packed, pointer, _INT32(1), _as_mask(builder, written, lanes)]
                    _call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), operands)
                else:
                    builder.store(packed, pointer, align=1)
            else:
                name = f"llvm.masked.compressstore.{suffix}"
                _call(builder, name, ir.VoidType(), [register, address, mask])
            address = builder.gep(address, [count])

    return types.void(array, start, vector, types.int64), generate


@_implements(simd.store_packed)
def _store_packed(array: Any, start: Any, vector: Any, bits: Any) -> _Typed:
    return _pack(array, start, vector, is_exact=False)


@_implements(simd.store_packed_exactly)
def _store_packed_exactly(array: Any, start: Any, vector: Any, bits: Any) -> _Typed:
    return _pack(array, start, vector, is_exact=True)


@_implements(simd.packs_quickly)
def _packs_quickly() -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.boolean, has_avx512(context))

    return types.boolean(), generate


@_implements(simd.prefetch)
def _prefetch(array: Any, start: Any, items: Any) -> _Typed:
    if not isinstance(items, types.IntegerLiteral):
        return None
    size = items.literal_value * array.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _locate(context, builder, signature, args, checked=0)
        first_byte = builder.bitcast(address, _BYTE_POINTER)
        for offset in range(0, size, _CACHE_LINE):
            line = builder.gep(first_byte, [_INT32(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, *_PREFETCH_HINTS])

    return types.void(array, start, items), generate


@_implements(simd.scratch)
def _scratch(size: Any, dtype: Any) -> _Typed:
    if not isinstance(size, types.IntegerLiteral):
        return None
    array = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = _on_stack(builder, context.get_data_type(array.dtype), size.literal_value)
        data.align = _CACHE_LINE
        return array_over(context, builder, array, data, size.literal_value)

    return array(size, dtype), generate


# Vectors, lane by lane


@_implements(simd.splat)
def _splat(value: Any, lanes: Any) -> _Typed:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _VectorType(types.unliteral(value), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], value, vector)

    return vector(value, lanes), generate


@_implements(simd.lane_numbers)
def _lane_numbers(like: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = args[0].type
        return vector_type([vector_type.element(lane) for lane in range(like.lanes)])

    return like(like), generate


@_implements(simd.where)
def _where(mask: Any, chosen: Any, otherwise: Any) -> _Typed:
    vector = chosen if isinstance(chosen, _VectorType) else otherwise

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if_true = _as_vector(context, builder, args[1], chosen, vector)
        if_false = _as_vector(context, builder, args[2], otherwise, vector)
        return builder.select(args[0], if_true, if_false)

    return vector(mask, chosen, otherwise), generate


@_implements(simd.multiply_add)
def _multiply_add(vector: Any, factor: Any, addend: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            _as_vector(context, builder, value, given, vector)
            for value, given in zip(args, signature.args, strict=True)
        ]
        name = f"llvm.fma.v{vector.lanes}f{vector.dtype.bitwidth}"
        return _call(builder, name, args[0].type, operands)

    return vector(vector, factor, addend), generate


def _conversion(builder: Any, old: Any, new: Any) -> Callable[[Any, Any], Any]:
    """Return the builder's method that converts lanes of the Numba type `old` to another, `new`."""
    if isinstance(old, types.Float):
        return builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc
    is_integer = isinstance(old, types.Integer)  # and not a boolean
    is_signed = is_integer and old.signed
    if isinstance(new, types.Float):
        return builder.sitofp if is_signed else builder.uitofp
    if is_integer and old.bitwidth > new.bitwidth:
        return builder.trunc
    return builder.sext if is_signed else builder.zext


@_implements(simd.convert)
def _convert(vector: Any, dtype: Any) -> _Typed:
    result = _VectorType(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if result == vector:
            return args[0]
        change = _conversion(builder, vector.dtype, result.dtype)
        return change(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@_implements(simd.truncate)
def _truncate(vector: Any) -> _Typed:
    result = _VectorType(types.int32, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptosi(args[0], context.get_value_type(result))

    return result(vector), generate


@_implements(simd.reinterpret)
def _reinterpret(vector: Any, dtype: Any) -> _Typed:
    result = _VectorType(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


# Vectors, across their lanes


@_implements(simd.interleave)
def _interleave(left: Any, right: Any) -> _Typed:
    result = _VectorType(left.dtype, 2 * left.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        picks = []
        for lane in range(left.lanes):
            picks += [lane, left.lanes + lane]  # LLVM numbers the right lanes after the left
        return _shuffle(builder, args[0], args[1], picks)

    return result(left, left), generate


def _shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    """Return the lanes with the numbers in `picks`, of two vectors that lie end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(picks))(picks))


def _halves(builder: Any, vector: Any) -> tuple[Any, Any]:
    """Return the lower and the upper half of a vector's lanes."""
    lanes = list(range(vector.type.count))
    half = len(lanes) // 2
    lower = _shuffle(builder, vector, vector, lanes[:half])
    upper = _shuffle(builder, vector, vector, lanes[half:])
    return lower, upper


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce a vector to a scalar by combining its halves, in the same order on every CPU."""
    while vector.type.count > 1:
        vector = combine(*_halves(builder, vector))
    return builder.extract_element(vector, _INT32(0))


def _as_bits(builder: Any, mask: Any) -> Any:
    """Return a boolean vector as an int64, with lane 0 in the lowest bit."""
    packed = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.zext(packed, _INT64)


@_implements(simd.lane_sum)
def _lane_sum(vector: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        add = partial(_arithmetic("add"), builder, vector.dtype)
        return _fold(builder, args[0], add)

    return vector.dtype(vector), generate


@_implements(simd.lane_max)
def _lane_max(vector: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def larger(left: Any, right: Any) -> Any:
            is_greater = _comparison(">")(builder, vector.dtype, left, right)
            return builder.select(is_greater, left, right)

        return _fold(builder, args[0], larger)

    return vector.dtype(vector), generate


@_implements(simd.bitmask)
def _bitmask(mask: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_bits(builder, args[0])

    return types.int64(mask), generate


@_implements(simd.nan_bits)
def _nan_bits(vector: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(vector.dtype, types.Float):
            return _INT64(0)
        lower, upper = _halves(builder, args[0])
        in_lower = builder.fcmp_unordered("uno", *_halves(builder, lower))
        in_upper = builder.fcmp_unordered("uno", *_halves(builder, upper))
        return _as_bits(builder, builder.or_(in_lower, in_upper))

    return types.int64(vector), generate


# The bits of a mask


@_implements(simd.count_bits)
def _count_bits(bits: Any) -> _Typed:

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


# Stored calls


@_implements(simd.make_call)
def _make_call(relay: Any, memory: Any, thread: Any, threads: Any) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, *relayed = args
        return call_relay(builder, address, relayed)

    return types.int64(types.int64, types.int64, types.int64, types.int64), generate
