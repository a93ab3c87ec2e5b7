"""Check pwgraph's contract on every input where that can be done, and on billions where it cannot."""

import argparse
import sys
import time
from pathlib import Path

import torch

import pwgraph
from pwgraph._tools.bench.devices import processor
from tests.exhaustive import approximate, report, runner


def _positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text!r}")
    return int(text)


def _options(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.exhaustive", description=__doc__)
    add = parser.add_argument
    add("--backend", choices=["cupy", "cpu", "numpy"], help="default: cupy where it runs, else cpu")
    add("--part", action="append", choices=runner.PARTS, help="run only this part; repeatable")
    add("--match", action="append", metavar="TEXT", help="run only checks whose name has this, as in gelu; repeatable")
    add("--against-cpu", action="store_true", help="also require the cpu backend's bits of each approximate mode")
    add("--stride", type=_positive, default=1, metavar="N", help="take one input in every N, at random")
    add("--seed", type=int, default=0, metavar="N", help="for the random operands and the sample")
    add("--workers", type=_positive, default=1, metavar="N", help="processes, for the cpu and numpy backends")
    add("--json", type=Path, metavar="FILE", help="write the findings here, as the run goes")
    options = parser.parse_args(arguments)
    options.backend = options.backend or ("cupy" if pwgraph.probe().supports("cupy") else "cpu")
    if reason := pwgraph.probe().reason(options.backend):
        parser.error(f"backend {options.backend} cannot run here: {reason}")
    if options.backend == "cupy" and not torch.cuda.is_available():
        parser.error("the oracle needs a build of torch that sees the GPU")
    if options.against_cpu and options.backend != "cupy":
        parser.error(f"--against-cpu expects the backend cupy, got {options.backend}")
    if options.backend == "cupy" and options.workers > 1:
        parser.error("--workers is for the cpu and numpy backends")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"cannot write {options.json}")
    options.checks = [
        check._replace(against_cpu=options.against_cpu) if isinstance(check, approximate.Function) else check
        for check in runner.CHECKS
        if check.part in (options.part or runner.PARTS)
        and any(text.lower() in check.name.lower() for text in options.match or [""])
    ]
    if not options.checks:
        parser.error("no check is left. Their names: " + "; ".join(check.name for check in runner.CHECKS))
    return options


def main(arguments=None):
    options, start = _options(arguments), time.perf_counter()
    run = {
        "backend": options.backend,
        "hardware": torch.cuda.get_device_name() if options.backend == "cupy" else processor(),
        "versions": {"pwgraph": pwgraph.__version__, "torch": str(torch.__version__)},
        "stride": options.stride,
        "seed": options.seed,
    }
    if options.backend != "numpy":
        print("compiling", file=sys.stderr, flush=True)
        runner.compile_ahead(options.checks, options.backend)
    findings = []
    results = runner.run(options.checks, options.backend, options.stride, options.seed, options.workers)
    for number, (check, found) in enumerate(results, 1):
        findings += found
        run |= {"seconds": time.perf_counter() - start, "complete": number == len(options.checks)}
        verdict = "; ".join(report.failure(finding) for finding in found if not finding.passed) or "passed"
        print(f"[{number}/{len(options.checks)}, {run['seconds']:.0f} s] {check.name}: {verdict}", file=sys.stderr)
        if options.json:
            options.json.write_text(report.as_json(run, findings), encoding="utf-8")
    print(report.as_markdown(run, findings), end="")
    return 0 if all(finding.passed for finding in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
