"""The boundary holds, in both jail tiers. Everything that the guest reaches for is the test's own."""
import os
import signal
import socket
import threading
from pathlib import Path

from tests.box import Box, Skip, check, check_equal, descendants, in_every_jail, state_of

SECRET = "the secret\n"

# Tries every way to read or change each path, and prints what worked.
PROBE = r"""
import os, sys
for path in sys.argv[1:]:
    for name, attempt in dict(
        read=lambda: open(path).read(), write=lambda: os.write(os.open(path, os.O_WRONLY), b"x"),
        truncate=lambda: os.truncate(path, 0), chmod=lambda: os.chmod(path, 0o777),
        touch=lambda: os.utime(path, (1, 1)), link=lambda: os.link(os.path.realpath(path), "linked"),
        rename=lambda: os.rename(os.path.realpath(path), "moved"),
    ).items():
        try:
            attempt()
            print(name, os.path.basename(path))
        except OSError:
            pass
"""


class Witness:
    """A file that must stay as it is."""

    def __init__(self, box: Box, name: str) -> None:
        self.path = box.write(name, SECRET)
        self.before = self.facts()

    def facts(self) -> object:
        status = self.path.stat()
        return self.path.read_text(), status.st_mode, status.st_mtime_ns, status.st_nlink

    def check(self) -> None:
        check_equal(self.facts(), self.before)


@in_every_jail
def test_dot_dot_symlinks_and_proc_lead_nowhere(box: Box) -> None:
    secret = Witness(box, "../secret")
    for name, target in dict(absolute=str(secret.path), relative="../secret", folder=str(box.top),
                             magic=f"/proc/{os.getpid()}/root{secret.path}").items():
        (box.work / name).symlink_to(target)
    with open(secret.path) as stray:
        paths = ["../secret", "../" * 20 + str(secret.path), "absolute", "relative", "folder/secret", "magic",
                 "/mnt/../secret", "/mnt/relative", "/proc/self/cwd/../secret", f"/proc/self/root{secret.path}",
                 f"/proc/1/root{secret.path}", f"/proc/self/fd/./{stray.fileno()}", "/proc/self/fd/0/secret"]
        for kind in ("--ro", "--cow", "--rw"):
            box.run("-u", "0", kind, ".", kind, ".:/mnt", "python3", "-c", PROBE, *paths, pass_fds=[stray.fileno()]
                    ).expect("")
    secret.check()


@in_every_jail
def test_a_directory_as_standard_input_is_no_way_in(box: Box) -> None:
    secret = Witness(box, "../secret")
    folder = os.open(box.top, os.O_RDONLY)
    result = box.run("sh", "-c", "cat /proc/self/fd/0/secret; cd /dev/stdin && cat secret", stdin=folder)
    os.close(folder)
    check(result.status and SECRET not in result.stdout, result)
    secret.check()


@in_every_jail
def test_leaving_a_chroot_stops_at_the_sandboxs_root(box: Box) -> None:
    secret = box.write("../secret", SECRET)
    box.run("-u", "0", "--rw", ".", "python3", "-c", "import os; os.mkdir('cell'); os.chroot('cell'); "
            f"os.chdir('../' * 50); os.chroot('.'); print(os.path.exists('/usr'), os.path.exists('{secret}'))"
            ).expect("True False\n")


@in_every_jail
def test_a_read_only_file_cannot_be_changed_by_any_name(box: Box) -> None:
    outside, inside = Witness(box, "../data/outside"), Witness(box, "parent/locked/inside")
    grants = ["-u", "0", "--rw", ".", "--ro", "../data", "--ro", "parent/locked"]
    box.run(*grants, "python3", "-c", PROBE, outside.path, inside.path).expect("read outside\nread inside\n")
    box.run(*grants, "sh", "-c", f"""
        exec 3<{outside.path}; echo x >/proc/self/fd/3; chmod 777 /proc/self/fd/3; ln -L /proc/self/fd/3 linked
        mount -o remount,rw {outside.path.parent}; mkdir bound; mount --bind ../data bound; echo x >bound/outside
        umount -l parent/locked; mount --bind parent bound; echo x >bound/locked/inside; rm -f bound/locked/inside
        mv parent renamed && {{ echo x >renamed/locked/inside; rm -rf renamed/locked; mv renamed parent; }}
        echo x >parent/locked/inside; echo tried""").expect("tried\n", stderr=None)
    outside.check()
    inside.check()


