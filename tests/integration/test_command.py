"""The command's variables, user, standard streams, signals and exit status."""
import os
import pty
import re
import signal
import socket
import subprocess

from tests.box import PLAIN_PATH, Box, check, check_equal, copy_program, descendants, in_every_jail, state_of
from tests.box import wait_until

ENV_FILE = """\ufeff# a comment
PLAIN=one two  # trailing\r
export EXPORTED = 'single $quoted # text'

  ESCAPED="tab\\there \\"quoted\\" C:\\dir"
LINES="first
second"
URL=http://host/#anchor=1
EMPTY=
FROM_HOST
LAST=no newline"""


def test_only_plain_variables_are_set(box: Box) -> None:
    box.run("env", env={"SECRET": "1", "TERM": "xterm-256color", "LANG": "de_DE.UTF-8"}).expect(
        f"PATH={PLAIN_PATH}\nHOME={box.home}\nTERM=xterm-256color\nLANG=C.UTF-8\n")


def test_variables_are_set_or_passed_on_and_the_last_wins(box: Box) -> None:
    box.run("-e", "A=1", "-eA=x=y", "--env", "B", "-e", "UNSET", "--env=HOME=/tmp", "-e", "EMPTY=", "sh", "-c",
            'echo "$A $B ${UNSET-unset} $HOME ${EMPTY-unset}."', env={"B": "host"}).expect("x=y host unset /tmp .\n")


def test_env_file_as_people_save_it(box: Box) -> None:
    result = box.run("--env-file", box.write("settings", ENV_FILE), "env", "-0", env={"FROM_HOST": "host"})
    check_equal(result.expect().stdout.split("\0")[:8], [
        "PLAIN=one two", "EXPORTED=single $quoted # text", 'ESCAPED=tab\there "quoted" C:\\dir',
        "LINES=first\nsecond", "URL=http://host/#anchor=1", "EMPTY=", "FROM_HOST=host", "LAST=no newline"])


def test_env_from(box: Box) -> None:
    box.run("--env-from", "HOME=OTHER", "printenv", "HOME", "OTHER", env={"OTHER": "a=b\n"}).expect("a=b\n\n", 1)
    box.run("--env-from", "HOME=UNSET", "true").complains(125, "UNSET")
    box.run("--env-from", "OTHER", "true").complains(125, "NAME=VARIABLE")


def test_workdir(box: Box) -> None:
    box.write("sub/file")
    box.run("pwd").expect(f"{box.work}\n")
    box.run("-w", "/usr", "pwd").expect("/usr\n")
    box.run("-w", "sub", "ls").expect("file\n")


@in_every_jail
def test_the_guest_is_the_caller_unless_told_otherwise(box: Box) -> None:
    script = "id -u; id -g; touch made; stat -c %u:%g made"
    box.run("--rw", ".", "sh", "-c", script).expect(f"{box.uid}\n{box.gid}\n{box.uid}:{box.gid}\n")
    box.run("--rw", ".", "-u", "12:34", "sh", "-c", script).expect("12\n34\n12:34\n")
    box.run("--rw", ".", "-u", "0", "sh", "-c", "id -un; rm made; touch made").expect("root\n")
    check_equal((box.work / "made").stat().st_uid, box.uid)


def test_options_end_at_the_command(box: Box) -> None:
    box.run("printf", "[%s]", "--ro", "", "-q", "--").expect("[--ro][][-q][--]")


def test_umask_and_ignored_signals_are_inherited(box: Box) -> None:
    box.native("sh", "-c", f"umask 027; trap '' HUP; {box.sentry_run} sh -c 'kill -HUP $$; umask'").expect("0027\n")


def test_exit_status_is_the_guests(box: Box) -> None:
    for status in (0, 1, 42, 125, 255):
        box.run("sh", "-c", f"exit {status}").expect(status=status)
    box.run("sh", "-c", "kill -SEGV $$").expect(status=128 + signal.SIGSEGV)


