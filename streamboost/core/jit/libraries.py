"""Numba's options, and the changes to its use of LLVM that shorten a compile.

Numba optimises each function by itself and makes machine code of it, together with all that it
calls. That repeats the innermost kernels' share for every level of nesting, and nothing runs it.
Here LLVM optimises only whole units.
"""

import types
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    """A kernel's code as it was lowered."""

    codegen: Any = types.SimpleNamespace(set_env=lambda name, env: None)

    def _optimize_functions(self, ll_module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _UnitLibrary(JITCodeLibrary):
    """Leaves out Numba's two earlier runs of LLVM's passes, which serve its reference counting."""

    runs = 1

    def _optimize_functions(self, ll_module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        for _ in range(self.runs):
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


class _EntryPointLibrary(_UnitLibrary):
    # A small model is all in its entry point, and a second run makes it up to 7% faster.
    runs = 2


class _KernelCompiler(Compiler):
    library_class: Any = _KernelLibrary

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class _UnitCompiler(_KernelCompiler):
    library_class = _UnitLibrary


class _EntryPointCompiler(_KernelCompiler):
    library_class = _EntryPointLibrary


# For a kernel that Python calls too.
CALLABLE: Any = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "forceinline": True,
}
# For what only compiled code calls.
INLINED: Any = {**CALLABLE, "no_cpython_wrapper": True, "pipeline_class": _KernelCompiler}
# Numba compiles a kernel again for a caller with other flags, so these keep those of a kernel.
NOT_INLINED: Any = {**INLINED, "pipeline_class": _UnitCompiler}
ENTRY_POINT: Any = {
    **CALLABLE,
    "forceinline": False,
    "nogil": True,
    "pipeline_class": _EntryPointCompiler,
}
