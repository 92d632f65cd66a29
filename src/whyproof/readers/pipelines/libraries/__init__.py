"""The steps of libraries other than scikit-learn. They are known by name, and never imported.

Each module offers the same two functions:

- `input_names(step, kind)`: what the step calls its input columns, or `None` if it is unfitted.
- `read(flow, step, kind, columns)`: add the step to the dataflow, and return its output columns.

`kind` is the name of the library's class. One that is not read raises `UnreadableStep`.
"""

from collections.abc import Hashable, Sequence
from inspect import isfunction
from types import ModuleType
from typing import Any, NamedTuple

from whyproof.model.arrays import Longs
from whyproof.readers.library import package_of
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.libraries import category_encoders, feature_engine, optbinning

_MODULES = {
    "category_encoders": category_encoders,
    "feature_engine": feature_engine,
    "optbinning": optbinning,
}


class LibraryStep(NamedTuple):
    """A step, the module that reads its library, and the name of the class that it computes as."""

    step: Any
    module: ModuleType
    kind: str

    def input_names(self) -> Sequence[Hashable] | None:
        """What it calls its input columns, or `None` if it is unfitted."""
        return self.module.input_names(self.step, self.kind)

    def read(self, flow: Dataflow, columns: Longs) -> Longs:
        """Add it to the dataflow, and return its output columns."""
        return self.module.read(flow, self.step, self.kind, columns)


def library_step(step: Any) -> LibraryStep | None:
    """A step of one of these libraries, unless a subclass may have changed what it computes."""
    own = [name for name, value in getattr(step, "__dict__", {}).items() if callable(value)]
    for base in type(step).__mro__:
        if package_of(base) in _MODULES:
            replaced = [name for name in own if callable(getattr(base, name, None))]
            if any(not name.lstrip("_").startswith(("fit", "init")) for name in replaced):
                return None
            return LibraryStep(step, _MODULES[package_of(base)], base.__name__)
        own += [name for name, value in vars(base).items() if isfunction(value)]
    return None
