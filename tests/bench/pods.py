"""The group that shows what a pod's sandbox keeps of the containers that have passed through it."""
import os
import re
import time
from pathlib import Path

from tests.bench.site import Runner, Site, prefixed, reap_orphans
from tests.bench.table import Case, Figure, Table, digits, mebibytes
from tests.box import Box, Setting, descendants
from tests.bundle import runtime
from tests.integration.test_oci import FOREVER
from tests.integration.test_oci_host import record_of
from tests.integration.test_oci_pods import beside

COUNTS = 10, 500, 1000


def held(sentry: int, count: int) -> list[Figure]:
    time.sleep(1)  # for the last stubs to die
    launcher = int(Path(f"/proc/{sentry}/stat").read_text().rpartition(")")[2].split()[1])
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in (launcher, sentry))
    return [Figure(f"memory after {count}", 1024 * sum(map(int, re.findall(r"RssAnon:\s*(\d+)", statuses))), mebibytes),
            Figure(f"descriptors after {count}",
                   sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in (launcher, sentry)), digits),
            Figure(f"stubs after {count}", len(list(descendants(sentry))), digits)]


def pod(site: Site) -> Table:
    """a pod's launcher and sentry, while 1,000 containers each join it and replace the one before"""
    def take(runner: Runner) -> list[Figure]:
        figures = []
        with Box(site.settings.build, Setting()) as box, runtime(box) as oci:
            last, _ = oci.launch(FOREVER, "c0")
            sentry = record_of(oci, last)["sentry"]["pid"]
            for count in range(1, COUNTS[-1] + 1):
                previous, (last, process) = last, oci.launch(f"echo; {FOREVER}", f"c{count}", linux=beside(oci, last))
                process.read_line()
                oci.call("delete", "--force", previous).expect("")
                reap_orphans()
                if count in COUNTS:
                    figures += held(sentry, count)
        return figures

    return Table([prefixed("sentry-oci")], [Case("pod", take, 1)])
