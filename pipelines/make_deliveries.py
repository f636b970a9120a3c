"""Makes up orders and deliveries for delivery-time.toml: `python make_deliveries.py FOLDER [DAYS]`.

A delivery takes longer from a slow or busy restaurant, over a long way, by bicycle and in the rush
hour. Its label is the time that it took, so short deliveries report first.
"""

import json
import random
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

DAYS = int(sys.argv[2]) if sys.argv[2:] else 10
ORDERS_A_DAY, RESTAURANTS = 4000, 60
MINUTES_A_KM = {"bicycle": 4.0, "scooter": 2.5, "car": 2.0}
START = datetime(2026, 10, 1, tzinfo=UTC)

rng, orders, deliveries = random.Random(1), [], []
cooking = [rng.uniform(5, 25) for _ in range(RESTAURANTS)]
recent: defaultdict[int, list[datetime]] = defaultdict(list)
for i in range(ORDERS_A_DAY * DAYS):
    time = START + timedelta(seconds=i * 86_400 // ORDERS_A_DAY)
    restaurant, vehicle = int(RESTAURANTS * rng.random() ** 2), rng.choice(list(MINUTES_A_KM))
    km = round(rng.lognormvariate(1, 0.5), 1)
    orders.append(
        {
            "id": f"o{i}",
            "time": time.isoformat(),
            "restaurant": f"r{restaurant:02d}",
            "vehicle": vehicle,
            "km": km,
        }
    )
    queue = [earlier for earlier in recent[restaurant] if time - earlier < timedelta(minutes=30)]
    recent[restaurant] = [*queue, time]
    riding = km * MINUTES_A_KM[vehicle] * (1.5 if 17 <= time.hour < 20 else 1)
    minutes = (cooking[restaurant] + len(queue) + riding) * rng.lognormvariate(0, 0.15)
    arrived = time + timedelta(seconds=round(60 * minutes))
    deliveries.append({"id": f"o{i}", "time": arrived.isoformat(), "minutes": round(minutes, 1)})

deliveries.sort(key=lambda label: label["time"])
for name, records in ("orders", orders), ("deliveries", deliveries):
    Path(sys.argv[1], f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
