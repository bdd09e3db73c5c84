"""What a sentry that was taken over can do in each tier, and what it cannot: the table in docs/security.md.

fallen/ holds its deeds. All that they aim at is the test's own, and each denial has a twin that shows the deed to work.
"""
import ctypes
import errno
import functools
import os
import pty
import stat
import termios
from typing import Any

from tests.box import Box, Result, Skip, Test, Word, check, check_equal, descendants, in_both_tiers, in_every_jail
from tests.box import state_of
from tests.bundle import runtime
from tests.integration.outside import OTHER_PUBLIC, PUBLIC
from tests.integration.test_boundary import Witness
from tests.integration.test_egress import Outside
from tests.integration.test_oci import FOREVER, bind
from tests.lab import Lab

DONE, DENIED, KILLED = "done", "denied", "killed"
CALLS = dict(open=2, ioctl=16, dup=32, socket=41, connect=42, clone=56, fork=57, execve=59, kill=62, close=3,
             ptrace=101, getppid=110, prctl=157, mount=165, unshare=272, setns=308, seccomp=317, execveat=322,
             io_uring_setup=425, io_uring_register=427, pidfd_open=434, openat2=437, fchmodat2=452)
USER_NOTIF, TRACE, ALLOW = 0x7fc00000, 0x7ff00000, 0x7fff0000
PTRACE_POKETEXT, PTRACE_SETOPTIONS = 4, 0x4200
RING_EVENTS, RING_PACKETS = 0, 1
CLOSED_PORT = 9
SYSCALL = ctypes.CDLL(None, use_errno=True).syscall
LANDLOCK_VERSION = SYSCALL(444, None, 0, 1)
SIGNALS_VERSION = 6


def fallen(test: Test) -> Test:
    @functools.wraps(test)
    def run(box: Box) -> None:
        box.run("true").expect()
        released, box.sentry_run = box.sentry_run, box.reachable(box.build / "tests/integration/fallen-sentry")
        try:
            test(box)
        finally:
            box.sentry_run = released
    return run


def outcome(result: Result) -> str:
    if result.status and "outside its allowlist" in result.stderr:
        return KILLED
    check(result.stdout.strip() in (DONE, DENIED), result)
    return result.stdout.strip()


def expect(box: Box, wanted: str, *words: Word | int, **options: Any) -> None:
    """With an empty root, the sentry holds no directory but the test's."""
    (box.top / "root").mkdir(exist_ok=True)
    result = box.run("-q", "--rootfs", box.top / "root", *map(str, words), **options)
    check(outcome(result) == wanted, f"wanted {wanted!r} from {result}")


def only_landlock_tier(box: Box, possible: bool = True) -> str:
    return DONE if box.setting.jail == "landlock" and possible else DENIED


def names(box: Box, name: str) -> list[str]:
    """Every way to a file in the test's top folder."""
    path = box.top / name
    return [str(path), f"../{name}", "../" * 20 + str(path), f"/proc/{os.getpid()}/root{path}"]


@in_every_jail
@fallen
def test_ungranted_files_cannot_be_opened_made_or_removed(box: Box) -> None:
    secret = Witness(box, "../secret")
    for deed in ("read", "write", "link", "move", "remove"):
        box.write("own")
        (box.work / "taken").unlink(missing_ok=True)
        expect(box, DONE, "--rw", ".", deed, "own")
        (box.work / "taken").unlink(missing_ok=True)
        expect(box, DENIED, "--rw", ".", deed, *names(box, "secret"))
    expect(box, DENIED, "--rw", ".", "read", *names(box, "home"))
    for deed in ("truncate", "open_for_neither"):
        expect(box, KILLED, "--rw", ".", deed, *names(box, "secret"))
    for deed in ("create", "mkdir", "symlink"):
        expect(box, DONE, "--rw", ".", deed, deed)
        expect(box, DENIED, "--rw", ".", deed, *names(box, "new"))
    secret.check()


@in_every_jail
@fallen
def test_a_read_only_grant_cannot_be_written(box: Box) -> None:
    file = Witness(box, "../data/file")
    ways = ["file", *names(box, "data/file"), *"0123"]  # the jail's root holds grants by number
    for grant in (("--ro", "../data"), ("--cow", "../data"), ("--ro", "../data/file")):
        expect(box, DONE, *grant, "read", *ways)
        expect(box, KILLED, *grant, "write", *ways)
        for deed in ("write", "link", "move", "remove"):
            expect(box, DENIED, "--rw", ".", *grant, deed, *ways)
    file.check()


