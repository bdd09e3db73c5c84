"""Real container engines, in the namespaces that tests/engines.sh makes for them."""
import contextlib
import os
import pty
import select
import termios
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.box import ROOT, Box, Process, Result, Skip, Word, check
from tests.bundle import make_root, need_runtime

IMAGE = "localhost/busybox:1"
HOST_ADDRESS = "10.99.0.1"
SLOW_SECONDS = 180


class Engines:
    def __init__(self, box: Box, pid: int) -> None:
        self.box, self.pid = box, pid
        self.user: list[Word] = []  # a command that runs the others as some user

    def start(self, *command: Word, **options: Any) -> Process:
        return self.box.start_native("nsenter", f"--target={self.pid}", "--mount", "--net", "--pid", "--cgroup",
                                     "--ipc", "--uts", f"--wdns={self.box.work}", *self.user, *command, **options)

    def call(self, *command: Word, text: str = "") -> Result:
        return self.start(*command).finish(text, SLOW_SECONDS)

    def docker(self, *arguments: Word, text: str = "") -> Result:
        return self.call("docker", *arguments, text=text)

    def run(self, script: str, *flags: Word, text: str = "") -> Result:
        return self.docker("run", "--rm", "--network=none", *flags, IMAGE, "sh", "-c", script, text=text)

    def inspect(self, name: str, field: str) -> str:
        return self.docker("inspect", "--format", "{{" + field + "}}", name).expect().stdout.strip()

    def await_docker(self, daemon: Process, log: Path) -> None:
        deadline = time.monotonic() + SLOW_SECONDS
        while self.docker("ps").status:
            check(daemon.popen.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:])
            time.sleep(0.2)


@contextlib.contextmanager
def namespaces(box: Box, *flags: str) -> Iterator[Engines]:
    program = need_runtime(box)
    box.need("iptables", "ip")
    if box.native("unshare", "--cgroup", "--mount", "mount", "-t", "tmpfs", "none", "/opt").status:
        raise Skip("needs to mount")
    box.environment.update(DOCKER_HOST=f"unix://{box.top}/docker.sock", CONTAINERD_ADDRESS=f"{box.top}/c.sock",
                           PATH="/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin", DOCKER_BUILDKIT="0",
                           CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS="1")
    box.native("tar", "-C", make_root(box.top / "rootfs"), "-cf", "root.tar", ".").expect()
    daemons = box.start_native(ROOT / "tests/engines.sh", box.top, program, *flags)
    try:
        assert daemons.popen.stdout
        pid = daemons.popen.stdout.readline()
        check(pid, "the engines did not start")
        yield Engines(box, int(pid))
    finally:
        daemons.finish(timeout=SLOW_SECONDS).expect("")


@contextlib.contextmanager
def engines(box: Box, *flags: str) -> Iterator[Engines]:
    """containerd and Docker, which has IMAGE. The flags are those of dockerd."""
    box.need("dockerd", "containerd")
    with namespaces(box, *flags) as e:
        e.docker("import", "--change", 'CMD ["/bin/sleep", "1000000"]', "root.tar", IMAGE).expect()
        yield e


def check_terminal(e: Engines, *engine: Word) -> None:
    """Under `run -it`, a new size and Ctrl-C reach the foreground job of an interactive shell, and not the shell."""
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (11, 22))
    client = e.start("setsid", "--ctty", "--wait", *engine, "run", "--rm", "-it", "--network=none", IMAGE, "sh",
                     stdin=slave, stdout=slave)
    os.close(slave)
    with open(master, "r+b", 0) as terminal:
        def see(text: bytes) -> None:
            shown = b""
            while text not in shown:
                check(select.select([terminal], [], [], SLOW_SECONDS)[0], f"{text!r} is not in {shown!r}")
                shown += terminal.read(1)

        see(b"# ")
        terminal.write(b"""sh -c 'until [ "$(stty size 2>&1)" = "11 22" ]; do sleep 0.1; done; """
                       b"""trap "stty size" WINCH; tty; while :; do sleep 0.1; done'\r""")
        see(b"/dev/pts/0")
        termios.tcsetwinsize(master, (33, 44))
        see(b"33 44")
        terminal.write(b"\x03")
        see(b"# ")
        terminal.write(b"exit $?\r")
        client.finish(timeout=SLOW_SECONDS).expect(status=130, stderr=None)
