"""What the sandbox shares with host processes: its standard streams, and the locks on granted files."""
import fcntl
import os
import signal
import socket
import sqlite3
from collections.abc import Sequence

from tests.box import Box, Failure, check, check_equal, in_both_tiers, in_every_jail

HOLDER = """import fcntl, os, sqlite3, struct, sys
file = open("db", "r+" if os.access("db", os.W_OK) else "r")
for line in sys.stdin:
    try:
        exec(line)
        print("ok", flush=True)
    except BlockingIOError:
        print("busy", flush=True)
    except sqlite3.OperationalError as error:
        assert "locked" in str(error), error
        print("busy", flush=True)
"""
GRANTS: list[list[str]] = [[], ["--ro", "."], ["--rw", "."], ["--cow", "db"], ["--ro", "db"], ["--rw", "db"]]


class Holder:
    """A process that takes locks on `db` when told to."""

    def __init__(self, box: Box, sandboxed: bool, grant: Sequence[str] = ("--rw", ".")) -> None:
        command = "python3", "-c", HOLDER
        self.process = box.start("-q", *grant, *command) if sandboxed else box.start_native(*command)

    def begin(self, statement: str) -> None:
        assert self.process.popen.stdin
        self.process.popen.stdin.write(f"{statement}\n".encode())

    def can(self, statement: str) -> bool:
        self.begin(statement)
        line = self.process.read_line()
        if not line:
            raise Failure(self.process.finish())
        return line == "ok\n"


def range_lock(kind: str, start: int, length: int, wait: bool = False) -> str:
    return f"fcntl.lockf(file, fcntl.LOCK_{kind} | {0 if wait or kind == 'UN' else fcntl.LOCK_NB}, {length}, {start})"


@in_every_jail
def test_range_locks_exclude_the_host_and_other_sandboxes(box: Box) -> None:
    box.write("db")
    guest = Holder(box, sandboxed=True)
    for other in Holder(box, sandboxed=False), Holder(box, sandboxed=True):
        check(guest.can(range_lock("EX", 0, 10)) and other.can(range_lock("SH", 10, 10)), "apart")
        check(not other.can(range_lock("SH", 9, 1)), "the guest's lock does not hold outside")
        check(not guest.can(range_lock("EX", 10, 1)) and guest.can(range_lock("SH", 10, 1)), "the other's lock")
        check(guest.can(range_lock("UN", 0, 5)) and other.can(range_lock("EX", 0, 5)), "an unlocked part")
        guest.begin(range_lock("EX", 0, 0, wait=True))
        other.process.finish().expect()
        check_equal(guest.process.read_line(), "ok\n")
        check(guest.can("open('db').close()"), "closing")


def test_a_shared_lock_lasts_until_its_last_holder_inside_lets_go(box: Box) -> None:
    box.write("db")
    guest, host = Holder(box, sandboxed=True), Holder(box, sandboxed=False)
    exclusive = "fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    check(guest.can("again = open('db'); fcntl.flock(file, fcntl.LOCK_SH); fcntl.flock(again, fcntl.LOCK_SH)"), "both")
    check(guest.can("again.close()") and not host.can(exclusive), "one holder is left")
    check(guest.can("fcntl.flock(file, fcntl.LOCK_UN)") and host.can(exclusive), "none is left")
    check(not guest.can(exclusive), "the host holds it")


def ofd_lock(kind: str, wait: bool = False) -> str:
    name = {"SH": "RD", "EX": "WR", "UN": "UN"}[kind]
    return f"fcntl.fcntl(file, fcntl.F_OFD_SETLK{'W' * wait}, struct.pack('hhqqi', fcntl.F_{name}LCK, 0, 0, 0, 0))"


def posix_lock(kind: str, wait: bool = False) -> str:
    return range_lock(kind, 0, 0, wait)


def whole_lock(kind: str, wait: bool = False) -> str:
    return f"fcntl.flock(file, fcntl.LOCK_{kind} | {0 if wait else fcntl.LOCK_NB})"


@in_every_jail
def test_every_kind_of_lock_meets_the_hosts_under_every_grant(box: Box) -> None:
    box.write("db")
    host = Holder(box, sandboxed=False)
    for grant in GRANTS:
        guest = Holder(box, True, grant)
        for lock in posix_lock, ofd_lock, whole_lock:
            what = f"{lock.__name__} under {grant}"
            check(host.can(lock("EX")) and not guest.can(lock("SH")), what)
            guest.begin(lock("SH", wait=True))
            check(host.can(lock("UN")) and guest.process.read_line() == "ok\n", what)
            check(not host.can(lock("EX")) and host.can(lock("SH")), what)
            if "--ro" not in grant:
                check(not guest.can(lock("EX")) and host.can(lock("UN")), what)
                check(guest.can("file.write('copied'); file.flush()") and guest.can(lock("EX")), what)
                check(not host.can(lock("EX")), what)
            check(guest.can(lock("UN")) and host.can(lock("EX")) and host.can(lock("UN")), what)
        guest.process.finish().expect()


