"""A Faust app of your own with a pipeline in it, in which one of River's classifiers competes.

streamboost produce data.csv --topic payments
faust -A pipelines.faust_app worker
"""

import logging
import numbers
import os

import faust
from river import compose, tree

from streamboost import boosters, learners
from streamboost.stream import add_pipeline

log = logging.getLogger(__name__)

app = faust.App(
    "payments-app",
    broker=os.environ.get("BROKER_URL", "kafka://127.0.0.1:9092"),
    broker_session_timeout=10,
    web_enabled=False,
)

add_pipeline(
    app,
    {"topic": "payments", "metrics": os.environ.get("METRICS_ADDRESS", "127.0.0.1:9464")},
    models={
        "champion": boosters.OSBoost(learners.Perceptron(), n_models=100),
        # River's tree fails on strings that it has not been told of.
        "river_tree": compose.SelectType(numbers.Number) | tree.HoeffdingTreeClassifier(),
    },
    allow_pickle=True,  # for River's tree; safe as long as only you can write to the state folder
)


@app.agent(app.topic("payments-app-predictions"))
async def review(predictions):
    """An ordinary agent beside the pipeline's."""
    async for prediction in predictions:
        if max(prediction["probabilities"].values(), default=0) < 0.55:
            log.warning("Unsure of payment %s", prediction["id"])
