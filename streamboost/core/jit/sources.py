"""Digests of all the source that a function can reach.

Numba's own cache checks only the file of the function for changes, not those of what it calls.
"""

import ast
import functools
import hashlib
import inspect
import os
import secrets
import sys
import time

_IMPORT_TIME = time.time()


def source_digests(roots: set[str]) -> list[str]:
    """Digests of the modules `roots`, and of every streamboost module that they import."""
    digests: dict[str, str] = {}
    pending = set(roots)
    while pending:
        name = pending.pop()
        digests[name], imported = _read_module(name)
        pending |= imported - digests.keys()
    return sorted(digests.values())


@functools.cache
def _read_module(name: str) -> tuple[str, frozenset[str]]:
    source = inspect.getsource(sys.modules[name])
    imported: set[str] = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                imported.add(submodule if submodule in sys.modules else node.module)
    ours = frozenset(module for module in imported if module.startswith("streamboost."))
    if _IMPORT_TIME < os.path.getmtime(inspect.getfile(sys.modules[name])) <= time.time():
        # Edited or upgraded while this process ran, so it may hold other code than the file does.
        # What it compiles must not be cached as that file's.
        return secrets.token_hex(), ours
    return hashlib.sha256(source.encode()).hexdigest(), ours