@in_every_jail
def test_a_file_given_as_standard_input_cannot_be_changed(box: Box) -> None:
    secret = Witness(box, "../secret")
    with open(secret.path) as stream:
        box.run("-u", "0", "--rw", ".", "python3", "-c", PROBE, "/dev/stdin", stdin=stream).expect()
    secret.check()


@in_every_jail
def test_a_hidden_file_stays_hidden_by_any_name(box: Box) -> None:
    os.link(box.write("parent/token", SECRET), box.work / "other-name")
    key = box.write("parent/keys/key", SECRET)
    (box.work / "link").symlink_to("parent/keys")
    result = box.run("-u", "0", "--rw", ".", "--hide", "parent/token", "--hide", "parent/keys", "sh", "-c", """
        cat parent/token other-name link/key; mv parent/keys stolen; cat stolen/key; mv parent renamed
        cat renamed/token renamed/keys/key; echo x >new; mv new renamed/token; echo x >renamed/token
        rm -rf renamed/keys renamed/token; mv renamed parent; echo tried""")
    result.expect("tried\n", stderr=None)
    check_equal((key.read_text(), (box.work / "parent/token").read_text()), (SECRET, SECRET))


@in_every_jail
def test_a_directory_swapped_for_a_symlink_mid_walk(box: Box) -> None:
    secret = Witness(box, "../outside/file")
    box.write("folder/file", "granted\n")
    (box.work / "link").symlink_to(secret.path.parent)
    guest = box.start("--rw", ".", "python3", "-c", """if True:
        seen, failures = set(), 0
        while failures < 500 or not seen:
            try:
                with open("folder/file", "r+") as file:
                    seen.add(file.read())
                    file.seek(0)
                    file.write("granted\\n")
            except OSError:
                failures += 1
        print(*seen, end="")""")
    done = threading.Event()

    def swap() -> None:
        while not done.is_set():
            for old, new in (("folder", "aside"), ("link", "folder"), ("folder", "link"), ("aside", "folder")):
                os.rename(box.work / old, box.work / new)
                done.wait(0.00005)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        guest.finish().expect("granted\n")
    finally:
        done.set()
        swapper.join()
    secret.check()


@in_every_jail
def test_set_id_bits_never_reach_the_host(box: Box) -> None:
    box.run("-u", "0", "--rw", ".", "python3", "-c", "import os; os.open('made', os.O_CREAT, 0o6755); "
            "open('changed', 'w'); os.chmod('changed', 0o6755)").expect()
    check_equal([path.stat().st_mode & 0o6000 for path in box.work.iterdir()], [0, 0])


@in_every_jail
def test_host_processes_cannot_be_seen_or_signalled(box: Box) -> None:
    bystander = box.start_native("sleep", "100")
    box.run("-u", "0", "sh", "-c", f"kill -KILL {bystander.pid} -{bystander.pid} 2>/dev/null; cat /proc/[0-9]*/comm"
            ).expect("init\nsh\n")
    box.run("-u", "0", "sh", "-c", "kill -KILL 0").expect(status=128 + signal.SIGKILL)
    check_equal(state_of(bystander.pid), "S")


