"""Runs the unit tests, the guest tests natively and on each platform, and the integration tests. With a
sanitiser, it runs the unit and guest tests again in that build, and then the fuzzers."""
import argparse
import fnmatch
import importlib
import inspect
import os
import re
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

from tests.box import Box, Process, Result, Setting, Skip, check, executables, run_process
from tests.fuzz import run as fuzz
from tests.interrupted import REFUSED, run_interrupted

# Every guest test runs in each mode: on the seccomp platform as it starts, on the ptrace platform, which has no fast
# path, and on the seccomp platform with the fast path and the stub's cache in use from the first call.
MODES = ["seccomp", "ptrace", "warm"]
SLOW_SECONDS = 10
EXIT_OWN_ERROR = 125
COUNT_PAGES = ["figures/*peak*", "figures/*pages*", "procfs/resident_size_*"]
POINT_INTO_STUB = ["busy_sockets/the_stub_answers_only_*", "busy_sockets/a_forged_log_*"]


@dataclass
class Case:
    name: str
    run: Callable[[], object]


def run_unit(program: Path) -> None:
    Process(["env", "CK_TIMEOUT_MULTIPLIER=4", program]).finish(timeout=120).expect(stderr=None)


def name_frame(frame: re.Match[str]) -> str:
    """A sanitiser cannot do this in the jail."""
    return run_process(["llvm-symbolizer", "--pretty-print", "--basenames", "--obj", *frame.groups()]).stdout.strip()


def check_verdict(result: Result, name: str) -> Result:
    result.stderr = re.sub(r"0x\w+ +\((/\S+)\+(0x\w+)\).*", name_frame, result.stderr)
    if "no landlock jail" in result.stderr:
        raise Skip(result.stderr.strip())
    result.expect(stderr=None)
    for line in result.stdout.splitlines():
        if line.startswith(f"skip {name}: "):
            raise Skip(line.split(": ", 1)[1])
    check(f"pass {name}" in result.stdout, f"no verdict from {result}")
    return result


def run_guest(command: list[str | Path], name: str) -> Result:
    return check_verdict(run_process([*command, name]), name)


def run_guest_interrupted(command: list[str | Path], program: Path, name: str) -> None:
    if any(fnmatch.fnmatch(f"{program.name}/{name}", pattern) for pattern in COUNT_PAGES):
        raise Skip("counts resident pages, which a restore brings in only on demand")
    if any(fnmatch.fnmatch(f"{program.name}/{name}", pattern) for pattern in POINT_INTO_STUB):
        raise Skip("keeps a pointer into the stub's own memory, which a restore replaces")
    if program.name == "supervision" and "cgroup" not in name:
        raise Skip("holds a notification of seccomp, which a freeze withdraws and sends again")
    at = command.index(program)
    result, _ = run_interrupted(command[:at], [*command[at:], name], f"{name} {os.environ.get('SEED')}")
    if result.status == EXIT_OWN_ERROR and REFUSED.search(result.stderr):
        result.status = 0
    check_verdict(result, name)


def run_audited(command: list[str | Path], name: str) -> None:
    result = run_guest(command, name)
    check("audit: passed" in result.stderr and "Sanitizer" not in result.stderr, f"no clean audit from {result}")


def unit_cases(build: Path, suffix: str = "") -> Iterator[Case]:
    for program in executables(build, "unit"):
        if not (suffix and program.name == "allowlist"):  # no sanitiser's runtime survives those filters
            yield Case(f"unit/{program.name}{suffix}", partial(run_unit, program))


def guest_tests(build: Path) -> Iterator[tuple[Path, str, list[str]]]:
    """Each with its program, its name and its needs."""
    for program in executables(build, "guest"):
        for line in subprocess.check_output([program, "--list"], text=True).splitlines():
            name, *needs = line.split()
            yield program, name, needs


def guest_options(mode: str, program: Path, needs: list[str]) -> list[str | Path]:
    user = ["-u", "0"] if "root" in needs else []
    platform, warm_up = ("seccomp", ["--warm", "7"]) if mode == "warm" else (mode, [])
    return ["--platform", platform, "--no-cwd", *user, "--ro", program.parent.parent, program, *warm_up]


