"""What the guest writes to an overlay or /tmp moves to unnamed files on the host's disk."""
import contextlib
import glob
import os
import re
import signal
from pathlib import Path

from tests.box import (Box, Result, Skip, Word, as_every_user, check, check_equal, descendants, in_every_jail,
                       state_of, wait_until)

MIB = 1 << 20

WRITER = """import mmap, os, sys
top, how, count, size = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
STEP = min(size, 1 << 20)
def name(i): return f"{top}/{i // 500}/{i}"
def piece(i, at): return (b"%8d%8d" % (i, at // STEP)) * (STEP // 16)
for i in range(count):
    if i % 500 == 0:
        os.mkdir(os.path.dirname(name(i)))
    with open(name(i), "w+b", buffering=0) as file:
        if how == "store":
            file.truncate(size)
        with mmap.mmap(file.fileno(), 0) if how == "store" else file as to:
            for at in range(0, size, STEP):
                to.write(piece(i, at))
for i in range(count):
    with open(name(i), "rb", buffering=0) as file:
        with mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) if how != "write" else file as source:
            assert all(source.read(STEP) == piece(i, at) for at in range(0, size, STEP)), i
"""


def need_disk(box: Box) -> None:
    if box.run("--disk-dir", "/var/tmp", "true").status:
        raise Skip("needs a /var/tmp on a disk")


def write(box: Box, *arguments: Word | int) -> Result:
    need_disk(box)
    return box.run("-q", "--memory", "48M", "python3", "-c", WRITER, *map(str, arguments), timeout=120)


def unnamed_files(launcher: int, directory: Path) -> list[os.stat_result]:
    found = {}
    for link in (link for pid in descendants(launcher) for link in glob.glob(f"/proc/{pid}/fd/*")):
        with contextlib.suppress(OSError):
            if os.readlink(link).startswith(f"{directory}/#"):
                found[os.stat(link).st_ino] = os.stat(link)
    return list(found.values())


@in_every_jail
def test_large_files_outgrow_memory(box: Box) -> None:
    write(box, ".", "write", 2, 64 * MIB).expect()


@as_every_user
def test_stores_through_a_mapping_outgrow_memory(box: Box) -> None:
    write(box, "/tmp", "store", 1, 96 * MIB).expect()


@as_every_user
def test_small_files_and_their_inodes_outgrow_memory(box: Box) -> None:
    write(box, "/tmp", "write", 25_000, 4096).expect()


def test_small_mapped_files_outgrow_memory(box: Box) -> None:
    write(box, ".", "store", 1500, 64 << 10).expect()
    write(box, ".", "map", 1500, 64 << 10).expect()


def test_spilled_files_can_be_changed_and_saved(box: Box) -> None:
    need_disk(box)
    options: list[Word] = ["-q", "--memory", "32M", "--changes", box.top / "changes"]
    script = """seq 9000 >want; for f in append cut grow run; do cp want $f; done; cp /bin/echo run; chmod +x run
        echo a >holes; truncate -s 64K holes; echo b >>holes; cp holes ~/holes; truncate -s 1M ~/holes
        head -c 40M /dev/zero | split -b 128K - /tmp/x; head -c 40M /dev/zero >big
        echo more >>append; truncate -s 6 cut; truncate -s 1M grow; ./run ran"""
    box.run(*options, "sh", "-ec", script).expect("ran\n")
    script = """(cat want; echo more) | cmp - append; cat cut; truncate -s 1M want; cmp want grow
        truncate -s 1M holes; cmp holes ~/holes; tr -d '\\0' <holes; cat /tmp/x* big | wc -c"""
    box.run(*options, "sh", "-ec", script).expect(f"1\n2\n3\na\nb\n{80 * MIB}\n")


def test_the_disk_limit_holds_whatever_the_memory(box: Box) -> None:
    need_disk(box)
    for fill in "cat /dev/zero >/tmp/x", "split -a4 -b 64K /dev/zero /tmp/x":
        script = f"df -k --output=size /tmp | tail -n1; {fill} 2>/dev/null; cat /tmp/x* | wc -c"
        result = box.run("--memory", "32M", "--disk", "80M", "sh", "-c", script).complains(0, "80M", "--disk")
        check_equal(result.stdout.split(), [str(80 << 10), str(80 * MIB)])


