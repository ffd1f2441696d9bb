"""Named arrays and scalars that a kernel receives as one pointer.

Numba passes an array as seven words and checks each index for a negative sign. A tree grower has
dozens of arrays: as arguments they would triple its compile time and slow every call. A `Struct`
declares them as fields, and in a kernel each array field is a bare pointer:

    class Tally(Struct):
        size: int
        counts: I64

    tally = Tally(size=3, counts=np.zeros(3, np.int64))

In a kernel, an array field takes one non-negative index, with no bounds check, length or slice.
Kernels may assign scalar fields. Fields that are not given are zero.
"""

from ctypes import c_ssize_t
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.datamodel import models
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, register_model, unbox
from numpy.typing import NDArray

U8 = Annotated[NDArray[Any], np.uint8]
I32 = Annotated[NDArray[Any], np.int32]
I64 = Annotated[NDArray[Any], np.int64]
F32 = Annotated[NDArray[Any], np.float32]
F64 = Annotated[NDArray[Any], np.float64]

WORD = ir.IntType(64)
HEADER_BYTES = object.__basicsize__


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


class Struct:
    _numba_type_: ClassVar[StructType]
    array_fields: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        fields: dict[str, Any] = {}
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if get_origin(hint) is not ClassVar:
                field = _Field(name, len(fields), hint)
                fields[name] = field.numba_type
                setattr(cls, name, field)
        cls.array_fields = [name for name, kind in fields.items() if isinstance(kind, types.CPointer)]
        # Numba takes two types of one name to be the same.
        cls._numba_type_ = StructType(f"{cls.__module__}.{cls.__qualname__}", fields)

    def __init__(self, **values: Any) -> None:
        self._words = np.zeros(len(self._numba_type_.fields), np.int64)
        self._address = address_of(self._words)
        self._held: dict[str, Any] = {}
        for name, value in values.items():
            setattr(self, name, value)

    def __reduce__(self) -> Any:
        # Addresses mean nothing in another process, so the fields are set afresh there.
        return type(self), (), (None, {name: getattr(self, name) for name in self._numba_type_.fields})

    def enlarge(self, size: int, *names: str) -> None:
        """Give array fields room for at least `size` items, keeping those that they hold."""
        held, words, fields = self._held, self._words, vars(type(self))
        for name in names:
            old = held.get(name)
            if old is None or len(old) < size:
                held[name] = new = np.empty(size, fields[name].dtype)
                words[fields[name].index] = address_of(new)
                if old is not None:
                    new[: len(old)] = old


def address_of(array: NDArray[Any]) -> int:
    """As PyArray_DATA finds it, right after the object's header. A small fit asks too often for NumPy's slower ways."""
    return c_ssize_t.from_address(id(array) + HEADER_BYTES).value


class _Field:
    """One word of a struct: a number, or the address of an array or of another struct."""

    def __init__(self, name: str, index: int, hint: Any) -> None:
        self.name, self.index, self.hint = name, index, hint
        self.dtype = np.dtype(get_args(hint)[1]) if get_origin(hint) is Annotated else None
        if self.dtype is not None:
            self.numba_type = types.CPointer(from_dtype(self.dtype))
        else:
            self.numba_type = {int: types.int64, float: types.float64}.get(hint) or hint._numba_type_

    def __get__(self, struct: Any, owner: type) -> Any:
        if struct is None:
            return self
        if self.hint is int:
            return struct._words.item(self.index)
        if self.hint is float:
            return struct._words.view(np.float64).item(self.index)
        held = struct._held.get(self.name)
        return np.empty(0, self.dtype) if held is None and self.dtype is not None else held

    def __set__(self, struct: Any, value: Any) -> None:
        if self.hint is int:
            struct._words[self.index] = value
        elif self.hint is float:
            struct._words.view(np.float64)[self.index] = value
        elif self.dtype is not None:
            flat = np.ascontiguousarray(value, self.dtype)
            struct._held[self.name] = flat = flat if flat.ndim == 1 else flat.reshape(-1)
            struct._words[self.index] = address_of(flat)
        elif value is not None:
            struct._held[self.name] = value
            struct._words[self.index] = value._address


@register_model(StructType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, WORD.as_pointer())


@unbox(StructType)  # type: ignore[untyped-decorator]
def _unbox(struct: StructType, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


def _field_pointer(context: Any, builder: Any, struct: StructType, words: Any, name: str) -> Any:
    word = builder.gep(words, [WORD(list(struct.fields).index(name))])
    return builder.bitcast(word, context.get_value_type(struct.fields[name]).as_pointer())


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, struct: StructType, words: Any, name: str) -> Any:
    return builder.load(_field_pointer(context, builder, struct, words, name))


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, arguments[1], given, struct.fields[name])
    builder.store(value, _field_pointer(context, builder, struct, arguments[0], name))
