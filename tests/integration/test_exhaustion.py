"""A guest that makes objects without end, or nests them, gets an errno from a sentry that stays small."""
import re
from pathlib import Path

from tests.box import Box, Word, as_every_user, check, check_equal, descendants, heavy, wait_until

MEMORY_MIB = 32
SENTRY_MIB = MEMORY_MIB // 4 * 1.5 + 4  # its heap, with malloc's waste; and its code and stacks


def names_in(box: Box, program: Path) -> list[str]:
    return [line.split()[0] for line in box.native(program, "--list").expect().stdout.splitlines()]


def run_in_sandbox(box: Box, program: Path, name: str, *options: Word) -> int:
    """Returns the sentry's peak size, in KiB."""
    guest = box.start("-u", "0", "--ro", program, *options, "sh", "-c", '"$0" "$1" 2>&1; read -r end', program, name)
    check_equal(guest.read_line(), f"pass {name}\n")
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in list(descendants(guest.pid))[:3])
    guest.finish("\n").expect(stderr=None)
    return int(re.findall(r"Name:\tsentry\n.*?VmHWM:\s*(\d+)", statuses, re.S)[0])


def test_every_kind_of_object_runs_out_with_an_errno(box: Box) -> None:
    program = box.build / "tests/integration/hogs"
    for name in names_in(box, program):
        peak = run_in_sandbox(box, program, name, "--memory", f"{MEMORY_MIB}M", "--pids", "100", "--disk", "8M")
        check(peak < SENTRY_MIB * 1024, f"{name} made the sentry take {peak} KiB")


def test_the_host_gets_freed_memory_back(box: Box) -> None:
    script = """import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
pipes = [os.pipe() for _ in range(1000)]
for _, end in pipes:
    os.write(end, bytes(65536))
for ends in pipes[:-1]:
    list(map(os.close, ends))
print(flush=True)
input()"""
    guest = box.start("python3", "-c", script)
    guest.read_line()
    status = Path(f"/proc/{next(descendants(guest.pid))}/status")
    wait_until(lambda: int(re.findall(r"RssAnon:\s*(\d+)", status.read_text())[0]) < 24 << 10, "the sentry shrinks")
    guest.finish("\n").expect()


def test_no_nesting_overflows_a_stack(box: Box) -> None:
    program = box.build / "tests/integration/nests"
    for name in names_in(box, program):
        run_in_sandbox(box, program, name, "--memory", "512M")


@heavy
def test_directories_nest_as_deep_in_a_grant(box: Box) -> None:
    for grant, depth in (("--cow", 9000), ("--rw", 2500)):  # the host's Landlock walks up from each file
        try:
            run_in_sandbox(box, box.build / "tests/integration/nests", "directories", grant, ".", "-e",
                           f"TMPDIR={box.work}", "-e", f"DEPTH={depth}")
        finally:
            box.native("find", ".", "-mindepth", "1", "-delete")


OPENER = """import ctypes, mmap, os, socket, subprocess, sys
libc = ctypes.CDLL(None)
def in_tmp(i):
    fd = os.open(f"/tmp/{i}", os.O_CREAT | os.O_RDWR)
    os.write(fd, bytes(300000))
def mapped(i):
    assert libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, os.open(str(i), os.O_RDONLY), ctypes.c_long(0)) != -1
def mapped_in_tmp(i):
    fd = os.open(f"/tmp/{i}", os.O_CREAT | os.O_RDWR)
    os.write(fd, b"x")
    assert libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0)) != -1
def pairs(i, kept=[]):
    kept.append((os.pipe if i % 4 else socket.socketpair)() if i % 2 == 0 else None)
def read(i):
    os.open(str(i), os.O_RDONLY)
def made(i):
    os.open(f"new{i}", os.O_CREAT | os.O_RDWR)
for i in range(900):
    globals()[sys.argv[1]](i)
subprocess.run("echo ok | cat", shell=True)
"""


def test_a_hard_limit_of_1024_descriptors_allows_900_open_files(box: Box) -> None:
    for i in range(900):
        box.write(str(i), "x")
    for kind in "read", "made", "in_tmp", "mapped", "mapped_in_tmp", "pairs":
        for grant in "--cow", "--rw":
            box.native("prlimit", "--nofile=1024:1024", box.sentry_run, grant, ".", "python3", "-c", OPENER,
                       kind).expect("ok\n")


def test_running_out_of_host_descriptors_is_an_errno_and_passes(box: Box) -> None:
    script = """import errno, os, subprocess
opened = []
try:
    while True:
        opened.append(os.open(str(len(opened)), os.O_CREAT | os.O_RDWR))
except OSError as error:
    assert error.errno in (errno.ENFILE, errno.EMFILE) and not os.path.exists(str(len(opened))), error
for fd in opened:
    os.close(fd)
subprocess.run(["echo", str(len(opened) > 128)])
"""
    box.native("prlimit", "--nofile=256:256", box.sentry_run, "--rw", ".", "python3", "-c", script).expect("True\n")


CROWD = """import ctypes, mmap, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
def mapped(i):
    fd = os.open(str(i), os.O_RDONLY)
    address = libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0))
    os.close(fd)
    return address
maps = [mapped(i) for i in range(2400)]
ready, go = os.pipe(), os.pipe()
for first in range(0, 2400, 800):
    if not os.fork():
        fds = {i: os.open(str(i), os.O_RDONLY) for i in range(first, first + 800)}
        os.write(ready[1], b".")
        os.read(go[0], 1)
        os._exit(any(os.read(fd, 9) != b"%d" % i for i, fd in fds.items()))
    os.read(ready[0], 1)
os.unlink("0")
os.rename("1", "2")
os.chmod("3", 0)
for _ in range(50):
    if not os.fork():
        os._exit(len(os.read(go[0], 1)) - 1)
os.write(go[1], bytes(53))
print(sum(os.wait()[1] for _ in range(53)), all(ctypes.string_at(at) == b"%d" % i for i, at in enumerate(maps)))
"""


@as_every_user
def test_each_process_has_the_limit_to_itself_and_mappings_take_none_of_it(box: Box) -> None:
    for grant in "--cow", "--rw":
        for i in range(2400):
            box.write(str(i), str(i))
        box.native("prlimit", "--nofile=1024:1024", box.sentry_run, grant, ".", "python3", "-c",
                   CROWD).expect("0 True\n")
