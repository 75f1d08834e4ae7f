"""Vectors of float32 that numba keeps in registers.

Numba has no vector type, and it leaves a sum held in a small array in memory. These four
functions map to LLVM's vectors instead, which compile to whatever SIMD the machine has.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

PIECE = 16  # the most floats in one LLVM vector


class Vector(types.Type):
    """Held in pieces, since LLVM spills a vector to memory unless its width is a power of two."""

    def __init__(self, width: int) -> None:
        self.width, self.pieces = width, range(-(-width // PIECE))
        self.piece = ir.VectorType(ir.FloatType(), width // len(self.pieces))
        self.llvm = ir.ArrayType(self.piece, len(self.pieces))
        super().__init__(f"Vector({width})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _piece_pointers(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(data, [builder.mul(row, row.type(vector.width))])
    first = builder.bitcast(start, vector.piece.as_pointer())
    return [builder.gep(first, [cgutils.int32_t(i)]) for i in vector.pieces]


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    """A vector of zeros. `width` is a constant."""
    vector = Vector(width.literal_value)
    return vector(width), lambda *_: vector.llvm(None)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, row: Any, width: Any) -> Any:
    """`array[row]`, for a contiguous array of shape (rows, width)."""
    vector = Vector(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _piece_pointers(context, builder, signature, args, vector)
        return cgutils.pack_array(builder, [builder.load(each, align=4) for each in pointers])

    return vector(array, row, width), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """`array[row] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for i, pointer in enumerate(_piece_pointers(context, builder, signature, args, vector)):
            builder.store(builder.extract_value(args[2], i), pointer, align=4)

    return types.void(array, row, vector), generate


@intrinsic
def multiply_add(typing: Any, weight: Any, vector: Any, total: Any) -> Any:
    """`weight * vector + total`, for a scalar weight."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(vector.piece(None), args[0], cgutils.int32_t(0))
        spread = builder.shuffle_vector(
            first, first, ir.VectorType(cgutils.int32_t, vector.piece.count)(None)
        )
        sums = []
        for i in vector.pieces:
            product = builder.fmul(spread, builder.extract_value(args[1], i), flags=["contract"])
            sums.append(
                builder.fadd(product, builder.extract_value(args[2], i), flags=["contract"])
            )
        return cgutils.pack_array(builder, sums)

    return vector(types.float32, vector, total), generate
