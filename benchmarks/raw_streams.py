"""The protocol by which models are compared on raw event streams.

A model predicts a block of 100 events. Then it learns every label that is known by the end of that
block, in the order in which they became known. The last nine tenths of the stream are scored.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import common
from streamboost.boosters.catalog import parse_model

STREAMS = (
    *("flights", "access", "adult", "bank", "card-fraud", "mammography", "sms", "questions"),
    *("ticket-routing", "council-cases", "hotels", "loans"),
)
BLOCK = 100
PROBABILITY_FLOOR = 1e-6


class Stream(NamedTuple):
    X: pd.DataFrame  # as in the file: times are ISO 8601 strings
    y: np.ndarray  # amounts, or class numbers in the sorted order of the labels
    known: np.ndarray  # (events,) the block after which each label may be learned
    order: np.ndarray  # the rows, in the order in which their labels become known

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1


class Scores(NamedTuple):
    log_loss: float
    roc_auc: float  # NaN with more than two classes


def _utc(times: pd.Series) -> pd.Series:
    return pd.to_datetime(times, utc=True).dt.tz_localize(None)


def read(folder: Path, name: str, amounts: bool = False) -> Stream:
    """The stream in `folder/name.csv.gz`. Its column `label_known_at` is never a feature."""
    X = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    labels = X.pop("label")
    y = labels.to_numpy(float) if amounts else np.unique(labels, return_inverse=True)[1]
    rows = np.arange(len(y))
    if "label_known_at" not in X:
        return Stream(X, y, rows // BLOCK, rows)
    known_at = _utc(X.pop("label_known_at")).to_numpy()
    block_ends = _utc(X["time"]).groupby(rows // BLOCK).max().cummax()
    known = np.maximum(np.searchsorted(block_ends.to_numpy(), known_at), rows // BLOCK)
    return Stream(X, y, known, np.lexsort((known_at, known)))


def blocks(stream: Stream) -> Iterator[tuple[slice, np.ndarray]]:
    """The rows to predict, and the rows to learn after them."""
    count = -(-len(stream.y) // BLOCK)
    ends = np.searchsorted(stream.known[stream.order], np.arange(count), "right")
    for block, taught in enumerate(np.split(stream.order, ends)[:count]):
        yield slice(block * BLOCK, (block + 1) * BLOCK), taught


def run(model: Any, stream: Stream) -> np.ndarray:
    """The probabilities, of shape (events, classes), that a mini-batch classifier gives."""
    proba = np.zeros((len(stream.y), stream.n_classes))
    for asked, taught in blocks(stream):
        said = model.predict_proba_many(stream.X.iloc[asked])
        proba[asked, list(said.columns)] = said.to_numpy()
        if len(taught):
            model.learn_many(stream.X.iloc[taught], stream.y[taught])
    return proba


def score(stream: Stream, proba: np.ndarray) -> Scores:
    start = len(stream.y) // 10
    y, proba = stream.y[start:], proba[start:]
    given = np.maximum(proba[np.arange(len(y)), y], PROBABILITY_FLOOR)
    auc = roc_auc_score(y, proba[:, 1]) if stream.n_classes == 2 else np.nan
    return Scores(float(-np.log(given).mean()), float(auc))


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--streams", nargs="+", default=STREAMS)
    parser.add_argument("--model", default="StreamBoost()")
    args = parser.parse_args()

    def row(name: str) -> list[str]:
        stream = read(args.data, name)
        scores = score(stream, run(parse_model(args.model, seed=1), stream))
        return [name, f"{scores.log_loss:.5f}", f"{scores.roc_auc:.4f}"]

    common.print_table(["Stream", "Log loss", "ROC AUC"], map(row, args.streams))


if __name__ == "__main__":
    main()
