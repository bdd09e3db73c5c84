"""Takes the same random steps in a tree that nobody has touched and in a new copy of it, and compares the two.

The copy is made from a third tree like the first, so that each step may be the first use of its file."""
import ctypes
import errno
import mmap
import os
import random
import stat
import subprocess
import sys
from collections.abc import Callable

PUNCH_HOLE, RENAME_EXCHANGE, AT_FDCWD = 3, 2, -100
libc = ctypes.CDLL(None, use_errno=True)


def call(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "")


def opened(path: str, flags: int, action: Callable[[int], object]) -> object:
    fd = os.open(path, flags)
    try:
        return action(fd), os.fstat(fd).st_size if stat.S_ISREG(os.fstat(fd).st_mode) else 0
    finally:
        os.close(fd)


def set_times(path: str, seconds: int) -> float:
    os.utime(path, (seconds, seconds), follow_symlinks=False)
    return os.lstat(path).st_mtime


def store(fd: int) -> None:
    with mmap.mmap(fd, 0) as mapped:
        mapped[-1] = 1


def write_under_mapping(fd: int, path: str) -> bytes:
    with mmap.mmap(fd, 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapped:
        opened(path, os.O_WRONLY, lambda writer: os.write(writer, b"w"))
        return mapped[:2] + os.pread(fd, 2, 0)


def remove_while_open(fd: int, path: str) -> object:
    os.unlink(path)
    return os.pwrite(fd, b"gone", 3), os.pread(fd, 20, 0), os.fstat(fd).st_nlink


STEPS: dict[str, Callable[[str, str, int], object]] = {
    "touch": lambda a, b, n: os.utime(a),
    "utime": lambda a, b, n: set_times(a, n),
    "chmod": lambda a, b, n: os.chmod(a, 0o700 | n % 64),
    "xattr": lambda a, b, n: os.setxattr(a, "user.a", b"%d" % n),
    "no xattr": lambda a, b, n: os.removexattr(a, "user.a"),
    "truncate": lambda a, b, n: os.truncate(a, n),
    "link": lambda a, b, n: os.link(a, b, follow_symlinks=False),
    "rename": lambda a, b, n: os.rename(a, b),
    "exchange": lambda a, b, n: call(libc.renameat2(AT_FDCWD, a.encode(), AT_FDCWD, b.encode(), RENAME_EXCHANGE)),
    "unlink": lambda a, b, n: os.unlink(a),
    "rmdir": lambda a, b, n: os.rmdir(a),
    "mkdir": lambda a, b, n: os.mkdir(a),
    "create": lambda a, b, n: opened(a, os.O_WRONLY | os.O_CREAT, lambda fd: 0),
    "empty": lambda a, b, n: opened(a, os.O_WRONLY | os.O_TRUNC, lambda fd: 0),
    "append": lambda a, b, n: opened(a, os.O_WRONLY | os.O_APPEND, lambda fd: os.write(fd, b"more")),
    "write": lambda a, b, n: opened(a, os.O_RDWR, lambda fd: os.pwrite(fd, b"new", n)),
    "allocate": lambda a, b, n: opened(a, os.O_RDWR, lambda fd: os.posix_fallocate(fd, n, 1)),
    "punch": lambda a, b, n: opened(
        a, os.O_RDWR, lambda fd: call(libc.fallocate(fd, PUNCH_HOLE, ctypes.c_long(1), ctypes.c_long(n)))),
    "store": lambda a, b, n: opened(a, os.O_RDWR, store),
    "map": lambda a, b, n: opened(a, os.O_RDONLY, lambda fd: mmap.mmap(fd, 0, mmap.MAP_PRIVATE)[-9:]),
    "watch": lambda a, b, n: opened(a, os.O_RDONLY, lambda fd: write_under_mapping(fd, a)),
    "orphan": lambda a, b, n: opened(a, os.O_RDWR, lambda fd: remove_while_open(fd, a)),
    "send": lambda a, b, n: opened(
        a, os.O_RDONLY, lambda source: opened(b, os.O_WRONLY, lambda fd: a != b and os.sendfile(fd, source, 0, 99))),
}


def outcome(action: Callable[..., object], *arguments: object) -> object:
    try:
        return action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    except ValueError:  # an empty file cannot be mapped
        return "empty"


def describe(path: str) -> object:
    status = os.lstat(path)
    common = status.st_mode, outcome(lambda: os.getxattr(path, "user.a", follow_symlinks=False))
    if stat.S_ISDIR(status.st_mode):
        return common, sorted(os.listdir(path))
    if stat.S_ISLNK(status.st_mode):
        return common, os.readlink(path), status.st_nlink
    with open(path, "rb") as file:
        return common, status.st_size, status.st_nlink, hash(file.read())


def list_tree(top: str) -> list[str]:
    return sorted(os.path.relpath(f"{path}/{name}", top) for path, dirs, files in os.walk(top) for name in dirs + files)


def mirror(tree: str, model: str, seed: int) -> None:
    choose, copy = random.Random(seed), f"/dev/shm/{seed}"
    subprocess.check_call(["cp", "-a", model, copy])
    names = list_tree(copy)
    taken = []
    for _ in range(3 * len(names)):
        step, a, b = choose.choice(list(STEPS)), choose.choice(names), choose.choice(names)
        number = choose.choice([1, 70, 5000, 300_000])
        taken.append((step, a, b, number))
        found, wanted = ([outcome(STEPS[step], f"{top}/{a}", f"{top}/{b}", number), outcome(describe, f"{top}/{a}")]
                         for top in (tree, copy))
        assert found == wanted, (found, wanted, taken)
    trees = [[(name, describe(f"{top}/{name}")) for name in list_tree(top)] for top in (tree, copy)]
    assert trees[0] == trees[1], (trees, taken)
    subprocess.check_call(["rm", "-r", copy])


for number, tree in enumerate(sys.argv[2:]):
    mirror(tree, sys.argv[1], number)
