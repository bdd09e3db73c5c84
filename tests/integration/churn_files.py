"""Threads change files at random, each against a model, while the sandbox is too small to keep them in memory."""
import ctypes
import mmap
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

THREADS, FILES, STEPS = 3, 60, int(sys.argv[1])
SIZES = [0, 100, 4096, 50_000, 200_000, 300_000]
PUNCH_HOLE = 3
libc = ctypes.CDLL(None)


def put(model: bytearray, at: int, data: bytes) -> None:
    model.extend(bytes(max(at - len(model), 0)))
    model[at:at + len(data)] = data


def change(fd: int, model: bytearray, choose: random.Random) -> None:
    at = choose.choice([len(model) % 400_000, choose.randint(0, choose.choice(SIZES))])
    data = bytes([choose.randint(1, 255)]) * choose.randint(1, choose.choice(SIZES[1:]))
    action = choose.randrange(8)
    if action < 3:
        assert os.pwrite(fd, data, at) == len(data)
        put(model, at, data)
    elif action == 3:
        os.ftruncate(fd, at)
        put(model, at, b"")
        del model[at:]
    elif action == 4:
        assert not libc.fallocate(fd, PUNCH_HOLE, ctypes.c_long(at), ctypes.c_long(len(data)))
        model[at:at + len(data)] = bytes(len(model[at:at + len(data)]))
    elif action == 5:
        os.posix_fallocate(fd, at, len(data))
        put(model, at + len(data), b"")
    elif action == 6 and model:
        with mmap.mmap(fd, 0) as mapped:
            mapped[at % len(model)] = model[at % len(model)] = data[0]


def compare(path: str, model: bytearray, choose: random.Random) -> None:
    with open(path, "rb", buffering=0) as file:
        if model and choose.random() < 0.3:
            with mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as mapped:
                assert mapped[:] == model, path
        assert file.read() == model, path
        hole = file.seek(0, os.SEEK_HOLE) if model else 0
        assert not any(model[hole:hole + 1]), path


def churn(seed: int) -> None:
    choose = random.Random(seed)
    models = {f"{seed}-{index}": bytearray() for index in range(FILES)}
    for _ in range(STEPS):
        path = choose.choice(list(models))
        with open(os.open(path, os.O_CREAT | os.O_RDWR), "rb") as file:
            change(file.fileno(), models[path], choose)
        compare(path, models[path], choose)
        other = choose.choice(list(models))
        if os.path.exists(other):
            compare(other, models[other], choose)
        try:  # another thread's file, which may be moving
            with open(f"{(seed + 1) % THREADS}-{choose.randrange(FILES)}", "rb") as file:
                file.read()
        except FileNotFoundError:
            pass


with ThreadPoolExecutor(THREADS) as pool:
    list(pool.map(churn, range(THREADS)))
