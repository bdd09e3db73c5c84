"""Runs the unit tests, the guest tests natively and on each platform, and the integration tests."""
import argparse
import fnmatch
import importlib
import inspect
import json
import os
import subprocess
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.box import Box, Failure, Setting, Skip, run_process

# Every guest test runs on each. The first is the default, and runs the integration tests too.
PLATFORMS = ["seccomp", "ptrace"]
SLOW_SECONDS = 10


@dataclass
class Case:
    name: str
    run: Callable[[], None]


def executables(build: Path, folder: str) -> list[Path]:
    targets = json.loads((build / "meson-info" / "intro-targets.json").read_text())
    paths = [Path(target["filename"][0]) for target in targets if target["type"] == "executable"]
    return [path for path in paths if path.parent == build / "tests" / folder]


def run_unit(program: Path) -> None:
    run_process([program]).expect(stderr=None)


def run_guest(command: list[str | Path], name: str) -> None:
    result = run_process([*command, name]).expect(stderr=None)
    for line in result.stdout.splitlines():
        if line.startswith(f"skip {name}: "):
            raise Skip(line.split(": ", 1)[1])
    if f"pass {name}" not in result.stdout:
        raise Failure(f"no verdict from {result}")


def unit_cases(build: Path) -> Iterator[Case]:
    for program in executables(build, "unit"):
        yield Case(f"unit/{program.name}", partial(run_unit, program))


def guest_cases(build: Path) -> Iterator[Case]:
    for program in executables(build, "guest"):
        for line in subprocess.check_output([program, "--list"], text=True).splitlines():
            name, *needs = line.split()
            commands: dict[str, list[str | Path]] = {} if "sandbox" in needs else {"native": [program]}
            user = ["-u", "0"] if "root" in needs else []
            for platform in PLATFORMS:
                commands[platform] = [build / "sentry-run", "--platform", platform, "--no-cwd", *user,
                                      "--ro", build / "tests", program]
            for where, command in commands.items():
                yield Case(f"guest/{program.name}/{name}:{where}", partial(run_guest, command, name))


def run_integration(test: Callable[[Box], None], build: Path, setting: Setting) -> None:
    with Box(build, setting) as box:
        test(box)


def integration_cases(build: Path, full: bool) -> Iterator[Case]:
    for path in sorted(Path(__file__).parent.glob("integration/test_*.py")):
        module = importlib.import_module(f"tests.integration.{path.stem}")
        for name, test in vars(module).items():
            if not name.startswith("test_") or not inspect.isfunction(test):
                continue
            if getattr(test, "heavy", False) and not full:
                continue
            for setting in getattr(test, "settings", [Setting()]):
                label = f"{path.stem.removeprefix('test_')}/{name.removeprefix('test_')}{setting}"
                yield Case(label, partial(run_integration, test, build, setting))


def judge(case: Case) -> tuple[str, str, float]:
    """Returns the verdict, what there is to say about it, and the seconds taken."""
    start = time.monotonic()
    try:
        case.run()
        verdict, detail = "passed", ""
    except Skip as skip:
        verdict, detail = "skipped", str(skip)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/test_" in frame.filename]
        verdict, detail = "failed", "".join(["\n", *traceback.format_list(frames), f"{error!s}" or repr(error)])
    return verdict, detail, time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN",
                        help="run the tests whose names hold one: unit/, guest/pipe/, 'pipe*:native'")
    parser.add_argument("--full", action="store_true", help="add the tests that need heavy toolchains")
    parser.add_argument("--list", action="store_true", help="name the tests, and run none")
    parser.add_argument("-v", "--verbose", action="store_true", help="name every test, whatever its result")
    parser.add_argument("-j", "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()

    build = arguments.build.resolve()
    cases = [case for case in [*unit_cases(build), *guest_cases(build), *integration_cases(build, arguments.full)]
             if any(fnmatch.fnmatch(case.name, f"*{pattern}*") for pattern in arguments.patterns or [""])]
    if not cases:
        sys.exit("no test matches; --list names them")
    if arguments.list:
        print(*(case.name for case in cases), sep="\n")
        return 0

    counts: Counter[str] = Counter()
    skips: Counter[str] = Counter()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for case, (verdict, detail, seconds) in zip(cases, pool.map(judge, cases)):
            counts[verdict] += 1
            skips.update([detail] if verdict == "skipped" else [])
            if verdict == "failed" or arguments.verbose or seconds > SLOW_SECONDS:
                print(verdict.upper(), case.name, f"({seconds:.1f} s)", detail.replace("\n", "\n    "), flush=True)
    for reason, count in skips.items():
        print(f"SKIPPED {count}: {reason}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
