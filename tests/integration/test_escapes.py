"""What reaches the caller's terminal, and what is left in its input. The tests play the terminal emulator."""
import fcntl
import os
import pty
import select
import termios
import tty
from textwrap import dedent

from tests.box import TIMEOUT_SECONDS, Box, Process, Word, check, check_equal, in_both_tiers

CLIPBOARD, RED = b"\033]52;c;aGk=\a", b"\033[31m"
ASK, ANSWER = b"\033[6n", b"\033[12;34R"
END = b"<end>"


class Emulator:
    def __init__(self) -> None:
        self.master, self.slave = pty.openpty()
        self.unread = b""

    def __del__(self) -> None:
        os.close(self.master)
        os.close(self.slave)

    def start(self, box: Box, *arguments: Word, output: "Emulator | None" = None) -> Process:
        shown = (output or self).slave
        return box.start("-q", *arguments, stdin=self.slave, stdout=shown, stderr=shown,
                         preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def read_to(self, mark: bytes, step: int = 65536) -> bytes:
        """Returns what came before the mark."""
        while mark not in self.unread:
            check(select.select([self.master], [], [], TIMEOUT_SECONDS)[0], f"no {mark!r} in {self.unread[-300:]!r}")
            self.unread += os.read(self.master, step)
        shown, _, self.unread = self.unread.partition(mark)
        return shown

    def rest(self, guest: Process) -> bytes:
        guest.finish().expect()
        os.write(self.slave, END)
        return self.read_to(END)

    def left_for_the_shell(self) -> bytes:
        tty.setraw(self.slave, termios.TCSANOW)
        os.write(self.master, END)
        left = b""
        while END not in left:
            left += os.read(self.slave, 4096)
        return left.removesuffix(END)


def python(script: str) -> list[Word]:
    return ["python3", "-Sc", "import os, sys, termios, tty\n" + dedent(script)]


@in_both_tiers
def test_every_route_to_the_terminal_is_filtered(box: Box) -> None:
    (box.work / "text").write_bytes(RED + CLIPBOARD + b".")
    screen = Emulator()
    guest = screen.start(box, *python("""
        text, file = open("text", "rb").read(), os.open("text", os.O_RDONLY)
        for name in "/dev/stdout", "/dev/tty", "/dev/pts/0", "/proc/self/fd/0":
            os.write(os.open(name, os.O_WRONLY), text)
        os.writev(1, [text[:8], text[8:]])
        os.sendfile(1, file, 0, len(text))
        pipe = os.pipe()
        os.write(pipe[1], text)
        os.splice(pipe[0], 1, len(text))
        for index in range(len(text)):
            if not os.fork():
                os._exit(os.write(index % 3, text[index:index + 1]))
            os.wait()"""))
    check_equal(screen.rest(guest), (RED + b".") * 8)


def test_a_second_terminal_is_filtered_and_never_asked(box: Box) -> None:
    first, second = Emulator(), Emulator()
    guest = first.start(box, *python(f"""
        tty.setraw(0)
        text = {RED + CLIPBOARD + ASK + b"."!r}
        for index in range(len(text)):
            os.write(1 + index % 2, text[index:index + 1])
        os.write(os.open("/dev/stderr", os.O_WRONLY), text)"""), output=second)
    check_equal(second.rest(guest), (RED + b".") * 2)


def test_pipes_and_the_guests_own_terminals_are_not_filtered(box: Box) -> None:
    box.run(*python(f"""
        master, slave = os.openpty()
        os.write(slave, {CLIPBOARD!r})
        os.write(1, os.read(master, 100))""")).expect(CLIPBOARD.decode())


def test_a_full_terminal_loses_and_repeats_nothing(box: Box) -> None:
    piece = b"\033[38;2;10;20;30m\xe2\x9c\x93%d\033]8;;a.test\033\\"
    for blocking in True, False:
        screen = Emulator()
        guest = screen.start(box, *python(f"""
            import select
            os.set_blocking(1, {blocking})
            text = memoryview(b"".join({piece + CLIPBOARD!r} % number for number in range(8000)))
            while text:
                select.select([], [1], [])
                try:
                    text = text[os.write(1, text):]
                except BlockingIOError:
                    pass
            if not {blocking}:
                input()"""))
        wanted = b"".join(piece % number for number in range(8000))
        check(screen.read_to(piece % 7999, step=61) + piece % 7999 == wanted, "the output differs")
        os.write(screen.master, b"\n")
        guest.finish().expect()


def test_a_program_that_listens_hears_the_cursor_position(box: Box) -> None:
    for script in r"read -sdR -p $'\e[6n' at", r"printf '\e[6n'; read -sdR at", r"printf '\e[6n'; read -dR at":
        screen = Emulator()
        guest = screen.start(box, "bash", "-c", script + '; echo "<${at:2}>"; read -r')
        screen.read_to(ASK)
        os.write(screen.master, ANSWER)
        screen.read_to(b"<12;34>")
        os.write(screen.master, b"\ntyped ahead\n")
        guest.finish().expect()
        check_equal(screen.left_for_the_shell(), b"typed ahead\n")


def test_nothing_is_asked_unless_the_guest_listens(box: Box) -> None:
    for setting in "true", "stty -icanon echo -echoctl", "stty -icanon -echo intr R":
        screen = Emulator()
        guest = screen.start(box, "sh", "-c", setting + r"; printf '\033[6n\033[c\033[5n.'; stty raw -echo intr ^C")
        check_equal(screen.rest(guest), b".")
    screen = Emulator()
    tty.setraw(screen.slave)  # as by a pager outside
    check_equal(screen.rest(screen.start(box, "printf", r"\033[6n.")), b".")


@in_both_tiers
def test_no_answer_is_left_for_the_shell(box: Box) -> None:
    for ending in "pass", "os.read(0, 3)", "termios.tcsetattr(0, termios.TCSANOW, cooked)":
        screen = Emulator()
        guest = screen.start(box, *python(f"""
            cooked = termios.tcgetattr(0)
            tty.setraw(0)
            os.write(1, {ASK * 2 + END!r})
            {ending}"""))
        check_equal(screen.read_to(END), ASK * 2)
        os.write(screen.master, ANSWER * 2 + b"typed ahead")
        guest.finish().expect()
        check_equal(screen.left_for_the_shell(), b"typed ahead")


def test_mouse_reports_end_with_the_run(box: Box) -> None:
    screen = Emulator()
    check_equal(screen.rest(screen.start(box, "printf", r"\033[?1003h")), b"\033[?1003h\033[?9;1000;1002;1003l")
    check_equal(screen.rest(screen.start(box, "printf", r"\033[?1003h\033[?1003l")), b"\033[?1003h\033[?1003l")


def test_the_guest_cannot_cut_a_sequence_by_discarding_output(box: Box) -> None:
    screen = Emulator()
    guest = screen.start(box, *python(f"os.write(1, {RED!r} * 1200); termios.tcflush(1, termios.TCIOFLUSH)"))
    check(screen.rest(guest) == RED * 1200, "output was discarded")
