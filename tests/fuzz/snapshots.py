"""Fuzzes the loader of snapshots, in its jail: python3 -m tests.fuzz.snapshots [--asan] [--seconds N].

It saves a guest test at a random moment, changes some fields of the records, mends the checksums, and restores that.
The restore may fail or run, but the sentry must not crash or hang. Each finding is kept in the build directory."""
import argparse
import random
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.box import Failure, Process, Word, executables, run_process

PAGE, MASK, MAGIC_BYTES = 4096, 2**64 - 1, 16
EDGES = [0, 1, 2, 63, 64, 65, 255, 4095, 4096, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**47, 2**63 - 1, 2**63, MASK]
CRASHED = re.compile(r"internal error|please report|ERROR: AddressSanitizer|runtime error")
TRIES_PER_SEED, SEED_BYTES_MAX = 20, 512 << 10


@dataclass
class Field:
    form: bytes
    name: bytes
    value: bytes
    children: list["Field"]


def parse(data: bytes) -> list[Field]:
    fields, at = [], 0
    while at < len(data):
        form, start = data[at:at + 1], at + 2 + data[at + 1] + 4
        end = start + int.from_bytes(data[start - 4:start], "little")
        value = data[start:end]
        fields.append(Field(form, data[at + 2:start - 4], value, parse(value) if form == b"g" else []))
        at = end
    return fields


def encode(fields: list[Field]) -> bytes:
    values = [encode(field.children) if field.form == b"g" else field.value for field in fields]
    return b"".join(field.form + bytes([len(field.name)]) + field.name + struct.pack("<I", len(value)) + value
                    for field, value in zip(fields, values))


def checksum(at: int, data: bytes) -> int:
    words = struct.iter_unpack("<Q", data + bytes(-len(data) % 8))
    products = (word * ((at + 8 * place) * 0x9e3779b97f4a7c15 & MASK | 1) for place, (word,) in enumerate(words, 1))
    return int(sum(product >> 64 ^ product & MASK for product in products)) & MASK


def records_of(file: bytes) -> list[Field]:
    return parse(file[PAGE + struct.unpack_from("<2Q", file, MAGIC_BYTES)[1]:])


def with_records(file: bytes, records: list[Field]) -> bytes:
    version, data_bytes, data_sum = struct.unpack_from("<3Q", file, MAGIC_BYTES)
    state, at = encode(records), PAGE + data_bytes
    header = file[:MAGIC_BYTES] + struct.pack("<5Q", version, data_bytes, data_sum, len(state), checksum(at, state))
    return (header + struct.pack("<Q", checksum(0, header))).ljust(PAGE, b"\0") + file[PAGE:at] + state


def places(fields: list[Field]) -> Iterator[tuple[list[Field], Field]]:
    for field in fields:
        yield fields, field
        yield from places(field.children)


def mutate(records: list[Field], chance: random.Random) -> str:
    """Each name is as likely as any other, however often it occurs. Returns what it has done."""
    by_name: dict[bytes, list[tuple[list[Field], Field]]] = {}
    for record in records:
        for siblings, field in places(record.children):
            by_name.setdefault(record.name + b"." + field.name, []).append((siblings, field))
    name = chance.choice(list(by_name))
    siblings, field = chance.choice(by_name[name])
    index = next(index for index, sibling in enumerate(siblings) if sibling is field)
    number, action = int.from_bytes(field.value, "little"), chance.randrange(8)
    if action == 0 or (field.form == b"g" and action % 2):
        del siblings[index]
    elif field.form == b"g":
        siblings.insert(index, field)
    elif action == 1:
        field.value = chance.choice(by_name[name])[1].value
    elif field.form == b"b":
        at = chance.randrange(len(field.value) + 1)
        field.value = field.value[:at] + chance.randbytes(action != 2) + field.value[at + 1:]
    elif field.form == b"r":
        kind = records[min(max(number - 1, 0), len(records) - 1)].name
        alike = [place for place, record in enumerate(records, 1) if record.name == kind]
        field.value = struct.pack("<Q", chance.choice([0, chance.randrange(len(records)), *alike[:50]]))
    else:
        nearby = [number + 1, number - 1, number ^ 1 << chance.randrange(32)]
        field.value = struct.pack("<Q", chance.choice(EDGES if action % 2 else nearby) & MASK)
    return f"{name.decode()} {'removed' if field not in siblings else field.value[:16].hex()}"


def findings(sentry_run: Sequence[Word], directory: Path, chance: random.Random, tries: int) -> Iterator[str]:
    """While one is looked at, the directory holds the snapshot that has caused it."""
    file = (directory / "snapshot").read_bytes()
    for _ in range(tries):
        records = records_of(file)
        changes = [mutate(records, chance) for _ in range(chance.choice([1, 3, 9]))]
        (directory / "snapshot").write_bytes(with_records(file, records))
        command = [*sentry_run, "-q", "--timeout", "200ms", "--restore", directory]
        try:
            stderr = Process(command, stdin=subprocess.DEVNULL).finish(timeout=20).stderr
        except Failure:
            stderr = "it hangs; please report it"
        if CRASHED.search(stderr):
            yield f"{changes}: {stderr[-2000:].strip()}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    parser.add_argument("--asan", action="store_true", help="use the sentry that scripts/test --asan has built")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--family", action="append", metavar="NAME", help="save only the guest tests of this program")
    arguments = parser.parse_args()
    build, deadline, chance = arguments.build.resolve(), time.monotonic() + arguments.seconds, random.Random()
    tests = [(program, line.split()[0]) for program in executables(build, "guest")
             if not arguments.family or program.name in arguments.family
             for line in run_process([program, "--list"]).stdout.splitlines()]
    sanitised: list[Word] = [build / "asan/tests/sanitised/sentry-audited", "--jail", "landlock"]
    sentry_run: list[Word] = sanitised if arguments.asan else [build / "sentry-run"]
    sentry_run += ["--no-cwd", "-u", "0", "--ro", build / "tests"]
    found = tried = 0
    while time.monotonic() < deadline:
        with tempfile.TemporaryDirectory(prefix="sentry-test-") as top:
            saved = Path(top, "snapshot")
            run_process([*sentry_run, "--timeout", "1s", "--snapshot", top, "--snapshot-after",
                         f"{1.5 ** chance.uniform(1, 8):.3f}ms", *chance.choice(tests)])
            if not saved.exists() or saved.stat().st_size > SEED_BYTES_MAX:
                continue
            tried += TRIES_PER_SEED
            for finding in findings(sentry_run, Path(top), chance, TRIES_PER_SEED):
                found += 1
                kept = Path(tempfile.mkdtemp(prefix="snapshot-finding-", dir=build))
                (kept / "snapshot").write_bytes(saved.read_bytes())
                print(kept, finding, flush=True)
    print(f"{found} findings in {tried} restores")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
