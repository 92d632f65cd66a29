"""A batch that is interrupted, for the tests of resuming."""

import pytest

from whyproof.batch.parts import Parts


def stop_after_one_chunk(call):
    """Run `call`, and interrupt it as soon as it has saved its first chunk."""
    save = Parts.__setitem__

    def save_and_stop(parts, start, table):
        save(parts, start, table)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Parts, "__setitem__", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            call()
