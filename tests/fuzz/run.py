"""Runs fuzz targets. Each has a folder in the build, with its corpus and its findings, and can write nowhere else."""
import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.box import Process, check, executables

SOURCES = Path(__file__).resolve().parent
INPUT_SECONDS_MAX = 60
SHORT_PASS_RUNS = 3000


def recorded_seeds(build: Path) -> Path:
    """Where the sanitised guest tests leave their calls, for the syscall fuzzer."""
    folder = build / "fuzzing" / "syscalls" / "recorded"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def prepare(build: Path, target: Path, corpus: str) -> tuple[Path, list[str | Path]]:
    """Returns the folder to run in, and the command."""
    home = build / "fuzzing" / target.name
    for leftover in home.glob("scratch-*"):
        subprocess.run(["chmod", "-R", "u+rwX", leftover], stderr=subprocess.DEVNULL)
        shutil.rmtree(leftover)
    for folder in (corpus, "findings"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    seeds = SOURCES.glob(f"seeds/{target.name}")
    size = 16384 if target.name in ("syscalls", "http", "config", "profile") else 1024
    # To name new functions, libFuzzer would start a symbolizer, whose pipes upset the checks for leaked descriptors.
    return home, [target, f"-max_len={size}", f"-timeout={INPUT_SECONDS_MAX}", f"-artifact_prefix={home}/findings/",
                  "-len_control=0", "-entropic=0", "-close_fd_mask=3", "-detect_leaks=0", "-print_funcs=0", corpus,
                  *seeds]


def short_pass(build: Path, target: Path) -> None:
    """The seeds, which include every past finding, and a fixed number of their mutations."""
    shutil.rmtree(build / "fuzzing" / target.name / "short", ignore_errors=True)
    home, command = prepare(build, target, "short")
    passes: list[list[str | Path]] = [["-seed=1", f"-runs={SHORT_PASS_RUNS}"]]
    # These differ from run to run, so their mutations would too.
    passes += [["-runs=0", recorded] for recorded in home.glob("recorded")]
    for options in passes:
        result = Process([*command, *options], cwd=home).finish(timeout=300)
        check(result.status == 0, f"see {home / 'findings'}, from {result}")


def campaign(build: Path, target: Path, seconds: int) -> bool:
    """Fuzzes until it has used that much CPU time, or has a finding."""
    home, command = prepare(build, target, "corpus")
    command += home.glob("recorded")
    used, status = 0.0, 0
    with open(home / "log", "w") as log:
        while used < seconds and not status:
            fuzzer = subprocess.Popen([*command, f"-max_total_time={seconds - int(used)}"], cwd=home, stderr=log)
            _, status, usage = os.wait4(fuzzer.pid, 0)
            used += usage.ru_utime + usage.ru_stime
    lines = (home / "log").read_text(errors="replace").splitlines()
    progress = next((line for line in reversed(lines) if " cov: " in line), "")
    print(f"{target.name}: {used:.0f} s of CPU,", f"FAILED: see {home / 'log'}" if status else progress, flush=True)
    return not status


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="all, if none is named")
    parser.add_argument("--seconds", type=int, help="of CPU time for each; by default 900, and 3600 for syscalls")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    build = arguments.build.resolve()
    targets = {target.name: target for target in executables(build, "fuzz")}
    if not targets.keys() >= set(arguments.targets):
        sys.exit(f"the targets are {', '.join(targets)}")
    return not all([campaign(build, targets[name], arguments.seconds or (3600 if name == "syscalls" else 900))
                    for name in arguments.targets or targets])


if __name__ == "__main__":
    sys.exit(main())
