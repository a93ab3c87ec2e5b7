"""Runs the corpus, and compares each outcome with the one that tests/data/corpus.txt records."""

import argparse
import json
import os
import re
import sys
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.release.corpus import compat_programs, fused, gradients, graphs
from tests.release.corpus.records import record, types_and_shapes

STORED = Path(__file__).parents[2] / "data" / "corpus.txt"
OPEN = "open"
"""The record of a fused function that is not held to its result, as the plain one raises or has another type."""


def all_cases():
    return {case.name: case for part in (graphs, fused, gradients, compat_programs) for case in part.cases()}


def portable(case):
    """Gives the record that holds on every machine. A `~` marks an approximate case, whose float64 bits vary."""
    return "~ " + record(case.run, with_float64=False) if case.approximate else record(case.run)


def _to_store(case):
    ours = case.plain and types_and_shapes(case.run)
    return OPEN if ours and ours != types_and_shapes(case.plain) else portable(case)


def _read(path):
    return dict(line.split("\t") for line in path.read_text().splitlines())


def _differences(expected, chosen, describe):
    """Prints each case whose outcome is not the expected one, and gives their number."""
    wrong = 0
    for name, case in chosen.items():
        was, now = expected.get(name, "not recorded"), describe(case)
        if now != was:
            wrong += 1
            print(f"{name}\n    was: {was}\n    now: {now}", flush=True)
    print(f"{wrong} of {len(chosen)} cases differ")
    return wrong


def _options(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.release.corpus", description=__doc__)
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--match", default="", metavar="REGEX", help="take only the cases whose name matches")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only one case in N")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--store", action="store_true", help="replace the stored records of the cases that are taken")
    action.add_argument("--write", type=Path, metavar="FILE", help="write records of every bit, for this machine")
    action.add_argument("--compare", type=Path, metavar="FILE", help="run the cases of such a file, and compare")
    options = parser.parse_args(arguments)
    if options.store and options.backend != "numpy":
        parser.error("the stored records are those of the numpy backend")
    return options


def _changed_by_older_ml_dtypes():
    """Before ml_dtypes 0.7, a bfloat16 array times a float is float32, in a fused function as in a plain one."""
    if (np.ones(1, ml_dtypes.bfloat16) * 0.1).dtype != np.float32:
        return set()
    return {
        "fuse: x * y, y + x, x / y @ bf16 0.1",
        "fuse: x * 0.1, 0.1 + x, x / 0.1 @ bf16",
        "fuse compute_data_type=float32: x / 3 - y * 0.1 @ bf16 bf16",
        "fuse compute_data_type=float64: x / 3 - y * 0.1 @ bf16 bf16",
    }


def main(arguments=None):
    options = _options(arguments)
    os.environ["PWGRAPH_BACKEND"] = options.backend
    warnings.simplefilter("ignore")
    cases = all_cases()

    def chosen(names):
        return {name: cases[name] for name in [x for x in names if re.search(options.match, x)][:: options.every]}

    if options.write:
        options.write.write_text(json.dumps({name: record(x.run) for name, x in chosen(cases).items()}, indent=0))
        return 0
    if options.store:
        records = _read(STORED) if STORED.exists() else {}
        records |= {name: _to_store(case) for name, case in chosen(cases).items()}
        STORED.write_text("".join(f"{name}\t{records[name]}\n" for name in cases if name in records))
        return 0
    expected = json.loads(options.compare.read_text()) if options.compare else _read(STORED)
    if gone := sorted(expected.keys() - cases.keys()):
        print(*(f"{name}\n    is recorded, but is no longer a case" for name in gone), sep="\n")
        return 1
    if options.compare:
        return 1 if _differences(expected, chosen(expected), lambda case: record(case.run)) else 0
    left_out = _changed_by_older_ml_dtypes()
    fixed = [name for name in cases if expected.get(name) != OPEN and name not in left_out]
    return 1 if _differences(expected, chosen(fixed), portable) else 0


if __name__ == "__main__":
    sys.exit(main())
