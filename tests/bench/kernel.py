"""The group that times the less usual parts of the kernel."""
from tests.bench.inputs import compile_program
from tests.bench.site import Site
from tests.bench.table import Case, Figure, Table


def kernel(site: Site) -> Table:
    """figures, Landlock, semaphores and io_uring"""
    def case(name: str) -> Case:
        return Case(name, lambda runner: [Figure(name, float(site.run(runner, ["./kernel", name])) / 1e9)], 3)
    return Table(site.runners("native", "sentry"), list(map(case, compile_program(site.work, "kernel"))))
