"""Eight look-ups at once. LLVM leaves a loop of them scalar, so this is written in its IR."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
MOST_CELLS = 8 * LANES
_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)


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
    vector = _VECTOR(None)
    for lane, entry in enumerate(entries):
        vector = builder.insert_element(vector, entry, _WORD(lane))
    return vector


def _address(builder: Any, array: Any, vector: Any) -> Any:
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [vector])


def _load(builder: Any, array: Any, vector: Any) -> Any:
    return builder.load(_address(builder, array, vector), align=4)
