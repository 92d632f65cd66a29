"""How a kernel becomes machine code: by Numba's own steps, but each of them only once.

Numba optimises every function and emits its machine code, and does both again inside each of its
callers, so the time grows with the depth of the calls. Here there are two stages:

- A *body* is a kernel for one signature, typed and lowered to LLVM's code, and not optimised.
- An *entry* is made when Python calls the kernel. It links the bodies that the kernel reaches,
  optimises them together and emits them. A body that is `shared` is not linked: it gets an entry of
  its own, which the others call by name.

Both are kept in the cache. This module and `borrowed` use Numba's private names, which is why
`pyproject.toml` bounds its version. `tests/runtime/test_compiler.py` compares it with plain Python.
"""

import hashlib
import numbers
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import cgutils, compiler, event, ir, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.typed_passes import NativeLowering

from whyproof.runtime import cache
from whyproof.runtime.borrowed import ALIGNMENT, Borrowed, borrowed, size_of
from whyproof.runtime.deadline import CLOCK

#: Numba's types of a kernel's arguments.
Kinds = tuple[Any, ...]
#: They serve inner functions and arithmetic on whole arrays, which kernels do without.
_IDLE_PASSES = "inline_closure_likes", "nopython_rewrites"


class _Body(NamedTuple):
    """A lowered kernel. `code` has LLVM's bitcode, by symbol, for it and all that is linked in."""

    signature: Any
    description: Any
    environment: Any
    code: dict[str, bytes]
    #: The shared kernels that it calls, by symbol: their module, name and arguments.
    needs: dict[str, tuple[str, str, Kinds]]


class Kernel(CPUDispatcher):
    """A function that is compiled for each signature when it is first called with that."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], shared: bool) -> None:
        super().__init__(function, {}, {"nopython": True, **options}, _Pipeline)
        self._is_shared = shared
        # The cache's checksum covers no source but the package's.
        self._is_cached = str(self.__module__).startswith("whyproof.")
        self._bodies: dict[Kinds, _Body] = {}
        self._entries: dict[Kinds, Any] = {}

    def __reduce__(self) -> str:
        """A pickle holds only the name, as that of a plain function does."""
        return str(self.__name__)

    def compile(self, given: Kinds) -> Callable[..., Any]:
        """The function that Python calls with arguments of these types."""
        with CLOCK.stopped(), global_compiler_lock:
            if given not in self.overloads:
                rtsys.initialize(self.targetctx)
                entry = self._entry(self._passed(given))
                self.add_overload(entry._replace(signature=entry.signature.replace(args=given)))
            return self.overloads[given].entry_point

    def entry_name(self, given: Kinds) -> str:
        """The name in the cache of what `compile` makes."""
        return f"{self._symbol(self._passed(given))}.entry"

    def _passed(self, given: Kinds) -> Kinds:
        return given if self.targetoptions["_nrt"] else tuple(map(borrowed, given))

    def get_call_template(self, given: Kinds, named: dict[str, Any]) -> tuple[Any, ...]:
        """Numba asks this when it types a call from another kernel."""
        parameters, given = self.fold_argument_types([*map(_widened, given)], named)
        signatures = [self._body(tuple(given)).signature]
        template = typing.make_concrete_template(self.__name__, self.__name__, signatures)
        return template, parameters, given, {}

    def get_overload(self, given: Kinds) -> Any:
        """Numba asks this when it lowers that call."""
        return self._bodies[tuple(given)].description

    def _body(self, given: Kinds) -> _Body:
        if given not in self._bodies:
            body = self._bodies[given] = self._stored(given, "body", self._lower)
            if self._is_shared:
                itself = {self._symbol(given): (self.__module__, self.__name__, given)}
                body = body._replace(code={}, needs=itself)
            self.targetctx.insert_user_function(body.description, body.description, [body])
        return self._bodies[given]

    def _entry(self, given: Kinds) -> Any:
        if given not in self._entries:
            _, needs, code = self._stored(given, "entry", self._emit)
            if given not in self._entries:  # it came from the cache
                _load_entries(needs)
                self._entries[given] = compiler.CompileResult._rebuild(self.targetctx, *code)
        return self._entries[given]

    def _stored(self, given: Kinds, stage: str, make: Callable[[Kinds], Any]) -> Any:
        """A stage's result, from the cache or else made."""
        name = f"{self._symbol(given)}.{stage}"
        if self._is_cached and (content := cache.load(name)):
            return pickle.loads(content)
        with event.trigger_event("numba:compile", {"dispatcher": self, "args": given}):
            self.targetctx.refresh()  # this imports much of Numba, which loading does without
            result = make(given)
        if self._is_cached:
            cache.save(name, dumps(result))
        return result

    def _symbol(self, given: Kinds) -> str:
        """A name that is the same in every process. Numba's own depend on the order of events."""
        machine = self.targetctx.codegen().magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
        variant = given, machine, self._is_cached or id(self)
        digest = hashlib.sha256(str(variant).encode()).hexdigest()
        return f"{self.__module__}.{self.__name__}.{digest[:24]}"

    def _lower(self, given: Kinds) -> _Body:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _BodyLibrary(self.targetctx.codegen(), self._symbol(given))
        typer = self.typingctx if flags.nrt else _RememberingTyper(self.typingctx)
        result = compiler.compile_extra(
            typer, self.targetctx, self.py_func, given, None, flags, {}, library, _Pipeline
        )
        description = result.fndesc
        description.typemap = description.calltypes = None
        code = {**library.code, library.name: library.bitcode(description.llvm_func_name)}
        return _Body(result.signature, description, result.environment, code, library.needs)

    def _emit(self, given: Kinds) -> tuple[Kinds, Any, Any]:
        """Make the entry, and return what the cache keeps: the arguments, needs and code."""
        signature, description, environment, code, needs = self._body(given)
        _load_entries(needs)
        is_counting = self.targetoptions["_nrt"]
        context = self.targetctx.subtarget(enable_nrt=is_counting, fndesc=description)
        library = _EntryLibrary(context.codegen(), self.__name__)
        library.enable_object_caching()
        library.exports = {description.llvm_cpython_wrapper_name}
        if self._is_shared:
            library.exports.add(description.llvm_func_name)
        with context.push_code_library(library):
            context.create_cpython_wrapper(library, description, environment, None, True)
        for bitcode in code.values():
            library.add_llvm_module(llvm.parse_bitcode(bitcode))
        library.add_linking_library(rtsys.library)
        if library.has_dynamic_globals:
            raise TypeError(f"{self.__name__} holds an address, which no cache can keep")
        entry = self._entries[given] = compiler.compile_result(
            entry_point=context.get_executable(library, description, environment),
            signature=signature,
            fndesc=description,
            environment=environment,
            library=library,
            target_context=context,
            objectmode=False,
        )
        return given, needs, entry._reduce()


