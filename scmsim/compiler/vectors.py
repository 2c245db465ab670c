"""Eight entries at once. LLVM leaves look-ups and short loops scalar, so these are in its IR."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from scmsim.compiler.intrinsics import intrinsic_or

LANES, FIELDS = 8, 4
MOST_CELLS = 8 * LANES
_ABREAST = 2
_BAD_SHAPES = (
    "toolkit.rows needs a row for each weight, each as long as the vector. Pad both with zeros "
    f"to a multiple of {LANES} columns"
)
_WORD = ir.IntType(32)
_VECTOR, _REALS = ir.VectorType(_WORD, LANES), ir.VectorType(ir.DoubleType(), LANES)


@intrinsic  # type: ignore[untyped-decorator]
def count_if_above(_: Any, cuts: Any, cells: Any, noise: Any, out: Any, adding: Any) -> Any:
    """`out[i] = out[i] * adding + (noise[i] > cuts[cells[i]])`. Returns whether any two were equal.

    The arrays are contiguous, of 32 bits. `cuts` and `out` are whole vectors long, and `cuts` has
    at most MOST_CELLS entries unless `out` is empty.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cuts, cells, noise, out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:4], arguments, strict=False)
        )
        kept = _vector_of(builder, [builder.sext(arguments[4], _WORD)] * LANES)
        ties, size = cgutils.alloca_once_value(builder, _VECTOR(None)), out.nitems.type
        # A loop for each length of table, which then stays in registers.
        for length in range(LANES, MOST_CELLS + 1, LANES):
            with builder.if_then(builder.icmp_signed("==", cuts.nitems, size(length))):
                table = [_load(builder, cuts, size(part)) for part in range(length // LANES)]
                with cgutils.for_range(builder, builder.udiv(out.nitems, size(LANES))) as loop:
                    cut = _picked(builder, table, _load(builder, cells, loop.index))
                    drawn, count = (_load(builder, array, loop.index) for array in (noise, out))
                    above = builder.zext(builder.icmp_signed(">", drawn, cut), _VECTOR)
                    count = builder.add(builder.and_(count, kept), above)
                    builder.store(count, _address(builder, out, loop.index), align=4)
                    tied = builder.zext(builder.icmp_signed("==", drawn, cut), _VECTOR)
                    builder.store(builder.add(builder.load(ties), tied), ties)
        bits = builder.bitcast(builder.load(ties), ir.IntType(32 * LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(cuts, cells, noise, out, types.boolean), emit


def _combine(out: Any, weights: Any, rows: Any) -> None:
    out[:] = weights @ rows


def _add_outer(rows: Any, weights: Any, row: Any, scale: float) -> None:
    rows += weights[:, None] * (scale * row)


@intrinsic_or(_combine)
def combine_rows(_: Any, out: Any, weights: Any, rows: Any) -> Any:
    """`out[:] = weights @ rows`, for contiguous reals whose rows are whole vectors long."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, weights, rows = _Reals.each(context, builder, signature, arguments)
        _require_size(context, builder, out, builder.mul(weights.size, out.size), rows.size)
        totals = [cgutils.alloca_once(builder, _REALS) for _ in range(_ABREAST)]

        def emit_parts(parts: list[Any]) -> None:
            for total in totals:
                builder.store(_REALS(None), total)
            with cgutils.for_range(builder, weights.size) as row:
                start, weight = builder.mul(row.index, out.vectors), weights.spread(row.index)
                for part, total in zip(parts, totals, strict=False):
                    term = builder.fmul(weight, rows.load(builder.add(start, part)))
                    builder.store(builder.fadd(builder.load(total), term), total)
            for part, total in zip(parts, totals, strict=False):
                out.store(part, builder.load(total))

        _abreast(builder, out.vectors, emit_parts)

    return types.none(out, weights, rows), emit


@intrinsic_or(_add_outer)
def add_outer(_: Any, rows: Any, weights: Any, row: Any, scale: Any) -> Any:
    """`rows += scale * np.outer(weights, row)`, for such arrays."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, weights, row = _Reals.each(context, builder, signature, arguments)
        _require_size(context, builder, row, builder.mul(weights.size, row.size), rows.size)

        def emit_parts(parts: list[Any]) -> None:
            scales = _vector_of(builder, [arguments[3]] * LANES)
            added = [builder.fmul(scales, row.load(part)) for part in parts]
            with cgutils.for_range(builder, weights.size) as each:
                start, weight = builder.mul(each.index, row.vectors), weights.spread(each.index)
                for part, vector in zip(parts, added, strict=True):
                    place = builder.add(start, part)
                    rows.store(place, builder.fadd(rows.load(place), builder.fmul(weight, vector)))

        _abreast(builder, row.vectors, emit_parts)

    return types.none(rows, weights, row, types.float64), emit


@intrinsic_or(lambda row, other, count: row[:count] @ other[:count])
def dot(_: Any, row: Any, other: Any, count: Any) -> Any:
    """Of the first `count` entries of two such rows."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, other = _Reals.each(context, builder, signature, arguments)
        _require_size(context, builder, row, row.size, other.size)
        total = cgutils.alloca_once_value(builder, _REALS(None))
        with cgutils.for_range(builder, row.vectors) as part:
            left = builder.sub(arguments[2], builder.mul(part.index, row.size.type(LANES)))
            lefts = _vector_of(builder, [builder.trunc(left, _WORD)] * LANES)
            counts = builder.icmp_signed("<", _VECTOR(list(range(LANES))), lefts)
            products = builder.fmul(row.load(part.index), other.load(part.index))
            term = builder.select(counts, products, _REALS(None))
            builder.store(builder.fadd(builder.load(total), term), total)
        sums = builder.load(total)
        for gap in (4, 2, 1):
            places = _VECTOR([lane ^ gap for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, places))
        return builder.extract_element(sums, _WORD(0))

    return types.float64(row, other, types.int64), emit


def _abreast(builder: Any, count: Any, emit_parts: Callable[[list[Any]], None]) -> None:
    """Emit a loop over a row's vectors, several at a time, since one sum alone waits on itself."""
    index = count.type
    whole = builder.sub(count, builder.urem(count, index(_ABREAST)))
    for start, stop, step in ((index(0), whole, _ABREAST), (whole, count, 1)):
        with cgutils.for_range_slice(builder, start, stop, index(step)) as (first, _):
            emit_parts([builder.add(first, index(offset)) for offset in range(step)])


def _require_size(context: Any, builder: Any, row: "_Reals", needed: Any, size: Any) -> None:
    """Otherwise the last entries of each row would be passed over, or memory overwritten."""
    spare = builder.urem(row.size, row.size.type(LANES))
    is_ragged = builder.icmp_unsigned("!=", spare, spare.type(0))
    differs = builder.icmp_unsigned("!=", needed, size)
    with builder.if_then(builder.or_(is_ragged, differs), likely=False):
        context.call_conv.return_user_exc(builder, ValueError, (_BAD_SHAPES,))


def _transposed(rows: Any, width: Any, records: Any, starts: Any, size: Any) -> None:
    places = starts + np.arange(size, dtype=np.uint64)[:, None]
    rows.reshape(-1, width)[:size, : len(starts)] = records[places]


@intrinsic_or(_transposed)
def records_as_rows(_: Any, rows: Any, width: Any, records: Any, starts: Any, size: Any) -> Any:
    """`rows[field * width + i] = records[starts[i] + field]`, for the first `size` fields.

    The arrays are flat. `starts` is whole vectors long, and `size` is a multiple of `FIELDS`.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, records, starts = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 3)
        )
        width, size, index = arguments[1], arguments[4], starts.nitems.type
        part = ir.VectorType(ir.DoubleType(), FIELDS).as_pointer()
        with cgutils.for_range_slice(builder, index(0), starts.nitems, index(LANES)) as (lane, _):
            own = [builder.gep(starts.data, [builder.add(lane, index(i))]) for i in range(LANES)]
            own = [builder.gep(records.data, [builder.load(start)]) for start in own]
            with cgutils.for_range_slice(builder, index(0), size, index(FIELDS)) as (field, _):
                parts = [
                    builder.load(builder.bitcast(builder.gep(record, [field]), part), align=8)
                    for record in own
                ]
                for row, values in enumerate(_columns_of(builder, parts)):
                    at = builder.add(builder.mul(builder.add(field, index(row)), width), lane)
                    out = builder.bitcast(builder.gep(rows.data, [at]), _REALS.as_pointer())
                    builder.store(values, out, align=8)

    return types.none(rows, types.uint64, records, starts, types.uint64), emit


def _columns_of(builder: Any, parts: list[Any]) -> list[Any]:
    """From eight vectors of four entries to four vectors of eight."""

    def shuffled(one: Any, other: Any, places: Iterable[int]) -> Any:
        return builder.shuffle_vector(one, other, _VECTOR(list(places)))

    a, b, c, d = (shuffled(parts[i], parts[i + 4], range(LANES)) for i in range(4))
    even, odd = (0, 8, 2, 10, 4, 12, 6, 14), (1, 9, 3, 11, 5, 13, 7, 15)
    low, high = (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)
    pairs = [(shuffled(a, b, places), shuffled(c, d, places)) for places in (even, odd)]
    return [shuffled(*pair, places) for places in (low, high) for pair in pairs]


class _Reals:
    def __init__(self, builder: Any, array: Any) -> None:
        self._builder, self._data, self.size = builder, array.data, array.nitems
        self.vectors = builder.udiv(self.size, self.size.type(LANES))

    @classmethod
    def each(cls, context: Any, builder: Any, signature: Any, arguments: Any) -> list["_Reals"]:
        """The arrays among the arguments."""
        pairs = [
            p for p in zip(signature.args, arguments, strict=True) if isinstance(p[0], types.Array)
        ]
        assert all(kind.layout == "C" and kind.dtype == types.float64 for kind, _ in pairs)
        return [cls(builder, context.make_array(k)(context, builder, array)) for k, array in pairs]

    def spread(self, index: Any) -> Any:
        entry = self._builder.load(self._builder.gep(self._data, [index]))
        return _vector_of(self._builder, [entry] * LANES)

    def load(self, vector: Any) -> Any:
        return self._builder.load(self._at(vector), align=8)

    def store(self, vector: Any, value: Any) -> None:
        self._builder.store(value, self._at(vector), align=8)

    def _at(self, vector: Any) -> Any:
        return self._builder.gep(self._builder.bitcast(self._data, _REALS.as_pointer()), [vector])


def _picked(builder: Any, table: list[Any], cells: Any) -> Any:
    """With AVX2, the eight picks from each part of the table become one permutation."""
    within = builder.and_(cells, _VECTOR([LANES - 1] * LANES))
    places = [builder.extract_element(within, _WORD(lane)) for lane in range(LANES)]
    found, *later = (
        _vector_of(builder, [builder.extract_element(part, place) for place in places])
        for part in table
    )
    for number, picks in enumerate(later, 1):
        reached = builder.icmp_signed(">=", cells, _VECTOR([number * LANES] * LANES))
        found = builder.select(reached, picks, found)
    return found


def _vector_of(builder: Any, entries: list[Any]) -> Any:
    vector = ir.VectorType(entries[0].type, LANES)(None)
    for lane, entry in enumerate(entries):
        vector = builder.insert_element(vector, entry, _WORD(lane))
    return vector


def _address(builder: Any, array: Any, vector: Any) -> Any:
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [vector])


def _load(builder: Any, array: Any, vector: Any) -> Any:
    return builder.load(_address(builder, array, vector), align=4)
