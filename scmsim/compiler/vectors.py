"""Eight entries at once. LLVM leaves look-ups and short loops scalar, so these are in its IR."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from scmsim.compiler.intrinsics import intrinsic_or

LANES = 8
MOST_CELLS = 8 * LANES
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


def _add_outer(rows: Any, weights: Any, row: Any) -> None:
    rows += weights[:, None] * row


@intrinsic_or(_combine)
def combine_rows(_: Any, out: Any, weights: Any, rows: Any) -> Any:
    """`out[:] = weights @ rows`, for contiguous reals whose rows are whole vectors long."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, weights, rows = _Reals.each(context, builder, signature, arguments)
        total = cgutils.alloca_once(builder, _REALS)
        with cgutils.for_range(builder, out.vectors) as part:
            builder.store(_REALS(None), total)
            with cgutils.for_range(builder, weights.size) as row:
                place = builder.add(builder.mul(row.index, out.vectors), part.index)
                term = builder.fmul(weights.spread(row.index), rows.load(place))
                builder.store(builder.fadd(builder.load(total), term), total)
            out.store(part.index, builder.load(total))

    return types.none(out, weights, rows), emit


@intrinsic_or(_add_outer)
def add_outer(_: Any, rows: Any, weights: Any, row: Any) -> Any:
    """`rows += np.outer(weights, row)`, for such arrays."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, weights, row = _Reals.each(context, builder, signature, arguments)
        with cgutils.for_range(builder, row.vectors) as part:
            added = row.load(part.index)
            with cgutils.for_range(builder, weights.size) as each:
                place = builder.add(builder.mul(each.index, row.vectors), part.index)
                term = builder.fmul(weights.spread(each.index), added)
                rows.store(place, builder.fadd(rows.load(place), term))

    return types.none(rows, weights, row), emit


class _Reals:
    def __init__(self, builder: Any, array: Any) -> None:
        self._builder, self._data, self.size = builder, array.data, array.nitems
        self.vectors = builder.udiv(self.size, self.size.type(LANES))

    @classmethod
    def each(cls, context: Any, builder: Any, signature: Any, arguments: Any) -> list["_Reals"]:
        assert all(kind.layout == "C" and kind.dtype == types.float64 for kind in signature.args)
        pairs = zip(signature.args, arguments, strict=True)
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
