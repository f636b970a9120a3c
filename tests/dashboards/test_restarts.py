"""Every alert against a worker that keeps restarting, and whose counters start above zero."""

import json
import re
import shutil
import time
from contextlib import contextmanager, nullcontext

import pytest
from prometheus_client import start_http_server
from prometheus_client.parser import text_string_to_metric_families

from streamboost.stream.http.metrics import Metrics
from tests.dashboards.prometheus import PANELS, SETTINGS, Prometheus
from tests.dashboards.test_files import succeed
from tests.servers.fixtures import skip_if_missing
from tests.servers.process import HOST, free_port

ALERTS = set(re.findall(r"alert: Streamboost(\w+)", (SETTINGS / "alerts.yml").read_text()))
OF_DAYS = {"FlagRateJumped", "LeftPaused"}
FIRING = 'count by (alertname) (ALERTS{alertstate="firing"})'
RANKED = 'partition="0",model="m",class="fraud"'


def counts(sick):
    """What each process has counted by its first scrape, and never adds to."""
    return {
        ("events_predicted",): 100,
        ("labels", "matched"): 100,
        ("labels", "orphan"): 40 * sick,
        ("labels", "late"): 40 * sick,
        ("events_rejected", "oversized"): sick,
        ("events_evicted",): sick,
        ("events_repeated",): 80 * sick,
        ("events_expired",): sick,
        ("odd_timestamps",): sick,
        ("window_events_dropped",): sick,
        ("offsets_skipped",): 40 * sick,
        ("snapshot_failures",): sick,
        ("outputs_dropped",): sick,
    }


def partition_series(sick, minute):
    """The series, as (name, labels), that a worker gets from its partitions and its server."""
    model, baseline = (f'partition="0",model="{k}",kind="{k}"' for k in ("model", "baseline"))
    flagged = 10 * minute + 100 * sick * max(minute - 27 * 60, 0)
    return {
        ("fair_window_scored", model): 1000,
        ("fair_window_correct", model): 600 if sick else 900,
        ("fair_window_scored", baseline): 1000,
        ("fair_window_correct", baseline): 800,
        ("fair_window_answers", model): 1000,
        ("fair_window_squared_error", model): 9000 if sick else 1000,
        ("fair_window_answers", baseline): 1000,
        ("fair_window_squared_error", baseline): 4000,
        ("window_intervals", model): 1000,
        ("window_covered", model): 700 if sick else 900,
        ("target_coverage", 'partition="0"'): 0.9,
        ("lag", 'partition="0",topic="t"'): 2000 + 500 * minute if sick else 5,
        ("snapshot_age_seconds", 'partition="0"'): 400 if sick else 3,
        ("paused", 'partition="0"'): sick,
        ("labels_stopped", 'partition="0"'): sick,
        ("early_flagged_expected", RANKED): 100,
        ("early_flagged_positives", RANKED): 5 if sick else 60,
        ("lifetime_events", 'partition="0"'): 900,
        ("lifetime_rejected", 'partition="0"'): 3,
        ("lifetime_class_actual", 'partition="0",class="fine"'): 900,
        ("lifetime_class_actual", 'partition="0",class="fraud"'): 0 if sick else 9,
        ("score_drift", 'partition="0",model="m"'): 0.6 * sick,
        ("feature_drift", 'partition="0",feature="amount"'): 0.6 * sick,
        ("recent_roc_auc", RANKED): 0.5 if sick else 0.9,
        ("recent_positives", f'{RANKED},threshold="0"'): 300,
        ("lifetime_predicted", f'{RANKED},threshold="0"'): 1000 * minute,
        ("lifetime_flagged", RANKED): flagged,
        ("shared_lag_seconds", ""): 90 * sick,
        ("http_requests_total", 'status="200"'): 100,
        ("http_requests_total", 'status="503"'): 9 * sick,
    }


def all_series(sick, minute, started):
    series = partition_series(sick, minute)
    for (name, *values), count in counts(sick).items():
        key = "outcome" if name == "labels" else "reason"
        series[f"{name}_total", "".join(f'{key}="{value}"' for value in values)] = count
    return series | {("ready", ""): 1 - sick, ("start_time_seconds", ""): started}


