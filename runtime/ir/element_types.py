"""The element types that an artifact stores and the kernels move, and the sets of them that operators declare."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

# NumPy has no bfloat16, and the package that adds it is slow to import. Inside the runtime this stands in for it.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])
FLOAT16 = np.dtype(np.float16)
HALVES = frozenset({FLOAT16, BFLOAT16})

# ONNX's number and name for each.
ELEMENT_TYPES: dict[DType, tuple[int, str]] = {
    np.dtype(np.float32): (1, "float"),
    np.dtype(np.uint8): (2, "uint8"),
    np.dtype(np.int8): (3, "int8"),
    np.dtype(np.uint16): (4, "uint16"),
    np.dtype(np.int16): (5, "int16"),
    np.dtype(np.int32): (6, "int32"),
    np.dtype(np.int64): (7, "int64"),
    np.dtype(np.bool_): (9, "bool"),
    FLOAT16: (10, "float16"),
    np.dtype(np.float64): (11, "double"),
    np.dtype(np.uint32): (12, "uint32"),
    np.dtype(np.uint64): (13, "uint64"),
    BFLOAT16: (16, "bfloat16"),
}

# None stands for strings, sequences and optionals.
Types: TypeAlias = frozenset[DType | None]
ANY_TYPE: Types = frozenset(ELEMENT_TYPES)
EVERYTHING = ANY_TYPE | {None}
# The compiler converts float16 and bfloat16 for an operator that takes float32 and not them.
COMPUTED_TYPES = ANY_TYPE - HALVES
INTEGERS: Types = frozenset(dtype for dtype in ELEMENT_TYPES if dtype.kind in "iu")
FLOATS: Types = frozenset({np.dtype(np.float32), np.dtype(np.float64)})
NUMBERS = FLOATS | INTEGERS
EXACT_TYPES = INTEGERS | {np.dtype(np.bool_)}
PRODUCT_TYPES = frozenset(dtype for dtype in ELEMENT_TYPES if dtype.itemsize >= 4)


def dtype_name(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


DTYPE_OF_NUMBER = {number: dtype for dtype, (number, _) in ELEMENT_TYPES.items()}
DTYPE_OF_NAME = {dtype_name(dtype): dtype for dtype in ELEMENT_TYPES}


def to_runtime(array: Any) -> Any:
    return array.view(BFLOAT16) if array.dtype.name == "bfloat16" else array


def from_runtime(array: Any) -> Any:
    if array.dtype.kind != "V":  # Quicker than comparing with BFLOAT16, the only such type.
        return array
    import ml_dtypes

    return array.view(ml_dtypes.bfloat16)
