"""sentry-run --snapshot and --restore: what a snapshot promises. tests/run.py --snapshots covers the kinds of state."""
import gzip
import os
import random
import shutil
import signal
import socket
import stat
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.box import ROOT, Box, Result, Setting, Skip, Word, check, check_equal, heavy, in_every_jail, wait_until
from tests.fuzz import snapshots as fuzz
from tests.images import file as layer_file, local_image, tool_of
from tests.integration.test_terminal import CTRL_C, Terminal
from tests.interrupted import run_interrupted

OWN_ERROR = 125
HOLD_WHAT_CANNOT_BE_SAVED = "exec 4</dev/null 3</proc/self/fdinfo/4; exec 4<&-"


def python(before: str, after: str) -> list[str]:
    """A command that is saved between its two parts."""
    return ["python3", "-c", f"{textwrap.dedent(before)}\nline = input()\n{textwrap.dedent(after)}"]


def save(box: Box, *arguments: Word, name: str = "saved", **options: Any) -> Path:
    box.run("--snapshot", box.top / name, *arguments, **options).expect()
    return box.top / name


def save_python(box: Box, before: str, after: str, *grants: Word) -> Path:
    box.need("python3")
    return save(box, *grants, "--", *python(before, after))


@in_every_jail
def test_a_shell_goes_on_with_its_files_and_children(box: Box) -> None:
    script = "echo kept >/tmp/a; echo copied >b; mkfifo /tmp/f; cat /tmp/f & read x; echo $x >/tmp/f; wait"
    saved = save(box, "-q", "sh", "-c", script + "; cat /tmp/a b; exit 7")
    for word in "first", "second":
        box.run("-q", "--restore", saved, text=f"{word}\n").expect(f"{word}\nkept\ncopied\n", status=7)
    check_equal(os.listdir(box.work), [])


def test_a_snapshot_opens_on_the_other_platform(box: Box) -> None:
    for platform, other in ("seccomp", "ptrace"), ("ptrace", "seccomp"):
        saved = save(box, "--platform", platform, "sh", "-c", "read x; date +%Y >/dev/null; echo $x")
        box.run("--platform", other, "--restore", saved, text="a\n").expect("a\n")


def test_copies_run_at_once_and_share_nothing(box: Box) -> None:
    saved = save_python(box, """
        import mmap
        shared, private, file = mmap.mmap(-1, 4096), bytearray(b'-'), open('/tmp/f', 'w+b', buffering=0)
        shared[:1] = b'-'
        file.write(b'-')
        """, """
        shared[:1] = private[:] = line.encode()
        file.seek(0), file.write(line.encode()), print(flush=True), input(), file.seek(0)
        print((shared[:1] + private + file.read()).decode())
        """)
    before = (saved / "snapshot").read_bytes()
    copies = {letter: box.start("--restore", saved) for letter in "abc"}
    for letter, copy in copies.items():
        assert copy.popen.stdin
        copy.popen.stdin.write(f"{letter}\n".encode())
        copy.read_line()
    for letter, copy in copies.items():
        copy.finish("\n").expect(letter * 3 + "\n")
    check((saved / "snapshot").read_bytes() == before, "a copy has changed the snapshot")


def test_each_copy_has_its_own_randomness(box: Box) -> None:
    saved = save_python(box, """
        import mmap, os
        MADV_WIPEONFORK = 18
        wiped, device = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE), open('/dev/urandom', 'rb', buffering=0)
        wiped.madvise(MADV_WIPEONFORK)
        wiped[:4] = os.urandom(2) + device.read(2)
        """, """
        assert wiped[:4] == bytes(4)
        print(os.urandom(8).hex(), device.read(8).hex(), open('/proc/sys/kernel/random/uuid').read())
        """)
    words = [word for _ in range(2) for word in box.run("--restore", saved, text="\n").expect().stdout.split()]
    check_equal(len(set(words)), 6)


