"""Makes up payments, chargebacks and customers for fraud.toml, as JSON Lines.

Fraud is likelier at a few merchants that keep changing, at night, soon after the card's last use,
and for a customer who is not verified. Now and then a ring uses many cards on one device.
"""

import argparse
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("days", type=int, nargs="?", default=80)
parser.add_argument(
    "--history", type=int, metavar="DAYS", help="also write the first days as Parquet"
)
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)

PAYMENTS_A_DAY, CARDS, DAY = 1000, 6000, 86_400
GOODS, COUNTRIES = ("coffee", "fuel", "gift", "taxi"), ("US", "US", "US", "GB", "GB", "DE", "BR")
START = datetime(2026, 10, 1, tzinfo=UTC)


def stamp(seconds: float) -> str:
    return (START + timedelta(seconds=int(seconds))).isoformat()


rng, payments, labels = random.Random(1), [], []
verified_from = [rng.uniform(0, 200 * DAY) if rng.random() < 0.3 else -DAY for _ in range(CARDS)]
card = ring = device = 0
for i in range(PAYMENTS_A_DAY * options.days):
    time, again = i * DAY // PAYMENTS_A_DAY, rng.random() < 0.05
    card = card if again else rng.randrange(CARDS)
    device = device if ring else card
    in_ring, ring = ring > 0, ring - 1 if ring else 6 * (rng.random() < 0.001)
    merchant = int(rng.paretovariate(0.4)) % 900
    payments.append(
        {
            "id": f"tx{i}",
            "time": stamp(time),
            "card": f"c{card:05d}",
            "country": COUNTRIES[card % len(COUNTRIES)],
            "merchant": f"m{merchant:04d}",
            "trade": (4111, 5411, 5732, 5812)[merchant % 4],
            "amount": round(rng.lognormvariate(3, 1), 2),
            "description": f"{rng.choice(GOODS)} #{rng.randrange(10**5)}",
            "device": {"id": f"d{device:05d}", "os": ("ios", "android", "web")[device % 3]},
        }
    )
    risky = merchant > 3 and merchant % 29 in (17, time // (20 * DAY) + 4)
    odds = 0.0006 * 30**risky * 12**again * 5 ** (time < verified_from[card])
    odds *= 5 ** (time % DAY < 5 * 3600)
    if rng.random() < 0.005:
        labels.append({"id": f"tx{i}", "time": stamp(time + 2), "label": "declined"})
    elif rng.random() < (0.7 if in_ring else odds / (1 + odds)):
        delay = min(rng.lognormvariate(0, 0.8) * 4 * DAY, 29 * DAY)
        labels.append({"id": f"tx{i}", "time": stamp(time + delay), "label": "fraud"})

customers = [
    {"card": f"c{card:05d}", "time": stamp(time), "tier": tier}
    for card, since in enumerate(verified_from)
    for time, tier in {-DAY: "new", since: "verified"}.items()
]
for name, records in ("payments", payments), ("chargebacks", labels), ("customers", customers):
    records = [
        r for r in sorted(records, key=lambda r: r["time"]) if r["time"] < stamp(options.days * DAY)
    ]
    (options.folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    if options.history:
        import pyarrow.parquet

        past = [record for record in records if record["time"] < stamp(options.history * DAY)]
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(past), options.folder / f"{name}.parquet"
        )