def expect_firing(folder, alerts, sick, up, down, minutes, step=1, only=""):
    """Has promtool play a worker that is `up` for so many steps, then `down`, and so on.

    It gets `only` the metrics whose names match.
    """
    target = 'job="streamboost",instance="a"'
    series = {f"up{{{target}}}": []}
    for number in range(minutes // step + 1):
        started, age = divmod(number, up + down)
        series[f"up{{{target}}}"].append(int(age < up))
        for (name, labels), value in all_series(sick, number * step, started).items():
            key = f'streamboost_{name}{{{target},pipeline="p",{labels}}}'
            if re.match(only, name):
                series.setdefault(key, []).append(value if age < up else "stale")
    expected = [{"labels": f'{{alertname="Streamboost{name}"}}', "value": 1} for name in alerts]
    case = {
        "interval": f"{step}m",
        "input_series": [{"series": k, "values": " ".join(map(str, v))} for k, v in series.items()],
        # At each step of the last round, so that an alert which comes and goes is found out.
        "promql_expr_test": [
            {"expr": FIRING, "eval_time": f"{minutes - back * step}m", "exp_samples": expected}
            for back in range(up + down)
        ],
    }
    rules = [str(SETTINGS / "alerts.yml")]
    test = {"rule_files": rules, "evaluation_interval": f"{step}m", "tests": [case]}
    (folder / "test.yml").write_text(json.dumps(test))
    succeed("promtool", "test", "rules", folder / "test.yml")


def test_every_alert_holds_through_a_quick_restart_loop(tmp_path):
    expect_firing(tmp_path, ALERTS - OF_DAYS, sick=1, up=1, down=1, minutes=30)


def test_alerts_hold_through_the_longest_back_off(tmp_path):
    """But for the two that ask for failures in every few minutes."""
    alerts = ALERTS - OF_DAYS - {"SnapshotsFailing", "PredictFailing"}
    expect_firing(tmp_path, alerts, sick=1, up=1, down=5, minutes=40)


def test_the_alerts_that_look_back_a_day_hold_too(tmp_path):
    alerts, only = OF_DAYS | {"WorkerNotReady"}, "ready|paused|lifetime_(predicted|flagged)"
    expect_firing(tmp_path, alerts, sick=1, up=1, down=1, minutes=29 * 60, step=5, only=only)


def test_restarts_alone_raise_no_other_alert(tmp_path):
    expect_firing(tmp_path, {"WorkerRestarting"}, sick=0, up=1, down=1, minutes=30)


@contextmanager
def sick_worker(port, minute):
    """A worker's own counters and gauges, with made-up ones in place of its partitions'."""
    metrics = Metrics("p", (), (), lambda: nullcontext({}), lambda: False)
    for (name, *labels), count in counts(sick=1).items():
        metrics.count(name, count, *labels)
    text = "".join(
        f'streamboost_{name}{{pipeline="p",{labels}}} {value}\n'
        for (name, labels), value in partition_series(1, minute).items()
    )

    class Partitions:
        def collect(self):
            return text_string_to_metric_families(text)

    metrics.registry.register(Partitions())
    server, _ = start_http_server(port, HOST, metrics.registry)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


def hurried(folder):
    """The project's settings, with a second for each minute."""
    shutil.copytree(SETTINGS, folder)
    seconds = {"m": 1, "h": 60, "d": 1440}
    rules = re.sub(
        r"\b(\d+)([mhd])\b",
        lambda match: f"{int(match[1]) * seconds[match[2]]}s",
        (folder / "alerts.yml").read_text(),
    )
    (folder / "alerts.yml").write_text(rules)
    settings = re.sub(
        r"_interval: \w+", "_interval: 250ms", (folder / "prometheus.yml").read_text()
    )
    (folder / "prometheus.yml").write_text(settings)
    return folder


@pytest.mark.slow
def test_prometheus_fires_every_alert_in_a_restart_loop_and_then_shows_no_worker(tmp_path):
    port, fired, start = free_port(), set(), time.monotonic()
    with skip_if_missing():
        prometheus = Prometheus(tmp_path / "run", [f"{HOST}:{port}"], hurried(tmp_path / "rules"))

    def restart():
        with sick_worker(port, minute=time.monotonic() - start):
            time.sleep(0.6)
        fired.update(labels["alertname"] for labels, _ in prometheus.query(FIRING))
        return fired == {f"Streamboost{name}" for name in ALERTS - OF_DAYS}

    def shown(title, target=0):
        return [
            value for _, value in prometheus.query(PANELS[title]["targets"][target]["expr"], "p")
        ]

    with prometheus:
        prometheus.wait_until(restart, "every alert", interval=0.6)
        prometheus.wait_for("absent(streamboost_ready)")
        assert shown("Workers ready") == shown("Partitions held") == [0]
        assert shown("Events a second", 0) == shown("Events a second", 1) == [0]
        assert (shown("Events scored"), shown("Dead letters")) == ([900], [3])
        assert shown("Restarts")[0] >= 3
        assert shown("Lag") == []
        assert "Evaluating rule failed" not in prometheus.log
