"""Each limit is hit, by root (who gets cgroups) and by an ordinary user (who is sampled)."""
import json
import re
import shlex
import signal
import time
from pathlib import Path

from tests.box import Box, as_every_user, cgroups_of, check, check_equal, descendants, heavy, state_of, wait_until

# Every hog stops by itself, so a limit that fails to hold fails the test and not the host.
HOG = "import time\nheld = []\nfor _ in range({}):\n  held.append(b'x' * (8 << 20))\ntime.sleep(2)\nprint('survived')"
SPIN = "import time\nend = time.monotonic() + {}\nwhile time.monotonic() < end: pass\nprint(time.process_time())"
MAPPED = """import mmap, os, sys, time
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 32 << 20)
mapping = mmap.mmap(file, 0)
mapping.write(bytes(32 << 20))
time.sleep(5)"""


def test_bad_values_are_refused(box: Box) -> None:
    for arguments, *words in [
        ("--memory 512", "unit"), ("--memory 1,5G", "512M"), ("--memory -1G", "512M"), ("--memory 512Mb", "512M"),
        ("--disk 0", "least"), ("--disk 1e9", "size"), ("--max-output 1.5", "size"), ("--pids 0", "from 1"),
        ("--pids 1.5", "number"), ("--cpus 0", "1.5"), ("--cpus 500m", "1.5"), ("--cpus nan", "1.5"),
        ("--cpu-time 5M", "10s"), ("--cpu-time 0", "above zero"), ("--cpu-time 1:30", "10s"),
    ]:
        box.run(*shlex.split(arguments), "true").complains(125, *arguments.split(), *words)


def test_values_are_taken_as_people_type_them(box: Box) -> None:
    for option, key, wanted, *spellings in [
        ("--memory", "memory_bytes", 1536 << 20, "1.5G", "1536m", "1536MiB", "1.5 GB"),
        ("--cpu-time", "cpu_seconds", 90, "90", "90s", "1.5m", "1m30s", "1 min 30 sec", "90 seconds", "0.025H"),
    ]:
        for spelling in spellings:
            report = json.loads(box.run(str(option), str(spelling), "--report", "/dev/stdout", "true").expect().stdout)
            check_equal(report["sandbox"]["limits"][key], wanted)


@as_every_user
def test_a_fork_bomb_and_a_full_disk_are_named_on_stderr_and_in_the_report(box: Box) -> None:
    script = "exec 2>/dev/null; head -c 2M /dev/zero >/tmp/a; f() { [ $1 = 9 ] || f $(($1 + 1)) | f $(($1 + 1)); }; f 0"
    result = box.run("--pids", "20", "--disk", "1M", "--report", "/dev/stdout", "sh", "-c", script)
    check_equal(json.loads(result.stdout)["exit"]["limits_hit"], ["pids", "disk"])
    check("--pids" in result.stderr and "--disk" in result.stderr, result)


@as_every_user
def test_the_guest_sees_its_limits(box: Box) -> None:
    script = ("nproc; grep -c ^processor /proc/cpuinfo; awk '/MemTotal/ { print $2 }' /proc/meminfo; "
              "cd /sys/fs/cgroup; cat memory.max pids.max cpu.max; df -k --output=size /tmp | tail -1 | tr -d ' '")
    box.run("--memory", "256m", "--pids", "50", "--cpus", "0.9", "--disk", "10MiB", "sh", "-c", script).expect(
        "1\n1\n262144\n268435456\n50\n90000 100000\n10240\n")


def test_the_defaults_are_as_help_states(box: Box) -> None:
    memory, pids = map(int, box.run("cat", "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/pids.max").stdout.split())
    check(0 < memory <= 4 << 30 and pids == 2048, (memory, pids))
    check_equal(re.findall(r"--(memory|pids|disk) .*default: (\w+)", box.run("--help").stdout),
                [("memory", "4G"), ("pids", "2048"), ("disk", "8G")])
    box.run("fallocate", "-l", "9G", "/tmp/big").expect(status=1, stderr=None)


@as_every_user
def test_a_memory_hog_is_killed_alone(box: Box) -> None:
    script = 'sleep 30 & python3 -c "$0"; echo $?; kill -0 $! && echo alive'
    result = box.run("--memory", "64M", "sh", "-c", script, HOG.format(40)).expect("137\nalive\n", stderr=None)
    check("memory limit of 64M" in result.stderr, result)


@heavy
def test_the_default_memory_limit_holds(box: Box) -> None:
    box.run("python3", "-c", HOG.format(580), timeout=300).complains(137, "--memory")


@as_every_user
def test_shared_memory_counts_though_it_is_not_resident(box: Box) -> None:
    script = ("import mmap, time\nm = mmap.mmap(-1, 320 << 20)\nfor _ in range(80):\n  m.write(b'x' * (4 << 20))\n"
              "  m.madvise(mmap.MADV_DONTNEED)\ntime.sleep(2)")
    box.run("--memory", "64M", "python3", "-c", script).complains(137, "--memory")


