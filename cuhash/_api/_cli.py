"""The `cuhash` command."""

import argparse
import contextlib
import json
import re
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from cuhash._api import _planning, _support
from cuhash._core import _settings
from cuhash._core._errors import CompileError, Error, UnsupportedError
from cuhash._core._version import __version__
from cuhash._jit._bundles import manifest_of
from cuhash._jit._host import find_compiler
from cuhash._jit._modules import sources_digest
from cuhash._jit._packages import cuda_package_versions, require_cuda_packages
from cuhash._jit._resolver import CPU_TIER, jit_target, wanted_atomics
from cuhash._jit._toolchains import installed_nvrtcs
from cuhash._runtime import (
    HOST,
    cards,
    check_driver,
    ordinal_of,
)
from cuhash.arch import Plan, Selection
from cuhash.arch._capabilities import dotted
from cuhash.arch._matrix import Tier, load_matrix
from cuhash.arch._spellings import parse_capability

_NVCC_FLAG = re.compile(r"-(arch|gencode|code)\b|--(generate-code|gpu-)")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(
        _shield_nvcc_flags(sys.argv[1:] if arguments is None else arguments)
    )
    try:
        options.run(options)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        return 128 + signal.SIGPIPE
    except (Error, ValueError, OSError) as error:
        print(f"cuhash: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cuhash")
    parser.add_argument("--version", action="version", version=f"cuhash {__version__}")
    commands = parser.add_subparsers(required=True)
    info = commands.add_parser("info", help="show the GPU, compilers, cache, bundle and atomics")
    plan = commands.add_parser("plan", help="show each target's tier, strategies and compiler")
    build = commands.add_parser("build", help="compile the plan into a bundle; needs no GPU")
    for command, run in ((info, _info), (plan, _plan), (build, _build)):
        command.set_defaults(run=run)
    for command in (plan, build):
        command.add_argument("--matrix", metavar="FILE", help="default: CUHASH_MATRIX, else ours")
        command.add_argument(
            "--arch",
            metavar="LIST",
            action="extend",
            nargs="+",
            help='replaces the matrix\'s targets: "8.6+PTX", "86-real", "sm_90", "all", "native"',
        )
    plan.add_argument("--device", metavar="8.6", help="also say what such a card would load")
    plan.add_argument("--tier", metavar="NAME", help="only pre_pascal, pascal or volta_plus")
    plan.add_argument(
        "--format", type=str.lower, choices=["table", "json", "cmake", "torch"], default="table"
    )
    build.add_argument("--out", metavar="DIR", required=True, help="the bundle's folder")
    build.add_argument("--jobs", "-j", type=int, metavar="N", help="default: one for each core")
    return parser


def _shield_nvcc_flags(arguments: Sequence[str]) -> list[str]:
    """argparse would take nvcc's spellings, as in `--arch -arch=sm_86`, for options of ours. It
    leaves alone a word with a space in it."""
    return [f" {word}" if _NVCC_FLAG.match(word) else word for word in arguments]


def _info(_: argparse.Namespace) -> None:
    require_cuda_packages()
    for label, value in list(_facts()):
        print(f"{label:<14}{value}")
    # A card that no code can be built for has had its reason printed.
    with contextlib.suppress(UnsupportedError):
        rows = _support.table("cpu" if _default_ordinal() == HOST else None)
        print("\nAtomics on the device, where unsigned integers are as signed ones:")
        for title, *answers in rows:
            print(f"{title:<28}{''.join(f'{answer:<13}' for answer in answers)}".rstrip())


def _default_ordinal() -> int:
    return ordinal_of(None) if cards() or _settings.text("CUHASH_DEVICE") else HOST


