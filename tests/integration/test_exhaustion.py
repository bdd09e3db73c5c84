"""A guest that makes objects without end, or nests them, gets an errno from a sentry that stays small."""
import re
from pathlib import Path

from tests.box import Box, Word, check, check_equal, descendants, heavy, wait_until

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
        peak = run_in_sandbox(box, program, name, "--memory", f"{MEMORY_MIB}M", "--pids", "100")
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
