"""A store of a million rows: peak memory of each command, and reading against `numpy.load`.

`python -m benchmarks.stores [ROWS] [--exchange]` needs three times the store's size in the
temporary folder (10 GB by default). `--exchange` needs four times, and adds export and import
through npz and Parquet.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import xarray
import xxhash
import zarr

import ood
from benchmarks.clock import OOD, header, process, report, timed

DIM, BLOCK = 768, 5_000
NAMES = ("--model", "m", "--dataset", "d")


def write_input(folder, rows):
    block = np.random.default_rng(0).standard_normal((BLOCK, DIM), np.float32)
    with (folder / "features.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, DIM)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, BLOCK):
            file.write((block[: rows - start] + np.float32(start / rows)).data)
    np.save(folder / "labels.npy", np.arange(rows) % 1000)


def run(folder, *arguments):
    with chdir(folder):
        return process(OOD, *arguments)[0]


def commands(folder, rows, exchange):
    write_input(folder, rows)
    costs = {
        "import npy": run(folder, "import", "features.npy", "--labels", "labels.npy", *NAMES),
        "verify": run(folder, "verify"),
        "pull": run(folder, "pull", "ood-workspace", "--workspace", "theirs"),
    }
    shutil.rmtree(folder / "theirs")
    for kind in ("npz", "parquet") if exchange else ():
        costs[f"export {kind}"] = run(folder, "export", f"x.{kind}")
        costs[f"import {kind}"] = run(folder, "import", f"x.{kind}", *NAMES)
        (folder / f"x.{kind}").unlink()
    return costs


def load_and_hash(file):
    features = np.load(file)
    xxhash.xxh3_128_hexdigest(features.data)
    return features[-1].copy()


def main(rows=1_000_000, exchange=False):
    with tempfile.TemporaryDirectory() as name:
        small = commands(Path(name), rows // 10, exchange)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header()
        for what, seconds in commands(folder, rows, exchange).items():
            note = f"a tenth of the rows: {small[what]:.2f} s, {small[what].peak} MB"
            report(f"{what}, {rows:,} x {DIM}", seconds, note=note)
        path = ood.open_store(workspace=folder / "ood-workspace").path
        peer, last = timed(lambda: load_and_hash(folder / "features.npy"), 2)
        ours, read = timed(lambda: ood.open_store(path).features[-1, 0].copy(), 2)
        np.testing.assert_array_equal(read, last)
        report(f"read {rows:,} x {DIM}, checked", ours, peer, "np.load + XXH3", 0.67)
        np.testing.assert_array_equal(zarr.open(path, mode="r")["features"][-1, 0], last)
        dataset = xarray.open_zarr(path, consolidated=False, chunks=None)
        np.testing.assert_array_equal(dataset["features"][-1, 0], last)


if __name__ == "__main__":
    main(*(int(word) for word in sys.argv[1:] if word.isdigit()), exchange="--exchange" in sys.argv)
