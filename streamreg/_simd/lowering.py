"""numba's compiler, less the work whose result a kernel never uses.

numba optimises every function and makes machine code for it, and then does both again inside each
caller. A helper is only ever inlined, so here it stays as LLVM IR until a kernel takes it in.
"""

import copy
from functools import cached_property, partial
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ENVIRONMENT = "_ZN08NumbaEnv"  # starts the name of a function's pointer to its Python globals
_RESOLVED: dict[Any, tuple[Any, Any]] = {}


def _passes_without_unrolling(
    machine: Any,
    opt: int = config.OPT,
    loop_vectorize: bool = config.LOOP_VECTORIZE,
    slp_vectorize: bool = config.SLP_VECTORIZE,
) -> Any:
    tuning = binding.create_pipeline_tuning_options(speed_level=opt)
    tuning.loop_vectorization = loop_vectorize
    tuning.slp_vectorization = slp_vectorize
    tuning.loop_unrolling = False
    return binding.create_pass_builder(machine, tuning)


class _KernelLibrary(JITCodeLibrary):
    """The code of one function, with the helpers that it calls."""

    _codegen: Any
    moves_packs = False
    """Whether the function itself loads or stores packs. LLVM then vectorises none of its loops."""
    holds_packs = False
    """Whether it does, or one of its helpers."""

    def add_ir_module(self, module: Any) -> None:
        self.moves_packs |= any("optsize" in function.attributes for function in module.functions)
        super().add_ir_module(module)

    def finalize(self) -> None:
        helpers = [each for each in self._linking_libraries if isinstance(each, _HelperLibrary)]
        self.holds_packs = self.moves_packs or any(helper.holds_packs for helper in helpers)
        if self.holds_packs:
            # Unrolled loops over packs take long to compile, and run no faster.
            self._codegen = copy.copy(self._codegen)
            self._codegen._pass_builder = partial(_passes_without_unrolling, self._codegen._tm)
        for helper in dict.fromkeys(helpers):
            if self.moves_packs and not helper.moves_packs:
                # Linked first, this copy is the one that is kept.
                self._final_module.link_in(helper.vectorised, preserve=True)
        super().finalize()


class _HelperLibrary(_KernelLibrary):
    @cached_property
    def vectorised(self) -> Any:
        """The helper, optimised by itself."""
        alone = JITCodeLibrary(self.codegen, self.name)
        alone._final_module = self._final_module.clone()
        alone._optimize_final_module()
        alone._finalized = True
        return alone._get_module_for_linking()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Define the environments, which numba is about to set, and no code."""
        module = self.codegen._create_empty_module(self.name)
        for variable in self._final_module.global_variables:
            if variable.name.startswith(_ENVIRONMENT):
                pointer = ir.GlobalVariable(module, ir.IntType(8).as_pointer(), variable.name)
                pointer.linkage = "common"
                pointer.initializer = pointer.value_type(None)
        self.codegen._add_module(binding.parse_assembly(str(module)))
        self._finalized = True


class _Typing:
    """A typing context that looks through an operator's many overloads once for each signature."""

    def __init__(self, context: Any, flags: Any) -> None:
        self._context = context
        self._flags = flags.get_mangle_string()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: Any) -> Any:
        if keywords or not isinstance(function, types.Function):
            return self._context.resolve_function_type(function, kinds, keywords)
        call = (function, tuple(kinds), self._flags)
        if call not in _RESOLVED:
            signature = self._context.resolve_function_type(function, kinds, keywords)
            if signature is None or signature.args not in function._impl_keys:
                return signature
            _RESOLVED[call] = signature, function.get_impl_key(signature)
        signature, implementation = _RESOLVED[call]
        # Lowering takes the one that was found last, which may have been under other flags.
        function._impl_keys[signature.args] = implementation
        return signature


class KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        self.state.typingctx = _Typing(self.state.typingctx, self.state.flags)
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary
