"""What a command says when a model does not fit in memory."""

import subprocess

import pytest

from tests.servers.worker import STREAMBOOST


@pytest.mark.slow
def test_the_advice_names_parameters_and_not_the_data(tmp_path):
    (tmp_path / "d.csv").write_text("a,label\n1,x\n2,y\n3,x\n")
    limited = ["sh", "-c", 'ulimit -v 3000000; exec "$@"', "sh", *STREAMBOOST]
    model = "OSBoost(HoeffdingTree(), n_models=16000000)"
    command = [*limited, "evaluate", tmp_path / "d.csv", "--model", model]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    last = done.stderr.splitlines()[-1]
    assert (done.returncode, last.startswith("Error: ran out of memory")) == (1, True), done.stderr
    assert "n_models" in last
