"""Signals and stops for sentry-run's process and for its group, which the guest must see as it would natively."""
import fcntl
import os
import pty
import select
import signal
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.box import Box, Process, Word, check, check_equal, descendants, in_both_tiers, state_of, wait_until

# The command and two children each print the signals that they get. One child has left the group. Real-time
# signals queue, so a second copy would show; and the last of them is a mark that all the others have come.
FAMILY = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
name = "command" if os.fork() else "child" if os.fork() else "stranger"
if name == "stranger" or name in sys.argv:
    os.setpgid(0, 0)
os.write(1, b"ready\\n")
while True:
    os.write(1, f"{name} {signal.sigwaitinfo(signal.valid_signals()).si_signo}\\n".encode())
"""
MARK = signal.SIGRTMAX - 1


@contextmanager
def started(box: Box, on_terminal: bool, *arguments: Word) -> Iterator[tuple[Process, int]]:
    """Gives the process, and the keyboard of its terminal."""
    master, slave = pty.openpty()
    terminal = {"stdin": slave, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)} if on_terminal else {}
    guest = box.start(*arguments, **terminal)
    try:
        yield guest, master
    finally:
        guest.kill()
        os.close(master)
        os.close(slave)


def expect_lines(guest: Process, *lines: str) -> None:
    check_equal(sorted(guest.read_line().strip() for _ in lines), sorted(lines))


def expect_signal(guest: Process, signo: int, *names: str) -> None:
    expect_lines(guest, *(f"{name} {signo}" for name in names))
    os.killpg(guest.pid, MARK)
    expect_lines(guest, f"command {MARK}", f"child {MARK}")


@in_both_tiers
def test_a_signal_reaches_the_command_or_the_whole_job(box: Box) -> None:
    for on_terminal in False, True:
        with started(box, on_terminal, "python3", "-Sc", FAMILY) as (guest, _):
            expect_lines(guest, *["ready"] * 3)
            for signo in map(int, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH, signal.SIGTSTP,
                                   signal.SIGRTMIN + 1)):
                os.killpg(guest.pid, signo)
                expect_signal(guest, signo, "command", "child")
                os.kill(guest.pid, signo)
                expect_signal(guest, signo, "command")


def test_queued_signals_arrive_once_each(box: Box) -> None:
    signo = signal.SIGRTMIN + 1
    with started(box, False, "python3", "-Sc", FAMILY) as (guest, _):
        expect_lines(guest, *["ready"] * 3)
        for _ in range(10):
            os.kill(guest.pid, signo)
            os.killpg(guest.pid, signo)
        expect_signal(guest, signo, *["command"] * 20, *["child"] * 10)


def test_a_command_with_a_group_of_its_own_is_still_part_of_the_job(box: Box) -> None:
    with started(box, True, "python3", "-Sc", FAMILY, "command") as (guest, keyboard):
        expect_lines(guest, *["ready"] * 3)
        os.write(keyboard, b"\x03")
        expect_signal(guest, int(signal.SIGINT), "command", "child")


def is_still(guest: Process) -> bool:
    threads = [path for pid in descendants(guest.pid) for path in Path(f"/proc/{pid}").glob("task/*")]
    for _ in range(5):
        time.sleep(0.02)
        if any(state_of(int(thread.name)) == "R" for thread in threads):
            return False
    return True


@in_both_tiers
def test_sigstop_pauses_the_guest_until_sigcont(box: Box) -> None:
    script = "while :; do :; done & exec cat"
    for on_terminal, platform in (False, "seccomp"), (True, "seccomp"), (False, "ptrace"):
        with started(box, on_terminal, "--platform", platform, "sh", "-c", script) as (guest, keyboard):
            assert guest.popen.stdout
            keyboard = guest.popen.stdin.fileno() if guest.popen.stdin else keyboard
            os.write(keyboard, b"ready\n")
            expect_lines(guest, "ready")
            for stop, resume in (os.kill, os.kill), (os.killpg, os.killpg), (os.killpg, os.kill):
                stop(guest.pid, signal.SIGSTOP)
                wait_until(lambda: is_still(guest), "the guest stands still")
                os.write(keyboard, b"late\n")
                check(not select.select([guest.popen.stdout], [], [], 0.1)[0], "a stopped guest wrote")
                resume(guest.pid, signal.SIGCONT)
                expect_lines(guest, "late")


def test_a_storm_of_stops_leaves_the_guest_running(box: Box) -> None:
    guest = box.start("sh", "-c", "echo ready; cat")
    guest.read_line()
    for round_number in range(300):
        for signo in signal.SIGSTOP, signal.SIGCONT:
            (os.kill, os.killpg)[round_number % 2](guest.pid, signo)
            time.sleep(round_number % 3 / 5000)
    guest.finish("alive\n").expect("alive\n")


def test_a_stopped_run_still_times_out(box: Box) -> None:
    guest = box.start("--timeout", "1s", "sh", "-c", "echo ready; exec sleep 100")
    guest.read_line()
    os.killpg(guest.pid, signal.SIGSTOP)
    guest.finish().complains(124, "--timeout")


def test_a_stop_of_the_group_at_any_moment_ends_when_the_launcher_is_continued(box: Box) -> None:
    for step in range(40):
        guest = box.start("sleep", "0.02")
        time.sleep(step / 4000)
        os.killpg(guest.pid, signal.SIGSTOP)
        wait_until(lambda: state_of(guest.pid) in "TZ", "the launcher has stopped")
        os.kill(guest.pid, signal.SIGCONT)
        guest.finish().expect("")
