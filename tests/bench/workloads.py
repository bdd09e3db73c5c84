"""What scripts/bench times. Each workload starts in a directory of inputs, and writes only to out/."""
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.box import ROOT
from tests.lab import PEER4

MODULES = "argparse, asyncio, decimal, email.mime.text, http.server, json, logging, sqlite3, unittest, xml.dom.minidom"
C_FILES, TREE_FILES = 24, 2000


@dataclass
class Workload:
    group: str
    name: str
    command: list[str]
    runs: int = 5
    times_itself: bool = False  # it prints nanoseconds, and not a result to compare


def job(name: str, script: str) -> Workload:
    return Workload("jobs", name, ["sh", "-ec", script])


def iperf(name: str, options: str) -> Workload:
    """It prints the nanoseconds that a gigabyte takes."""
    script = f"iperf3 -c {PEER4} -t 2 -f m {options} | awk '/receiver/ {{ print 8e12 / $7 }}'"
    return Workload("wire", name, ["sh", "-ec", script], runs=3, times_itself=True)


def write_inputs(folder: Path) -> None:
    (folder / "c").mkdir()
    for number in range(C_FILES):
        (folder / f"c/part{number}.c").write_text(
            f'#include <stdio.h>\n#include <stdlib.h>\nint part{number}(void) {{ return puts("{number}"); }}\n')
    (folder / "c/main.c").write_text("int part7(void);\nint main(void) { part7(); }\n")
    (folder / "c/Makefile").write_text("VPATH = ../c\nmain: $(patsubst ../c/%.c,%.o,$(wildcard ../c/*.c))\n")
    (folder / "c/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.10)\nproject(bench C)\ninclude(CheckIncludeFile)\n"
        "check_include_file(unistd.h HAVE_UNISTD)\nfind_package(Threads)\nadd_executable(main main.c part7.c)\n")
    for number in range(TREE_FILES):
        path = folder / f"tree/dir{number % 50}/file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"line {line} of file {number}\n" for line in range(100)))
    shutil.copytree(ROOT, folder / "sentry", ignore=shutil.ignore_patterns("build*", ".*"))
    subprocess.check_call(["cc", "-O2", "-pthread", "-o", folder / "operations", ROOT / "tests/bench/operations.c"])


def prepare(folder: Path) -> list[Workload]:
    write_inputs(folder)
    operations = subprocess.check_output([folder / "operations"], text=True).splitlines()
    return [
        Workload("start", "/bin/true", ["/bin/true"], runs=100),
        Workload("start", "python3 -c pass", ["python3", "-c", "pass"], runs=40),
        job("Python imports", f"python3 -c 'import sys, {MODULES}; print(len(sys.modules))'"),
        job("cmake configure", "cmake -S c -B out >/dev/null; ls out"),
        job("make -j2", "make -s -j2 -C out -f ../c/Makefile; out/main"),
        job("shell, 300 commands", "for i in $(seq 100); do basename /a/$i; echo $i | tr 0 x; expr $i + 1; done"),
        job("git add and commit", "export GIT_DIR=$PWD/out GIT_WORK_TREE=$PWD/tree; git init -q; git add -A; "
            "git -c user.name=a -c user.email=a@b commit -qm all; git write-tree"),
        job("grep -r", "grep -r 'line 42 of' tree | wc -l"),
        job("numeric loop", "python3 -c 'print(sum(n * n % 7 for n in range(5000000)))'"),
        *(Workload("operations", name, ["./operations", name], runs=3, times_itself=True) for name in operations),
        iperf("iperf3, 1 GB out", ""),
        iperf("iperf3, 1 GB in", "--reverse"),
        Workload("oci", "run of /bin/true", [], runs=40),
        Workload("build", "this project", ["sh", "-ec", "meson setup out sentry >/dev/null; ninja -j2 -C out | wc -l"],
                 runs=1),
    ]