def _load_entries(needs: dict[str, tuple[str, str, Kinds]]) -> None:
    for module, name, given in needs.values():
        getattr(sys.modules[module], name)._entry(given)


def _is_integer(kind: Any) -> bool:
    return isinstance(kind, types.Integer)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if _is_integer(kind) and kind.signed else kind


class _BodyLibrary(JITCodeLibrary):
    """Collects a body, and what it calls."""

    def __init__(self, codegen: Any, symbol: str) -> None:
        super().__init__(codegen, symbol)
        self.code: dict[str, bytes] = {}
        self.needs: dict[str, tuple[str, str, Kinds]] = {}

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _Body):
            self.code |= library.code
            self.needs |= library.needs
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, _: Any) -> None:
        """That is left to the entry."""

    def bitcode(self, function: str) -> bytes:
        """The body, with its own copy of those of Numba's functions that it calls."""
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        _hide_functions(self._final_module, but={function})
        return self._final_module.as_bitcode()


class _EntryLibrary(JITCodeLibrary):
    """Optimises and emits linked bodies. Only the `exports` can be called from outside."""

    exports: set[str]

    def _optimize_functions(self, _: Any) -> None:
        """The passes over the whole module do the same."""

    def _optimize_final_module(self) -> None:
        _hide_functions(self._final_module, but=self.exports)
        super()._optimize_final_module()


def _hide_functions(module: Any, but: set[str]) -> None:
    """Numba prunes reference counts by the names of its `NRT_` functions, so those stay."""
    for function in module.functions:
        if not (function.is_declaration or function.name in but or function.name[:4] == "NRT_"):
            function.linkage = "internal"


