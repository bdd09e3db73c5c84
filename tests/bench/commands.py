"""The groups that time a command from start to exit, or let it time itself."""
from collections.abc import Sequence

from tests.bench.inputs import compile_program, copy_project, write_job_inputs
from tests.bench.site import Runner, Site
from tests.bench.table import Case, Figure, Table, times

EVERY = ("native", "sentry", "bwrap", "gVisor")
MODULES = "argparse, asyncio, decimal, email.mime.text, http.server, json, logging, sqlite3, unittest, xml.dom.minidom"
LOOP = "python3 -c 'print(sum(n * n % 7 for n in range({})))'"

# Each writes only to the folder $1.
JOBS = {
    "Python imports": f"python3 -c 'import sys, {MODULES}; print(len(sys.modules))'",
    "cmake configure": "cmake -S c -B $1 >/dev/null; ls $1",
    "make -j2": "make -s -j2 -C $1 -f ../c/Makefile; $1/main",
    "shell, 300 commands": "for i in $(seq 100); do basename /a/$i; echo $i | tr 0 x; expr $i + 1; done",
    "git add and commit": "export GIT_DIR=$PWD/$1 GIT_WORK_TREE=$PWD/tree; git init -q; git add -A; "
                          "git -c user.name=a -c user.email=a@b commit -qm all; git write-tree",
    "grep -r": "grep -r 'line 42 of' tree | wc -l",
    "numeric loop": LOOP.format(5_000_000),
}

SMALL_FILE_JOBS = {
    "SQLite, 1,500 commits": "seq 1500 | sed 's/.*/insert into t values(&);/' >$1/sql; "
                             "sqlite3 $1/db 'create table t(a)' \".read $1/sql\" 'select sum(a) from t'",
    "tar, pack and unpack": "tar cf $1/tar tree; cd $1; tar xf tar; rm -r tree",
    "cp -a and diff -r": "cp -a tree $1/copy; diff -r tree $1/copy",
    "compileall": "cp -r /usr/lib/python3*/email /usr/lib/python3*/encodings $1; python3 -m compileall -fq $1",
    "sed, once for each file": "for f in $(find tree -type f | sort | head -150); do sed s/a/b/ $f >>$1/all; done; "
                               "wc -c <$1/all",
    "lock, write and rename": "cd $1; python3 -c 'import fcntl, os\nfor n in range(2000):\n"
                              " with open(\"new\", \"w\") as f: fcntl.flock(f, fcntl.LOCK_EX); f.write(str(n))\n"
                              " os.replace(\"new\", str(n))'; cat * | wc -c",
}


def timed(site: Site, name: str, rounds: int, *commands: Sequence[str], warm_up: bool = True) -> Case:
    def take(runner: Runner) -> list[Figure]:
        outcome = site.time(runner, *commands)
        return [Figure(name, outcome.wall, cpu=outcome.cpu, output=outcome.output)]
    return Case(name, take, rounds, warm_up)


def shell(script: str, copy: int = 0) -> list[str]:
    return ["sh", "-ec", f"export TMPDIR=$PWD/$1; {script}", "sh", f"out{copy}"]


def start(site: Site) -> Table:
    """start to exit of a fresh sandbox, over bubblewrap's"""
    return Table(site.runners("bwrap", "sentry", "gVisor", "native"), [
        timed(site, "/bin/true", 100, ["/bin/true"]), timed(site, "python3 -c pass", 40, ["python3", "-c", "pass"])])


def oci(site: Site) -> Table:
    """the same for `sentry-oci run`, over runc's"""
    return Table(site.runners("runc", "sentry-oci"), [timed(site, "run of /bin/true", 40, ["/bin/true"])])


def jobs(site: Site, runners: Sequence[str] = EVERY) -> Table:
    """real jobs, start included"""
    write_job_inputs(site.work)
    return Table(site.runners(*runners), [timed(site, name, 5, shell(JOBS[name])) for name in JOBS], mean=True)


def small_files(site: Site) -> Table:
    """jobs that do little but read, write and lock small files, and start short processes"""
    write_job_inputs(site.work)
    return Table(site.runners("native", "sentry", "gVisor"),
                 [timed(site, name, 5, shell(job)) for name, job in SMALL_FILE_JOBS.items()], mean=True)


def disk(site: Site) -> Table:
    """the same on disk, under --rw and in a container's root"""
    return jobs(site, ("native", "sentry", "sentry-oci", "runc", "gVisor"))


def busy(site: Site) -> Table:
    """four copies of each job at once, each in a sandbox of its own"""
    write_job_inputs(site.work)
    cases = [timed(site, name, 3, *(shell(JOBS[name], copy) for copy in range(4)), warm_up=False) for name in JOBS]
    return Table(site.runners("native", "sentry", "gVisor"), cases, mean=True)


def cpu(site: Site) -> Table:
    """seconds of computing"""
    return Table(site.runners(*EVERY), [timed(site, "CPU-bound", 3, shell(LOOP.format(40_000_000)), warm_up=False)])


def build(site: Site) -> Table:
    """this project's own build of sentry-run"""
    copy_project(site.work)
    script = "CC=cc meson setup $1 sentry >/dev/null; ninja -j2 -C $1 sentry-run | wc -l"  # CC: with no ccache
    return Table(site.runners("native", "sentry", "gVisor"), [timed(site, "build", 1, shell(script), warm_up=False)])


def operations(site: Site) -> Table:
    """one syscall or pair at a time"""
    def case(name: str) -> Case:
        return Case(name, lambda runner: [Figure(name, float(site.run(runner, ["./operations", name])) / 1e9)], 3)
    return Table(site.runners("native", "sentry", "gVisor"),
                 list(map(case, compile_program(site.work, "operations"))), mean=True)


def scale(site: Site) -> Table:
    """the cost of an item among very many, and its growth from a tenth as many"""
    def case(line: str) -> Case:
        count, name = line.split(maxsplit=1)

        def take(runner: Runner) -> list[Figure]:
            few, many = (float(site.run(runner, ["./scale", name, str(size)])) / 1e9
                         for size in (int(count) // 10, count))
            return [Figure(f"{int(count):,} {name}", many), Figure("  growth", many / few, times, None)]
        return Case(name, take, 1)
    return Table(site.runners("native", "sentry", "gVisor", options=["--memory", "6G"]),
                 list(map(case, compile_program(site.work, "scale"))))
