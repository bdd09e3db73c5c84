"""Slow work on a large file leaves the other tasks running. The host's call is held up for as long as it takes
another task to answer, so nothing here depends on how fast the host is."""
import re
from pathlib import Path

from tests.box import Box, Skip, check, check_equal, descendants, wait_until

HOLD_US = 600_000_000

# The main thread answers each line. A second thread does the slow work when the first line comes.
GUEST = """import ctypes, os, sys, threading
libc = ctypes.CDLL(None)
path = sys.argv[1]
fd = os.memfd_create("big") if path == "memfd" else os.open(path, os.O_CREAT | os.O_RDWR)
os.write(fd, bytes(4 << 20))
os.close(os.open(f"{path}.small", os.O_CREAT))
exec(sys.argv[2])
print("ready", flush=True)
sys.stdin.readline()
threading.Thread(target=exec, args=(sys.argv[3], globals())).start()
for line in sys.stdin:
    os.stat("/tmp")
    print("alive", flush=True)
"""

FTRUNCATE, FALLOCATE, CLOSE = ("ftruncate", 77), ("fallocate", 285), ("close", 3)
CHANGES = [
    ("", "os.posix_fallocate(fd, 0, 8 << 20)", FALLOCATE),
    ("", "libc.fallocate(fd, 3, ctypes.c_long(0), ctypes.c_long(4 << 20))", FALLOCATE),
    ("", "os.ftruncate(fd, 0)", FTRUNCATE),
]
REMOVALS = [
    ("os.close(fd)", "os.unlink(path)"),
    ("os.unlink(path)", "os.close(fd)"),
    ("os.close(fd)", "os.rename(f'{path}.small', path)"),
]


def is_held_in(sentry: int, number: int) -> bool:
    return any(call.read_text().startswith(f"{number} ") for call in Path(f"/proc/{sentry}/task").glob("*/syscall"))


def check_others_run(box: Box, grant: str, path: str, before: str, work: str, call: tuple[str, int],
                     *filters: str) -> None:
    box.need("strace")
    guest = box.start("-q", grant, ".", "python3", "-c", GUEST, path, before, work)
    check_equal(guest.read_line(), "ready\n")
    sentry = next(pid for pid in descendants(guest.pid) if Path(f"/proc/{pid}/comm").read_text() == "sentry\n")
    tracer = box.start_native("strace", "-f", "-o", "/dev/null", f"--trace={call[0]}", *filters,
                              f"--inject={call[0]}:delay_enter={HOLD_US}", "-p", str(sentry))
    assert tracer.popen.stderr and guest.popen.stdin
    if not re.search(b"attached", tracer.popen.stderr.readline()):
        raise Skip("needs the right to trace the sentry")
    guest.popen.stdin.write(b"go\n")
    wait_until(lambda: is_held_in(sentry, call[1]), f"{work} reaches {call[0]}")
    guest.popen.stdin.write(b"are you there\n")
    check_equal(guest.read_line(), "alive\n")
    check(is_held_in(sentry, call[1]), f"{work} was not held up")
    tracer.kill()
    guest.finish().expect()


def test_changing_a_large_file_stalls_no_other_task(box: Box) -> None:
    for grant, path in ("--cow", "/tmp/big"), ("--cow", "memfd"), ("--cow", "lower"), ("--rw", "big"):
        box.write("lower", "the host's")
        for before, work, call in CHANGES:
            check_others_run(box, grant, path, before, work, call)


def test_removing_a_large_file_stalls_no_other_task(box: Box) -> None:
    for grant, path, call in ("--cow", "/tmp/big", FTRUNCATE), ("--cow", "lower", FTRUNCATE), ("--rw", "big", CLOSE):
        box.write("lower", "the host's")
        for before, work in REMOVALS:
            check_others_run(box, grant, path, before, work, call)


def test_copying_a_large_file_in_memory_stalls_no_other_task(box: Box) -> None:
    before = "copy = os.open('/dev/shm/copy', os.O_CREAT | os.O_WRONLY); os.write(copy, bytes(1 << 20))"
    for work in "os.copy_file_range(fd, copy, 4 << 20, 0)", "os.sendfile(copy, fd, 0, 4 << 20)":
        for call in ("preadv2", 327), ("pwritev2", 328):
            check_others_run(box, "--cow", "/dev/shm/big", before, work, call, "--trace-path=/memfd:file")


def test_a_copy_between_devices_lets_a_timer_run(box: Box) -> None:
    program = """import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
source, sink = os.open("/dev/urandom", os.O_RDONLY), os.open("/dev/null", os.O_WRONLY)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
print(os.sendfile(sink, source, None, 1 << 30) < 1 << 30)
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    box.run("python3", "-c", program).expect("True\n")