def test_pages_that_are_set_aside_buy_no_room_elsewhere(box: Box) -> None:
    script = "touch x; fallocate -n -o 1G -l 1M x; head -c 64M /dev/zero >>x 2>/dev/null; stat -c %s x"
    for directory in "/tmp", "/dev/shm":
        result = box.run("-w", directory, "--disk", "16M", "sh", "-c", script).complains(0, "--disk")
        check(14 * MIB < int(result.stdout) <= 15 * MIB, result)


def test_a_full_disk_takes_writes_to_pages_that_a_file_has(box: Box) -> None:
    script = """put() { dd if=/dev/urandom of=$1 bs=1M seek=$2 count=1 conv=notrunc iflag=fullblock status=none; }
        put holes 100; truncate -s 200M holes; fallocate -o 50M -l 2M reserved; truncate -s 200M reserved
        ! cat /dev/zero >filler 2>/dev/null; put holes 100; put reserved 51; ! put holes 10 2>/dev/null"""
    for directory in "/tmp", "/dev/shm":
        box.run("-w", directory, "--disk", "16M", "sh", "-ec", script).complains(0, "--disk")


def test_tmpfs_mounts_and_shared_memory_stay_in_memory(box: Box) -> None:
    need_disk(box)
    for directory in "/dev/shm", "/private":
        script = f"head -c 64M /dev/zero 2>/dev/null >{directory}/a; wc -c <{directory}/a"
        result = box.run("--memory", "32M", "--tmpfs", "/private", "sh", "-c", script).complains(0, "--memory")
        check(23 * MIB < int(result.stdout) <= 24 * MIB, result)


def test_removed_files_are_freed_and_a_kill_leaves_nothing(box: Box) -> None:
    need_disk(box)
    script = """head -c 20M /dev/zero >/tmp/x; head -c 40M /dev/zero | split -b 64K - /tmp/x; echo; read -r go
        rm /tmp/x*; echo; read -r go"""
    guest = box.start("--memory", "32M", "sh", "-c", script)

    def taken() -> int:
        return sum(file.st_blocks * 512 for file in unnamed_files(guest.pid, Path("/var/tmp")))

    guest.read_line()
    check(taken() > 50 * MIB, "the files are not on the disk")
    check(not any(file.st_nlink for file in unnamed_files(guest.pid, Path("/var/tmp"))), "a file has a name")
    assert guest.popen.stdin
    guest.popen.stdin.write(b"\n")
    guest.read_line()
    wait_until(lambda: taken() < 2 * MIB, "the host has its space back")
    everyone = list(descendants(guest.pid))
    os.kill(guest.pid, signal.SIGKILL)
    wait_until(lambda: all(state_of(pid) in "XZ" for pid in everyone), "every holder of a file is gone")


def test_a_disk_directory_that_will_not_do_is_refused(box: Box) -> None:
    box.run("--disk-dir", "missing", "true").complains(125, "--disk-dir", "missing", "No such")
    box.run("--disk-dir", "/dev/shm", "true").complains(125, "--disk-dir", "in memory")


def test_files_keep_their_bytes_however_they_move(box: Box) -> None:
    need_disk(box)
    program = Path(__file__).with_name("churn_files.py")
    script = 'ulimit -n 256; exec "$@"'
    guest = f"head -c 26M /dev/zero >/dev/shm/pressure; python3 {program} 500"
    for directory in "/tmp", "/dev/shm":
        box.native("sh", "-c", script, "sh", box.sentry_run, "--memory", "128M" if directory == "/tmp" else "1G",
                   "--ro", program, "-w", directory, "sh", "-ec", guest).expect()


def test_a_temporary_directory_in_memory_is_passed_over(box: Box) -> None:
    need_disk(box)
    check(re.search(r"disk: +yes, in /var/tmp", box.run("--doctor", env={"TMPDIR": "/dev/shm"}).stdout), "no such line")
