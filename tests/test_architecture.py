"""The layout, and the direction of imports."""

import ast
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


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, _, rest = (prefix + alias.name).partition(".")
                if top == "streamboost":
                    yield rest.partition(".")[0]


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


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "from streamboost import boosters, learners, load, save",
            {"faust", "aiokafka", "kafka", "confluent_kafka"},
        ),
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
