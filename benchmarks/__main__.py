"""Every speed benchmark, each in a process of its own. Name some to run only those."""

import subprocess
import sys

NAMES = (
    "commands",
    "fewshot",
    "transductive",
    "solvers",
    "zero_shot",
    "decoding",
    "extraction",
    "scale",
    "stores",
)

failed = False
for name in sys.argv[1:] or NAMES:
    print(f"\n{name}", flush=True)
    failed |= bool(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode)
sys.exit(failed)