@in_every_jail
def test_signals_reach_the_guest(box: Box) -> None:
    for signo in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN + 1):
        for trap, status in (("", 128 + signo), (f"trap 'exit 9' {int(signo)}", 9)):
            guest = box.start("bash" if trap else "sh", "-c", f"{trap}\nsleep 100 & echo ready; wait",
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
            guest.read_line()
            os.kill(guest.pid, signo)
            guest.finish().expect(status=status)


def test_a_stop_from_the_shell_stops_the_guest_too(box: Box) -> None:
    guest = box.start("sh", "-c", "trap 'echo continued; exit' CONT; echo ready; while :; do :; done",
                      start_new_session=False, preexec_fn=os.setpgrp)
    guest.read_line()
    os.kill(guest.pid, signal.SIGTSTP)
    wait_until(lambda: state_of(guest.pid) == "T" and "R" not in map(state_of, descendants(guest.pid)), "all stop")
    os.kill(guest.pid, signal.SIGCONT)
    guest.finish().expect("continued\n")


@in_every_jail
def test_timeout(box: Box) -> None:
    box.run("--timeout", "200ms", "sh", "-c", "trap '' TERM; while :; do :; done").complains(124, "200ms", "--timeout")
    box.run("--timeout", "1m30s", "true").expect()


@in_every_jail
def test_nothing_outlives_the_command_the_launcher_or_the_sentry(box: Box) -> None:
    for victim, status in (("command", 0), ("launcher", -signal.SIGKILL), ("sentry", 125)):
        guest = box.start("sh", "-c", "setsid sleep 100 & while :; do :; done & echo ready; read -r line || true",
                          env={"TMPDIR": str(box.home)})
        guest.read_line()
        sandbox = list(descendants(guest.pid))
        check(len(sandbox) >= 3, f"only {sandbox} are running")
        if victim != "command":
            os.kill(guest.pid if victim == "launcher" else sandbox[0], signal.SIGKILL)
        guest.finish().expect(status=status, stderr=None)
        wait_until(lambda: set(map(state_of, sandbox)) <= {"X", "Z"}, f"all have followed the {victim}")
    check_equal(os.listdir(box.home), [])


def test_the_command_may_end_while_others_fork(box: Box) -> None:
    for _ in range(30):
        box.run("sh", "-c", "for i in 1 2 3; do (sleep 100 & sleep 100) & done").expect()


def test_pipes_carry_large_streams(box: Box) -> None:
    text = "".join(f"{number}\n" for number in range(300000))
    box.run("sh", "-c", "cat; echo err >&2", text=text).expect(text, stderr="err\n")


def test_a_closed_pipe_is_seen_on_both_sides(box: Box) -> None:
    box.native("bash", "-c", f"{box.sentry_run} yes | head -n 1; echo $PIPESTATUS").expect("y\n141\n")
    guest = box.start("sh", "-c", "exec >&-; read -r line")
    check_equal(guest.read_line(), "")
    guest.finish("more\n").expect()


def test_files_share_their_offset_with_the_caller(box: Box) -> None:
    box.write("in", "one\ntwo\nthree\n")
    box.native("sh", "-c", f"{{ read -r a; echo $a; {box.sentry_run} head -n 1; cat; }} <in >out; "
               f"{box.sentry_run} echo four >>out; cat out").expect("one\ntwo\nthree\nfour\n")


def test_stdio_may_be_a_socket(box: Box) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"shout")
        ours.shutdown(socket.SHUT_WR)
        box.run("tr", "a-z", "A-Z", stdin=theirs, stdout=theirs).expect()
        check_equal(ours.recv(100), b"SHOUT")


def test_a_write_takes_the_set_id_bits_of_an_inherited_file(box: Box) -> None:
    code = "import os; os.fchmod(1, 0o4755); os.posix_fallocate(1, 0, 1); assert os.fstat(1).st_mode == 0o100755"
    with open(box.write("output"), "w") as output:
        box.run("-u", "1000", "/usr/bin/python3", "-c", code, stdout=output).expect()


def test_a_change_to_an_inherited_file_shows_at_once_under_its_name(box: Box) -> None:
    code = """
import os
for _ in range(300):
    os.pwrite(1, b"x", 0)
    assert os.stat("output").st_size == 1
    os.posix_fallocate(1, 0, 2)
    assert os.stat("output").st_size == 2
    os.ftruncate(1, 0)
    assert os.stat("output").st_size == 0
"""
    with open(box.write("output"), "w") as output:
        box.run("--ro", ".", "/usr/bin/python3", "-c", code, stdout=output).expect()


def test_stdio_may_be_a_terminal(box: Box) -> None:
    master, terminal = pty.openpty()
    os.write(master, b"typed\n")
    box.run("sh", "-c", "[ -t 0 ] && head -n 1", stdin=terminal).expect("typed\n")
    os.close(master)
    os.close(terminal)


def test_stdio_may_be_closed_or_null(box: Box) -> None:
    script = "for fd in 0 1 2; do [ -e /proc/self/fd/$fd ] && exit 1; done; exit 7"
    box.native("sh", "-c", f"{box.sentry_run} sh -c '{script}' <&- >&- 2>&-").expect(status=7)
    box.run("wc", "-c", stdin=subprocess.DEVNULL).expect("0\n")


def test_trace(box: Box) -> None:
    wanted = r'openat\(AT_FDCWD, "/missing", O_RDONLY.*\) += -1 ENOENT'
    result = box.run("--trace", "cat", "/missing").expect(status=1, stderr=None)
    check(re.search(wanted, result.stderr), result)
    box.run("--trace=../trace", "cat", "/missing").complains(1, "/missing")
    check(re.search(wanted, (box.top / "trace").read_text()), "the trace file lacks the call")


def test_the_program_works_wherever_it_is_copied(box: Box) -> None:
    box.native(copy_program(box.sentry_run, box.home / "renamed"), "echo", "moved", env={"PATH": ""}).expect("moved\n")
