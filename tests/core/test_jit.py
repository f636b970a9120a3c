"""The disk cache, on a copy of the package that the test may edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import streamboost

PROGRAM = """
from streamboost import learners
from streamboost.core import jit
assert not jit._dispatchers
model = learners.Perceptron()
for i in range(4):
    model.learn_one({"x": i % 2}, i % 2)
print(model.predict_proba_one({"x": 1})[1], len(jit._dispatchers[0].stats.cache_hits))
"""


def test_the_cache_is_used_until_any_reachable_source_changes(tmp_path):
    source = Path(streamboost.__file__).parent
    shutil.copytree(source, tmp_path / "streamboost", ignore=shutil.ignore_patterns("__pycache__"))

    def run():
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    first, hits = run()
    assert hits == "0"
    assert run() == [first, "1"]
    scaler = tmp_path / "streamboost" / "core" / "scaler.py"
    scaler.write_text(scaler.read_text().replace("Z_LIMIT = 5.0", "Z_LIMIT = 0.5"))
    changed, hits = run()
    assert (changed != first, hits) == (True, "0")