@as_every_user
def test_pages_that_fork_shares_count_once(box: Box) -> None:
    script = ("import os, time\nheld = b'x' * (40 << 20)\nfor _ in range(6):\n  if not os.fork():\n"
              "    time.sleep(0.3); os._exit(0)\nprint([os.wait()[1] for _ in range(6)])")
    box.run("--memory", "128M", "python3", "-c", script).expect("[0, 0, 0, 0, 0, 0]\n")


@as_every_user
def test_forking_ends_in_eagain(box: Box) -> None:
    script = ("import os, signal\ntry:\n  for made in range(100):\n    os.fork() or signal.pause()\n"
              "except BlockingIOError:\n  print(made)")
    box.run("--pids", "10", "python3", "-c", script).expect("9\n", stderr=None).complains(0, "10", "--pids")


@as_every_user
def test_a_full_disk_gives_enospc_until_room_is_made(box: Box) -> None:
    script = ("head -c 3M /dev/zero >$0/a; head -c 3M /dev/zero 2>&1 >$0/b | grep -c 'No space'; "
              "echo over | dd of=$0/a conv=notrunc status=none; rm $0/a $0/b; head -c 3M /dev/zero >$0/c; wc -c <$0/c")
    for grant, place in (("--cow", "."), ("--cow", "/tmp"), ("--rw", ".")):
        result = box.run("--disk", "4M", grant, ".", "sh", "-c", script, place).expect("1\n3145728\n", stderr=None)
        result.complains(0, "4M", "--disk")


def test_memory_and_writable_grants_share_the_disk(box: Box) -> None:
    script = "head -c 3M /dev/zero >/tmp/a; head -c 3M /dev/zero >b; fallocate -l 2M c || mkdir d || echo full"
    box.run("--disk", "4M", "--rw", ".", "sh", "-c", script).expect("full\n", stderr=None)
    check((box.work / "b").stat().st_size <= 1 << 20, "the grant has outgrown the limit")


def test_rewriting_a_file_takes_no_more_disk(box: Box) -> None:
    box.write("old", "x" * (3 << 20))
    script = "for i in 1 2 3; do dd if=/dev/zero of=old bs=1M count=3 conv=notrunc status=none; cat old >new; done"
    box.run("--disk", "4M", "--rw", ".", "sh", "-ec", script + "; truncate -s 1G sparse").expect()


def test_stores_through_a_mapping_cannot_overrun_the_disk(box: Box) -> None:
    for path in ("/tmp/file", "file"):
        box.run("--disk", "4M", "--rw", ".", "python3", "-c", MAPPED, path).complains(128 + signal.SIGBUS, "--disk")


@as_every_user
def test_cpu_time_counts_every_process(box: Box) -> None:
    box.run("--cpu-time", "300ms", "python3", "-c", SPIN.format(20)).complains(137, "0.3s", "--cpu-time")
    box.run("--cpu-time", "300ms", "sh", "-c", "for i in $(seq 20000); do /bin/true; done").complains(137, "--cpu-time")
    box.run("--cpu-time", "300ms", "sleep", "0.4").expect()


@as_every_user
def test_cpus_gives_a_share(box: Box) -> None:
    start = time.monotonic()
    used = float(box.run("--cpus", "0.25", "python3", "-c", SPIN.format(1)).expect().stdout)
    check(used < 0.25 * (time.monotonic() - start) + 0.08, used)


@as_every_user
def test_output_is_cut_at_its_limit(box: Box) -> None:
    result = box.run("--max-output", "1K", "sh", "-c", "printf %0600d 0 >&2; yes | head -c 10M")
    check("--max-output" in result.expect("y\n" * 212, 137, None).stderr, result)
    box.run("--max-output", "4", "echo", "abc").expect("abc\n")
    with open(box.work / "out", "wb") as out:
        box.run("--max-output", "5k", "head", "-c", "1M", "/dev/zero", stdout=out).complains(137, "5K")
    check_equal((box.work / "out").stat().st_size, 5120)


@as_every_user
def test_a_killed_launcher_leaves_no_cgroup_and_no_paused_process(box: Box) -> None:
    process = box.start("--memory", "64M", "--cpus", "0.2", "sh", "-c", "echo; timeout 20 yes >/dev/null")
    check_equal(process.read_line(), "\n")
    everyone = list(descendants(process.pid))
    process.kill()
    wait_until(lambda: all(state_of(pid) in "XZ" for pid in everyone), "every process is gone")
    check_equal(cgroups_of(process.pid), [])


def test_an_idle_sandbox_is_not_sampled(box: Box) -> None:
    process = box.start("sh", "-c", "echo; read line")
    check_equal(process.read_line(), "\n")

    def switches() -> list[str]:
        everyone = [process.pid, *descendants(process.pid)]
        threads = [path for pid in everyone for path in Path(f"/proc/{pid}").glob("task/*")]
        return [line for path in threads for line in (path / "status").read_text().splitlines() if "ctxt" in line]

    def is_still() -> bool:
        before = switches()
        time.sleep(0.5)
        return switches() == before

    wait_until(is_still, "nothing wakes")
