"""`StreamBoost` beside its four peers on raw event streams. Needs the `peers` extra.

All follow the protocol of `raw_streams.py`, and the peers get their features prepared as a team
would. Their CPU time leaves that preparation out: it is that of the fits, and of Vowpal Wabbit's
parsing, predicting and learning under the one setting that turns out best. A peer is left out where
it does not apply: CatBoost on text or many classes, and the feature store there or without ids.
"""

import functools
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import common, feature_store, raw_streams
from benchmarks.raw_streams import BLOCK, Scores, Stream
from streamboost.boosters import StreamBoost

# Refits come at even steps from a tenth of the stream on. The slower peers get half as many.
REFITS, FEWER_REFITS = 18, 9
SEEDS = (1, 2, 3)
VALIDATE_EVERY = 7
PATIENCE = 30
QUANTILES = 20
VW_SETTINGS = ("", "--ftrl", "--ftrl --ftrl_alpha 0.05 -q ::")
# All pairs of words would be too many, so text gets a larger step instead.
VW_TEXT_SETTINGS = ("", "--ftrl", "--ftrl --ftrl_alpha 1")
WORD = re.compile(r"\w+")

# Gives the probabilities of some rows: with two classes, those of the second.
Predictor = Callable[[slice], np.ndarray]


class Result(NamedTuple):
    scores: Scores
    cpu_seconds: float
    setting: str = ""


class Fields(NamedTuple):
    """A stream's columns by kind."""

    numbers: pd.DataFrame
    ids: pd.DataFrame
    times: pd.DataFrame
    texts: pd.DataFrame

    @classmethod
    def of(cls, X: pd.DataFrame) -> "Fields":
        strings = X.select_dtypes(exclude=["number", "bool"])
        samples = {name: column.dropna().head(1000) for name, column in strings.items()}
        times = [n for n, s in samples.items() if s.str.match(r"\d{4}-\d\d-\d\d").all()]
        texts = [n for n, s in samples.items() if s.str.count(" ").mean() > 3]
        return cls(
            numbers=X.drop(columns=strings.columns).astype(float),
            ids=strings.drop(columns=times + texts),
            times=pd.DataFrame({name: pd.to_datetime(X[name]) for name in times}, X.index),
            texts=strings[texts].fillna(""),
        )

    def calendar(self) -> pd.DataFrame:
        """The hour and weekday of each time."""
        parts = {
            f"{name}.{part}": getattr(time.dt, part)
            for name, time in self.times.items()
            for part in ("hour", "day_of_week")
        }
        return pd.DataFrame(parts, self.times.index)

    def seconds(self) -> list[pd.Series]:
        return [(time - time.min()).dt.total_seconds() for _, time in self.times.items()]

    def matrix(self) -> np.ndarray:
        """The ids as codes, and then all else but the texts."""
        codes = [np.where(ids.isna(), np.nan, ids.factorize()[0]) for _, ids in self.ids.items()]
        return np.column_stack([*codes, self.numbers, self.calendar(), *self.seconds()])


def stream_boost(stream: Stream) -> Result:
    """The mean of several seeds."""
    spent, scores = [], []
    for seed in SEEDS:
        run = functools.partial(raw_streams.run, StreamBoost(seed=seed), stream)
        cpu_seconds, proba = common.cpu_seconds(run)
        spent.append(cpu_seconds)
        scores.append(raw_streams.score(stream, proba))
    return Result(Scores(*np.mean(scores, axis=0)), float(np.median(spent)))


def lightgbm(stream: Stream) -> Result:
    from scipy import sparse

    fields = Fields.of(stream.X)
    X = fields.matrix()
    if not fields.texts.empty:
        bag = CountVectorizer(token_pattern=WORD.pattern, min_df=2, dtype=np.float64)
        X = sparse.hstack([X, *(bag.fit_transform(t) for _, t in fields.texts.items())], "csr")
    return _run_lightgbm(stream, X, fields.ids.shape[1], REFITS)


def lightgbm_history(stream: Stream) -> Result | None:
    """On a feature store's features in place of the ids."""
    fields = Fields.of(stream.X)
    if stream.n_classes > 2 or fields.ids.empty or not fields.texts.empty:
        return None
    seconds = [*fields.seconds(), np.arange(len(stream.y))][0]
    history = feature_store.history(stream, fields.ids, fields.calendar(), np.array(seconds, float))
    X = np.column_stack([fields.matrix()[:, fields.ids.shape[1] :], history])
    return _run_lightgbm(stream, X, 0, FEWER_REFITS)


def _run_lightgbm(stream: Stream, X: Any, categories: int, refits: int) -> Result:
    """The first `categories` columns are codes."""
    import lightgbm

    binary = stream.n_classes == 2
    parameters = {
        **(
            {"objective": "binary"}
            if binary
            else {"objective": "multiclass", "num_class": stream.n_classes}
        ),
        "learning_rate": 0.07,
        "reg_lambda": 1,
        "feature_fraction": 0.8,
        "early_stopping_round": PATIENCE,
        # More threads would spend CPU time on waiting for each other.
        "num_threads": 1,
        "seed": 1,
        "verbose": -1,
    }

    def fit(fitted: np.ndarray, checked: np.ndarray) -> Predictor:
        ids = list(range(categories))
        train = lightgbm.Dataset(X[fitted], stream.y[fitted], categorical_feature=ids)
        valid = train.create_valid(X[checked], stream.y[checked])
        model = lightgbm.train(parameters, train, 500, [valid])
        return lambda asked: model.predict(X[asked], num_threads=1)

    return _refit(stream, fit, refits)


