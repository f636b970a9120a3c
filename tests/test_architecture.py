"""The layout, and the direction of imports."""

import ast
import collections
import functools
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "streamboost"
# A package may import itself and those of a lower level.
LEVELS = {
    "core": 0,
    "features": 1,
    "learners": 1,
    "boosters": 2,
    "gossip": 3,
    "readers": 3,
    "scoring": 3,
    "pipeline": 4,
    "stream": 5,
    "cli": 6,
}


# Within `stream`, in the same way.
STREAM_LEVELS = {"kafka": 0, "state": 0, "http": 1, "runtime": 2, "site": 3}
# What `pipeline` must do without, so that a file and a topic can share it.
NO_IO = {"aiohttp", "aiokafka", "asyncio", "confluent_kafka", "faust", "fsspec", "kafka"}
# Named tuples' methods, and what of River and aiokafka has no public form.
NOT_OURS = {
    "_asdict",
    "_fields",
    "_make",
    "_replace",
    "_get_params",
    "_last_step",
    "_multiclass",
    "_records",
}


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imported(path):
    for node in nodes(path):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def imported_packages(path, within=("streamboost",)):
    depth = len(within)
    return (name[depth] for name in imported(path) if tuple(name[:depth]) == within)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@functools.cache
def private_members(folder):
    """The underscored methods and attributes that a package's classes define."""
    names = set()
    for node in (node for path in folder.rglob("*.py") for node in nodes(path)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr)
    return names


def test_the_package_has_these_parts():
    parts = {path.name for path in PACKAGE.iterdir()} - {"__pycache__"}
    assert parts == {*LEVELS, "__init__.py", "__main__.py", "py.typed"}


@pytest.mark.parametrize("package", LEVELS)
def test_imports_point_one_way(package):
    upward = [
        f"{path.relative_to(PACKAGE)} imports {other}"
        for path in (PACKAGE / package).rglob("*.py")
        for other in imported_packages(path)
        if other != package and LEVELS.get(other, len(LEVELS)) >= LEVELS[package]
    ]
    assert not upward


@pytest.mark.parametrize("package", STREAM_LEVELS)
def test_imports_within_stream_point_one_way(package):
    upward = [
        f"{path.name} imports {other}"
        for path in (PACKAGE / "stream" / package).glob("*.py")
        for other in imported_packages(path, ("streamboost", "stream"))
        if other != package and STREAM_LEVELS[other] >= STREAM_LEVELS[package]
    ]
    assert not upward


def test_the_pipeline_package_knows_no_kafka_and_no_store():
    found = {name[0] for path in (PACKAGE / "pipeline").rglob("*.py") for name in imported(path)}
    assert "numpy" in found
    assert not found & NO_IO


@pytest.mark.parametrize("package", LEVELS)
def test_no_package_uses_anothers_underscored_names(package):
    """A class may use those of its own base, through `self`, `cls` or `super()`."""
    own = private_members(PACKAGE / package)
    others = (
        {name for other in LEVELS for name in private_members(PACKAGE / other)} - own - NOT_OURS
    )
    used = [
        f"{path.relative_to(PACKAGE)}: {ast.unparse(node)}"
        for path in (PACKAGE / package).rglob("*.py")
        for node in nodes(path)
        if isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr in others
        if ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    used += [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for path in (PACKAGE / package).rglob("*.py")
        for name in imported(path)
        if name[0] == "streamboost" and name[1] != package and any(map(is_private, name))
    ]
    assert not used


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "from streamboost import boosters, learners, load, save",
            {"faust", "aiokafka", "kafka", "confluent_kafka"},
        ),
        ("import streamboost.stream.runtime.app", {"scipy.stats", "pandas"}),
        (
            "from streamboost.cli.main import main; main(['--help'], standalone_mode=False)",
            {"numba", "numpy", "river", "pandas", "faust", "kafka", "matplotlib"},
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(program, unwanted):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.check_output(command, text=True).splitlines()[-1].split())
    assert "streamboost" in loaded
    assert not loaded & unwanted


def test_no_two_classes_share_a_name():
    """A name in a traceback or a search then means one thing. Numba, too, goes by the name."""
    files = collections.defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in nodes(path):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(path.relative_to(PACKAGE)))
    assert "StreamBoost" in files
    assert not {name: paths for name, paths in files.items() if len(paths) > 1}
