"""pyproject.toml declares all that is imported, and the versions that are tested."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [extra for extra in EXTRAS if extra not in ("dev", "peers")]
OWN = {"streamboost", "tests", "benchmarks", "dashboards", "pipelines"}


def requirements(extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in EXTRAS[extra]]
    return list(map(Requirement, lines))


def imported_modules(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "extras"),
    [("streamboost", FOR_USERS), ("tests", [*FOR_USERS, "dev"]), ("benchmarks", list(EXTRAS))],
)
def test_all_that_is_imported_is_declared(folder, extras):
    declared = {canonicalize_name(requirement.name) for requirement in requirements(extras)}
    modules = set(imported_modules(folder)) - sys.stdlib_module_names - OWN
    providers = packages_distributions()
    assert "numpy" in modules
    assert not {
        module
        for module in modules
        if declared.isdisjoint(map(canonicalize_name, providers.get(module, [module])))
    }


def test_each_dependency_has_a_lowest_version_that_ci_installs():
    printed = subprocess.check_output([sys.executable, ".ci/lowest.py"], cwd=ROOT, text=True)
    for requirement in requirements(FOR_USERS):
        bounds = {part.operator: part.version for part in requirement.specifier}
        assert "==" in bounds or f"{requirement.name}=={bounds['>=']}" in printed.split()


def test_the_pinned_versions_are_allowed():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pinned = {canonicalize_name(name): version for name, version in pairs}
    for requirement in requirements(FOR_USERS):
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier
