"""Measures each workload natively, under Sentry and under each installed peer, in alternation.

The peers are bubblewrap, runc, and gVisor if RUNSC names its program. Files are in memory for every runner, since a
native run on disk is no baseline for an overlay in memory; or else on disk for every runner, under --rw.
"""
import argparse
import os
import platform
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.bench import (
    boxes, clients, commands, fleet, http_helper, images, kernel, network, pods, runtimes, snapshots, storage)
from tests.bench.site import Settings, Site, adopt_orphans
from tests.bench.table import Table, print_table
from tests.box import Skip

IN_ORDER: list[Callable[[Site], Table]] = [
    commands.start, commands.oci, pods.pod,
    commands.jobs, commands.small_files, commands.disk, commands.busy, commands.cpu, commands.build,
    runtimes.runtimes, runtimes.rootfs,
    commands.operations, commands.scale, kernel.kernel,
    storage.storage, network.servers, network.published, network.wire,
    http_helper.secrets, http_helper.secret_start,
    fleet.idle, fleet.crowd, fleet.rate, fleet.arrivals, boxes.box, boxes.boxes, boxes.copy,
    snapshots.snapshots, clients.client,
    images.image_start, images.image_unpack, images.image_jobs, images.image_idle]
GROUPS = {group.__name__: group for group in IN_ORDER}


def parse_arguments() -> argparse.Namespace:
    groups = "".join(f"\n  {name:12}{group.__doc__}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, epilog=f"groups:{groups}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), metavar="GROUP[:ROW]",
                        help="a group, or those of its rows whose names contain ROW (default: all)")
    parser.add_argument("--rounds", type=int, help="how many times to run each (default: by the row, 1 to 100)")
    parser.add_argument("--seconds", type=float, help="how long rate and arrivals last, for each runner")
    parser.add_argument("--without", default="", metavar="RUNNER,...", help="leave out these runners")
    parser.add_argument("--disk", action="store_true", help="work on disk, under --rw, in every group")
    parser.add_argument("--one-core", action="store_true", help="keep every runner, and its load, to one processor")
    parser.add_argument("--options", default="", help="more options for sentry-run, as --options='...'")
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    for word in arguments.groups:
        if word.partition(":")[0] not in GROUPS:
            parser.error(f"there is no group {word}; choose from {', '.join(GROUPS)}")
    return arguments


def measure(word: str, arguments: argparse.Namespace) -> set[str]:
    """Returns the names of the runners that failed."""
    group, _, row = word.partition(":")
    settings = Settings(arguments.build.resolve(), shlex.split(arguments.options), arguments.disk or group == "disk",
                        arguments.without.lower().split(",") + ["gvisor"] * ("RUNSC" not in os.environ),
                        arguments.seconds)
    with tempfile.TemporaryDirectory(prefix="sentry-bench-", dir="/var/tmp" if settings.on_disk else "/dev/shm") as top:
        table = GROUPS[group](Site(Path(top), settings))
        table.cases = [case for case in table.cases if row in case.name]
        if not table.cases or not table.runners:
            raise Skip("it has no such row" if table.runners else "none of its runners works here")
        return print_table(group, table, arguments.rounds)


def main() -> None:
    arguments = parse_arguments()
    if arguments.one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    print(f"Linux {platform.release()}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}. "
          "Each cell compares with the first column, then gives the median and its median deviation.")
    failed: set[str] = set()
    for word in arguments.groups:
        try:
            failed |= measure(word, arguments)
        except Skip as reason:
            print(f"{word} is left out: {reason}", file=sys.stderr)
    sys.exit(bool(failed & {"native", "sentry", "sentry-oci"}))


if __name__ == "__main__":
    main()
