"""The yardstick of benchmarks.worker: a plain Faust agent that does nothing with its events.

Prints the wall and CPU seconds that it takes for an event, from its first event to its last.
"""

import asyncio
import sys
import tempfile
import time

import faust


async def measure(broker: str, topic: str, events: int, folder: str) -> tuple[float, float]:
    app = faust.App(
        f"idle-{time.time_ns()}",
        broker=f"kafka://{broker}",
        datadir=folder,
        web_enabled=False,
        env={},
    )
    marks: asyncio.Queue[tuple[float, float]] = asyncio.Queue()

    @app.agent(app.topic(topic))
    async def idle(stream):
        seen = 0
        async for _ in stream:
            if seen % events == 0:
                marks.put_nowait((time.perf_counter(), time.process_time()))
            seen += 1

    await app.start()
    first, last = await marks.get(), await marks.get()
    await app.stop()
    return (last[0] - first[0]) / events, (last[1] - first[1]) / events


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(*asyncio.run(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), folder)))