def _facts() -> Iterator[tuple[str, str]]:
    def about(tier: Tier) -> list[tuple[str, str]]:
        return [("tier", tier.name), ("strategies", ", ".join(tier.atomics))]

    matrix, bundle = load_matrix(), manifest_of(None)
    gpus = cards()
    yield "cuhash", __version__
    yield "packages", cuda_package_versions()
    yield "driver", f"CUDA {dotted(gpus[0].driver)}" if gpus else "not in use"
    if not gpus:
        yield "GPU", "none is visible, so containers run on the CPU"
        yield from about(matrix.tiers[CPU_TIER])
    for card in gpus:
        yield "GPU", str(card)
        check_driver(card)
        try:
            target, nvrtc = jit_target(card, matrix)
        except UnsupportedError as error:
            yield "JIT target", f"none. {error}"
        else:
            yield "JIT target", f"{target}, by NVRTC {nvrtc}"
            yield from about(matrix.tier_of(target))
    yield "NVRTC", ", ".join(nvrtc.release for nvrtc in installed_nvrtcs().values()) or "none"
    try:
        yield "C++ compiler", shlex.join(find_compiler())
    except CompileError as error:
        yield "C++ compiler", str(error)
    ordinal = _default_ordinal()
    yield "device", "cpu" if ordinal == HOST else f"cuda:{ordinal}"
    yield "atomics", wanted_atomics("auto")
    yield "JIT", "on" if _settings.jit_allowed() else "off"
    yield "matrix", str(matrix.path)
    yield "cache", str(_settings.cache_dir())
    if bundle is None:
        yield "bundle", "none"
    else:
        targets = ", ".join(map(str, sorted({entry.target for entry in bundle.entries})))
        age = "" if bundle.sources == sources_digest() else " (built from other sources)"
        yield "bundle", f"{bundle.folder}: {targets}{age}"
        total, damaged = len(bundle.entries), bundle.damaged_files()
        fault = damaged and (
            f"{len(damaged)} of {total} are missing or damaged, such as {damaged[0]}. Run `cuhash "
            "build` again."
        )
        yield "images", fault or f"all {total} are intact"


def _plan(options: argparse.Namespace) -> None:
    whole = _planning.plan(options.matrix, arch=_arch(options))
    plan = _planning.in_tier(whole, options.tier)
    selection = None if options.device is None else _selection(plan, whole, options.device)
    selected = [f"Selected: {selection.target or 'none'} ({selection.reason})"] if selection else []
    if options.format == "json":
        print(json.dumps(_as_json(plan, selection), indent=2))
    elif options.format == "table":
        Console(markup=False, highlight=False).print(_as_table(plan))
        for remark in plan.problems() + plan.cautions() + selected:
            print(f"{remark}.")
    else:
        print(plan.for_cmake() if options.format == "cmake" else plan.for_torch())
        omitted = plan.omitted_for_torch() if options.format == "torch" else []
        _note([f"{target} is left out, since PyTorch refuses it" for target in omitted])
        _note((plan.problems() if plan.targets else ["no target is in that tier"]) + selected)


def _selection(plan: Plan, whole: Plan, device: str) -> Selection:
    card = parse_capability(device, _planning.native_capabilities)
    selection, unfiltered = plan.select(card), whole.select(card).target
    if unfiltered and not selection.target:
        reason = f"{dotted(card)} would load {unfiltered}, which --tier leaves out"
        return replace(selection, reason=reason)
    return selection


def _note(remarks: Sequence[str]) -> None:
    for remark in remarks:
        print(f"cuhash: note: {remark}.", file=sys.stderr)


def _arch(options: argparse.Namespace) -> str | None:
    return None if options.arch is None else " ".join(options.arch)


def _as_json(plan: Plan, selection: Selection | None) -> dict[str, Any]:
    modules = selection.modules if selection else {}
    return {
        "targets": [vars(planned) | {"target": str(planned.target)} for planned in plan.targets],
        "selected": str(selection.target) if selection and selection.target else None,
        "why": selection.reason if selection else None,
        "modules": {name: target and str(target) for name, target in modules.items()},
    }


def _as_table(plan: Plan) -> Table:
    table = Table("Target", "Tier", "Atomics", "NVRTC", box=None, pad_edge=False)
    for planned in plan.targets:
        atomics = ", ".join(planned.atomics)
        table.add_row(str(planned.target), planned.tier, atomics, planned.nvrtc or "none")
    return table


def _build(options: argparse.Namespace) -> None:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Building", total=None)
        report = _planning.build(
            options.out,
            options.matrix,
            arch=_arch(options),
            jobs=options.jobs,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    _note(report.cautions)
    for module in report.unbuilt:
        print(f"{module} was not built: no target is in its tiers.")
    print(f"{report.path}: {report.compiled} compiled, {report.reused} reused.")
