"""sentry-run at a terminal, typed at from a job-control shell as a person would."""
import fcntl
import os
import pty
import re
import select
import struct
import termios

from tests.box import TIMEOUT_SECONDS, Box, check, check_equal, in_every_jail

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
INNER_SHELL = "$S -e 'PS1=inner$ ' bash --norc"


class Terminal:
    """A native shell on a new terminal. It prompts with `outer$`, and knows sentry-run as $S."""

    def __init__(self, box: Box, shell: str = "bash --norc") -> None:
        self.master, self.slave = pty.openpty()
        self.unread = ""
        self.resize(24, 80)
        variables = {"PS1": "outer$ ", "TERM": "xterm", "S": f"{box.sentry_run} -q --jail {box.setting.jail}"}
        box.start_native(*shell.split(), env=variables, stdin=self.slave, stdout=self.slave, stderr=self.slave,
                         preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        self.expect(r"outer\$ ")

    def __del__(self) -> None:
        os.close(self.master)
        os.close(self.slave)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, pattern: str) -> str:
        """Returns what the screen has shown, up to and with the match."""
        while not (match := re.search(pattern, self.unread, re.DOTALL)):
            check(select.select([self.master], [], [], TIMEOUT_SECONDS)[0], f"no {pattern!r} in {self.unread!r}")
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        shown, self.unread = self.unread[:match.end()], self.unread[match.end():]
        return shown

    def type(self, keys: str, pattern: str) -> str:
        os.write(self.master, keys.encode())
        return self.expect(pattern)


@in_every_jail
def test_a_shell_has_job_control(box: Box) -> None:
    screen = Terminal(box)
    screen.type(f"{INNER_SHELL}\n", r"\ninner\$ |hinner\$ ")
    screen.type("tty; ps -o tty= -p $$\n", r"/dev/pts/0\s+pts/0.*inner\$ ")
    screen.type("sh -c 'echo $((6*7)); exec cat'\n", "42")
    screen.type(CTRL_Z, r"Stopped.*inner\$ ")
    screen.type("bg; wait\n", r"Stopped|has stopped|is stopped")
    screen.type("fg\n", r"fg\r\n.*cat'\r\n")
    screen.type("twice\n", "twice\r\ntwice\r\n")
    screen.type(CTRL_C, r"inner\$ ")
    screen.type("echo status $?; exit 3\n", r"status 130.*outer\$ ")
    screen.type("echo status $?\n", "status 3")


def test_the_keys_of_an_inner_shell_spare_the_script_that_started_it(box: Box) -> None:
    screen = Terminal(box)
    screen.type("sh -c '$S -e PS1=in\\er: dash; echo status $?; read -r line; echo got $line'\n", "iner:")
    for key in CTRL_C, CTRL_Z:
        screen.type("sh -c 'echo $((6*7)); exec sleep 60'\n", "42")
        screen.type(key, "iner:")
    screen.type("kill -9 %1; exec true\n", "status 0")
    screen.type("back\n", "got back")


def test_a_command_stops_continues_and_is_interrupted(box: Box) -> None:
    screen = Terminal(box)
    screen.type("$S sh -c 'echo $((6*7)); exec cat'\n", "42")
    screen.type(CTRL_Z, r"Stopped.*outer\$ ")
    screen.type("echo $((7*8))\n", r"56.*outer\$ ")
    screen.type("fg\n", r"fg\r\n.*cat'\r\n")
    screen.type("twice\n", "twice\r\ntwice\r\n")
    screen.type(CTRL_C, r"outer\$ ")
    screen.type("echo status $?\n", "status 130")


def test_in_the_background_it_neither_reads_nor_sets_modes(box: Box) -> None:
    screen = Terminal(box)
    screen.type("$S stty raw & wait; jobs -l; kill -9 %1; wait\n", r"Stopped \(tty output\).*outer\$ ")
    screen.type("$S head -n 1 & wait $!; jobs -l\n", r"Stopped \(tty input\).*outer\$ ")
    screen.type("echo $((6*7)); fg %?head\n", "42.*head -n 1\r\n")
    screen.type("twice\n", r"twice\r\ntwice\r\n.*outer\$ ")


