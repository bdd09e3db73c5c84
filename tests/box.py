"""What an integration test is given: a scratch directory, and ways to run commands in and out of the sandbox.

A test is a function test_NAME(box) in tests/integration/test_*.py. It passes by returning.
"""
import contextlib
import json
import glob
import os
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PLAIN_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TIMEOUT_SECONDS = 30
TIERS = ("namespaces", "landlock")
ORDINARY_ID = 4242  # whom root becomes, to be an ordinary user

Word = str | Path


class Failure(Exception):
    pass


class Skip(Exception):
    pass


def check(condition: object, message: object) -> None:
    if not condition:
        raise Failure(message)


def check_equal(value: object, wanted: object) -> None:
    check(value == wanted, f"got {value!r}, wanted {wanted!r}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    """For the few things that give no event to wait on."""
    deadline = time.monotonic() + 10
    while not condition():
        check(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.01)


def copy_program(program: Path, to: Path) -> Path:
    """By a child. Another test's fork could inherit a descriptor of ours, and running the copy would give ETXTBSY."""
    subprocess.run(["cp", program, to], check=True)
    return to


def executables(build: Path, folder: str) -> list[Path]:
    targets = json.loads((build / "meson-info" / "intro-targets.json").read_text())
    paths = [Path(target["filename"][0]) for target in targets if target["type"] == "executable"]
    return [path for path in paths if path.parent == build / "tests" / folder]


@dataclass
class Result:
    command: Sequence[Word]
    status: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return (f"{shlex.join(map(str, self.command))[:1000]}\nstatus: {self.status}\n"
                f"stdout: {self.stdout[-3000:]}\nstderr: {self.stderr[-3000:]}")

    def expect(self, stdout: str | None = None, status: int = 0, stderr: str | None = "") -> "Result":
        """None accepts any output."""
        check(self.status == status, f"wanted status {status} from {self}")
        check(stdout in (None, self.stdout), f"wanted stdout {stdout!r} from {self}")
        check(stderr in (None, self.stderr), f"wanted stderr {stderr!r} from {self}")
        return self

    def complains(self, status: int, *words: Word) -> "Result":
        """It wrote one line to stderr, with these words in it."""
        self.expect(status=status, stderr=None)
        check(len(self.stderr.splitlines()) == 1, f"wanted one line on stderr from {self}")
        for word in words:
            check(str(word) in self.stderr, f"wanted {str(word)!r} on stderr from {self}")
        return self


class Process:
    """A command that is running, in a session of its own unless `options` say otherwise."""

    def __init__(self, command: Sequence[Word], **options: Any) -> None:
        self.command = command
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = {**pipes, "start_new_session": True, **options}
        self.popen = subprocess.Popen(command, bufsize=0, **options)
        self.pid = self.popen.pid

    def read_line(self) -> str:
        assert self.popen.stdout
        check(select.select([self.popen.stdout], [], [], TIMEOUT_SECONDS)[0], f"no output from {self.command}")
        return str(self.popen.stdout.readline().decode())

    def finish(self, text: str = "", timeout: float = TIMEOUT_SECONDS) -> Result:
        """Sends it `text`, and waits for its end."""
        try:
            output = self.popen.communicate(text.encode() if self.popen.stdin else None, timeout)
        except subprocess.TimeoutExpired as late:
            self.kill()
            raise Failure(f"no end after {timeout} s: {self.command}\n{late.stdout!r}\n{late.stderr!r}") from None
        stdout, stderr = ((part or b"").decode(errors="replace") for part in output)
        return Result(self.command, self.popen.returncode, stdout, stderr)

    def kill(self) -> None:
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.popen.kill()
            self.popen.wait()


def run_process(command: Sequence[Word]) -> Result:
    return Process(command, stdin=subprocess.DEVNULL).finish()


@dataclass(frozen=True)
class Setting:
    """One of the ways in which a test runs."""
    jail: str = "auto"
    ordinary: bool = False

    def __str__(self) -> str:
        return ("" if self.jail == "auto" else f":{self.jail}") + (":ordinary" if self.ordinary else "")


Test = Callable[["Box"], None]


def in_both_tiers(test: Test) -> Test:
    setattr(test, "settings", [Setting(jail) for jail in TIERS])
    return test


def in_every_jail(test: Test) -> Test:
    """Runs the test in both tiers; and if the caller is root, as an ordinary user too."""
    users = [False, True] if os.geteuid() == 0 else [False]
    setattr(test, "settings", [Setting(jail, user) for jail in TIERS for user in users])
    return test


def as_every_user(test: Test) -> Test:
    """If the caller is root, runs the test as an ordinary user too."""
    setattr(test, "settings", [Setting(ordinary=user) for user in ([False, True] if os.geteuid() == 0 else [False])])
    return test


def heavy(test: Test) -> Test:
    """Runs the test only under --heavy or --full."""
    setattr(test, "heavy", True)
    return test


class Box:
    """`top` holds `work`, where commands start, and `home`. All of it is removed afterwards."""

    def __init__(self, build: Path, setting: Setting) -> None:
        self.build, self.setting = build, setting
        self.top = Path(tempfile.mkdtemp(prefix="sentry-test-")).resolve()
        self.work, self.home = self.top / "work", self.top / "home"
        self.work.mkdir()
        self.home.mkdir()
        self.uid, self.gid = (ORDINARY_ID, ORDINARY_ID) if setting.ordinary else (os.geteuid(), os.getegid())
        self.environment = {"PATH": PLAIN_PATH, "HOME": str(self.home), "LANG": "C.UTF-8", "TERM": "dumb"}
        self.sentry_run = self.reachable(build / "sentry-run")
        self.processes: list[Process] = []

    def __enter__(self) -> "Box":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        for process in self.processes:
            process.kill()
        # A host may lack a tier, and then its tests cannot have passed.
        refusal = self.run("true").stderr if error and self.setting.jail != "auto" else ""
        subprocess.run(["chmod", "-R", "u+rwX", self.top], stderr=subprocess.DEVNULL)
        subprocess.run(["rm", "-rf", self.top], check=True)  # a box that is ending may remove its own files
        if f"no {self.setting.jail} jail" in refusal:
            raise Skip(refusal.strip())

    def reachable(self, program: Path) -> Path:
        """The program, or a copy if this test's user may be shut out of its folder."""
        return copy_program(program, self.top / program.name) if self.setting.ordinary else program

    def need(self, *programs: str) -> None:
        for program in programs:
            if not shutil.which(program, path=PLAIN_PATH):
                raise Skip(f"needs {program}")

    def write(self, name: Word, text: str = "", mode: int = 0o644) -> Path:
        """Makes a file, and its directories. A relative name is taken from `work`."""
        path = Path(os.path.normpath(self.work / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(mode)
        return path

    def start_native(self, *command: Word, **options: Any) -> Process:
        options = {"cwd": self.work, **options, "env": {**self.environment, **options.get("env", {})}}
        if self.setting.ordinary:
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.gid}", self.top], stderr=subprocess.DEVNULL)
            options.update(user=self.uid, group=self.gid, extra_groups=[])
        self.processes.append(Process(command, **options))
        return self.processes[-1]

    def start(self, *arguments: Word, **options: Any) -> Process:
        """Starts sentry-run. `options` are those of subprocess.Popen."""
        jail = [] if self.setting.jail == "auto" else ["--jail", self.setting.jail]
        return self.start_native(self.sentry_run, *jail, *arguments, **options)

    def native(self, *command: Word, text: str = "", timeout: float = TIMEOUT_SECONDS, **options: Any) -> Result:
        return self.start_native(*command, **options).finish(text, timeout)

    def run(self, *arguments: Word, text: str = "", timeout: float = TIMEOUT_SECONDS, **options: Any) -> Result:
        return self.start(*arguments, **options).finish(text, timeout)

    def same_as_native(self, *command: Word, status: int = 0, grants: Sequence[Word] = (),
                       timeout: float = TIMEOUT_SECONDS) -> Result:
        """Runs a command in the sandbox, whose writes are discarded, and then natively."""
        inside = self.run("-q", *grants, "--", *command, timeout=timeout)
        outside = self.native(*command, timeout=timeout).expect(status=status, stderr=None)
        check(outside.stdout, f"nothing to compare in {outside}")
        return inside.expect(outside.stdout, outside.status, outside.stderr)


def descendants(pid: int) -> Iterator[int]:
    """The host processes under one, parents first."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    generation = [pid]
    while generation := [child for child, parent in parents.items() if parent in generation]:
        yield from generation


def cgroups_of(launcher: int) -> list[str]:
    """Unlike pathlib's, this search passes over the groups that others remove meanwhile."""
    return glob.glob(f"/sys/fs/cgroup/**/sentry-{launcher}-*", recursive=True)


def state_of(pid: int) -> str:
    """The letter that ps would show, or X if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "X"
