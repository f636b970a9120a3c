"""LightGBM, refitted 18 times, and Vowpal Wabbit on raw event streams. Needs the `peers` extra.

Both follow the protocol of `raw_streams.py`, and get their features prepared as a team would.
The CPU time leaves that preparation out: it is that of LightGBM's fits, and of Vowpal Wabbit's
parsing, predicting and learning under the one setting that turns out best.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import common, raw_streams
from benchmarks.raw_streams import BLOCK, Scores, Stream

# Refits come after 10%, 15%, ... and 95% of the stream.
REFIT_SHARES = np.arange(2, 20) / 20
VALIDATE_EVERY = 7
PATIENCE = 30
QUANTILES = 20
VW_SETTINGS = ("", "--ftrl", "--ftrl --ftrl_alpha 0.05 -q ::")
# All pairs of words would be too many, so text gets a larger step instead.
VW_TEXT_SETTINGS = ("", "--ftrl", "--ftrl --ftrl_alpha 1")
WORD = re.compile(r"\w+")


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


def lightgbm(stream: Stream) -> Result:
    import lightgbm
    from scipy import sparse

    fields = Fields.of(stream.X)
    codes = [np.where(ids.isna(), np.nan, ids.factorize()[0]) for _, ids in fields.ids.items()]
    seconds = [(time - time.min()).dt.total_seconds() for _, time in fields.times.items()]
    X = np.column_stack([*codes, fields.numbers, fields.calendar(), *seconds])
    if not fields.texts.empty:
        bag = CountVectorizer(token_pattern=WORD.pattern, min_df=2, dtype=np.float64)
        X = sparse.hstack([X, *(bag.fit_transform(t) for _, t in fields.texts.items())], "csr")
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

    def fit(rows: np.ndarray) -> lightgbm.Booster:
        held_out = np.arange(len(rows)) % VALIDATE_EVERY == 0
        fitted, checked = rows[~held_out], rows[held_out]
        ids = list(range(len(codes)))
        train = lightgbm.Dataset(X[fitted], stream.y[fitted], categorical_feature=ids)
        return lightgbm.train(
            parameters, train, 500, [train.create_valid(X[checked], stream.y[checked])]
        )

    proba, cpu_seconds = np.zeros((len(stream.y), stream.n_classes)), 0.0
    starts = sorted({max(int(share * len(stream.y)) // BLOCK, 1) for share in REFIT_SHARES})
    for start, stop in zip(starts, [*starts[1:], len(stream.y)], strict=True):
        known = stream.order[stream.known[stream.order] < start]
        spent, model = common.cpu_seconds(functools.partial(fit, known))
        cpu_seconds += spent
        asked = slice(start * BLOCK, stop * BLOCK)
        said = model.predict(X[asked], num_threads=1)
        proba[asked] = np.column_stack([1 - said, said]) if binary else said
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


PEERS: dict[str, Callable[[Stream], Result]] = {"LightGBM": lightgbm, "VW": vowpal_wabbit}


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--streams", nargs="+", default=raw_streams.STREAMS)
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    args = parser.parse_args()

    def row(name: str, peer: str) -> list[str]:
        scores, cpu_seconds, setting = PEERS[peer](raw_streams.read(args.data, name))
        figures = f"{scores.log_loss:.5f}", f"{scores.roc_auc:.4f}", f"{cpu_seconds:.1f}"
        return [name, peer, *figures, setting]

    common.print_table(
        ["Stream", "Peer", "Log loss", "ROC AUC", "CPU s", "Setting"],
        (row(name, peer) for name in args.streams for peer in args.peers),
    )


if __name__ == "__main__":
    main()
