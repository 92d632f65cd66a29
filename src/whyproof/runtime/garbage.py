"""A pause for Python's collector of reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """For code that makes very many small containers, and no cycles among them.

    The collector would go through all the objects of the process again and again, which takes
    longer than the work itself. Reference counts still free whatever is dropped.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
