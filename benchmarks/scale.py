"""Extraction's time and peak memory at two sizes, with an encoder too small to matter."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import sample

TINY = f"{Path(__file__).parents[1] / 'tests/tiny.py'}:image"


def measure(*args):
    start = time.perf_counter()
    command = [sys.executable, "-m", "ood", "extract", *map(str, args)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return f"{time.perf_counter() - start:6.1f} s, peak {usage.ru_maxrss / 1024:5.0f} MB"


def main():
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            data = sample(Path(scratch) / "data", "eurosat/2750/*/*.jpg", count)
            job = ["--model", TINY, "--dataset", data, "--workspace", scratch]
            print(
                f"extract {count:>7,} images: {measure(*job)}; again: {measure(*job)}", flush=True
            )


if __name__ == "__main__":
    main()