def test_locks_on_a_root_file_system_stay_inside(box: Box) -> None:
    system = [f"--ro={path}" for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(path)]
    with box.write("db").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        box.run("-q", "--rootfs", ".", *system, "--no-cwd", "flock", "-n", "/db", "true").expect()
        box.run("flock", "-n", "db", "true").expect(status=1)


ROWS = 300
CONNECT = "db = sqlite3.connect('db', isolation_level=None, timeout=0)"


def make_database(box: Box, journal: str) -> sqlite3.Connection:
    for old in box.work.glob("db*"):
        old.unlink()
    host = sqlite3.connect(box.work / "db", isolation_level=None, timeout=0)
    host.executescript(f"pragma journal_mode={journal}; pragma synchronous=off; create table t(v, padding)")
    host.executemany("insert into t values(0, zeroblob(1000))", [()] * ROWS)
    return host


def sees(*values: int) -> str:
    return f"assert (s := db.execute('select sum(v) from t').fetchone()[0]) in {[v * ROWS for v in values]}, s"


def test_sqlite_with_a_rollback_journal_takes_turns_with_the_host(box: Box) -> None:
    for grant in GRANTS:
        host = make_database(box, "delete")
        guest = Holder(box, True, grant)
        host.executescript("pragma cache_size=1; begin; update t set v = 1")
        check(guest.can(CONNECT) and not guest.can(sees(0)), f"it read half a transaction under {grant}")
        host.execute("commit")
        check(guest.can("db.execute('begin')") and guest.can(sees(1)), grant)
        try:
            host.execute("update t set v = 2")
            raise Failure(f"the host wrote during a read under {grant}")
        except sqlite3.OperationalError:
            guest.process.finish().expect()
        host.close()


def test_sqlite_with_a_log_reads_one_moment_while_the_host_writes(box: Box) -> None:
    for grant in GRANTS[:3]:
        host = make_database(box, "wal")
        guest = Holder(box, True, grant)
        check(guest.can("file.close()"), "closing")
        check(guest.can(CONNECT) and guest.can("db.execute('pragma cache_size=1')") and guest.can(sees(0)), grant)
        for value in 1, 2, 3:
            host.execute("update t set v = ? where rowid % 2", [value])
            host.execute("pragma wal_checkpoint(restart)")
            host.execute("update t set v = ? where not rowid % 2", [value])
            check(guest.can(sees(value) if grant else sees(0, value)), grant)
        check(guest.can("db.close()") and guest.can(CONNECT) and guest.can(sees(3)), f"a new connection under {grant}")
        guest.process.finish().expect()
        host.close()


def test_sqlite_with_a_log_keeps_the_guests_writes_apart_from_the_hosts(box: Box) -> None:
    for host_stays in False, True:
        host = make_database(box, "wal")
        if not host_stays:
            host.close()
        guest = Holder(box, True, [])
        check(guest.can(CONNECT) and guest.can("db.execute('update t set v = 7 where rowid % 2')"), "a write")
        check(guest.can("db.close()"), "closing")
        later = sqlite3.connect(box.work / "db", isolation_level=None)
        later.execute("update t set v = 1")
        check(guest.can(CONNECT) and guest.can("db.execute('update t set v = 7 where v = 0')"), "another")
        check(guest.can(sees(7)), "the guest's rows")
        guest.process.finish().expect()
        check_equal(later.execute("select sum(v) from t").fetchone(), (ROWS,))
        later.close()
        host.close()


@in_both_tiers
def test_a_database_that_is_granted_alone_brings_its_log(box: Box) -> None:
    for around in "", "--no-cwd", "--ro .":
        for kind in "--ro", "--cow", "--rw":
            host = make_database(box, "wal")
            host.execute("update t set v = 1")
            guest = Holder(box, True, [*around.split(), kind, "db", "-w", str(box.work)])
            check(guest.can("file.close()") and guest.can(CONNECT) and guest.can(sees(1)), (around, kind))
            host.execute("update t set v = 2")
            host.execute("pragma wal_checkpoint(restart)")
            check(guest.can(sees(1 if kind == "--cow" else 2)), (around, kind))
            if kind != "--ro":
                check(guest.can("db.execute('update t set v = 3')") and guest.can(sees(3)), (around, kind))
            guest.process.finish().expect()
            check_equal(host.execute("select max(v) from t").fetchone(), (3 if kind == "--rw" else 2,))
            host.close()


@in_every_jail
def test_a_database_that_is_granted_alone_and_at_rest_leaves_nothing_behind(box: Box) -> None:
    program = f"import os, sqlite3, sys; {CONNECT}; print(*db.execute(sys.argv[1])); db.close()"
    for journal in "wal", "delete":
        make_database(box, journal).close()
        box.run("--rw", "db", "ls").expect("db\n")
        box.run("--rw", "db", "python3", "-c", program, "update t set v = 1").expect()
        box.run("--cow", "db", "python3", "-c", program, "update t set v = 2").expect()
        for grant in [GRANTS[0], *GRANTS[3:]]:
            box.run(*grant, "python3", "-c", program, "select max(v) from t").expect("(1,)\n")
        check_equal(os.listdir(box.work), ["db"])


