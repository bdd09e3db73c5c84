"""random_files.py SEED [STEPS]: makes seeded random changes in the working directory, and prints their results."""
import ctypes
import errno
import os
import random
import stat
import sys
from collections.abc import Callable

STEPS = int(sys.argv[2]) if sys.argv[2:] else 3000
RENAME_FLAGS = 0, 0, 1, 2
AT_FDCWD = -100

rng = random.Random(int(sys.argv[1]))
libc = ctypes.CDLL(None, use_errno=True)
held: list[int] = []


def name() -> str:
    parts = [rng.choice("aabbcd") for _ in range(rng.choice((1, 1, 2, 2, 3)))]
    return "/".join(parts) + rng.choice(["", "", "", "", "", "", "", "/", "/."])


def describe(status: os.stat_result) -> object:
    """File systems differ in the sizes and link counts of directories."""
    return "directory" if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_size, status.st_nlink)


def rename(old: str, new: str) -> None:
    old, new = old.rstrip("/"), new.rstrip("/")  # versions of Linux judge a trailing slash at different points
    if libc.renameat2(AT_FDCWD, old.encode(), AT_FDCWD, new.encode(), rng.choice(RENAME_FLAGS)):
        raise OSError(ctypes.get_errno(), "")


def hold(path: str, _: str) -> None:
    flags = os.O_RDWR | rng.choice((0, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW))
    held.append(os.open(path, flags, 0o600))
    if len(held) > 8:
        os.close(held.pop(0))


OPERATIONS: dict[str, Callable[[str, str], object]] = {
    "hold": hold,
    "rename": rename,
    "link": lambda old, new: os.link(old, new, follow_symlinks=False),
    "symlink": lambda target, path: os.symlink(target, path) if rng.random() < 0.2 else None,
    "mkdir": lambda path, _: os.mkdir(path),
    "rmdir": lambda path, _: os.rmdir(path),
    "unlink": lambda path, _: os.unlink(path),
    "chmod": lambda path, _: os.chmod(path, rng.choice((0o700, 0o755))),
    "truncate": lambda path, _: os.truncate(path, rng.randrange(9000)),
    "list": lambda path, _: sorted(os.listdir(path)),
    "stat": lambda path, _: describe(os.lstat(path)),
    "write": lambda text, _: held and os.pwrite(rng.choice(held), text.encode(), rng.choice((0, 5, 9000))),
    "read": lambda *_: [(describe(os.fstat(fd)), os.pread(fd, 1 << 16, 0).replace(b"\0", b"")) for fd in held],
}

os.umask(0o022)
for step in range(STEPS):
    operation, first, second = rng.choice(list(OPERATIONS)), name(), name()
    try:
        result = OPERATIONS[operation](first, second)
    except OSError as error:
        result = errno.errorcode[error.errno or 0]
    print(step, operation, first, second, result)