def test_monotonic_clocks_go_on_where_the_hosts_are_behind(box: Box) -> None:
    box.need("python3", "unshare")
    ahead = ["unshare", *(["-Ur"] if os.geteuid() else []), "--time", "--monotonic", "900000", "--boottime", "900000"]
    if box.native(*ahead, "true").status:
        raise Skip("needs time namespaces")
    command = python("""
        import time
        clocks = [time.CLOCK_MONOTONIC, time.CLOCK_MONOTONIC_RAW, time.CLOCK_BOOTTIME]
        before = [time.clock_gettime(clock) for clock in clocks]
        """, """
        time.sleep(0.05)
        print(*(0.04 < time.clock_gettime(clock) - then < 60 for clock, then in zip(clocks, before)))
        """)
    box.native(*ahead, box.sentry_run, "--snapshot", box.top / "saved", *command).expect()
    box.run("--restore", box.top / "saved", text="\n").expect("True True True\n")
    save(box, "--restore", box.top / "saved", "--snapshot-after", "1ms", name="again", text="\n")
    for host in ["env"], ahead:
        box.native(*host, box.sentry_run, "--restore", box.top / "again", text="\n").expect("True True True\n")


def test_a_restore_lists_the_grants_that_it_lacks(box: Box) -> None:
    data, out = box.write("../data/in", "text\n").parent, box.write("../out/log").parent
    grants: list[Word] = ["--ro", data, "--rw", out]
    saved = save(box, *grants, "sh", "-c", f"exec 3<{data}/in 4>{out}/log; read x; cat <&3 >&4")
    box.run("--restore", saved).complains(OWN_ERROR, f"--ro {data}", f"--rw {out}")
    box.run("--ro", data, "--ro", out, "--restore", saved).complains(OWN_ERROR, f"--rw {out}")
    box.run(*grants, "--hide", data / "in", "--restore", saved).complains(OWN_ERROR, data / "in")
    check_equal((out / "log").read_text(), "")
    box.run(*grants, "--restore", saved).expect("")
    check_equal((out / "log").read_text(), "text\n")


def test_the_network_is_the_restorers_own(box: Box) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        allow = ["--allow-net", f"host.sentry.internal:{port}"]
        saved = save_python(box, f"""
            import socket
            outside = socket.create_connection(('host.sentry.internal', {port}))
            listener = socket.create_server(('127.0.0.1', 8000))
            near = socket.create_connection(('127.0.0.1', 8000))
            near.send(b'queued')
            address = outside.getpeername()
            """, """
            print(listener.accept()[0].recv(9).decode())
            for step in lambda: outside.recv(1), lambda: socket.create_connection(address):
                try:
                    step()
                    print('done')
                except OSError as error:
                    print('reset' if isinstance(error, ConnectionResetError) else 'denied')
            """, *allow)
        box.run(*allow, "--restore", saved, text="\n").expect("queued\nreset\ndone\n")
        box.run("-q", "--restore", saved, text="\n").expect("queued\nreset\ndenied\n", stderr=None)


def test_a_mapped_host_file_that_has_changed_is_named(box: Box) -> None:
    box.write("mapped", "one")
    saved = save_python(box, "import mmap, os; m = mmap.mmap(os.open('mapped', 0), 0, prot=mmap.PROT_READ)",
                        "print(m[:])")
    box.run("--restore", saved, text="\n").expect("b'one'\n")
    box.write("mapped", "two")
    box.run("--restore", saved, text="\n").complains(OWN_ERROR, box.work / "mapped", "changed")


def test_with_an_image_a_snapshot_needs_nothing_else_of_its_host(box: Box) -> None:
    image = ["-q", "--no-cwd", "--image", local_image(box, [layer_file("data", "one\ntwo\n")])]
    saved = save(box, *image, "sh", "-c", "exec 3</data; read a <&3; echo $a >/etc/new; read x; cat /etc/new - <&3")
    box.native("cp", "-r", saved, box.top / "moved").expect()
    home = box.write("../other/.keep").parent
    box.run(*image, "--restore", box.top / "moved", env={"HOME": str(home)}, cwd=home).expect("one\ntwo\n")
    box.run("--restore", saved).complains(OWN_ERROR, "--image")


