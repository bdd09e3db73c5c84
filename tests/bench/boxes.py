"""The groups that measure sentry-box."""
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tests.bench.fleet import QUIET_SECONDS, sum_fields, switches
from tests.bench.site import Runner, Site, prefixed, reap_orphans
from tests.bench.table import Case, Figure, Table, digits, mebibytes, per_second
from tests.box import check, descendants

COMMANDS, AT_ONCE, COPIED_BYTES, CROWD = 10_000, 50, 2 << 30, 500


class Boxes:
    """Its boxes end with the benchmark, or when `remove` is called."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.program = str(site.build / "sentry-box")
        site.environment["XDG_RUNTIME_DIR"] = str(site.state)

    def seconds(self, *command: str) -> float:
        start = time.perf_counter()
        subprocess.run(command, cwd=self.site.work, env=self.site.environment, check=True, stdin=subprocess.DEVNULL,
                       stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def create(self, name: str, *options: str) -> float:
        return self.seconds(self.program, "create", "--name", name, "--owner", str(os.getpid()), *options,
                            *self.site.settings.options)

    def remove(self) -> None:
        self.seconds(self.program, "rm", "--all")
        reap_orphans()

    def connect(self, name: str) -> Callable[[], None]:
        """Returns a function that runs /bin/true over a connection of its own."""
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.site.state / ".sentry-boxes" / name / "control"))
        lines = connection.makefile("rb")

        def run_true() -> None:
            request = {"jsonrpc": "2.0", "id": 1, "method": "exec", "params": {"argv": ["/bin/true"]}}
            connection.sendall(json.dumps(request).encode() + b"\n")
            answers: list[Any] = [json.loads(lines.readline()) for _ in range(2)]
            check(answers[1]["params"]["exit_code"] == 0, answers)
        return run_true


def box(site: Site) -> Table:
    """starting a box, and /bin/true in it, against a fresh sentry-run"""
    boxes, fresh = Boxes(site), site.sentry()
    fresh.name = "fresh sentry-run"

    def taker(in_box: Callable[[], float], row: str) -> Callable[[Runner], list[Figure]]:
        return lambda runner: [Figure(row, boxes.seconds(*fresh.wrap(["/bin/true"])) if runner is fresh else in_box())]

    def create() -> float:
        seconds = boxes.create("brief")
        boxes.seconds(boxes.program, "rm", "brief")
        return seconds

    def over_protocol() -> float:
        start = time.perf_counter()
        run_true()
        return time.perf_counter() - start

    boxes.create("lasting")
    run_true = boxes.connect("lasting")
    rows = {"sentry-box exec": lambda: boxes.seconds(boxes.program, "exec", "lasting", "/bin/true"),
            "exec over the protocol": over_protocol, "sentry-box create": create}
    return Table([fresh, prefixed("sentry")], [Case(row, taker(take, row), 100, True) for row, take in rows.items()])


def boxes(site: Site) -> Table:
    """500 idle boxes, and what 10,000 commands leave behind in one"""
    made = Boxes(site)

    def crowd(runner: Runner) -> list[Figure]:
        for number in range(CROWD):
            made.create(f"idle{number}")
            made.seconds(made.program, "exec", f"idle{number}", "/bin/true")
        time.sleep(1)
        before = switches()
        time.sleep(QUIET_SECONDS)
        wakeups, memory = switches() - before, sum_fields("smaps_rollup", "Pss:") * 1024
        made.remove()
        return [Figure(f"memory of one among {CROWD}", memory / CROWD, mebibytes),
                Figure("  its wake-ups", wakeups / CROWD / QUIET_SECONDS, per_second)]

    def holdings() -> tuple[int, int]:
        time.sleep(1)
        fds = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in descendants(os.getpid()))
        return sum_fields("smaps_rollup", "Pss:") * 1024, fds

    def run_commands(count: int) -> None:
        def run_share(_: int) -> None:
            run_true = made.connect("busy")
            for _ in range(count // AT_ONCE):
                run_true()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(run_share, range(AT_ONCE)))

    def churn(runner: Runner) -> list[Figure]:
        made.create("busy")
        run_commands(COMMANDS // 5)
        before, start = holdings(), time.perf_counter()
        run_commands(COMMANDS)
        seconds, after = time.perf_counter() - start, holdings()
        made.remove()
        return [Figure(f"commands, {AT_ONCE} at a time", COMMANDS / seconds, per_second),
                *(Figure(f"  memory {when} {COMMANDS:,}", held[0], mebibytes)
                  for when, held in (("before", before), ("after", after))),
                *(Figure(f"  descriptors {when}", held[1], digits)
                  for when, held in (("before", before), ("after", after)))]
    return Table([prefixed("sentry")], [Case("idle", crowd, 1), Case("commands", churn, 1)])


def copy(site: Site) -> Table:
    """sentry-box cp against cp, for a file of 2 GiB and for /usr/include"""
    made, native = Boxes(site), prefixed("native")

    def case(name: str, make: Callable[[Path], object], rounds: int) -> Case:
        def take(runner: Runner) -> list[Figure]:
            if not (source := site.top / name.replace(" ", "-")).exists():
                make(source)
            site.clear()
            out = str(site.work / "out0/copy")
            if runner is native:
                inward = outward = made.seconds("cp", "-r", "--reflink=never", str(source), out)
            else:
                made.create("copy")
                inward = made.seconds(made.program, "cp", str(source), "copy:/tmp/copy")
                outward = made.seconds(made.program, "cp", "copy:/tmp/copy", out)
                made.remove()
            return [Figure(f"{name}, in", inward), Figure(f"{name}, out", outward)]
        return Case(name, take, rounds)

    def make_large(path: Path) -> None:
        block = os.urandom(1 << 20)
        with path.open("wb") as file:
            file.writelines(block for _ in range(COPIED_BYTES // len(block)))

    return Table([native, prefixed("sentry")], [
        case("2 GiB", make_large, 3),
        case("a tree", lambda path: shutil.copytree("/usr/include", path, symlinks=True), 3)])
