"""CPU time an event of 100-member boosters beside River, MOA and Vowpal Wabbit.

Needs Java and the `peers` extra. Both sides of a row see the same events, already in memory and in
the form that each takes. A row's figures are the medians of its repeats.
"""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from river import ensemble, linear_model, multiclass, preprocessing, tree

from benchmarks import common, peers
from streamboost.boosters.catalog import parse_model

MEMBERS = 100
# River needs milliseconds an event, so its rows use no more than this many.
RIVER_EVENTS = 10_000
STREAMS = ("elec", "pendigits")

# Takes features and labels; gives microseconds an event and accuracy.
System = Callable[[Any, Any], tuple[float, float]]


def timed(predictions: Callable[[], Any], y: Any) -> tuple[float, float]:
    seconds, predicted = common.cpu_seconds(predictions)
    return 1e6 * seconds / len(y), float(np.mean(np.array(predicted, object) == y))


def one_by_one(build: Callable[[], Any]) -> System:
    def run(X: Any, y: Any) -> tuple[float, float]:
        model, events = build(), [dict(enumerate(row)) for row in X.tolist()]

        def predictions() -> list[Any]:
            predicted = []
            for x, label in zip(events, y.tolist(), strict=True):
                predicted.append(model.predict_one(x))
                model.learn_one(x, label)
            return predicted

        return timed(predictions, y)

    return run


def ours(spec: str) -> Any:
    model = parse_model(spec, seed=1)
    model._compile()
    return model


def in_one_call(spec: str) -> System:
    def run(X: Any, y: Any) -> tuple[float, float]:
        model = ours(spec)
        return timed(lambda: model.predict_then_learn(X, y), y)

    return run


def river_perceptrons(X: Any, y: Any) -> tuple[float, float]:
    """River's perceptron is binary and wants scaled features, which it gets outside the clock."""
    scaler, scaled = preprocessing.StandardScaler(), []
    for row in X.tolist():
        scaler.learn_one(x := dict(enumerate(row)))
        scaled.append(list(scaler.transform_one(x).values()))
    member: Any = linear_model.Perceptron()
    if len(set(y)) > 2:
        member = multiclass.OneVsRestClassifier(member)
    else:
        y = y == y[0]
    system = one_by_one(lambda: ensemble.AdaBoostClassifier(member, MEMBERS, seed=1))
    return system(np.array(scaled), y)


def river_trees(X: Any, y: Any) -> tuple[float, float]:
    member = tree.HoeffdingTreeClassifier()
    return one_by_one(lambda: ensemble.AdaBoostClassifier(member, MEMBERS, seed=1))(X, y)


def moa(name: str) -> System:
    def run(X: Any, y: Any) -> tuple[float, float]:
        result = peers.run_moa(name, X, y, boosting_iterations=MEMBERS)
        return result.cpu_us, result.accuracy

    return run


def vowpal_wabbit(X: Any, y: Any, options: str = f"--boosting {MEMBERS}") -> tuple[float, float]:
    """One `learn` call an event, which also predicts; parsing is outside the clock.

    Its booster is binary, so more classes go through one against all.
    """
    import vowpalwabbit

    classes, y = np.unique(y, return_inverse=True)
    binary = len(classes) == 2
    y = 2 * y - 1 if binary else y + 1
    reduction = "" if binary else f"--oaa {len(classes)}"
    workspace = vowpalwabbit.Workspace(f"{options} {reduction} --quiet")
    examples = [
        workspace.parse(f"{label} | " + " ".join(f"f{j}:{v}" for j, v in enumerate(row)))
        for row, label in zip(X.tolist(), y, strict=True)
    ]

    def predictions() -> list[Any]:
        predicted = []
        for example in examples:
            workspace.learn(example)
            predicted.append(
                (1 if example.get_simplelabel_prediction() > 0 else -1)
                if binary
                else example.get_multiclass_prediction()
            )
        return predicted

    return timed(predictions, y)


OZA_PERCEPTRON, OZA_TREE = "OzaBoost(Perceptron())", "OzaBoost(HoeffdingTree())"
SMOOTH_PERCEPTRON, SMOOTH_TREE = "OSBoost(Perceptron())", "OSBoost(HoeffdingTree())"
ROWS: list[tuple[str, str, System]] = [
    (OZA_PERCEPTRON, "River AdaBoostClassifier", river_perceptrons),
    (OZA_TREE, "River AdaBoostClassifier", river_trees),
    (OZA_TREE, "MOA OzaBoost", moa("OzaBoost")),
    (SMOOTH_TREE, "MOA OnlineSmoothBoost", moa("OnlineSmoothBoost")),
    (SMOOTH_PERCEPTRON, "VW --boosting 100", vowpal_wabbit),
]


def compare(name: str, X: Any, y: Any, row: tuple[str, str, System], repeats: int) -> list[str]:
    spec, peer_name, peer = row
    system = in_one_call(spec)
    if peer_name.startswith("River"):
        X, y = X[:RIVER_EVENTS], y[:RIVER_EVENTS]
        system = one_by_one(lambda: ours(spec))
    runs = [(*system(X, y), *peer(X, y)) for _ in range(repeats)]
    us, accuracy, peer_us, peer_accuracy = map(statistics.median, zip(*runs, strict=True))
    figures = f"{us:.1f}", f"{accuracy:.3f}", peer_name, f"{peer_us:.0f}", f"{peer_accuracy:.3f}"
    return [name, f"`{spec}`", *figures, f"{peer_us / us:.1f}×"]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--streams", nargs="+", default=STREAMS, choices=STREAMS)
    args = parser.parse_args()
    common.print_table(
        ["Stream", "Ours", "µs", "Accuracy", "Peer", "µs", "Accuracy", "Ratio"],
        (
            compare(name, *common.read_stream(args.data, name), row, args.repeats)
            for name in args.streams
            for row in ROWS
        ),
    )


if __name__ == "__main__":
    main()
