"""POST /predict while the worker learns 1,000 events a second, beside a handler that does nothing.

The load comes from ApacheBench (`ab`), on loopback with keep-alive, and the events from elec.
"""

import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from aiohttp import web

from benchmarks import common
from benchmarks.worker import elec_events, start_worker
from tests.servers.kafka import Kafka
from tests.servers.process import HOST, Process, free_port, program

_RATE, _SECONDS, _ROUNDS, _CONNECTIONS = 1000, 3, 3, (1, 8, 32)


def serve_nothing(port: int) -> None:
    async def nothing(request: web.Request) -> web.Response:
        return web.Response(body=b"{}", content_type="application/json")

    app = web.Application()
    app.router.add_post("/predict", nothing)
    web.run_app(app, host=HOST, port=port, access_log=None, print=lambda _: print("up", flush=True))


def load(port: int, body: Path, connections: int) -> tuple[float, float, float]:
    """Requests a second, and the median and the 99th percentile in milliseconds."""
    table = body.with_suffix(".csv")
    limits = f"-qkl -c {connections} -t {_SECONDS} -n 1000000 -T application/json".split()
    command = [program("ab", "The load"), *limits, "-e", table, "-p", body]
    command.append(f"http://{HOST}:{port}/predict")
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report:
        raise RuntimeError(report)
    percentiles = dict(line.split(",") for line in table.read_text().splitlines()[1:])
    rate = float(re.search(r"Requests per second: +([\d.]+)", report)[1])
    return rate, float(percentiles["50"]), float(percentiles["99"])


def beside(idle_port: int, port: int, body: Path, connections: int) -> list[str]:
    """The servers take turns, since a machine's pace may change. Each figure is a median."""
    rounds = [[load(p, body, connections) for p in (idle_port, port)] for _ in range(_ROUNDS)]
    (idle_rate, *_), (rate, median, tail) = np.median(rounds, axis=0)
    return [f"{rate:,.0f}", f"{rate / idle_rate:.2f}", f"{median:.1f}", f"{tail:.1f}"]


def main() -> None:
    events, rows = elec_events(common.parser(__doc__).parse_args().data, 300_000), []
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        folder, stop = Path(name), threading.Event()
        (body := folder / "event.json").write_bytes(events[0])
        topic, producer = kafka.topic(), kafka.producer()
        kafka.send(topic, events[:20_000])

        def stream() -> None:
            start = time.perf_counter()
            for i in range(0, len(events) - 20_000, 10):
                if stop.wait(max(0, start + i / _RATE - time.perf_counter())):
                    break
                for event in events[20_000 + i : 20_010 + i]:
                    producer.produce(topic, event)
                producer.poll(0)  # or its queue of receipts would fill

        command = [sys.executable, "-m", "benchmarks.serve", "--nothing", idle := free_port()]
        (streaming := threading.Thread(target=stream, daemon=True)).start()
        with Process(command, folder / "nothing.log") as server:
            server.wait_until(lambda: "up" in server.log, "the idle server")
            for model in ("BoostedTrees()", "StreamBoost()"):
                serve = f"{HOST}:{(port := free_port())}"
                with start_worker(kafka, folder, topic, model, serve=serve) as worker:
                    worker.wait_for("events_learned_total", 20_000)
                    worker.wait_until(lambda w=worker: w.scrape().sum("lag") < _RATE, "no backlog")
                    rows += ([f"`{model}`", n, *beside(idle, port, body, n)] for n in _CONNECTIONS)
                    if worker.scrape().sum("lag") > _RATE or not streaming.is_alive():
                        raise RuntimeError("the worker did not learn a live stream throughout")
        stop.set()
    header = ["Model", "Connections", "Requests/s", "Of the idle handler's", "Median ms"]
    common.print_table([*header, "99th percentile ms"], rows)


if __name__ == "__main__":
    serve_nothing(int(sys.argv[2])) if sys.argv[1] == "--nothing" else main()
