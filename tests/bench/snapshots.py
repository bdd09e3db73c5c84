"""The group that measures snapshots."""
import shutil
import subprocess
import time
from collections.abc import Callable

from tests.bench.boxes import Boxes
from tests.bench.fleet import sum_fields
from tests.bench.site import Runner, Site, prefixed, reap_orphans
from tests.bench.table import Case, Figure, Table, mebibytes

MIB, COPIES = 1 << 20, 20
JOB = "print(pandas.DataFrame({'a': range(100)}).a.sum(), flush=True); os._exit(0)"
PANDAS = ["python3", "-c", f"import os, sys, pandas; sys.stdin.read(); {JOB}"]


def holding(size: int, then: str) -> list[str]:
    return ["python3", "-c", f"import os, sys, time; held = os.urandom({MIB}) * {size // MIB}; {then}"]


def snapshots(site: Site) -> Table:
    """restoring, saving and forking, each against the baseline that its row names"""
    boxes, sentry, baseline = Boxes(site), site.sentry(), prefixed("baseline")
    sentry_run = [str(site.build / "sentry-run"), *site.settings.options]

    def restore(name: str, command: list[str]) -> list[str]:
        if not (saved := site.top / name).exists():
            boxes.seconds(*sentry_run, "--snapshot", str(saved), "--", *command)
        return [*sentry_run, "--restore", str(saved)]

    def restore_held(size: int) -> float:
        return boxes.seconds(*restore(f"held-{size}", holding(size, "sys.stdin.read(); os._exit(0)")))

    def restore_pandas() -> float:
        return boxes.seconds(*restore("pandas", PANDAS))

    def fresh() -> float:
        return boxes.seconds(*sentry.wrap(["/bin/true"]))

    def fill(size: int) -> str:
        name = f"held-{size}"
        if not (site.state / ".sentry-boxes" / name).exists():
            boxes.create(name)
            command = holding(size, "os.fork() or time.sleep(1e6); os._exit(0)")
            boxes.seconds(boxes.program, "exec", name, "--", *command)
        return name

    def save() -> float:
        name, saved = fill(256 * MIB), site.top / "saved"
        shutil.rmtree(saved, ignore_errors=True)
        return boxes.seconds(boxes.program, "snapshot", name, str(saved))

    def write() -> float:
        (site.top / "written").unlink(missing_ok=True)
        return boxes.seconds("dd", "if=/dev/zero", f"of={site.top}/written", "bs=1M", "count=256", "status=none")

    def fork() -> float:
        seconds = boxes.seconds(boxes.program, "fork", "--name", "copy", fill(100 * MIB))
        boxes.seconds(boxes.program, "rm", "copy")
        return seconds

    def idle(runner: Runner) -> list[Figure]:
        row = f"one of {COPIES} idle pandas / native"
        boxes.remove()
        command = PANDAS if runner is baseline else restore("pandas", PANDAS)
        before = sum_fields("smaps_rollup", "Pss:")
        copies = [subprocess.Popen(command, cwd=site.work, env=site.environment, stdin=subprocess.PIPE,
                                   stdout=subprocess.DEVNULL) for _ in range(COPIES)]
        time.sleep(COPIES / 2 if runner is baseline else 1)
        memory = (sum_fields("smaps_rollup", "Pss:") - before) * 1024
        for copy in copies:
            copy.communicate()
        reap_orphans()
        return [Figure(row, memory / COPIES, mebibytes)]

    def case(row: str, base: Callable[[], float], own: Callable[[], float], rounds: int) -> Case:
        return Case(row, lambda runner: [Figure(row, base() if runner is baseline else own())], rounds, True)

    cases = [case("restore 1 GiB / 100 MiB", lambda: restore_held(100 * MIB), lambda: restore_held(1024 * MIB), 10),
             case("save 256 MiB / write it", write, save, 5), case("fork 100 MiB / fresh true", fresh, fork, 10)]
    if not subprocess.run(PANDAS, env=site.environment, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        cases += [case("pandas job / native cold", lambda: boxes.seconds(*PANDAS), restore_pandas, 10),
                  case("pandas job / fresh true", fresh, restore_pandas, 30), Case("idle", idle, 1)]
    return Table([baseline, prefixed("sentry")], cases)