def catboost(stream: Stream) -> Result | None:
    import catboost

    fields = Fields.of(stream.X)
    if stream.n_classes > 2 or not fields.texts.empty:
        return None
    ids = list(range(fields.ids.shape[1]))
    X = pd.DataFrame(fields.matrix()).fillna(dict.fromkeys(ids, -1)).astype(dict.fromkeys(ids, int))

    def fit(fitted: np.ndarray, checked: np.ndarray) -> Predictor:
        model = catboost.CatBoostClassifier(
            iterations=600,
            learning_rate=0.1,
            early_stopping_rounds=PATIENCE,
            cat_features=ids,
            thread_count=1,
            random_seed=1,
            verbose=False,
            allow_writing_files=False,
        )
        model.fit(X.iloc[fitted], stream.y[fitted], eval_set=(X.iloc[checked], stream.y[checked]))
        return lambda asked: model.predict_proba(X.iloc[asked], thread_count=1)[:, 1]

    return _refit(stream, fit, FEWER_REFITS)


def _refit(
    stream: Stream, fit: Callable[[np.ndarray, np.ndarray], Predictor], refits: int
) -> Result:
    """`fit` gets the known rows in two parts, the second of which is for stopping early."""
    proba, cpu_seconds = np.zeros((len(stream.y), stream.n_classes)), 0.0
    events = len(stream.y) * (refits + 9 * np.arange(refits)) // (10 * refits)
    starts = np.unique(np.maximum(events // BLOCK, 1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(stream.y)], strict=True):
        known = stream.order[stream.known[stream.order] < start]
        held_out = np.arange(len(known)) % VALIDATE_EVERY == 0
        spent, predict = common.cpu_seconds(
            functools.partial(fit, known[~held_out], known[held_out])
        )
        cpu_seconds += spent
        asked = slice(start * BLOCK, stop * BLOCK)
        said = predict(asked)
        proba[asked] = np.column_stack([1 - said, said]) if said.ndim == 1 else said
    return Result(raw_streams.score(stream, proba), cpu_seconds)


def vowpal_wabbit(stream: Stream) -> Result:
    """The best of three settings, in hindsight."""
    fields = Fields.of(stream.X)
    lines = _vw_lines(fields)
    settings = VW_SETTINGS if fields.texts.empty else VW_TEXT_SETTINGS
    results = [_run_vw(stream, lines, setting) for setting in settings]
    return min(results, key=lambda result: result.scores.log_loss)


def _vw_lines(fields: Fields) -> list[str]:
    """Each event's features in Vowpal Wabbit's text format. All of them are indicators."""
    quantiles = fields.numbers.apply(_quantile)
    columns = [
        [f"{j}_{code}" for code in column.factorize()[0]]
        for j, (_, column) in enumerate(
            pd.concat([fields.ids, quantiles, fields.calendar()], axis=1).items()
        )
    ]
    for _, texts in fields.texts.items():
        columns.append([" ".join(dict.fromkeys(WORD.findall(text.lower()))) for text in texts])
    return ["|f " + " ".join(features) for features in zip(*columns, strict=True)]


def _quantile(numbers: pd.Series) -> pd.Series:
    cuts = numbers.quantile(np.arange(1, QUANTILES) / QUANTILES)
    return pd.Series(np.searchsorted(cuts, numbers), numbers.index).where(numbers.notna())


def _run_vw(stream: Stream, lines: list[str], setting: str) -> Result:
    import vowpalwabbit

    k = stream.n_classes
    head = "--link logistic" if k == 2 else f"--oaa {k} --probabilities"
    model = vowpalwabbit.Workspace(f"--quiet -b 22 --loss_function logistic {head} {setting}")
    labels = (2 * stream.y - 1 if k == 2 else stream.y + 1).tolist()

    def prequential() -> np.ndarray:
        said = []
        for asked, taught in raw_streams.blocks(stream):
            said += map(model.predict, lines[asked])
            for row in taught.tolist():
                model.learn(f"{labels[row]} {lines[row]}")
        return np.array(said)

    cpu_seconds, said = common.cpu_seconds(prequential)
    model.finish()
    proba = np.column_stack([1 - said, said]) if k == 2 else said
    return Result(raw_streams.score(stream, proba), cpu_seconds, setting or "default")


PEERS: dict[str, Callable[[Stream], Result | None]] = {
    "LightGBM": lightgbm,
    "LightGBM-history": lightgbm_history,
    "CatBoost": catboost,
    "VW": vowpal_wabbit,
}


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--streams", nargs="+", default=raw_streams.STREAMS)
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    args = parser.parse_args()
    systems = {"StreamBoost": stream_boost, **{peer: PEERS[peer] for peer in args.peers}}
    ratios: dict[str, float] = {}

    def rows(name: str) -> Iterator[list[str]]:
        stream, losses = raw_streams.read(args.data, name), []
        for system, run in systems.items():
            if result := run(stream):
                scores, cpu_seconds, setting = result
                losses.append(scores.log_loss)
                figures = f"{scores.log_loss:.5f}", f"{scores.roc_auc:.4f}", f"{cpu_seconds:.1f}"
                yield [name, system, *figures, setting]
        if losses[1:]:
            ratios[name] = losses[0] / min(losses[1:])

    common.print_table(
        ["Stream", "System", "Log loss", "ROC AUC", "CPU s", "Setting"],
        (row for name in args.streams for row in rows(name)),
    )
    if ratios:
        ratios["Geometric mean"] = statistics.geometric_mean(ratios.values())
    common.print_table(
        ["Stream", "Log loss over the best peer's"],
        ([name, f"{ratio:.3f}"] for name, ratio in ratios.items()),
    )


if __name__ == "__main__":
    main()
