"""Turns arrays as users save them into the type that an input takes, and refuses values that would not survive."""

from typing import Any

import numpy as np

from atc_det.formats.stored_arrays import Array, StoredArray, bad_file
from atc_det.runtime.ir.element_types import from_runtime
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.system.float_environment import default_float_environment

# What numpy.save makes of bfloat16, and what people make of it by hand.
_BFLOAT16_BITS = np.dtype("V2"), np.dtype(np.uint16)


def declared_dtype(value: ValueInfo) -> np.dtype[Any] | None:
    dtype = value.value_type.element.dtype if value.value_type.when_present.kind == "tensor" else None
    return None if dtype is None else from_runtime(np.empty(0, dtype)).dtype


def fed_dtype(stored: StoredArray, value: ValueInfo) -> np.dtype[Any]:
    given, wanted = stored.dtype.newbyteorder("="), declared_dtype(value)
    if wanted is None and value.value_type.when_present.kind == "tensor":
        # The session judges the types that NumPy lacks. ASCII bytes are how Python 2 and HDF5 save text.
        return np.dtype(f"U{given.itemsize}") if given.kind == "S" else given
    if wanted is None or not (given.kind in "biuf" or given.name == "bfloat16" or _are_bits(given, wanted)):
        held = "text" if given.kind in "SU" else given
        advice = "Only Python can feed that." if wanted is None else f"Save it as {wanted}."
        raise bad_file(stored.label, f"holds {held}, but the input {value.name!r} takes {value}. {advice}")
    return wanted


def changes(stored: StoredArray, dtype: np.dtype[Any]) -> list[str]:
    """What a notice should say is done to it."""
    given, found = stored.dtype.newbyteorder("="), []
    if stored.fortran:
        found.append("from Fortran order")
    if not stored.dtype.isnative:
        found.append("from big-endian")
    if given != dtype:
        found.append(f"from {given} to {dtype}{', bit for bit' if _are_bits(given, dtype) else ''}")
    return found


def converted(array: Array, dtype: np.dtype[Any], label: str) -> Array:
    """Floats may round to a narrower float. Every other value must stay as it is."""
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if array.dtype == dtype or _are_bits(array.dtype, dtype):
        return array.view(dtype)
    if dtype.kind == "U":
        try:
            return np.asarray(np.char.decode(array, "utf-8"), dtype)
        except UnicodeDecodeError:
            raise bad_file(label, "holds bytes that are not UTF-8. Save it as text.") from None
    with np.errstate(all="ignore"), default_float_environment():
        result = array.astype(dtype)
        for problem, is_lost in _losses(array, result):
            if np.any(is_lost):
                value = array[is_lost].flat[0]
                raise bad_file(label, f"holds {value}, which {problem} {dtype}, the input's type. Correct the data.")
    return result


def _are_bits(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    return wanted.name == "bfloat16" and given.name != "bfloat16" and given in _BFLOAT16_BITS


def _losses(array: Array, result: Array) -> list[tuple[str, Array]]:
    is_float = array.dtype.kind not in "biu"
    if result.dtype.kind == "b":
        return [("is not 0 or 1, so does not fit", (array != 0) & (array != 1))]
    if result.dtype.kind not in "iu":
        overflows = [("overflows", np.isfinite(array) & ~np.isfinite(result))]
        return overflows if is_float else [*overflows, ("has no exact value in", _are_unequal(array, result))]
    limits = np.iinfo(result.dtype)
    if not is_float:  # NumPy compares an array with any Python integer exactly.
        whole = array.view(np.uint8) if array.dtype.kind == "b" else array
        return [("overflows", (whole < limits.min) | (whole > limits.max))]
    wide = array.astype(np.float64)
    is_outside = (wide < float(limits.min)) | (wide >= float(limits.max + 1))
    return [("overflows", is_outside), ("is not a whole number, so does not fit", np.floor(array) != array)]


def _are_unequal(integers: Array, floats: Array) -> Array:
    wide = floats.astype(np.float64)
    if integers.dtype.kind == "b":
        return np.asarray(wide != integers)
    return np.asarray((wide >= float(np.iinfo(integers.dtype).max + 1)) | (wide.astype(integers.dtype) != integers))
