"""The group that writes more than the sandbox's memory holds."""
import shutil
import tempfile
from pathlib import Path

from tests.bench.inputs import compile_program
from tests.bench.site import Runner, Site
from tests.bench.table import Case, Figure, Table

GIB = 1 << 30
LOADS = [("write", 2, "2 files"), ("write", 4096, "files of 512 KiB"), ("write", 32768, "files of 64 KiB"),
         ("write", 524288, "files of 4 KiB"), ("store", 1, "1 file, through a mapping"),
         ("store", 32768, "files of 64 KiB, through mappings")]


def storage(site: Site) -> Table:
    """writing, reading and removing 2 GiB in /var/tmp, natively on the disk and under --memory 256M"""
    compile_program(site.work, "storage")

    def case(how: str, count: int, name: str) -> Case:
        def take(runner: Runner) -> list[Figure]:
            directory = Path(tempfile.mkdtemp(prefix="sentry-bench-", dir="/var/tmp"))
            try:
                script = f"mkdir -p {directory}; ./storage {directory} {how} {count} {2 * GIB // count}"
                outcome = site.time(runner, ["sh", "-ec", script])
            finally:
                shutil.rmtree(directory)
            return [Figure(name, outcome.wall, output=outcome.output)]
        return Case(name, take, 1, False)

    return Table([*site.runners("native"), site.sentry("--memory", "256M")], [case(*load) for load in LOADS])
