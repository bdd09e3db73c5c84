"""Tools that reach deep into the kernel, as a user runs them: sandboxes, debuggers and splice."""
from tests.box import Box, check, in_both_tiers, in_every_jail

CONFINE = """
import ctypes, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
EVERY_WRITE = 0x7ff2
ruleset = libc.syscall(444, struct.pack("Q", EVERY_WRITE), ctypes.c_long(8), 0)
assert libc.syscall(445, ruleset, 1, struct.pack("=Qi", EVERY_WRITE, os.open("in", os.O_PATH)), 0) == 0
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(446, ruleset, 0) == 0
os.execvp("sh", ["sh", "-c", sys.argv[1]])
"""

CRASH = "int counter; int main(void) { counter = 7; *(volatile int *)0 = counter; }\n"


def test_landlock_confines_under_each_kind_of_grant(box: Box) -> None:
    script = ("exec 2>&-; echo new > in/deep/file; mv in/deep/file in/moved; cat in/moved;"
              "for try in 'echo x > out/file' 'rm out/file' 'mv out/file in' 'touch out/new' 'mkdir /tmp/new';"
              "do sh -c \"$try\" && echo $try; done; cat out/file")
    for grants in ("", "--rw .", "--rw in --rw out/file"):
        box.write("in/deep/file", "old\n")
        box.write("out/file", "kept\n")
        box.run("-q", *grants.split(), "--", "python3", "-c", CONFINE, script).expect("new\nkept\n")


@in_both_tiers
def test_bubblewrap_confines(box: Box) -> None:
    box.need("bwrap")
    script = "touch file 2>/dev/null || echo refused; echo $$; grep -c : /proc/net/dev"
    box.run("--", "bwrap", "--unshare-all", "--unshare-cgroup", "--ro-bind", "/", "/", "--dev", "/dev", "--proc",
            "/proc", "sh", "-c", script).expect("refused\n2\n1\n")


def test_gdb_reads_a_core_file_and_watches_a_variable(box: Box) -> None:
    box.need("cc", "gdb")
    box.write("crash.c", CRASH)
    box.native("cc", "-g", "-o", "crash", "crash.c").expect()
    script = ("ulimit -c unlimited; ./crash; gdb -batch -ex 'print counter' crash core;"
              "gdb -batch -ex start -ex 'watch counter' -ex continue crash")
    result = box.run("-q", "--", "bash", "-c", script).expect(stderr=None)
    check("core dumped" in result.stderr, result)
    for words in ("SIGSEGV", "$1 = 7", "Hardware watchpoint", "New value = 7"):
        check(words in result.stdout, result)


@in_every_jail
def test_the_launcher_serves_figures_and_affinity(box: Box) -> None:
    program = """
import ctypes, os
block = b"x" * (32 << 20)
rss = [int(line.split()[1]) for line in open("/proc/self/smaps") if line.startswith("Rss:")]
assert max(rss) >= 32 << 10, rss
for cpu in sorted(os.sched_getaffinity(0))[:4]:
    os.sched_setaffinity(0, {cpu})
    assert ctypes.CDLL(None).sched_getcpu() == cpu
"""
    box.run("--", "python3", "-c", program).expect("")


def test_standard_input_can_be_spliced_and_duplicated(box: Box) -> None:
    program = """
import ctypes, os
reader, writer = os.pipe()
assert ctypes.CDLL(None).tee(0, writer, 5, 0) == 5 and os.read(reader, 99) == b"hello"
assert os.splice(0, os.open("/tmp/file", os.O_CREAT | os.O_WRONLY), 3) == 3 and open("/tmp/file").read() == "hel"
while os.splice(0, 1, 4):
    pass
"""
    box.run("--", "python3", "-c", program, text="hello world\n").expect("lo world\n")
