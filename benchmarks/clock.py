"""Time and peak memory, and the row that every benchmark prints. Memory is read from Linux."""

import ctypes
import re
import subprocess
import sys
import time
from pathlib import Path

COLUMNS = ("Path", "ood, s", "Peak, MB", "Peer", "Peer, s", "Ratio", "Target", "Of limit", "Note")
OOD = Path(sys.executable).with_name("ood")
# A child's peak starts at its parent's size, so commands are started by this small process.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(bool(status))
"""


class Seconds(float):
    """A time, with the memory that the work took."""

    def __new__(cls, seconds, peak):
        self = super().__new__(cls, seconds)
        self.peak = peak
        return self


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def timed(call, repeats=1):
    """The best time of some calls, with how far this process grew; and the last call's value."""
    ctypes.CDLL(None).malloc_trim(0)  # so that memory freed earlier hides no growth
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    best, before = float("inf"), _megabytes("VmRSS")
    for _ in range(repeats):
        value, start = None, time.perf_counter()
        value = call()
        best = min(best, time.perf_counter() - start)
    return Seconds(best, f"+{max(0, _megabytes('VmHWM') - before):,.0f}"), value


def process(*command, repeats=1):
    """The best time of a command, with the peak of its largest process; and its output."""
    runs = []
    for _ in range(repeats):
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        run = subprocess.run(launch, capture_output=True, text=True)
        if run.returncode:
            raise SystemExit(f"{command} failed:\n{run.stderr}")
        output, _, cost = run.stdout.rstrip().rpartition("\n")
        runs.append(tuple(map(float, cost.split())))
    seconds, peak = min(runs)
    return Seconds(seconds, f"{peak / 1024:,.0f}"), output


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(columns=COLUMNS):
    row(*columns)
    row(*["---"] * len(columns))


def brief(seconds):
    return f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}"


def report(path, ours, peer=None, peer_name="", target=None, note="", least=None):
    """One row. `least` is the time that the hardware needs for the bare work."""
    ratio = peer and peer / ours
    row(
        path,
        brief(ours),
        getattr(ours, "peak", ""),
        peer_name,
        brief(peer) if peer else "",
        f"{ratio:.{2 if ratio < 1 else 1}f}x" if peer else "",
        f"{target:g}x {'met' if ratio >= target else 'MISSED'}" if target else "",
        f"{least / ours:.0%}" if least else "",
        note,
    )
