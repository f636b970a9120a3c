"""Fills the compile cache in other processes, so that this one can work with what is ready."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager


@contextmanager
def precompiling(groups: Sequence[Mapping[str, str]]) -> Iterator[set[str]]:
    """Each group of written models gets a process. Yields the names still to come, which shrink.

    The models of a process that fails count as done: whoever runs them compiles them then, and
    meets the error itself.
    """
    pending = {name for group in groups for name in group}

    def follow(process: "subprocess.Popen[bytes]", names: Sequence[str]) -> None:
        assert process.stdout
        for name in names:
            process.stdout.readline()
            pending.remove(name)

    with ExitStack() as stack:
        for group in groups:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *group.values()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            follower = threading.Thread(target=follow, args=(process, list(group)), daemon=True)
            follower.start()
            stack.enter_context(process)
            stack.callback(follower.join)
            stack.callback(process.terminate)
        yield pending


def _compile(models: Sequence[str]) -> None:
    from streamboost.boosters.catalog import parse_model
    from streamboost.core.batches import compile_model

    for model in models:
        compile_model(parse_model(model))
        print(flush=True)


if __name__ == "__main__":
    _compile(sys.argv[1:])
