"""Runtimes and debuggers that lean hard on the kernel."""
import os
import re
import shutil
from pathlib import Path

from tests.box import Box, Skip, Word, check, heavy

THREADS_C = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long total;
static void *add(void *unused)
{
    for (int i = 0; i < 10000; i++) { pthread_mutex_lock(&lock); total++; pthread_mutex_unlock(&lock); }
    return NULL;
}
int main(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, add, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    printf("%ld %d\n", total, system("exit 3") >> 8);
}
"""

JAVA = """
import java.util.stream.LongStream;
public class Main {
    public static void main(String[] arguments) throws Exception {
        Thread other = new Thread(() -> System.out.println(LongStream.range(0, 1000000).parallel().sum()));
        other.start();
        other.join();
        try { ((Object) null).hashCode(); } catch (NullPointerException e) { System.out.println("null"); }
        System.gc();
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
"""

GO = """
package main
import ("fmt"; "os/exec"; "runtime")
func main() {
    results := make(chan int)
    go func() { for {} }() // only a signal can preempt it for the collector
    for i := 0; i < 100; i++ { go func(n int) { results <- n * n }(i) }
    total := 0
    for i := 0; i < 100; i++ { total += <-results }
    runtime.GC()
    output, _ := exec.Command("echo", "child").Output()
    fmt.Print(total, " ", string(output))
}
"""

RUST = """
fn main() {
    let threads: Vec<_> = (0..4u64).map(|n| std::thread::spawn(move || n * n)).collect();
    let total: u64 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    println!("{} {}", total, std::process::Command::new("true").status().unwrap());
}
"""

# A module with one page of memory that exports load(address). V8 catches a bad one with a fault handler.
WASM = """
const bytes = Buffer.from("0061736d0100000001060160017f017f030201000503010001070801046c6f616400000a09010700" +
                          "20002802000b", "hex");
const {load} = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
console.log(load(0));
try { load(1 << 20); } catch (error) { console.log(error.message); }
"""


def test_musl(box: Box) -> None:
    box.need("musl-gcc")
    box.write("threads.c", THREADS_C)
    box.same_as_native("sh", "-ec", "musl-gcc -o a threads.c; ./a; musl-gcc -static -o b threads.c; ./b")


def test_address_sanitizer(box: Box) -> None:
    box.write("threads.c", THREADS_C)
    box.write("freed.c", "#include <stdlib.h>\nint main(void) { char *p = malloc(1); free(p); return *p; }\n")
    box.write("leak.c", "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 9; i++) malloc(99); }\n")
    for name in ("threads", "freed", "leak"):
        box.native("gcc", "-w", "-fsanitize=address", "-pthread", "-o", name, f"{name}.c").expect()
    box.run("./threads").expect("40000 3\n")
    for name, report in (("freed", "heap-use-after-free"), ("leak", "detected memory leaks")):
        result = box.run(f"./{name}").expect(status=1, stderr=None)
        check(report in result.stderr, result)


def test_wasm_under_node(box: Box) -> None:
    box.need("node")
    box.run("node", "-e", WASM).expect("0\nmemory access out of bounds\n")


def test_strace(box: Box) -> None:
    box.need("strace")
    result = box.run("strace", "-f", "sh", "-c", "cat /missing; exit 3").expect(status=3, stderr=None)
    for line in (r'\[pid +\d+\] openat\(AT_FDCWD, "/missing", O_RDONLY\) = -1 ENOENT', r"--- SIGCHLD",
                 r"\+\+\+ exited with 3 \+\+\+"):
        check(re.search(line, result.stderr), f"no {line} from {result}")


def test_gdb_breakpoint(box: Box) -> None:
    box.need("gdb")
    box.write("twice.c", "int twice(int n) { return 2 * n; }\nint main(void) { return twice(21); }\n")
    box.native("cc", "-g", "-o", "twice", "twice.c").expect()
    steps = ["break twice", "run", "backtrace", "set variable n = 4", "finish", "continue"]
    result = box.run("gdb", "-batch", "-nx", *(f"-ex={step}" for step in steps), "./twice").expect()
    for text in ("Breakpoint 1, twice (n=21)", "in main ()", "Value returned is $1 = 8", "exited with code 010"):
        check(text in result.stdout, f"no {text} from {result}")


@heavy
def test_jvm(box: Box) -> None:
    box.need("javac")
    box.write("Main.java", JAVA)
    box.same_as_native("sh", "-ec", "javac Main.java; java Main", timeout=300)


@heavy
def test_go(box: Box) -> None:
    box.need("go")
    box.write("main.go", GO)
    box.same_as_native("sh", "-ec", "go build main.go; ./main", timeout=600)


@heavy
def test_rust(box: Box) -> None:
    rustc = shutil.which("rustc")
    if not rustc:
        raise Skip("needs rustc")
    sysroot = box.native(rustc, "--print", "sysroot", env=dict(os.environ)).expect().stdout.strip()
    box.write("main.rs", RUST)
    box.same_as_native("sh", "-ec", f"{sysroot}/bin/rustc main.rs; ./main", grants=["--ro", sysroot], timeout=300)


def make_debian_root(box: Box) -> Path:
    """From the host's own package sources."""
    box.need("mmdebstrap")
    release = dict(re.findall(r"(\w+)=(.*)", Path("/etc/os-release").read_text()))["VERSION_CODENAME"]
    sources: list[Word] = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("*.sources")]
    archive, root = box.top / "root.tar", box.top / "root"
    made = box.native("mmdebstrap", "--variant=essential", release, archive, *sources[:1], timeout=900)
    if made.status:
        raise Skip(f"mmdebstrap cannot make a root here: {made.stderr[-300:]}")
    root.mkdir()
    box.native("tar", "-xf", archive, "-C", root, "--exclude=./dev/*").expect()
    return root


@heavy
def test_dpkg_in_a_rootfs(box: Box) -> None:
    root = make_debian_root(box)
    box.write("greet/DEBIAN/control", "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n")
    box.write("greet/DEBIAN/postinst", "#!/bin/sh\nchown daemon: /usr/bin/greet\n", 0o755)
    box.write("greet/usr/bin/greet", "#!/bin/sh\necho greetings\n", 0o755)
    box.native("dpkg-deb", "--root-owner-group", "--build", "greet").expect()
    box.run("--rootfs", root, "-u", "0", "sh", "-ec", "dpkg -i greet.deb >/dev/null; "
            "greet; stat -c %U /usr/bin/greet; dpkg -S bin/greet; dpkg -P greet >/dev/null"
            ).expect("greetings\ndaemon\ngreet: /usr/bin/greet\n")
    check("Package: greet" not in (root / "var/lib/dpkg/status").read_text(), "the root was changed")
