"""The groups that show whether the speed holds with other C libraries and runtimes."""
import os
import subprocess
from collections.abc import Sequence

from tests.bench.commands import JOBS, shell, timed
from tests.bench.inputs import write_job_inputs
from tests.bench.site import Site, find, prefixed
from tests.bench.table import Case, Table
from tests.box import Skip

# Each reads every file of the tree five times, and prints how many bytes that was.
READ_IN_C = """
#include <glob.h>
#include <stdio.h>
int main(void) {
    glob_t files;
    long total = 0;
    char line[256];
    glob("tree/*/*", GLOB_NOSORT, NULL, &files);
    for (size_t i = 0; i < 5 * files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i % files.gl_pathc], "r");
        for (size_t got; (got = fread(line, 1, sizeof line, file));)
            total += got;
        fclose(file);
    }
    printf("%ld\\n", total);
}
"""
READ_IN_GO = """
package main
import ("fmt"; "os"; "path/filepath")
func main() {
    files, _ := filepath.Glob("tree/*/*")
    total := 0
    for i := 0; i < 5 * len(files); i++ {
        bytes, _ := os.ReadFile(files[i % len(files)])
        total += len(bytes)
    }
    fmt.Println(total)
}
"""
READ_IN_NODE = """
const fs = require("fs");
const files = fs.readdirSync("tree").flatMap(dir => fs.readdirSync(`tree/${dir}`).map(name => `tree/${dir}/${name}`));
let total = 0;
for (let i = 0; i < 5 * files.length; i++) total += fs.readFileSync(files[i % files.length]).length;
console.log(total);
"""


def runtimes(site: Site) -> Table:
    """10,000 small files read by programs for glibc, musl, Go and Node.js"""
    write_job_inputs(site.work)
    for name, text in ("read.c", READ_IN_C), ("read.go", READ_IN_GO), ("read.js", READ_IN_NODE):
        (site.work / name).write_text(text)
    cases: list[Case] = []

    def add(name: str, tool: str, build: Sequence[str]) -> None:
        try:
            if build:
                subprocess.check_call([find(tool), *build], cwd=site.work)
            cases.append(timed(site, name, 5, [f"./read-{name}"] if build else [find(tool), "read.js"]))
        except Skip as reason:
            print(f"{name} is left out: {reason}")

    add("glibc", "cc", ["-O2", "-o", "read-glibc", "read.c"])
    add("musl", "musl-gcc", ["-O2", "-o", "read-musl", "read.c"])
    add("Go", "go", ["build", "-o", "read-Go", "read.go"])
    add("Node.js", "node", [])
    return Table(site.runners("native", "sentry", "gVisor"), cases)


def rootfs(site: Site) -> Table:
    """two jobs in the root tree that BENCH_ROOTFS names, such as one with glibc 2.41, over bubblewrap's"""
    tree = os.environ.get("BENCH_ROOTFS")
    if not tree:
        raise Skip("set BENCH_ROOTFS to a Debian root tree")
    write_job_inputs(site.work)
    bwrap = prefixed("bwrap", find("bwrap"), "--unshare-all", "--ro-bind", tree, "/", "--proc", "/proc",
                     "--dev", "/dev", "--bind", str(site.work), "/mnt", "--chdir", "/mnt")
    return Table([bwrap, site.sentry("--rootfs", tree)],
                 [timed(site, name, 5, shell(JOBS[name])) for name in ("shell, 300 commands", "grep -r")])