def test_with_an_image_a_snapshot_moves_to_another_user_and_store(box: Box) -> None:
    if os.geteuid():
        raise Skip("needs root")
    reference = local_image(box, [layer_file("data", "one\ntwo\n")])
    script = "exec 3</data; read a <&3; echo $a >/etc/new; rm /etc/group; read x; cat /etc/new - <&3; id -u; ls /etc/g*"
    saved = save(box, "-q", "--no-cwd", "--image", reference, "sh", "-c", script)
    with Box(box.build, Setting(ordinary=True)) as other:
        shutil.copytree(saved, other.work / "moved")
        shutil.copytree(box.top / "layout", other.work / "image")
        tool_of(other)
        box.native("chown", "-R", f"{other.uid}:{other.gid}", other.top).expect()
        other.run("-q", "--no-cwd", "--image", "oci:image", "--restore", "moved").expect("one\ntwo\n0\n", 1, None)


def test_a_snapshot_of_format_1_opens(box: Box) -> None:
    box.write("saved/snapshot").write_bytes(gzip.decompress((ROOT / "tests/samples/snapshot_1.gz").read_bytes()))
    found = "input file pipe unix tcp terminal lock inotify epoll eventfd timerfd ipc signal seccomp child "
    for platform in "seccomp", "ptrace":
        box.run("--platform", platform, "--no-cwd", "--restore", "saved", text="input\n"
                ).expect(found.replace(" ", "\n"), 7)


def save_twice(box: Box, before: str, after: str, *options: Word) -> Result:
    """What a restore fails to note for the next save shows only in the second copy."""
    first = save(box, *options, "sh", "-ec", f"{before}; read x; sleep 0.3; {after}", name="first")
    second = save(box, *options, "--restore", first, "--snapshot-after", "1ms", name="second", text="\n")
    return box.run(*options, "--restore", second, text="\n")


def test_a_remount_and_the_boot_id_last_through_generations(box: Box) -> None:
    boot_id = "$(cat /proc/sys/kernel/random/boot_id)"
    save_twice(box, f"id={boot_id}; mount -o remount,bind,ro /dev/shm", f"[ $id = {boot_id} ]; test -w /dev/shm",
               "-u", "0").expect("", 1)
    save_twice(box, "mount -o remount,size=5m /dev/shm", "df --output=size /dev/shm | tail -n 1 | xargs", "-u", "0"
               ).expect("5120\n")


def test_what_the_guest_has_set_in_proc_lasts_through_generations(box: Box) -> None:
    save_twice(box, "mount -o remount,hidepid=2 /proc", "grep -c hidepid=invisible /proc/mounts", "-u", "0"
               ).expect("1\n")
    saved = save(box, "-u", "0", "sh", "-c", """cd /proc/sys/kernel; last=$(cat pid_max); echo $last >ns_last_pid
                                                read x; [ $last = $(cat pid_max) ]""")
    box.run("--restore", saved, text="\n").expect("")


def test_a_loop_device_lasts_through_generations(box: Box) -> None:
    box.need("/sbin/losetup")
    attach = "seq 2000 | head -c 4105 >/tmp/disk; loop=$(/sbin/losetup -f --show -o 9 /tmp/disk); exec 3<$loop"
    save_twice(box, attach, "head -c 3 <&3; /sbin/losetup -nO back-file $loop", "-u", "0").expect("\n6\n/tmp/disk\n")


def test_a_sparse_file_keeps_its_holes_through_generations(box: Box) -> None:
    save_twice(box, "truncate -s 200M /tmp/f; echo end >>/tmp/f", "du -k /tmp/f; tail -c 4 /tmp/f"
               ).expect("4\t/tmp/f\nend\n")
    check((box.top / "second/snapshot").stat().st_blocks < 20_000, "the holes have been filled")


def test_changes_that_a_snapshot_holds_are_not_called_discarded(box: Box) -> None:
    save(box, "sh", "-c", "echo a >file; read x")


def test_changes_to_an_interface_are_kept_or_refused(box: Box) -> None:
    box.need("ip")
    options = ["-u", "0", "--allow-net", "host.sentry.internal:1"]
    show = "$(ip address; ip route)"
    for change in ("ip address add 10.9.8.7/24 dev eth0; ip link set eth0 mtu 1300; ip route add 10.1/16 via 10.9.8.1",
                   "echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "ip link set eth0 down",
                   "ip link set eth0 promisc on multicast off txqueuelen 7"):
        save_twice(box, f'{change}; shown="{show}"', f'[ "$shown" = "{show}" ]', *options).expect("")
    for change in "ip route del default", "ip -4 address flush dev eth0":
        box.run(*options, "--snapshot", box.top / "saved", "sh", "-c", f"{change}; read x; true"
                ).complains(OWN_ERROR, "cannot save", "eth0")