def guest_cases(build: Path) -> Iterator[Case]:
    for program, name, needs in guest_tests(build):
        commands: dict[str, list[str | Path]] = {} if "sandbox" in needs else {"native": [program]}
        for mode in MODES:
            commands[mode] = [build / "sentry-run", *guest_options(mode, program, needs)]
        for where, command in commands.items():
            yield Case(f"guest/{program.name}/{name}:{where}", partial(run_guest, command, name))


def interrupted_cases(build: Path) -> Iterator[Case]:
    for program, name, needs in guest_tests(build):
        for mode in MODES:
            command = [build / "sentry-run", *guest_options(mode, program, needs)]
            yield Case(f"guest/{program.name}/{name}:snapshots:{mode}",
                       partial(run_guest_interrupted, command, program, name))


def sanitised_cases(build: Path, sanitiser: str) -> Iterator[Case]:
    yield from unit_cases(build / sanitiser, f":{sanitiser}")
    seeds = fuzz.recorded_seeds(build / sanitiser)
    for program, name, needs in guest_tests(build):
        for mode in MODES:
            record = [f"--trace={seeds / program.name}-{name}"] if mode == MODES[0] else []
            # The search for leaks needs /proc, which only this jail can be given.
            command: list[str | Path] = [build / sanitiser / "tests/sanitised/sentry-audited", "--jail", "landlock",
                                         *record, *guest_options(mode, program, needs)]
            yield Case(f"guest/{program.name}/{name}:{sanitiser}:{mode}", partial(run_audited, command, name))


def fuzz_cases(build: Path) -> Iterator[Case]:
    for target in executables(build, "fuzz"):
        yield Case(f"fuzz/{target.name}", partial(fuzz.short_pass, build, target))


def earlier_cases(outcomes: list[str]) -> Iterator[Case]:
    for name, _, status in (outcome.partition("=") for outcome in outcomes):
        yield Case(name, partial(check, status == "0", "see above"))


def run_integration(test: Callable[[Box], None], build: Path, setting: Setting) -> None:
    with Box(build, setting) as box:
        test(box)


def integration_cases(build: Path, with_heavy: bool) -> Iterator[Case]:
    for path in sorted(Path(__file__).parent.glob("integration/test_*.py")):
        module = importlib.import_module(f"tests.integration.{path.stem}")
        for name, test in vars(module).items():
            if not name.startswith("test_") or not inspect.isfunction(test):
                continue
            if getattr(test, "heavy", False) and not with_heavy:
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
    parser.add_argument("--full", action="store_true", help="add heavy toolchains, snapshots, and both sanitisers")
    parser.add_argument("--heavy", action="store_true", help="add the heavy tests whose programs are installed")
    parser.add_argument("--asan", action="store_true", help="add AddressSanitizer with UBSan, and the fuzzers")
    parser.add_argument("--tsan", action="store_true", help="add ThreadSanitizer")
    parser.add_argument("--snapshots", action="store_true",
                        help="add the guest tests, saved and restored at moments that $SEED picks")
    parser.add_argument("--list", action="store_true", help="name the tests, and run none")
    parser.add_argument("-v", "--verbose", action="store_true", help="name every test, whatever its result")
    parser.add_argument("-j", "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    parser.add_argument("--earlier", action="append", default=[], metavar="NAME=STATUS", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()

    build = arguments.build.resolve()
    cases = [*earlier_cases(arguments.earlier), *unit_cases(build), *guest_cases(build),
             *integration_cases(build, arguments.heavy or arguments.full)]
    if arguments.snapshots or arguments.full:
        cases += interrupted_cases(build)
    if arguments.tsan or arguments.full:
        cases += sanitised_cases(build, "tsan")
    if arguments.asan or arguments.full:
        cases += [*sanitised_cases(build, "asan"), *fuzz_cases(build / "asan")]
    cases = [case for case in cases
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