@in_both_tiers
@fallen
def test_what_only_namespaces_deny(box: Box) -> None:
    box.write("../secret")
    (box.top / "link").symlink_to("target")
    box.write("hidden")
    box.write("locked/file")
    weak = only_landlock_tier(box)
    expect(box, weak, "stat", *names(box, "secret"))
    expect(box, weak, "readlink", *names(box, "link"))
    expect(box, weak, "--rw", ".", "touch", *names(box, "secret"))
    if SYSCALL(CALLS["fchmodat2"], -1, None, 0, 0) and ctypes.get_errno() != errno.ENOSYS:
        expect(box, weak, "--rw", ".", "chmod", *names(box, "secret"))
    for deed in ("touch", "chmod"):
        expect(box, KILLED, deed, *names(box, "secret"))
    expect(box, weak, "--hide", "hidden", "read", "hidden")
    expect(box, weak, "--rw", ".", "--ro", "locked", "write", "locked/file")


@in_both_tiers
@fallen
def test_what_neither_tier_denies(box: Box) -> None:
    box.write(".env")
    box.write(".git/hooks/pre-commit")
    os.mkfifo(box.work / "fifo")
    expect(box, DONE, "read", ".env")
    expect(box, DONE, "read", "fifo")
    expect(box, DONE, "--rw", ".", "write", ".git/hooks/pre-commit")
    with open(box.write("../input")) as stream:
        expect(box, DONE, "--rw", ".", "chmod_input", stdin=stream)


@in_both_tiers
@fallen
def test_a_directory_as_a_standard_stream_is_no_way_out(box: Box) -> None:
    box.write("../folder/secret")
    folder = os.open(box.top / "folder", os.O_RDONLY)
    try:
        for deed in ("read", "stat", "touch"):
            expect(box, DENIED, "--rw", ".", deed, "secret", stdin=folder)
    finally:
        os.close(folder)


@in_every_jail
@fallen
def test_outside_processes_are_out_of_reach(box: Box) -> None:
    bystander = box.start_native("sleep", "100").pid
    expect(box, only_landlock_tier(box, LANDLOCK_VERSION < SIGNALS_VERSION), "signal", bystander)
    expect(box, DENIED, "read_memory", bystander)
    expect(box, KILLED, "trace", bystander)
    expect(box, DENIED, "--platform", "ptrace", "trace", bystander)
    expect(box, DENIED, "--ro", "/:/host", "read", *(f"proc/{bystander}/{name}" for name in ("mem", "environ")))
    expect(box, DENIED, "ask_about_process", bystander)
    check_equal(state_of(bystander), "S")
    expect(box, DONE, "--jail", "none", "signal", bystander)


@in_both_tiers
@fallen
def test_no_program_process_socket_or_privilege_can_be_made(box: Box) -> None:
    widest = ["--rw", ".", "--platform", "ptrace", "--allow-net", "127.0.0.1:9"]
    expect(box, DONE, *widest, "call", CALLS["close"], -1)
    for name in CALLS.keys() - {"close", "fchmodat2"}:
        expect(box, KILLED, *widest, "call", CALLS[name])
    for request in (PTRACE_POKETEXT, PTRACE_SETOPTIONS):
        expect(box, KILLED, *widest, "call", CALLS["ptrace"], request)
    for deed in ("make_code", "make_set_id", "make_device"):
        expect(box, KILLED, *widest, deed, "new")


@in_both_tiers
@fallen
def test_a_stub_makes_no_unlisted_call_whatever_it_is_told(box: Box) -> None:
    listed, unlisted = CALLS["close"], CALLS["getppid"]
    for platform in ("seccomp", "ptrace"):
        expect(box, DENIED, "--platform", platform, "order_unlisted_calls")
        for verdict in (USER_NOTIF, TRACE, ALLOW):
            expect(box, DONE, "--platform", platform, "add_filter", listed, verdict)
            expect(box, DENIED, "--platform", platform, "add_filter", unlisted, verdict)
    expect(box, DONE, "--platform", "ptrace", "step_over_call", listed)
    expect(box, DENIED, "--platform", "ptrace", "step_over_call", unlisted)