def test_a_missing_cpu_feature_is_named(box: Box) -> None:
    if "avx2" not in Path("/proc/cpuinfo").read_text().split():
        raise Skip("needs AVX2")
    saved = save(box, "sh", "-c", "read x")
    box.run("--restore", saved, env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2"}).complains(OWN_ERROR, "avx2")


def test_what_cannot_be_saved_is_named_and_the_sandbox_runs_on(box: Box) -> None:
    script = f"{HOLD_WHAT_CANNOT_BE_SAVED}; read x; echo $x"
    result = box.run("--snapshot", box.top / "saved", "sh", "-c", script, text="unharmed\n")
    check_equal(result.complains(OWN_ERROR, "cannot save", "fdinfo/4").stdout, "unharmed\n")
    check_equal(os.listdir(box.top / "saved"), [])


def test_a_command_that_ends_first_saves_nothing(box: Box) -> None:
    box.run("--snapshot", box.top / "saved", "true").complains(OWN_ERROR, "no snapshot", "--snapshot-after")
    box.run("--snapshot", box.top / "saved", "--snapshot-after", "1m", "false").complains(1, "no snapshot")
    box.run("--restore", box.top / "saved").complains(OWN_ERROR, box.top / "saved")


def test_the_files_are_private_and_hidden_from_the_guest(box: Box) -> None:
    box.run("--snapshot", "saved", "sh", "-c", "read x; cat saved/snapshot 2>/dev/null | wc -c", umask=0).expect()
    for name, mode in ("saved", 0o700), ("saved/snapshot", 0o600):
        check_equal(stat.S_IMODE((box.work / name).stat().st_mode), mode)
    box.run("--restore", "saved").expect("0\n")
    box.write("other", "seen\n")
    box.run("--snapshot", ".", "sh", "-c", "cat other; read x; cat other snapshot 2>/dev/null; true").expect("seen\n")
    box.run("--restore", ".").expect("seen\n")


def test_a_save_that_is_killed_or_fails_leaves_the_old_snapshot(box: Box) -> None:
    saved = save(box, "sh", "-c", "read x; echo old")
    command = python("large = b'x' * (100 << 20); print(flush=True)", "")
    writer = box.start("--snapshot", saved, *command)
    writer.read_line()

    def has_begun() -> bool:
        drafts = [fd for fd in Path(f"/proc/{writer.pid}/fd").iterdir() if f"{saved}/#" in os.path.realpath(fd)]
        return any(draft.stat().st_size for draft in drafts)
    wait_until(has_begun, "the save has begun")
    os.kill(writer.pid, signal.SIGKILL)
    writer.finish()
    box.run("--restore", saved).expect("old\n")
    check_equal(os.listdir(saved), ["snapshot"])


def test_a_damaged_snapshot_is_refused(box: Box) -> None:
    file = save(box, "sh", "-c", "read x") / "snapshot"
    whole, chance = file.read_bytes(), random.Random(1)
    for size in 0, 20, 4096, len(whole) // 2, len(whole) - 1:
        file.write_bytes(whole[:size])
        box.run("--restore", file.parent).complains(OWN_ERROR, "cannot restore")
    for at in 0, 24, 4096, len(whole) - 1, *chance.sample(range(4096, len(whole)), 12):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1:])
        box.run("--restore", file.parent).complains(OWN_ERROR, "cannot restore")
    file.write_bytes(whole)
    box.run("--restore", file.parent, text="\n").expect("")


def test_a_field_from_a_later_release_stops_the_restore(box: Box) -> None:
    file = save(box, "sh", "-c", "read x; echo $x") / "snapshot"
    whole = file.read_bytes()
    records = fuzz.records_of(whole)
    check(fuzz.with_records(whole, records) == whole, "the format is not as documented")
    records[-1].children[0].children.append(fuzz.Field(b"n", b"novelty", b"\1", []))
    file.write_bytes(fuzz.with_records(whole, records))
    box.run("--restore", file.parent).complains(OWN_ERROR, "novelty")


