"""Every model by name: builds one from its written form, or from saved bytes."""

import ast
import difflib
import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamboost import boosters, learners
from streamboost.core import saved
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.core.model import Model

MODELS: dict[str, type[Any]] = {
    name: getattr(package, name) for package in (boosters, learners) for name in package.__all__
}
CLASSIFIERS: dict[str, type[Classifier]] = {
    name: kind for name, kind in MODELS.items() if issubclass(kind, Classifier)
}
DEFAULT_MODEL, DEFAULT_REGRESSOR = "StreamBoost()", "StreamBoostRegressor()"
# What `evaluate` and `demo` run unless they are told.
DEFAULT_MODELS = (DEFAULT_MODEL, "BoostedTrees()")


def parse_model(spec: str, seed: int | None = None) -> Any:
    """Build a model written as in Python, like `OSBoost(Perceptron(), n_models=100)`.

    The text is parsed, never evaluated. `seed` goes to the model if it takes one and has none.
    """
    try:
        return _build(_parse(spec), seed)
    except InputError as error:
        raise InputError(f"in the model {spec!r:.200}: {error}") from None
    except (MemoryError, RecursionError, SyntaxError, ValueError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error) or "it is too large"
        raise InputError(
            f"cannot build the model {spec!r:.200}: {cause}. "
            "Write it like OSBoost(Perceptron(), n_models=100)"
        ) from None


def parse_classifier(spec: str, seed: int | None = None) -> Classifier:
    return _classifier(parse_model(spec, seed))


def _classifier(model: Any) -> Classifier:
    if not isinstance(model, Classifier):
        name = type(model).__name__
        raise InputError(f"{name} predicts amounts, but a classifier is needed here")
    return model


def spelled_out(spec: str) -> dict[str, Any]:
    """`saved.describe` of a written model, less the parameters that the text leaves to defaults."""
    return _only_given(saved.describe(parse_model(spec)), _parse(spec))


def _only_given(description: dict[str, Any], node: ast.expr) -> dict[str, Any]:
    given = {}
    for name, argument in _bind(node)[1].items():
        value = description["parameters"][name]
        if _is_model(argument):
            given[name] = _only_given(value, argument)
        elif name not in ("model", "seed") or ast.literal_eval(argument) is not None:
            given[name] = value  # for those two, None asks for the default
    return {**description, "parameters": given}


def _parse(spec: str) -> ast.expr:
    return ast.parse(spec.strip(), mode="eval").body


def _bind(node: ast.expr) -> tuple[type[Any], dict[str, ast.expr]]:
    """The class that is called, and its arguments by name."""
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    if name not in MODELS:
        raise InputError(f"there is no model {name}. {_suggest(name, MODELS)}")
    signature = inspect.signature(MODELS[name])
    keywords: dict[str, ast.expr] = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg not in signature.parameters:
            hint = _suggest(keyword.arg or "**", signature.parameters)
            raise InputError(f"{name} has no parameter {keyword.arg or '**'}. {hint}")
        if keyword.arg in keywords:
            raise InputError(f"{name} is given {keyword.arg} twice")
        keywords[keyword.arg] = keyword.value
    try:
        return MODELS[name], signature.bind(*call.args, **keywords).arguments
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None


def _build(node: ast.expr, seed: int | None) -> Any:
    kind, nodes = _bind(node)
    arguments = {name: _argument(argument) for name, argument in nodes.items()}
    if "seed" in inspect.signature(kind).parameters and arguments.get("seed") is None:
        arguments["seed"] = seed
    return kind(**arguments)


def _is_model(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) or ast.unparse(node) in MODELS


def _argument(node: ast.expr) -> Any:
    if _is_model(node):
        return _classifier(_build(node, None))
    try:
        return ast.literal_eval(node)
    except (TypeError, ValueError):
        raise InputError(
            f"{ast.unparse(node)} is not a number, a quoted string or a model"
        ) from None


def _suggest(name: str, known: Iterable[str]) -> str:
    names = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.rpartition(".")[2].lower(), names, n=1)
    if close:
        return f"Did you mean {names[close[0]]}?"
    return f"Choose from {', '.join(sorted(names.values()))}."


def loads(data: bytes | memoryview, like: Model[Any] | None = None) -> Any:
    """The model in saved bytes. For bytes from the network, give `like`: see `saved.loads`."""
    return saved.loads(data, MODELS, like)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `streamboost.save` or `streamboost export` wrote. No code is run."""
    try:
        return loads(Path(path).read_bytes())
    except InputError as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None
