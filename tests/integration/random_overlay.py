"""Run as root with a seed: makes layers in the working directory, mounts an overlay of them, and prints the result of
each of many random calls on it. Linux and the sandbox must print the same."""
import ctypes
import errno
import os
import random
import stat
import sys
from collections.abc import Callable

libc = ctypes.CDLL(None, use_errno=True)
choose = random.Random(int(sys.argv[1]))


def checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "")


def name() -> str:
    return "/".join(choose.choices("abc", k=choose.choice([1, 1, 2, 2, 3])))


def write(path: str, mode: str) -> None:
    with open(path, mode) as file:
        file.write(str(choose.random())[:5])


def describe(path: str) -> object:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        content: object = {entry: describe(f"{path}/{entry}") for entry in sorted(os.listdir(path))}
    elif stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    else:
        with open(path) as file:
            content = file.read(), status.st_size, status.st_nlink
    tags = [(key, os.getxattr(path, key)) for key in os.listxattr(path) if key.startswith("user.")]
    return oct(status.st_mode), status.st_uid, tags, content


MAKERS: list[Callable[[str, str], object]] = [
    lambda a, b: os.mkdir(a), lambda a, b: os.mkdir(a), lambda a, b: write(a, "w"), lambda a, b: write(a, "a"),
    lambda a, b: os.chmod(a, choose.choice([0o755, 0o700])), lambda a, b: os.lchown(a, choose.randrange(3), 0),
    lambda a, b: os.setxattr(a, "user.tag", b.encode())]
CALLS = MAKERS + [
    lambda a, b: os.unlink(a), lambda a, b: os.unlink(a), lambda a, b: os.rmdir(a), lambda a, b: os.rmdir(a),
    lambda a, b: os.rename(a, b), lambda a, b: os.rename(a, b), lambda a, b: os.link(a, b, follow_symlinks=False),
    lambda a, b: checked(libc.renameat2(-100, a.encode(), -100, b.encode(), 2)), lambda a, b: os.truncate(a, 2),
    lambda a, b: os.symlink("nowhere/x", a), lambda a, b: os.removexattr(a, "user.tag"), lambda a, b: describe(a)]


def play(directory: str, calls: list[Callable[[str, str], object]], count: int) -> None:
    os.chdir(directory)
    for _ in range(count):
        index, a, b = choose.randrange(len(calls)), name(), name()
        try:
            result = calls[index](a, b)
        except OSError as error:
            result = errno.errorcode[error.errno]
        print(index, a, b, result)
    print(describe("."))
    os.chdir("..")


for made in "low", "mid", "upper", "work", "merged":
    os.mkdir(made)
play("low", MAKERS, 60)
play("mid", MAKERS, 25)
for _ in range(3):
    checked(libc.mount(b"none", b"merged", b"overlay", 0, b"lowerdir=mid:low,upperdir=upper,workdir=work,userxattr"))
    play("merged", CALLS, 100)
    checked(libc.umount(b"merged"))
print(describe("low"), describe("mid"))
