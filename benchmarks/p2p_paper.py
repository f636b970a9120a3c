"""Table 1 and Figures 1 to 3 of "Peer-to-Peer Multi-Class Boosting".

Prints Markdown tables and writes the figures. At the default sizes it takes about 15 CPU-minutes.
"""

import json
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import common
from benchmarks import p2p_experiments as experiments
from benchmarks.p2p_experiments import Curve
from streamboost.gossip.simulation.records import Records

DATA = {"ctg": "CTG", "pendigits": "PenDigits", "segmentation": "Segmentation"}
PUBLISHED = {
    "AdaBoost, published": (0.109347, 0.060715, 0.069048),
    "FilterBoost, published": (0.094062, 0.071657, 0.062381),
}
ONLINE = {
    "SigmoidStump": "FilterBoost(SigmoidStump())",
    "HistogramStump": "FilterBoost(HistogramStump())",
    "Adaline": "FilterBoost(Adaline())",
    "SigmoidStump, softmax weights": "FilterBoost(SigmoidStump(), weighting='softmax')",
}
# On PenDigits, with ten times the examples and one seed.
LONG = {
    name: f"FilterBoost({name}(), c=100, max_models=2000)"
    for name in ("SigmoidStump", "HistogramStump")
}
BASELINES = ("AdaBoost.MH", "Original FilterBoost")
C_VALUES = (3, 10, 30, 100, 300)
SEEDS = 3

Results = dict[str, dict[str, Curve]]  # by data set and experiment


