"""What a call through the Python client costs, over the subprocess module doing the same on the host."""
from tests.bench.site import Runner, Site, prefixed
from tests.bench.table import Case, Figure, Table
from tests.box import ROOT

# Prints the median time of a statement, after one run that does not count.
TIMER = """
import asyncio, statistics, subprocess, time
from sentry_sandbox import AsyncSandbox, Sandbox
async def main():
    {setup}
    times = []
    for _ in range({count} + 1):
        start = time.perf_counter()
        {statement}
        times.append(time.perf_counter() - start)
    print(statistics.median(times[1:]))
asyncio.run(main())
"""

# For each row: how many calls make a round, the host's statement, and the client's.
ROWS = {
    "/bin/true": (300, "subprocess.run(['/bin/true'])", "box.run('/bin/true')"),
    "/bin/true, by the shell": (300, "subprocess.run('/bin/true;', shell=True)", "box.run('/bin/true;')"),
    "/bin/true, under asyncio": (300, "await (await asyncio.create_subprocess_exec('/bin/true')).wait()",
                                 "await box.run(['/bin/true'])"),
    "run_code, against a new Python": (30, "subprocess.run(['python3', '-c', '6 * 7'])", "box.run_code('6 * 7')"),
}


def client(site: Site) -> Table:
    """a command through the Python client, over subprocess.run"""
    environment = {**site.environment, "PYTHONPATH": str(ROOT / "clients/python"), "XDG_RUNTIME_DIR": str(site.state),
                   "SENTRY_BOX": str(site.build / "sentry-box")}

    def case(name: str) -> Case:
        def take(runner: Runner) -> list[Figure]:
            count, statement, setup = ROWS[name][0], ROWS[name][1], "box = None"
            if runner.name == "sentry":
                statement = ROWS[name][2]
                setup = "box = await AsyncSandbox.create()" if "await" in statement else "box = Sandbox()"
            script = TIMER.format(setup=setup, count=count, statement=statement)
            return [Figure(name, float(site.finish(site.start(["python3", "-c", script], env=environment))))]
        return Case(name, take, 5)
    return Table([prefixed("native"), prefixed("sentry")], list(map(case, ROWS)))
