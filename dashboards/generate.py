"""Writes the Grafana dashboards: `python -m dashboards.generate`."""

import json
from pathlib import Path

from dashboards.amounts import amounts
from dashboards.health import health
from dashboards.quality import quality

FOLDER = Path(__file__).parent / "grafana" / "dashboards"


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{d['uid']}.json": json.dumps(d, indent=2) + "\n"
        for d in (quality(), amounts(), health())
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