def plan(
    name: str, records: Records, examples: int, cycles: int, failing_cycles: int
) -> Iterator[tuple[str, Callable[[], Curve]]]:
    sequential = partial(experiments.sequential, records)
    network = partial(experiments.network, records)
    yield BASELINES[0], partial(experiments.adaboost, records, max(1, examples // 1000))
    yield BASELINES[1], partial(experiments.batch_filterboost, records, examples, SEEDS)
    for title, spec in ONLINE.items():
        yield title, partial(sequential, spec, examples, SEEDS)
    for c in C_VALUES:
        yield f"C = {c}", partial(sequential, f"FilterBoost(c={c})", examples, SEEDS)
    yield "100 independent runs", partial(sequential, "FilterBoost()", cycles, 100)
    yield "No failures", partial(network, cycles)
    yield "All failures", partial(network, failing_cycles, failing=True)
    if name == "pendigits":
        for title, spec in LONG.items():
            yield f"{title}, long", partial(sequential, spec, 10 * examples, 1)
    if name == "segmentation":
        yield "Algorithm 3", partial(network, cycles, spread=True)
        yield "Algorithm 1", partial(network, cycles, spread=True, diverse=False)


def cycles_to_reach(curve: Curve, error: float) -> float | None:
    """When the mean error first falls to `error`, interpolated on a logarithmic axis."""
    errors, logs = curve["mean_error"], np.log(curve["cycle"])
    for i in range(1, len(errors)):
        if errors[i] <= error < errors[i - 1]:
            return math.exp(np.interp(error, [errors[i], errors[i - 1]], [logs[i], logs[i - 1]]))
    return None


def print_tables(results: Results) -> None:
    def final(title: str) -> list[str]:
        return [title, *(f"{results[name][title]['mean_error'][-1]:.3f}" for name in DATA)]

    def slowdown(name: str, cycle: int) -> str:
        smooth, failing = results[name]["No failures"], results[name]["All failures"]
        error = smooth["mean_error"][smooth["cycle"].index(cycle)]
        later = cycles_to_reach(failing, error)
        return f"{later / cycle:.0f}×" if later else "not reached"

    header = ["Test error", *DATA.values()]
    published = [[title, *(f"{e:.3f}" for e in errors)] for title, errors in PUBLISHED.items()]
    common.print_table(header, [*published, *map(final, (*BASELINES, *ONLINE))])
    common.print_table(header, (final(f"C = {c}") for c in C_VALUES))
    long_runs = {title: results["pendigits"][f"{title}, long"] for title in LONG}
    stops = next(iter(long_runs.values()))["cycle"][-6:]
    common.print_table(
        ["PenDigits, examples", *(f"{stop:,}" for stop in stops)],
        ([t, *(f"{e:.3f}" for e in run["mean_error"][-6:])] for t, run in long_runs.items()),
    )

    rows = [final(title) for title in ("100 independent runs", "No failures", "All failures")]
    for cycle in results["ctg"]["No failures"]["cycle"][-6::2]:
        title = f"Slowdown to the error of cycle {cycle:,}"
        rows.append([title, *(slowdown(name, cycle) for name in DATA)])
    hops = [results[name]["All failures"] for name in DATA]
    rates = (f"{run['cycle'][-1] / run['examples'][-1]:.0f}" for run in hops)
    common.print_table(header, [*rows, ["Cycles for each example, with all failures", *rates]])

    formats = {"mean_error": ".3f", "best_error": ".3f", "disagreement": ".3f", "lineages": ","}
    rows = []
    for title in ("Algorithm 3", "Algorithm 1", "100 independent runs"):
        run = results["segmentation"][title]
        rows.append(
            [title, *(format(run[k][-1], f) if k in run else "" for k, f in formats.items())]
        )
    common.print_table(["Segmentation", *(key.replace("_", " ") for key in formats)], rows)


def panel(axes: Axes, title: str, curves: dict[str, Curve], unit: str, best: bool = False) -> None:
    for colour, (label, curve) in enumerate(curves.items()):
        axes.semilogx(curve["cycle"], curve["mean_error"], f"C{colour}", label=label)
        if best:
            axes.semilogx(curve["cycle"], curve["best_error"], f"C{colour}--", label="its best")
    axes.set(title=title, xlabel=unit, ylabel="test error", xlim=(100, None), ylim=(0, None))
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, fontsize="small")


def round_lengths(results: Results) -> Figure:
    figure, titles = Figure((12, 3.6), layout="constrained"), [f"C = {c}" for c in C_VALUES]
    for name, axes in zip(DATA, figure.subplots(1, 3), strict=True):
        panel(axes, DATA[name], {title: results[name][title] for title in titles}, "examples")
    return figure


def draw(results: Results, folder: Path) -> None:
    def pick(name: str, *titles: str) -> dict[str, Curve]:
        return {title: results[name][title] for title in titles}

    second, third = (Figure((12, h), layout="constrained") for h in (7.2, 3.6))
    above, below = second.subplots(2, 3)
    for i, name in enumerate(DATA):
        above[i].axhline(PUBLISHED["FilterBoost, published"][i], c="0.5", ls=":", label="Published")
        panel(above[i], DATA[name], pick(name, *BASELINES, *list(ONLINE)[:2]), "examples")
        networks = pick(name, "100 independent runs", "No failures", "All failures")
        panel(below[i], DATA[name], networks, "cycles")
    errors, spread, lineages = third.subplots(1, 3)
    protocols = pick("segmentation", "Algorithm 3", "Algorithm 1")
    everything = protocols | pick("segmentation", "100 independent runs")
    panel(errors, "Segmentation: average and best model", everything, "cycles", best=True)
    for axes, key in ((spread, "disagreement"), (lineages, "lineages")):
        for label, curve in protocols.items():
            axes.semilogx(curve["cycle"], curve[key], label=label)
        axes.set(title=key.capitalize(), xlabel="cycles", xlim=(100, None), ylim=(0, None))
        axes.grid(alpha=0.25)
        axes.legend(frameon=False, fontsize="small")
    for number, figure in enumerate((round_lengths(results), second, third), 1):
        figure.savefig(folder / f"p2p-figure-{number}.png", dpi=90)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/images"), help="for the figures")
    parser.add_argument("--examples", type=int, default=1_000_000, help="for sequential runs")
    parser.add_argument("--cycles", type=int, default=10_000, help="without failures")
    parser.add_argument("--failing-cycles", type=int, default=200_000, help="with all failures")
    parser.add_argument("--resume", type=Path, help="a JSON file that keeps the finished runs")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    sizes = options.examples, options.cycles, options.failing_cycles
    saved = (
        json.loads(options.resume.read_text()) if options.resume and options.resume.exists() else {}
    )
    results: Results = saved.setdefault(str(sizes), {})
    for name in DATA:
        done = results.setdefault(name, {})
        for title, experiment in plan(name, experiments.load(options.data, name), *sizes):
            if title not in done:
                seconds, done[title] = common.cpu_seconds(experiment)
                error = done[title]["mean_error"][-1]
                print(f"{DATA[name]}, {title}: {error:.3f} in {seconds:.0f} s", file=sys.stderr)
                if options.resume:
                    options.resume.write_text(json.dumps(saved))
    print_tables(results)
    draw(results, options.out)


if __name__ == "__main__":
    main()