class _RememberingTyper:
    """Numba's typing context, which then resolves each operation on given types only once.

    Kernels with reference counts do not use it, since Numba compiles its functions apart for them.
    """

    _signatures: dict[Any, Any] = {}  # noqa: RUF012 (all kernels share it)

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, given: Kinds, named: Any) -> Any:
        key = function, tuple(given), tuple(dict(named).items())
        if self._signatures.get(key) is None:
            self._signatures[key] = self._context.resolve_function_type(function, given, named)
        return self._signatures[key]

    def resolve_setitem(self, *given: Any) -> Any:
        if self._signatures.get(given) is None:
            self._signatures[given] = self._context.resolve_setitem(*given)
        return self._signatures[given]


class _Lower(Lower):
    """Numba's lowering, with our symbols, and with less code for indexing an array.

    Numba tests each signed index for being negative. Here only a constant counts from the end.
    """

    def __init__(self, context: Any, library: Any, function: Any, *rest: Any, **more: Any) -> None:
        function.mangled_name = context.mangler(library.name, ())
        function.env_name = context.mangler(f".NumbaEnv.{library.name}", ())
        super().__init__(context, library, function, *rest, **more)

    def extract_function_arguments(self) -> Any:
        """Tell LLVM that no store changes a borrowed tuple, so that it reads one outside loops."""
        arguments = super().extract_function_arguments()
        for kind, argument in zip(self.fndesc.argtypes, arguments, strict=True):
            if isinstance(kind, Borrowed):
                argument.add_attribute("noalias")
                argument.attributes.align = ALIGNMENT
                argument.attributes.dereferenceable = size_of(kind)
        return arguments

    def lower_inst(self, statement: Any) -> None:
        node = statement.value if isinstance(statement, ir.Assign) else statement
        is_getting = isinstance(node, ir.Expr) and node.op == "static_getitem"
        index = node.index if is_getting or isinstance(node, ir.StaticSetItem) else ()
        constants = index if isinstance(index, tuple) else [index]
        self._is_from_end = any(isinstance(each, numbers.Real) and each < 0 for each in constants)
        super().lower_inst(statement)

    def lower_getitem(self, result: Any, node: Any, array: Any, index: Any, signature: Any) -> Any:
        signature, kind = self._with_unsigned_index(signature), signature.args[0]
        if not self._is_one_item(signature):
            return super().lower_getitem(result, node, array, index, signature)
        address = self._address(array, index, signature)
        item = self.context.unpack_value(self.builder, kind.dtype, address)
        return self.context.cast(self.builder, item, kind.dtype, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        signature, kind = self._with_unsigned_index(signature), signature.args[0]
        if not self._is_one_item(signature):
            return super().lower_setitem(array, index, value, signature)
        item = self._cast_var(value, signature.args[2])
        item = self.context.cast(self.builder, item, signature.args[2], kind.dtype)
        address = self._address(array, index, signature)
        return self.context.pack_value(self.builder, kind.dtype, item, address)

    def _with_unsigned_index(self, signature: Any) -> Any:
        array, index, *value = signature.args
        if self._is_from_end or not isinstance(array, types.Array):
            return signature
        if _is_integer(index):
            index = types.uint64
        elif isinstance(index, types.BaseTuple) and all(map(_is_integer, index)):
            index = types.UniTuple(types.uint64, len(index))
        return signature.replace(args=(array, index, *value))

    def _is_one_item(self, signature: Any) -> bool:
        array, index, *_ = signature.args
        if not (isinstance(array, types.Array) and array.layout == "C" and array.aligned):
            return False
        return index == (
            types.uint64 if array.ndim == 1 else types.UniTuple(types.uint64, array.ndim)
        )

    def _address(self, array: Any, index: Any, signature: Any) -> Any:
        context, builder, (kind, index_kind, *_) = self.context, self.builder, signature.args
        model, whole = context.data_model_manager[kind], self._cast_var(array, kind)
        at = self._cast_var(index, index_kind)
        return cgutils.get_item_pointer2(
            context,
            builder,
            model.get(builder, whole, "data"),
            cgutils.unpack_tuple(builder, model.get(builder, whole, "shape")),
            strides=None,
            layout="C",
            inds=[at] if kind.ndim == 1 else cgutils.unpack_tuple(builder, at),
            boundscheck=context.enable_boundscheck,
        )


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "whyproof_lowering"
    lowering_class = _Lower


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, text)
            for step, text in pipeline.passes
            if step.name() not in _IDLE_PASSES
        ]
        pipeline.finalize()
        return [pipeline]
