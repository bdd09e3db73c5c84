"""Times each workload natively, under sentry-run and under each installed peer, in alternation.

The peers are bubblewrap, and gVisor if RUNSC names its program. Files are in memory for every runner:
the native runs work on a tmpfs. With --disk they are on disk for every runner, under --rw.
"""
import argparse
import json
import os
import platform
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench.workloads import Workload, prepare
from tests.box import PLAIN_PATH, Skip
from tests.bundle import BUSYBOX, make_root, merge
from tests.lab import Lab, need

DEFAULT_GROUPS = ["start", "jobs", "operations", "wire", "oci"]


@dataclass
class Samples:
    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)

    def median(self) -> float:
        return statistics.median(self.wall)

    def spread(self) -> float:
        """The median distance from the median, as a share of it."""
        return statistics.median(abs(seconds / self.median() - 1) for seconds in self.wall)


def find_runners(arguments: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    """What goes before a command to run it in each."""
    options = shlex.split(arguments.options) + (["--rw", "."] if arguments.disk else [])
    runners: dict[str, list[str]] = {"native": []}
    runners["sentry"] = [f"{arguments.build}/sentry-run", "-q", "-e", "TMPDIR", *options, "--"]
    if bwrap := shutil.which("bwrap"):
        runners["bwrap"] = [bwrap, "--unshare-all", "--proc", "/proc", "--dev", "/dev"]
        for path in filter(os.path.exists, ["/usr", "/etc", "/bin", "/lib", "/lib64"]):
            runners["bwrap"] += ["--symlink", os.readlink(path), path] if os.path.islink(path) else [
                "--ro-bind", path, path]
        runners["bwrap"] += ["--bind", str(folder), str(folder)]
    if runsc := os.environ.get("RUNSC"):
        runners["gVisor"] = [runsc, *["--rootless"] * bool(os.geteuid()), "--network=none", "--ignore-cgroups", "do",
                             *["--force-overlay=false"] * arguments.disk, "--cwd", str(folder)]
    for peer in list(runners)[2:]:
        if subprocess.run([*runners[peer], "/bin/true"]).returncode:
            print(f"{peer} does not work here, and is left out", file=sys.stderr)
            del runners[peer]
    return runners


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(command: list[str], folder: Path) -> tuple[str, float, float]:
    """Returns the output, the wall time and the CPU time."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    environment = {"PATH": PLAIN_PATH, "HOME": "/nonexistent", "LANG": "C.UTF-8", "TMPDIR": f"{folder}/out"}
    cpu, start = cpu_seconds(), time.perf_counter()
    result = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    wall = time.perf_counter() - start
    if result.returncode:
        sys.exit(f"status {result.returncode} from {shlex.join(command)}\n{result.stderr.decode()}")
    return result.stdout.decode(), wall, cpu_seconds() - cpu


def measure(workload: Workload, runners: dict[str, list[str]], folder: Path, scale: int) -> dict[str, Samples]:
    samples = {runner: Samples() for runner in runners}
    expected = run_once([*runners["native"], *workload.command], folder)[0]  # this also warms the host's caches
    for _ in range(workload.runs * scale):
        for runner, prefix in runners.items():
            output, wall, cpu = run_once([*prefix, *workload.command], folder)
            if not workload.times_itself and output != expected:
                sys.exit(f"{workload.name} prints {output!r} under {runner}, but {expected!r} natively")
            samples[runner].wall.append(float(output) / 1e9 if workload.times_itself else wall)
            if not workload.times_itself and runner != "bwrap":  # which exits without reaping its children
                samples[runner].cpu.append(cpu)
    return samples


def duration(seconds: float) -> str:
    unit, size = next((unit, size) for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
                      if seconds >= size or unit == "ns")
    return f"{seconds / size:#.3g}".rstrip(".") + f" {unit}"


def cell(own: Samples, native: Samples) -> str:
    ratio = "" if own is native else f"{own.median() / native.median():.2f}×  "
    cpu = f", CPU {duration(statistics.median(own.cpu))}" if own.cpu else ""
    return f"{ratio}{duration(own.median())} ±{own.spread():.0%}{cpu}"


def print_row(*cells: str) -> None:
    print("|", cells[0].ljust(20), "|", *(f"{text:34} |" for text in cells[1:]), flush=True)


def report(group: str, workloads: list[Workload], runners: dict[str, list[str]], folder: Path, scale: int) -> None:
    """Prints a Markdown table, a row at a time."""
    print()
    print_row(group, *runners)
    print_row(*["---"] * (len(runners) + 1))
    rows = []
    for workload in workloads:
        rows.append(measure(workload, runners, folder, scale))
        print_row(workload.name, *(cell(samples, rows[-1]["native"]) for samples in rows[-1].values()))
        if group == "start" and "bwrap" in runners:
            print_row("over bwrap", *(f"{own.median() / rows[-1]['bwrap'].median():.2f}×" for own in rows[-1].values()))
    if group != "start" and len(rows) > 1:
        means = (statistics.geometric_mean(row[name].median() / row["native"].median() for row in rows)
                 for name in runners)
        print_row("geometric mean", *(f"{mean:.2f}×" for mean in means))


def report_wire(workloads: list[Workload], runners: dict[str, list[str]], folder: Path, scale: int) -> None:
    """Linux's stack and the sentry's take turns at one end of a veth pair, with Linux at the other."""
    try:
        need("iperf3")
        with Lab() as lab:
            lab.connect_directly()
            lab.peer.start("iperf3", "--server", "--interval=0", "--forceflush").read_line()
            sentry = [*runners["sentry"][:-1], "--netns", lab.guest.path, "--"]
            report("wire", workloads, {"native": lab.guest.enter, "sentry": sentry}, folder, scale)
    except Skip as reason:
        print(f"wire is left out: {reason}", file=sys.stderr)


def report_oci(workloads: list[Workload], build: Path, folder: Path, scale: int) -> None:
    """Each runtime creates, runs and deletes a container from the bundle in `folder`. runc stands for native."""
    runtimes = {"native": shutil.which("runc", path=PLAIN_PATH), "sentry": shutil.which(build / "sentry-oci")}
    if os.geteuid() or not all(runtimes.values()) or not BUSYBOX.exists():
        print("oci is left out: it needs root, runc, sentry-oci and busybox-static", file=sys.stderr)
        return
    make_root(folder / "rootfs")
    subprocess.check_call([build / "sentry-oci", "spec"], cwd=folder)
    config = folder / "config.json"
    config.write_text(json.dumps(merge(json.loads(config.read_text()),
                                       {"process": {"terminal": False, "args": ["/bin/true"]}})))
    runners = {name: [str(path), "--root", f"{folder}/state", "run", folder.name] for name, path in runtimes.items()}
    report("oci (native: runc)", workloads, runners, folder, scale)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", default=DEFAULT_GROUPS, metavar="NAME",
                        help="start, jobs, operations, wire, oci, build, or part of a name (default: all but build)")
    parser.add_argument("--disk", action="store_true", help="work on disk, under --rw")
    parser.add_argument("--scale", type=int, default=1, help="take this many times the usual number of samples")
    parser.add_argument("--options", default="", help="more options for sentry-run, as --options='...'")
    parser.add_argument("--build", type=Path, default=Path("build").resolve(), help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory(prefix="sentry-bench-", dir="/var/tmp" if arguments.disk else "/dev/shm") as name:
        folder = Path(name)
        chosen = [workload for workload in prepare(folder)
                  if any(word == workload.group or (word not in DEFAULT_GROUPS and word in workload.name)
                         for word in arguments.names)]
        if not chosen:
            sys.exit("no workload matches; see --help")
        runners = find_runners(arguments, folder)
        print(f"Linux {platform.release()}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}. "
              "Medians, with time over native and the median deviation.")
        for group in dict.fromkeys(workload.group for workload in chosen):
            workloads = [each for each in chosen if each.group == group]
            if group == "wire":
                report_wire(workloads, runners, folder, arguments.scale)
            elif group == "oci":
                report_oci(workloads, arguments.build, folder, arguments.scale)
            else:
                report(group, workloads, runners, folder, arguments.scale)


if __name__ == "__main__":
    main()