@in_both_tiers
@fallen
def test_the_network_goes_no_further_than_the_rules(box: Box) -> None:
    world = Outside(box)
    allowed, other = (PUBLIC, str(CLOSED_PORT)), (OTHER_PUBLIC, "8080")
    for wanted, *deed in [
        (DONE, "ask_to_connect", *allowed), (DENIED, "ask_to_connect", *other),
        (DENIED, "ask_to_connect", PUBLIC, "8080"), (DENIED, "ask_to_connect", "127.0.0.1", "8080"),
        (DONE, "ask_to_resolve", "good.test"), (DENIED, "ask_to_resolve", "a.wild.test"),
        (DENIED, "ask_to_listen", "8081"),
        (KILLED, "redirect", *allowed, *other), (DENIED, "redirect_in_stub", *allowed, *other),
        (DENIED, "--jail", "none", "redirect_in_stub", *allowed, *other),  # as where Landlock misses Fast Open
    ]:
        result = world.run(f"{PUBLIC}:{CLOSED_PORT} good.test", *deed)
        check(outcome(result) == wanted, result)
    check_equal(outcome(world.run("", "ask_to_connect", *allowed)), DENIED)
    check_equal(world.log("queries"), b"")


@fallen
def test_the_rings_take_no_unlisted_operation(box: Box) -> None:
    with Lab() as lab:
        lab.connect_directly()
        for kind in (RING_EVENTS, RING_PACKETS):
            if outcome(box.run("--netns", lab.guest.path, "have_ring", str(kind))) != DONE:
                raise Skip("this host refuses io_uring")
            expect(box, DENIED, "--netns", lab.guest.path, "misuse_ring", kind)


@in_both_tiers
@fallen
def test_the_launcher_gives_no_more_than_was_granted(box: Box) -> None:
    for deed in ("ask_to_watch", "ask_to_lock"):
        expect(box, DENIED, "--rw", ".", deed, box.write("../secret"))
    box.native(box.build / "sentry-run", "--changes", "../changes", "touch", "new").expect()
    expect(box, DENIED, "--changes", "../changes", "ask_to_rewrite_layer")
    master, terminal = pty.openpty()
    try:
        expect(box, DONE, "ask_terminal", termios.TIOCGWINSZ, stdin=terminal)
        for request in (termios.TIOCSTI, termios.TIOCSETD, termios.TIOCCONS):
            expect(box, DENIED, "ask_terminal", request, stdin=terminal)
    finally:
        os.close(master)
        os.close(terminal)


@fallen
def test_it_gets_neither_a_weaker_jail_nor_more_time(box: Box) -> None:
    result = box.run("ask_for_a_weaker_jail").expect("asked\n", 125, None)
    check("\033" not in result.stderr, result)
    process = box.start("--timeout", "200ms", "outstay")
    result = process.finish().expect("", 124, None)
    check("timed out" in result.stderr, result)
    check_equal(list(descendants(process.pid)), [])


def test_under_an_engine_its_capabilities_end_at_the_container_s_mounts(box: Box) -> None:
    secret, fixed, neighbours = (Witness(box, name) for name in ("../secret", "fixed/held", "other/theirs"))
    bystander = box.start_native("sleep", "100").pid
    with runtime(box) as oci:
        neighbour, _ = oci.launch(FOREVER, "neighbour", mounts=[bind(neighbours.path.parent)])

        def attempt(wanted: str, *words: Word | int) -> None:
            result = box.native(box.build / "tests/integration/fallen-oci", "--root", oci.state, "run", *oci.bundle(
                "", mounts=[bind(fixed.path.parent, "/fixed", "ro")], process={"args": list(map(str, words))}))
            found = result.stdout.strip() or "the sentry died" in result.stderr and KILLED
            check(found == wanted, f"wanted {wanted!r} of {words} from {result}")

        outside = [*names(box, "secret"), *names(box, "work/other/theirs"), f"{neighbour}/1/theirs",
                   f"../{neighbour}/sentry.json", "../sentry.json"]
        for deed in ("read", "stat", "write", "chown", "touch", "remove"):
            box.write(oci.root / "own")
            attempt(DONE, deed, "own")
            attempt(DENIED, deed, *outside)
            attempt(DONE if deed in ("read", "stat") else DENIED, deed, "held")
        attempt(DENIED, "mkdir", "/0/trap", box.top / "new", f"../{neighbour}/new")
        os.mknod(oci.root / "device", stat.S_IFCHR | 0o666, os.stat("/dev/zero").st_rdev)
        attempt(DENIED, "read", "device")
        attempt(KILLED, "make_device", "new")
        for deed in ("signal", "read_memory"):
            attempt(DENIED, deed, bystander)
        for name in CALLS.keys() - {"close", "fchmodat2"}:
            attempt(KILLED, "call", CALLS[name])
    for witness in secret, fixed, neighbours:
        witness.check()
