"""The tools that read /proc see the sandbox, and the trace says what happened in it."""
import os
import re

from tests.box import Box, check, in_every_jail


@in_every_jail
def test_ps_lists_the_sandbox_with_its_sizes(box: Box) -> None:
    box.need("ps")
    result = box.run("sh", "-c", "ps -e -o ppid=,rss=,comm=; true").expect()
    rows = [line.split() for line in result.stdout.splitlines()]
    check([row[2] for row in rows] == ["init", "sh", "ps"] and int(rows[2][1]) > 100, result)


def test_top_and_free_run(box: Box) -> None:
    box.need("top", "free")
    result = box.run("top", "-b", "-n", "1").expect()
    check(re.search(r"Tasks: +2 total", result.stdout), result)
    total, used = map(int, box.run("free").expect().stdout.splitlines()[1].split()[1:3])
    check(0 < used < total, f"free says that {used} of {total} are used")


def test_ipcs_lists_what_ipcmk_made(box: Box) -> None:
    box.need("ipcmk", "ipcs")
    result = box.run("sh", "-c", "ipcmk -M 12345 -p 640 && ipcs -m").expect()
    check(re.search(r" 640 +12345 +0", result.stdout), result)


def test_unshare_makes_a_sandbox_within(box: Box) -> None:
    box.need("unshare")
    script = "echo inner >/proc/sys/kernel/hostname; echo $$ $(id -u) $(uname -n) /proc/[0-9]*"
    box.run("unshare", "-r", "-u", "-p", "-f", "--mount-proc", "sh", "-c", script).expect("1 0 inner /proc/1\n")


def test_the_trace_follows_children_and_signals(box: Box) -> None:
    result = box.run("--trace", "sh", "-c", "/bin/false; kill $$").expect(status=143, stderr=None)
    for line in (r'execve\("/bin/false", \["/bin/false"\], 0x', r"\+\+\+ exited with 1 \+\+\+", r"kill\(\d+, SIGTERM\)",
                 r"--- SIGTERM ", r"\+\+\+ killed by SIGTERM \+\+\+"):
        check(re.search(line, result.stderr), f"no {line} from {result}")


def test_the_trace_escapes_guest_text(box: Box) -> None:
    result = box.run("--trace", "test", "-e", '\033[2J\n"1').expect(status=1, stderr=None)
    check(r'"\33[2J\n\"1"' in result.stderr and "\033" not in result.stderr, result)


def test_the_callers_soft_limits_carry_over(box: Box) -> None:
    script = 'ulimit -S -n 300; ulimit -S -s 4096; exec "$0" sh -c "ulimit -n; ulimit -s"'
    box.native("sh", "-c", script, box.sentry_run).expect("300\n4096\n")


def test_cpus_keep_the_hosts_numbers(box: Box) -> None:
    box.need("taskset")
    last = max(os.sched_getaffinity(0))
    script = "nproc; getconf _NPROCESSORS_CONF; cat /sys/devices/system/cpu/online"
    box.native("taskset", "-c", str(last), box.sentry_run, "sh", "-c", script).expect(f"1\n{last + 1}\n{last}\n")