def test_forged_records_do_not_crash_the_sentry(box: Box) -> None:
    saved = save(box, "--no-cwd", "sh", "-c", "echo a >/tmp/a; mkfifo /tmp/f; exec 3<>/tmp/f; cat <&3 & read x")
    check_equal(list(fuzz.findings([box.sentry_run, "--no-cwd"], saved, random.Random(1), 100)), [])


def interrupt(box: Box, *command: Word, options: Sequence[Word] = ()) -> Result:
    sentry_run: list[Word] = [box.sentry_run, "-q", "--no-cwd", "--ro", box.work, *options]
    result, restores = run_interrupted(sentry_run, command, "1", first_delay_us=5000)
    check(restores >= 2, f"only {restores} restores of {result}")
    return result


def interrupt_family(box: Box, family: str) -> None:
    program = box.build / "tests/guest" / family
    for name in box.native(program, "--list").expect().stdout.split():
        sentry_run: list[Word] = [box.sentry_run, "-q", "--no-cwd", "--ro", program.parent]
        result, restores = run_interrupted(sentry_run, [program, name], name, first_delay_us=3000)
        check(restores and not result.status, f"after {restores} restores: {result}")


def test_a_call_that_has_part_of_its_result_goes_on(box: Box) -> None:
    interrupt_family(box, "suspension")


def test_rare_kinds_of_state_are_saved(box: Box) -> None:
    interrupt_family(box, "lasting")


def test_a_parallel_build_survives(box: Box) -> None:
    box.need("make", "cc")
    for number in range(4):
        box.write(f"part{number}.c", f"int part{number}(void) {{ return {number}; }}\n")
    box.write("main.c", "int part1(void), part3(void);\nint main(void) { return part1() + part3(); }\n")
    box.write("Makefile", "main: main.o part0.o part1.o part2.o part3.o\n")
    interrupt(box, "sh", "-c", f"cp {box.work}/* /tmp && cd /tmp && make -sj3 && ./main").expect("", status=4)


def test_node_survives(box: Box) -> None:
    box.need("node")
    box.write("main.js", """
        const server = require('http').createServer((request, reply) => reply.end(request.url.slice(1)));
        server.listen(8000, '127.0.0.1', async () => {
            let sum = 0;
            for (let i = 0; i < 100; i++)
                sum += Number(await (await fetch(`http://127.0.0.1:8000/${i}`)).text());
            console.log(sum);
            process.exit();
        });
        """)
    interrupt(box, "node", box.work / "main.js").expect("4950\n")


@heavy
def test_a_jvm_survives(box: Box) -> None:
    box.need("javac")
    box.write("Sum.java", """class Sum { public static void main(String[] words) {
        System.out.println(java.util.stream.IntStream.range(0, 3000000).parallel().mapToObj(String::valueOf)
            .mapToLong(String::length).sum()); } }""")
    interrupt(box, "java", box.work / "Sum.java").expect("19888890\n")


@heavy
def test_postgresql_survives(box: Box) -> None:
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        raise Skip("needs PostgreSQL")
    result = interrupt(box, "sh", "-ec", f"""
        PATH={initdb.parent}:$PATH; export PGHOST=localhost PGDATABASE=postgres
        (initdb -A trust /tmp/db && pg_ctl -D /tmp/db -o '-k /tmp' start && pgbench -i && pgbench -c 4 -t 2000) >&2
        psql -Atc 'select count(*) from pgbench_history'""", options=["-u", "nobody"] if not os.geteuid() else [])
    result.expect("8000\n", stderr=None)


def test_a_shell_on_a_terminal_survives(box: Box) -> None:
    box.write("rc", "PS1='inner$ '; kept=$((6*7)); sleep 600 &\n")
    screen = Terminal(box)
    screen.type("$S --snapshot ../saved bash --rcfile rc; echo saved $?\n", r"saved 0.*outer\$ ")
    screen.type("$S --restore ../saved\n", "restore ../saved")
    screen.type("echo $kept; jobs\n", r"42.*Running.*inner\$ ")
    screen.type("sh -c 'echo $((7*7)); exec cat'\n", "49")
    screen.type(CTRL_C, r"inner\$ ")
    screen.type("echo status $?; exit\n", r"status 130.*outer\$ ")
