"""How a booster's time an event grows with its members, and its size with the stream."""

import numpy as np

from benchmarks import common
from streamboost.boosters.catalog import parse_model

SIZES = (10, 100, 1000)
TIMED_EVENTS = 10_000
PASSES = (1, 10, 100)
PAIRS = [
    ("OSBoost", "Perceptron"),
    ("OzaBoost", "Perceptron"),
    ("OSBoost", "HoeffdingTree"),
    ("OzaBoost", "HoeffdingTree"),
]


def main() -> None:
    X, y = common.read_stream(common.parser(__doc__).parse_args().data, "elec")

    def nanoseconds(spec: str, size: int) -> float:
        model = parse_model(spec, seed=1)
        model._compile()
        part = slice(TIMED_EVENTS)
        seconds, _ = common.cpu_seconds(lambda: model.predict_then_learn(X[part], y[part]))
        return 1e9 * seconds / (TIMED_EVENTS * size)

    rows = []
    for booster, learner in PAIRS:
        spec = f"{booster}({learner}(), n_models={{}})"
        times = [np.median([nanoseconds(spec.format(m), m) for _ in range(3)]) for m in SIZES]
        model, sizes = parse_model(spec.format(10), seed=1), []
        for done in range(1, max(PASSES) + 1):
            model.learn_many(X, y)
            if done in PASSES:
                sizes.append(model._nbytes / 1024)
        rows.append([f"{booster}, {learner}", *(f"{value:,.0f}" for value in times + sizes)])
    common.print_table(
        [
            "Model",
            *(f"ns a member, of {size}" for size in SIZES),
            *(f"KiB after {passes * len(y):,} events" for passes in PASSES),
        ],
        rows,
    )


if __name__ == "__main__":
    main()
