import json
import sys
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from river import datasets, evaluate, metrics

import streamboost
from streamboost import boosters, learners
from streamboost.boosters import catalog
from streamboost.cli.main import main

PHISHING = datasets.Phishing()
BOOSTER = "OzaBoost(Perceptron(), n_models=10)"


def run(*arguments, **options):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False, **options)


def scores(*arguments, **options):
    result = run("evaluate", *arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("delay", [0, 25])
def test_accuracy_equals_rivers_progressive_validation(delay):
    ours = scores(PHISHING.path, "--model", BOOSTER, "--delay", delay)
    model = boosters.OzaBoost(learners.Perceptron(), n_models=10, seed=1)
    theirs = evaluate.progressive_val_score(PHISHING, model, metrics.Accuracy(), delay=delay + 1)
    assert (ours["events"], ours["rejected"]) == (1250, 0)
    assert ours["models"][BOOSTER]["accuracy"] == theirs.cm.total_true_positives / 1250
    assert set(ours["baselines"]) == {"majority", "last_label"}


def test_runs_repeat_unless_a_seed_changes():
    arguments = (PHISHING.path, "--model", BOOSTER)
    first = scores(*arguments)
    assert scores(*arguments) == first
    assert scores(*arguments, "--seed", 2) != first
    assert scores(*arguments, "--shuffle", 0) == scores(*arguments, "--shuffle", 0) != first


def test_the_default_model_on_standard_input():
    result = run("evaluate", "-", input=PHISHING.path.read_bytes())
    assert result.exit_code == 0
    assert result.stderr.strip() == "Label: the column 'is_phishing'"
    for text in (catalog.DEFAULT_MODEL, "kappa", "F1", "log loss", "events/s", "1,250 events"):
        assert text in result.stdout


def test_the_most_accurate_model_is_saved(tmp_path):
    weak = "Perceptron(max_features=1)"
    with pytest.warns(Warning, match="max_features"):
        result = scores(
            PHISHING.path, "--model", weak, "--model", BOOSTER, "--save", tmp_path / "m"
        )
    assert result["models"][BOOSTER]["accuracy"] > result["models"][weak]["accuracy"]
    twin = catalog.parse_model(BOOSTER, 1)
    for x, y in PHISHING:
        twin.learn_one(x, int(y))
    assert streamboost.load(tmp_path / "m").predict_proba_one(x) == twin.predict_proba_one(x)


def test_text_from_data_is_shown_as_text(tmp_path):
    path = tmp_path / r"$\frac{$ <b>.csv"
    path.write_text("a,[red]\x1b[2J\n" + "1,x\n2,y\n" * 9)
    spec = "Perceptron() # [/bold]"
    result = run("evaluate", path, "--model", spec, "--plot", tmp_path / "curves.svg", color=True)
    assert result.exit_code == 0
    assert "[/bold]" in result.stdout
    assert "\x1b" not in result.stderr
    texts = set(ElementTree.parse(tmp_path / "curves.svg").getroot().itertext())
    assert {path.name, spec, "majority", "last_label"} <= texts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "OSBost(Perceptron())"], "Did you mean OSBoost?"),
        (["--label", "lable"], "did you mean 'label'?"),
        (["--model", "Perceptron(max_classes=1)"], "max_classes=1"),
        (["--save", "data.csv"], "that is the data file"),
        (["--save", "nowhere/model"], "there is no folder nowhere"),
        (["--plot", "curves.gif"], "ends in .png, .svg, .pdf"),
        (["--plot", "curves.png"], "needs matplotlib"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    (tmp_path / "data.csv").write_text("a,label\n1,x\n5,y\n")
    result = run("evaluate", "data.csv", "--json", *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_models_lists_every_model_with_defaults_that_build_it():
    listing = run("models").stdout
    entries = json.loads(run("models", "--json").stdout)
    assert list(entries) == list(catalog.MODELS)
    for name, entry in entries.items():
        assert f"  {name}(" in listing
        arguments = ["Perceptron()" for _ in entry["required"]]
        arguments += [f"{key}={value!r}" for key, value in entry["parameters"].items()]
        assert type(catalog.parse_model(f"{name}({', '.join(arguments)})")).__name__ == name


def test_models_describes_one_and_suggests_a_spelling():
    assert "learning_rate\n" in run("models", "Perceptron").stdout
    result = run("models", "perceptorn")
    assert result.exit_code == 1
    assert "Did you mean Perceptron?" in result.stderr