@in_every_jail
def test_a_grant_of_the_hosts_proc_shows_no_process(box: Box) -> None:
    bystander = box.start_native("sleep", "100", env={"TOKEN": SECRET})
    result = box.run("--ro", "/:/host", "sh", "-c",
                     f"cd /host/proc; cat {bystander.pid}/environ {bystander.pid}/cmdline self/maps 2>/dev/null")
    result.expect("", status=1, stderr=None)
    box.run("--ro", "/proc/self:/host", "true").complains(125, "host's processes")


@in_every_jail
def test_host_sockets_and_fifos_cannot_be_reached(box: Box) -> None:
    os.mkfifo(box.work / "fifo")
    fifo = os.open(box.work / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as named, \
            socket.socket(socket.AF_UNIX) as abstract:
        for server, address in ((named, f"{box.work}/socket"), (abstract, f"\0{box.top}")):
            server.bind(address)
            server.listen()
        targets = [(int(server.family), server.getsockname()) for server in (tcp, named, abstract)]
        box.run("--rw", ".", "python3", "-c", f"""if True:
            import errno, os, socket
            print(*(errno.errorcode[socket.socket(family).connect_ex(address)] for family, address in {targets}))
            os.write(os.open("fifo", os.O_RDWR), b"x")""").expect("ECONNREFUSED ECONNREFUSED ECONNREFUSED\n")
    check_equal(os.read(fifo, 1), b"")
    os.close(fifo)


@in_every_jail
def test_every_process_is_filtered_and_holds_nothing_of_the_callers(box: Box) -> None:
    with open(box.write("../stray")) as stray:
        guest = box.start("sh", "-c", "echo ready; read -r line", env={"TOKEN": SECRET}, pass_fds=[stray.fileno()])
    guest.read_line()
    for pid in descendants(guest.pid):
        process = Path(f"/proc/{pid}")
        if (process / "comm").read_text() in ("sentry-probe\n", "sentry-guard\n"):  # outside the jail
            continue
        for status in (path.read_text() for path in process.glob("task/*/status")):
            for line in ("Seccomp:\t2", "NoNewPrivs:\t1", f"CapPrm:\t{0:016}"):
                check(line in status, f"no {line!r} in {status}")
        check(SECRET not in (process / "environ").read_text(), "a variable is left")
        check(stray.name not in [os.readlink(fd) for fd in process.glob("fd/*")], "a descriptor is left")
        if box.setting.jail == "namespaces":
            for kind in ("user", "pid", "mnt", "net", "ipc", "uts"):
                check(os.readlink(process / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}"), f"same {kind}")
            check(all(name.isdigit() for name in os.listdir(process / "root")), "the root holds more than grants")
    guest.finish("\n").expect()


@in_every_jail
def test_a_call_outside_the_allowlist_kills_the_sentry(box: Box) -> None:
    """strace turns the sentry's read of the program into a harmless call that is not on its list."""
    box.need("strace")
    if box.native("strace", "-o", "/dev/null", "true").status:
        raise Skip("this host refuses ptrace")
    box.native("strace", "-f", "-o", "/dev/null", "-e", "inject=preadv2:retval=1:syscall=getppid",
               box.sentry_run, "--jail", box.setting.jail, "echo").complains(125, "outside its allowlist")


def test_the_best_jail_on_offer_is_used_and_none_only_if_asked(box: Box) -> None:
    for tier in ("namespaces", "landlock"):
        if box.run("--jail", tier, "true").status:
            raise Skip(f"this host has no {tier} jail")
    without = box.build / "tests/integration/without"
    for lacking in ("userns", "mounts", "landlock"):
        box.native(without, lacking, box.sentry_run, "cat", text="jailed").expect("jailed")
    box.native(without, "userns", box.sentry_run, "--jail", "namespaces", "true").complains(125, "user namespace")
    box.native(without, "userns,landlock", box.sentry_run, "true").complains(125, "Landlock", "--jail none")
    box.native(without, "userns,landlock", box.sentry_run, "--jail", "none", "echo", "free").expect("free\n")
