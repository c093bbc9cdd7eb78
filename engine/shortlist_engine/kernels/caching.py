"""A disk cache of compiled kernels that notices when something a kernel uses has changed.

numba compiles a kernel's callees and global constants into it, but checks only the kernel's own file. After
an upgrade, a plugin's kernel would go on running the old `top_k`.
"""

from collections.abc import Callable, Iterator
from hashlib import sha256
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba.core.caching import FunctionCache


class KernelCache(FunctionCache):
    def _index_key(self, sig: object, codegen: object) -> tuple[object, str]:
        return super()._index_key(sig, codegen), fingerprint(self._py_func)

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except (ImportError, AttributeError):  # The cache names an argument type that has since moved.
            self.flush()
            return None


def fingerprint(function: Callable[..., object]) -> str:
    """A hash of a function's bytecode, and of the kernels and constants that it uses, at any depth."""
    return sha256(b"\0".join(_contents(function, set()))).hexdigest()


def _contents(value: object, seen: set[FunctionType]) -> Iterator[bytes]:
    if isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        for part in (value.__code__, value.__defaults__, *_globals_of(value)):
            yield from _contents(part, seen)
    elif isinstance(value, CodeType):
        yield value.co_code
        yield from _contents((value.co_names, value.co_consts), seen)
    elif isinstance(value, tuple):
        for part in value:
            yield from _contents(part, seen)
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, int | float | str | np.generic):
        yield repr(value).encode()


def _globals_of(function: FunctionType) -> Iterator[object]:
    """What the function names, as `name` or as `module.name`. A kernel is given as its Python function."""
    names, scopes = list(_names(function.__code__)), [function.__globals__]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            if isinstance(value, ModuleType):
                if all(vars(value) is not known for known in scopes):
                    scopes.append(vars(value))
            elif not isinstance(value, FunctionType):  # A plain one, such as numpy's, is numba's to compile.
                yield getattr(value, "py_func", None) or getattr(value, "_defn", value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