def test_what_the_guest_does_not_read_is_left_for_the_shell(box: Box) -> None:
    screen = Terminal(box)
    screen.type("$S sh -c 'echo $((6*7)); read -r line; echo got $line'\n", "42")
    screen.type("mine\necho $((7*8))\n", "got mine.*56")


def test_a_resize_is_heard(box: Box) -> None:
    screen = Terminal(box)
    screen.type("$S sh -c 'trap \"stty size; exit\" WINCH; stty size; sleep 60 & wait'\n", "24 80")
    screen.resize(50, 132)
    screen.expect("50 132")


@in_every_jail
def test_the_settings_come_back_however_it_ends(box: Box) -> None:
    screen = Terminal(box, "dash")  # which, unlike bash, never mends them itself
    before = termios.tcgetattr(screen.slave), os.get_terminal_size(screen.slave)
    for ending in "exit", "kill -9 $$", "sleep 60":
        screen.type(f"$S --timeout 1s sh -c 'stty raw -echo rows 5; echo $((6*7)); {ending}'\n", r"42.*outer\$ ")
        check_equal((termios.tcgetattr(screen.slave), os.get_terminal_size(screen.slave)), before)
        check(os.get_blocking(screen.slave), "the caller's descriptor was made non-blocking")


def test_a_guest_that_stops_itself_still_times_out(box: Box) -> None:
    screen = Terminal(box)
    screen.type("sh -c '$S --timeout 1s sh -c \"kill -STOP \\$\\$\"; echo status $?'\n", "status 124")


@in_every_jail
def test_the_guest_cannot_type_or_hang_up(box: Box) -> None:
    box.write("push.py", "import fcntl, termios\n"
              "try:\n    fcntl.ioctl(0, termios.TIOCSTI, b'x')\nexcept OSError as e:\n    print(e.strerror)\n")
    screen = Terminal(box, "dash")
    screen.type("$S -u 0 sh -c 'python3 push.py; stty 0 2>&-; stty speed'\n", r"Input/output error\s+38400\s+outer\$ ")
    screen.type("echo $((6*7))\n", "\n42")


def test_dev_tty_needs_a_terminal_among_the_streams(box: Box) -> None:
    screen = Terminal(box)
    screen.type("echo | $S sh -c 'echo $((6*7)) >/dev/tty; echo $((7*8)) >/dev/stderr' >/dev/null\n", r"42\s+56")
    screen.type("echo | $S sh -c 'echo >/dev/tty' 2>&1 | cat\n", "No such device or address")


def test_a_pager_outside_keeps_the_keyboard(box: Box) -> None:
    box.need("less")
    screen = Terminal(box)
    screen.type("$S seq 1000 | less\n", "23\r\n")
    screen.type("G", r"1000.*\(END\)")
    screen.type("q", r"outer\$ ")


def test_an_editor_can_be_suspended(box: Box) -> None:
    box.need("vim")
    screen = Terminal(box)
    screen.type("$S --rw . vim -u NONE -n notes\n", r'"notes"')
    screen.type("ihello\x1b", "hello")
    screen.type(CTRL_Z, r"Stopped.*outer\$ ")
    screen.type("fg\n", "hello")
    screen.type(":wq\r", r"outer\$ ")
    check_equal((box.work / "notes").read_text(), "hello\n")


def test_tmux_runs_a_shell(box: Box) -> None:
    box.need("tmux")
    screen = Terminal(box)
    screen.type("$S tmux new 'PS1=in\\er: dash'\n", "iner:")
    screen.type("tty\n", "/dev/pts/1")
    screen.type(CTRL_D, r"exited.*outer\$ ")
