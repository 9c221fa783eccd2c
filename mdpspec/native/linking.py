"""Turns LLVM's text into object code, and object code into a function of this process."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

_engines: list[Any] = []  # They own the code, of which callers hold bare addresses.


@cache
def processor() -> tuple[str, str, str]:
    """All that object code assumes of the machine."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def object_code(text: str, level: int) -> bytes:
    """Compile a module, at a level of optimisation from 0 to 3."""
    machine, module = _target_machine(level), llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(level))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def address_of(function: str, objects: Sequence[bytes]) -> int:
    """Link the objects by themselves, since two processes may give one name to different code."""
    engine = _new_engine()
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(function))


def is_defined(symbol: str) -> bool:
    """Whether this process has the symbol. LLVM would abort on linking without it."""
    if not _engines:  # The first engine makes the process's own symbols known.
        _new_engine()
    return bool(llvm.address_of_symbol(symbol))


def _new_engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(0))
    _engines.append(engine)
    return engine


def _target_machine(level: int) -> Any:
    triple, name, features = processor()
    return llvm.Target.from_triple(triple).create_target_machine(name, features, level, jit=True)
