"""Writes a bootstrapped pipeline of amounts: `python -m tests.formats.amount_state_samples FOLDER`.

Run it once for each new version of one of its parts, into a new folder `amounts-state-N`.
"""

import json
import shutil
import sys
from pathlib import Path

from tests.cli.test_bootstrap import bootstrap, resumed, stream
from tests.pipeline.test_amounts import labels_of, late, trips
from tests.stream.support import decoded

SMALL = "StreamBoostRegressor(seed=1, window=16)"
SETTINGS = late(models={"m": SMALL}, window=20, scores={"segments": ["odd"]})
_EVENTS, _SECONDS = trips(260, every=60)
EVENTS = [event | {"odd": event["id"] % 2} for event in _EVENTS]
LABELS = sorted(labels_of(EVENTS, _SECONDS, _SECONDS), key=lambda label: label["at"])
STORED = 200


def go_on(folder):
    """The records and the scores after the topics, which overlap the history."""
    outcome = stream(shard := resumed(folder / "p.toml"), EVENTS, LABELS)
    scores = shard.totals().scores()
    rows = scores["models"]["m"], scores["segments"]["odd"]["1"]["baselines"]["mean"]
    values = [record["value"] for record in decoded(outcome.predictions)]
    return values + [row[key] for row in rows for key in ("events", "rmse", "window_pinball")]


def write(folder):
    folder.mkdir()
    past = [label for label in LABELS if label["at"] < EVENTS[STORED - 1]["at"]]
    bootstrap(folder, SETTINGS, EVENTS[:STORED], past)
    for path in folder.glob("*.jsonl"):
        path.unlink()
    (folder / "expected.json").write_text(json.dumps(go_on(folder)) + "\n")
    shutil.rmtree(folder / "state" / "p" / "history")


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
