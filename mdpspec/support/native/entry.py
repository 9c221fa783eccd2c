"""Writes the function through which Python enters a kernel: `entry(arguments, classes)`.

It tests each part of the arguments against the next of `classes`, reads it through the C interfaces
of Python and NumPy, and runs the kernel without the interpreter's lock. Numba's own wrapper does
the same, but needs Numba loaded.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

WORD = ir.IntType(64)
# Where fields lie, in words. An object's head ends with its class.
HEAD = object.__basicsize__ // 8
DATA, DIMENSIONS, SHAPE, STRIDES, _, DTYPE, FLAGS = range(HEAD, HEAD + 7)  # NumPy's PyArrayObject
C_CONTIGUOUS = 1
BIT_GENERATOR = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")  # bitgen_t


def entry_module(kernel: Any, name: str) -> ir.Module:
    """`kernel` is Numba's result of compiling it."""
    context, signature = kernel.target_context, kernel.signature
    module, python_object = ir.Module(), context.get_value_type(types.pyobject)
    function = ir.Function(module, ir.FunctionType(python_object, [python_object] * 2), name)
    builder = ir.IRBuilder(function.append_basic_block())
    reader, python = _Reader(context, builder), context.get_python_api(builder)
    packed = reader.read(types.Tuple(signature.args), function.args[0])
    with builder.if_then(cgutils.is_not_null(builder, python.err_occurred())):
        builder.ret(python.get_null_object())
    thread = python.save_thread()
    arguments = cgutils.unpack_tuple(builder, packed)
    status, result = context.call_internal_no_propagate(
        builder, kernel.fndesc, signature, arguments
    )
    python.restore_thread(thread)
    with builder.if_then(status.is_error):  # Only NUMBA_BOUNDSCHECK makes a kernel raise.
        python.err_set_string("PyExc_IndexError", "a kernel went out of bounds")
        builder.ret(python.get_null_object())
    builder.ret(python.from_native_value(signature.return_type, result))
    return module


class _Reader:
    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder, self.python = context, builder, context.get_python_api(builder)
        self.classes, self.places = builder.function.args[1], itertools.count()

    def read(self, type: Any, source: ir.Value) -> ir.Value:
        self._require_next_class(self._word(source, HEAD - 1))
        if isinstance(type, types.BaseTuple):
            self._require(self.python.tuple_size(source), WORD(len(type)))
            items = [self.read(t, self.python.tuple_getitem(source, i)) for i, t in enumerate(type)]
            return self.context.make_tuple(self.builder, type, items)
        if isinstance(type, types.Array):
            return self._array(type, source)
        if isinstance(type, types.NumPyRandomGeneratorType):
            return self._generator(type, source)
        assert isinstance(type, types.Number | types.Boolean), f"a kernel cannot take {type}"
        return self.python.to_native_value(type, source).value

    def _array(self, type: Any, source: ir.Value) -> ir.Value:
        builder, array = self.builder, self.context.make_array(type)(self.context, self.builder)
        self._require_next_class(self._word(source, DTYPE))
        self._require(self._integer(source, DIMENSIONS), cgutils.int32_t(type.ndim))
        is_contiguous = builder.and_(self._integer(source, FLAGS), cgutils.int32_t(C_CONTIGUOUS))
        self._require(is_contiguous, cgutils.int32_t(int(type.layout == "C")))
        shape, strides = (
            [self._word(self._word(source, field), axis) for axis in range(type.ndim)]
            for field in (SHAPE, STRIDES)
        )
        data = builder.inttoptr(self._word(source, DATA), array.data.type)
        size = self.context.get_abi_sizeof(self.context.get_data_type(type.dtype))
        self.context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return array._getvalue()

    def _generator(self, type: Any, source: ir.Value) -> ir.Value:
        """The generator keeps its bit generator alive, and that its capsule."""
        python, pointer = self.python, self.python.pyobj
        for attribute in ("bit_generator", "capsule"):
            source = python.object_getattr_string(source, attribute)
            python.decref(source)
        opening = ir.FunctionType(pointer, [pointer, python.cstring])
        opened = cgutils.get_or_insert_function(
            self.builder.module, opening, "PyCapsule_GetPointer"
        )
        label = self.context.insert_const_string(self.builder.module, "BitGenerator")
        fields = self.builder.call(opened, [source, label])
        generator = self.context.make_helper(self.builder, type)
        bits = self.context.make_helper(self.builder, types.npy_bitgen)
        for place, field in enumerate(BIT_GENERATOR):
            setattr(bits, field, self._word(fields, place))
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    def _word(self, address: ir.Value, place: int) -> ir.Value:
        return self.builder.load(self._field(address, place, WORD))

    def _integer(self, address: ir.Value, place: int) -> ir.Value:
        return self.builder.load(self._field(address, place, cgutils.int32_t))

    def _field(self, address: ir.Value, place: int, type: ir.Type) -> ir.Value:
        first = address if address.type == WORD else self.builder.ptrtoint(address, WORD)
        return self.builder.inttoptr(self.builder.add(first, WORD(8 * place)), type.as_pointer())

    def _require_next_class(self, found: ir.Value) -> None:
        expected = self.python.tuple_getitem(self.classes, next(self.places))
        self._require(found, self.builder.ptrtoint(expected, WORD))

    def _require(self, found: ir.Value, expected: ir.Value) -> None:
        with self.builder.if_then(self.builder.icmp_unsigned("!=", found, expected), likely=False):
            self.python.incref(self.classes)
            self.builder.ret(self.classes)
