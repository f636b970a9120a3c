"""Peak memory of `streamboost evaluate` on elec, repeated to up to ten million rows."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import parser, print_table

MODEL = "Perceptron()"


def measure(source: Path, rows: int, folder: Path) -> tuple[float, float]:
    """The peak resident memory in MB, and the CPU seconds, of a run that also plots."""
    header, *lines = source.read_text().splitlines(keepends=True)
    path = folder / "data.csv"
    with path.open("w") as file:
        file.write(header)
        file.writelines(itertools.islice(itertools.cycle(lines), rows))
    command = [sys.executable, "-m", "streamboost", "evaluate", str(path), "--model", MODEL]
    command += ["--json", "--plot", str(folder / "curves.png")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    if json.loads(output)["events"] != rows:
        raise RuntimeError(f"evaluate did not learn all {rows} rows")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * unit / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    source = parser(__doc__).parse_args().data / "elec.csv"
    with tempfile.TemporaryDirectory() as folder:
        measure(source, 100, Path(folder))  # fills the compile cache
        results = {rows: measure(source, rows, Path(folder)) for rows in (10**5, 10**6, 10**7)}
    print_table(
        ["Rows", "Peak memory (MB)", "CPU time (s)"],
        [(f"{rows:,}", f"{peak:.0f}", f"{cpu:.0f}") for rows, (peak, cpu) in results.items()],
    )


if __name__ == "__main__":
    main()
