"""The options of `pwgraph audit`. The libraries are imported only when the command runs."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from pwgraph._cli.options import Where, check_writable, chosen
from pwgraph._cli.terminal import tell


def audit(
    device: Annotated[
        Where, typer.Option(help="Where to run; auto is the CPU, and a GPU if there is one.")
    ] = Where.AUTO,
    library: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Audit only these: pwgraph, numpy, numexpr, torch, torch.compile, cupy, jax, triton, cudnn-raw. "
            "Repeatable, or with commas.",
        ),
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write every figure here, as the run goes.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the tables as Markdown.")] = False,
) -> None:
    """Run hard cases on pwgraph and the libraries that are installed, and show what each gets wrong.

    It also checks that every mode gives its recorded bits here, and shows how often each library's functions differ
    between the CPU and the GPU. The exit status is 1 if pwgraph itself gets a case wrong or gives other bits. After
    Ctrl-C, the finished audits are still printed and saved.

    \b
    Examples:
      pwgraph audit
      pwgraph audit --library torch,torch.compile --device gpu --json audit.json
    """
    from pwgraph._tools.audit import agreement, cases, digests, run, tables
    from pwgraph._tools.bench import machine, progress
    from pwgraph._tools.bench.devices import Host, device_for
    from pwgraph._tools.bench.peers import runs_on

    names = chosen(library, list(run.LIBRARIES), "--library")
    check_writable(json_file, "--json")
    first = device_for(device)
    places = [first, Host()] if first.on_gpu and device is Where.AUTO else [first]
    work = [(name, place) for place in places for name in names or run.LIBRARIES if runs_on(place, name)]
    if places[1:] and not names:
        work.remove(("torch.compile", places[1]))  # On a CPU it takes longer than all the rest.
    if idle := [name for name in names if name not in dict(work)]:
        needed = "CPU" if first.on_gpu else "GPU"
        raise typer.BadParameter(f"{idle[0]} runs on a {needed} only, and this run has none.", param_hint="--library")

    backends = ["cupy" if place.on_gpu else "cpu" for name, place in work if name == "pwgraph"]
    audits: list[run.Audit] = []
    checks: list[digests.DigestCheck] = []
    agreements: list[agreement.Agreement] = []
    tools: dict[str, str] = {}

    def save(complete: bool = False) -> None:
        report = {"hardware": machine.hardware(first), "versions": machine.versions() | tools, "complete": complete}
        findings: dict[str, list[Any]] = {"audits": audits, "digests": checks, "cpu_against_gpu": agreements}
        progress.save(report | {key: list(map(asdict, found)) for key, found in findings.items()}, json_file)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The libraries' own, about these very cases.
            for number, (name, place) in enumerate(work, 1):
                progress.say(f"[{number}/{len(work)}] {name} on {place.name()}")
                audits.append(run.audit(name, place, cases.cases()))
                tools |= machine.tool_versions({"cudnn-raw"} & {name})
                save()
            for backend in backends:
                progress.say(f"the digests of every mode on the {backend} backend")
                checks.append(digests.check(backend))
                tools |= machine.tool_versions([backend])
                save()
            for name in agreement.comparable(audits):
                progress.say(f"{name} on the CPU against the GPU")
                agreements.append(agreement.compare(name, places[1], first))
            save(complete=True)
    finally:
        if audits:
            found = ", ".join(f"{name} {version}" for name, version in (machine.versions() | tools).items())
            heading = f"{' and '.join(place.name() for place in places)}.\n{found}."
            parts = [tables.text(audits, heading, markdown), *tables.same_bits(checks, agreements, markdown)]
            print("\n\n".join(parts), flush=True)
    own = [entry.flawless for entry in audits if entry.library == "pwgraph"] + [check.flawless for check in checks]
    if not all(own):
        tell("pwgraph itself does not pass the audit.")
        raise typer.Exit(1)
