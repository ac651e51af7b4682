"""Every speed benchmark, each in a process of its own. Name some to run only those."""

import subprocess
import sys

from benchmarks.inputs import data_folder

NAMES = (
    "commands",
    "extraction",
    "feeding",
    "decoding",
    "fewshot",
    "transductive",
    "solvers",
    "zero_shot",
    "scale",
    "stores",
)

data_folder()
if unknown := set(sys.argv[1:]) - set(NAMES):
    raise SystemExit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
failed = False
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n", flush=True)
    failed |= bool(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode)
sys.exit(failed)
