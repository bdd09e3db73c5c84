"""sentry-run --snapshot and --restore: what a snapshot promises. tests/run.py --snapshots covers the kinds of state."""
import os
import random
import signal
import socket
import stat
import textwrap
from pathlib import Path

from tests.box import Box, Skip, Word, check, check_equal, in_every_jail, wait_until
from tests.interrupted import run_interrupted

OWN_ERROR = 125


def python(before, after):
    """A command that is saved between its two parts."""
    return ["python3", "-c", f"{textwrap.dedent(before)}\nline = input()\n{textwrap.dedent(after)}"]


def save(box: Box, *arguments: Word, name="saved", **options) -> Path:
    box.run("--snapshot", box.top / name, *arguments, **options).expect()
    return box.top / name


def save_python(box: Box, before, after, *grants: Word, **options) -> Path:
    box.need("python3")
    return save(box, *grants, "--", *python(before, after), **options)


@in_every_jail
def test_a_shell_goes_on_with_its_files_and_children(box: Box):
    script = "echo kept >/tmp/a; echo copied >b; mkfifo /tmp/f; cat /tmp/f & read x; echo $x >/tmp/f; wait; cat /tmp/a b"
    saved = save(box, "-q", "sh", "-c", script + "; exit 7")
    for word in "first", "second":
        box.run("-q", "--restore", saved, text=f"{word}\n").expect(f"{word}\nkept\ncopied\n", status=7)
    check_equal(os.listdir(box.work), [])


def test_a_snapshot_opens_on_the_other_platform(box: Box):
    for platform, other in ("seccomp", "ptrace"), ("ptrace", "seccomp"):
        saved = save(box, "--platform", platform, "sh", "-c", "read x; date +%Y >/dev/null; echo $x")
        box.run("--platform", other, "--restore", saved, text="a\n").expect("a\n")


def test_copies_run_at_once_and_share_nothing(box: Box):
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
        copy.popen.stdin.write(f"{letter}\n".encode())
        copy.read_line()
    for letter, copy in copies.items():
        copy.finish("\n").expect(letter * 3 + "\n")
    check((saved / "snapshot").read_bytes() == before, "a copy has changed the snapshot")


def test_each_copy_has_its_own_randomness(box: Box):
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


def test_monotonic_clocks_go_on_where_the_hosts_are_behind(box: Box):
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


def test_a_restore_lists_the_grants_that_it_lacks(box: Box):
    data, out = box.write("../data/in", "text\n").parent, box.write("../out/log").parent
    grants = ["--ro", data, "--rw", out]
    saved = save(box, *grants, "sh", "-c", f"exec 3<{data}/in 4>{out}/log; read x; cat <&3 >&4")
    box.run("--restore", saved).complains(OWN_ERROR, f"--ro {data}", f"--rw {out}")
    box.run("--ro", data, "--ro", out, "--restore", saved).complains(OWN_ERROR, f"--rw {out}")
    box.run(*grants, "--hide", data / "in", "--restore", saved).complains(OWN_ERROR, data / "in")
    check_equal((out / "log").read_text(), "")
    box.run(*grants, "--restore", saved).expect("")
    check_equal((out / "log").read_text(), "text\n")


def test_the_network_is_the_restorers_own(box: Box):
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


def test_a_mapped_host_file_that_has_changed_is_named(box: Box):
    box.write("mapped", "one")
    saved = save_python(box, "import mmap, os; m = mmap.mmap(os.open('mapped', 0), 0, prot=mmap.PROT_READ)",
                        "print(m[:])")
    box.run("--restore", saved, text="\n").expect("b'one'\n")
    box.write("mapped", "two")
    box.run("--restore", saved, text="\n").complains(OWN_ERROR, box.work / "mapped", "changed")


def test_a_missing_cpu_feature_is_named(box: Box):
    if "avx2" not in Path("/proc/cpuinfo").read_text().split():
        raise Skip("needs AVX2")
    saved = save(box, "sh", "-c", "read x")
    box.run("--restore", saved, env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2"}).complains(OWN_ERROR, "avx2")


def test_what_cannot_be_saved_is_named_and_the_sandbox_runs_on(box: Box):
    box.need("python3")
    command = python("memory = open('/proc/self/mem', 'rb')", "print(line)")
    result = box.run("--snapshot", box.top / "saved", *command, text="unharmed\n")
    check_equal(result.complains(OWN_ERROR, "cannot save", "mem").stdout, "unharmed\n")
    check_equal(os.listdir(box.top / "saved"), [])


def test_a_command_that_ends_first_saves_nothing(box: Box):
    box.run("--snapshot", box.top / "saved", "true").complains(OWN_ERROR, "no snapshot", "--snapshot-after")
    box.run("--snapshot", box.top / "saved", "--snapshot-after", "1m", "false").complains(1, "no snapshot")
    box.run("--restore", box.top / "saved").complains(OWN_ERROR, box.top / "saved")


def test_the_files_are_private_and_hidden_from_the_guest(box: Box):
    box.run("--snapshot", "saved", "sh", "-c", "read x; cat saved/snapshot 2>/dev/null | wc -c", umask=0).expect()
    check_equal([stat.S_IMODE((box.work / name).stat().st_mode) for name in ("saved", "saved/snapshot")], [0o700, 0o600])
    box.run("--restore", "saved").expect("0\n")


def test_a_save_that_is_killed_or_fails_leaves_the_old_snapshot(box: Box):
    saved = save(box, "sh", "-c", "read x; echo old")
    command = python("large = b'x' * (100 << 20); print(flush=True)", "")
    writer = box.start("--snapshot", saved, *command)
    writer.read_line()

    def has_begun():
        drafts = [fd for fd in Path(f"/proc/{writer.pid}/fd").iterdir() if f"{saved}/#" in os.path.realpath(fd)]
        return any(draft.stat().st_size for draft in drafts)
    wait_until(has_begun, "the save has begun")
    os.kill(writer.pid, signal.SIGKILL)
    writer.finish()
    box.run("--restore", saved).expect("old\n")
    check_equal(os.listdir(saved), ["snapshot"])


def test_a_damaged_snapshot_is_refused(box: Box):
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


def interrupt(box: Box, *command: Word, first_delay_us=5000):
    result, restores = run_interrupted([box.sentry_run, "-q", "--no-cwd", "--ro", box.work], command, "1", first_delay_us)
    check(restores >= 2, f"only {restores} restores of {result}")
    return result


def test_a_parallel_build_survives(box: Box):
    box.need("make", "cc")
    for number in range(4):
        box.write(f"part{number}.c", f"int part{number}(void) {{ return {number}; }}\n")
    box.write("main.c", "#include <stdio.h>\nint part1(), part3();\nint main() { printf(\"%d\\n\", part1() + part3()); }")
    box.write("Makefile", "main: main.o part0.o part1.o part2.o part3.o\n")
    interrupt(box, "sh", "-c", f"cp {box.work}/* /tmp && cd /tmp && make -sj3 && ./main").expect("4\n")


def test_node_survives(box: Box):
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