def test_a_commit_to_the_log_outlasts_a_guest_that_never_closes(box: Box) -> None:
    make_database(box, "wal").close()
    program = f"import os, sqlite3; {CONNECT}; db.execute('update t set v = 1'); os._exit(0)"
    box.run("--rw", "db", "python3", "-c", program).expect()
    host = sqlite3.connect(box.work / "db")
    check_equal(host.execute("select sum(v) from t").fetchone(), (ROWS,))
    host.close()


def test_a_reader_that_came_before_the_hosts_log_fails_until_it_connects_again(box: Box) -> None:
    make_database(box, "wal").close()
    guest = Holder(box, True, ["--ro", "db"])
    check(guest.can("file.close()") and guest.can(CONNECT) and guest.can(sees(0)), "at rest")
    host = sqlite3.connect(box.work / "db", isolation_level=None)
    host.execute("update t set v = 1")
    check(guest.can("import unittest; fails = unittest.TestCase().assertRaises"), "importing")
    check(guest.can("fails(sqlite3.Error, db.execute, 'select sum(v) from t')"), "a stale read")
    check(guest.can("db.close()") and guest.can(CONNECT) and guest.can(sees(1)), "a new connection")
    host.close()


def test_a_stream_is_read_no_further_than_asked_and_keeps_its_flags(box: Box) -> None:
    os.mkfifo(box.top / "fifo")
    fifo = os.open(box.top / "fifo", os.O_RDWR)
    script = "import os, select; os.set_blocking(0, False); select.select([0], [], []); print(os.read(0, 2))"
    for reader, writer in os.pipe(), (fifo, os.dup(fifo)), [end.detach() for end in socket.socketpair()]:
        guest = box.start("python3", "-c", script, stdin=reader)
        os.write(writer, b"abcd")
        guest.finish().expect("b'ab'\n")
        check(os.get_blocking(reader), "the caller's descriptor was made non-blocking")
        check_equal(os.read(reader, 9), b"cd")
        os.close(reader)
        os.close(writer)


def test_a_blocked_read_or_write_can_be_interrupted(box: Box) -> None:
    os.mkfifo(box.top / "fifo")
    fifo = os.open(box.top / "fifo", os.O_RDWR)
    for reader, writer in os.pipe(), (fifo, os.dup(fifo)), [end.detach() for end in socket.socketpair()]:
        box.run("timeout", "0.1", "cat", stdin=reader).expect(status=124)
        box.run("timeout", "0.1", "cat", "/dev/zero", stdout=writer).expect(status=124)
        os.close(reader)
        os.close(writer)


@in_every_jail
def test_streams_can_be_opened_again_but_gain_no_access(box: Box) -> None:
    script = "cat /dev/stdin >/dev/stdout; echo err >/proc/self/fd/2"
    box.run("sh", "-c", script, text="in\n").expect("in\n", 0, "err\n")
    box.write("in", "data\n")
    script = "cat /dev/stdin /dev/stdin >>/dev/stdout; echo gone >/dev/stdin; cat /dev/stdout"
    box.native("sh", "-c", f"echo old >out; {box.sentry_run} -u 0 sh -c '{script}' <in >>out 2>&-; cat in out").expect(
        "data\nold\ndata\ndata\n")


def test_a_file_can_be_synced_and_obeys_the_size_limit(box: Box) -> None:
    with box.write("out").open("w") as file:
        box.run("sh", "-c", "echo | dd conv=fsync status=none && ulimit -f 1 && exec seq 9999", stdout=file).expect(
            status=128 + signal.SIGXFSZ)
    check_equal((box.work / "out").stat().st_size, 512)


def test_a_file_can_be_mapped_and_a_directory_leads_nowhere(box: Box) -> None:
    with box.write("in", "mapped").open() as file:
        box.run("python3", "-c", "import mmap; print(mmap.mmap(0, 0, prot=mmap.PROT_READ)[:])",
                stdin=file).expect("b'mapped'\n")
    box.write(box.top / "private" / "secret", "text")
    directory = os.open(box.top / "private", os.O_RDONLY)
    box.write("try.py", """import os
for attempt in ("os.read(0, 1)", "os.open('secret', 0, dir_fd=0)", "os.fchdir(0)", "os.listdir(0)",
                "open('/dev/fd/0/secret')", "os.listdir('/dev/fd/0')", "os.mkdir('/dev/fd/0/new')"):
    try:
        print(attempt, eval(attempt))
    except OSError:
        pass
""")
    box.run("-u", "0", "python3", "try.py", stdin=directory).expect("")
    os.close(directory)
