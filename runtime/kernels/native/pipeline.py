"""From Python to optimised LLVM IR, in as little time as Numba allows.

Numba would optimise each function twice, emit its machine code, and do all that again inside each caller. Here it
only translates, and LLVM optimises once, when a kernel and its parts have been linked.
"""

from copy import copy
from typing import Any

import llvmlite.binding as llvm
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder

from atc_det.runtime.kernels.interface import target

MACHINE = target.machine()

# Slow, and for what no kernel has: arrays, closures and `with`.
_NEEDLESS_PASSES = {typed_passes.NopythonRewrites, untyped_passes.InlineClosureLikes, untyped_passes.WithLifting}


class _IrLibrary(CPUCodeLibrary):  # type: ignore[misc]
    """One function's IR. Those that it calls stay in libraries of their own."""

    def add_llvm_module(self, module: Any) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()  # Most of Numba's IR moves variables, and each kernel would have to clear that away.
        passes.add_simplify_cfg_pass()
        passes.run(module, _pass_builder())
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class IrCompiler(CompilerBase):  # type: ignore[misc]
    def __init__(self, typing_context: Any, context: Any, library: Any, *arguments: Any) -> None:
        codegen = copy(context.codegen())
        codegen.set_env = lambda *_: None
        super().__init__(typing_context, context, _IrLibrary(codegen, "kernel"), *arguments)

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [entry for entry in manager.passes if entry[0] not in _NEEDLESS_PASSES]
        return [manager]


def link(library: Any) -> Any:
    """A new module with the library's function, and all that it calls."""
    module = library._final_module.clone()
    for callee in _callers_first(library)[1:]:
        module.link_in(callee._get_module_for_linking(), preserve=True)
    return module


def _callers_first(root: Any) -> list[Any]:
    """The linker drops a function that nothing so far calls."""
    finished: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in finished:
            for callee in library._linking_libraries if isinstance(library, _IrLibrary) else ():
                visit(callee)
            finished[library] = None

    visit(root)
    return [*reversed(finished)]


def optimise(module: Any) -> None:
    inliner, builder = llvm.create_new_module_pass_manager(), _pass_builder()
    inliner.add_always_inliner_pass()  # First, so that loops are optimised whole. Softmax is 3% slower otherwise.
    inliner.run(module, _pass_builder())
    builder.getModulePassManager().run(module, builder)


def _pass_builder() -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    return llvm.create_pass_builder(MACHINE, options)
