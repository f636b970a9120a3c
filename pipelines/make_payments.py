"""Makes up payments and chargebacks for fraud.toml: `python make_payments.py FOLDER [DAYS]`.

Fraud is likelier at a few merchants, on a new device, at night, and soon after the card's last use.
"""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

DAYS = int(sys.argv[2]) if sys.argv[2:] else 20
PAYMENTS = 3000 * DAYS
GOODS = ("coffee", "fuel", "gift", "taxi")
START = datetime(2026, 10, 1, tzinfo=UTC)

rng, payments, chargebacks, card = random.Random(1), [], [], ""
for i in range(PAYMENTS):
    time = START + timedelta(seconds=i * DAYS * 86_400 // PAYMENTS)
    again, new, merchant = (
        rng.random() < 0.05,
        rng.random() < 0.1,
        int(rng.paretovariate(0.4)) % 900,
    )
    card = card if again and card else f"c{rng.randrange(8000):05d}"
    payments.append(
        {
            "id": f"tx{i}",
            "time": time.isoformat(),
            "card": card,
            "merchant": f"m{merchant:04d}",
            "trade": (4111, 5411, 5732, 5812)[merchant % 4],
            "amount": round(rng.lognormvariate(3, 1), 2),
            "description": f"{rng.choice(GOODS)} #{rng.randrange(10**5)}",
            "device": {"os": rng.choice(("ios", "android", "web")), "new": new},
        }
    )
    odds = 0.0006 * 40 ** (merchant % 29 == 17) * 15**again * 5**new * 5 ** (time.hour < 5)
    if rng.random() < odds / (1 + odds):
        known = time + timedelta(hours=rng.randrange(2, 110))
        chargebacks.append({"id": f"tx{i}", "time": known.isoformat(), "label": "fraud"})

chargebacks.sort(key=lambda label: label["time"])
for name, records in (("payments", payments), ("chargebacks", chargebacks)):
    Path(sys.argv[1], f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
