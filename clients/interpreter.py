"""The interpreter behind run_code. It runs in the guest, as `python3 - CONTEXT` with this text as its input.

That command makes sure that the context's supervisor is running, prints the command that opens a session with it, and
exits. The supervisor and its worker belong to no client, so the state outlasts any connection. The worker runs the
code. The supervisor collects its output, enforces timeouts, and reports its death. docs/run-code.md has the messages.

It needs Python 3.8, and only the standard library.
"""
from __future__ import annotations

import sys

# A project's own json.py or select.py must not stand in for the modules below.
sys.path[:] = [entry for entry in sys.path if entry]

import ast
import binascii
import builtins
import codecs
import collections
import contextlib
import errno
import fcntl
import importlib.machinery
import io
import json
import linecache
import mmap
import os
import select
import signal
import site
import socket
import struct
import termios
import threading
import time
import traceback
import types
from typing import Any, Dict, NoReturn

Message = Dict[str, Any]

VERSION = 1
READ_BYTES = 1 << 16
TEXT_MAX = 1 << 20  # characters of a value's repr, or of a traceback
FORMAT_MAX = 8 << 20  # characters of any other form of a value
FORMATS = ("html", "markdown", "latex", "svg", "png", "jpeg")
BACKLOG_PIECES = 64  # of the output that appears between two requests
GATHER_SECONDS = 0.005  # after a little output, so that a loop of prints does not cost a message for each
MADV_WIPEONFORK = 18
GRACE_SECONDS = 1.0  # between two attempts to stop the code

# A session: it copies its input to the supervisor, and the answers to its output.
RELAY = """import _socket, select, sys
peer = _socket.socket(_socket.AF_UNIX)
peer.connect("\\0" + sys.argv[1])
while True:
    ready = select.select([peer, 0], [], [])[0][0]
    data = peer.recv(65536) if ready is peer else sys.stdin.buffer.raw.read(65536)
    if not data: break
    if ready is peer: sys.stdout.buffer.write(data); sys.stdout.flush()
    else: peer.sendall(data)
"""


def shortened(text: str) -> str:
    if len(text) <= TEXT_MAX:
        return text
    half = TEXT_MAX // 2
    return f"{text[:half]}\n[... {len(text) - TEXT_MAX} characters cut ...]\n{text[-half:]}"


def failure(name: str, value: str, trace: str = "") -> Message:
    return {"name": name, "value": shortened(value), "traceback": shortened(trace)}


class Channel:
    """A socket that carries lines of JSON. Any fault closes it."""

    def __init__(self, peer: socket.socket) -> None:
        self.peer = peer
        self.partial = bytearray()
        self.messages: collections.deque[Message] = collections.deque()

    def fileno(self) -> int:
        return self.peer.fileno()

    @property
    def open(self) -> bool:
        return self.peer.fileno() >= 0

    def send(self, message: Message) -> None:
        # A lone surrogate becomes "?", since strict parsers refuse one.
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        try:
            self.peer.sendall(line, socket.MSG_NOSIGNAL)
        except OSError:
            self.peer.close()

    def fill(self) -> None:
        """Reads once, and adds the complete lines to `messages`."""
        try:
            data = self.peer.recv(READ_BYTES)
            self.partial += data
            if b"\n" in data:
                *lines, self.partial = self.partial.split(b"\n")
                self.messages.extend(dict(json.loads(line)) for line in lines if line.strip())
        except (OSError, ValueError, TypeError):
            data = b""
        if not data:
            self.peer.close()


class Worker:
    """Runs code in a __main__ module of its own, one request at a time."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.pid = os.getpid()
        self.main = types.ModuleType("__main__")
        self.count = 0
        self.running = False
        self.sending = threading.Lock()
        self.interrupt_pending = False
        self.loop: Any = None
        self.seeded = mmap.mmap(-1, 1, mmap.MAP_PRIVATE)  # a restore from a snapshot clears it
        self.seeded.madvise(MADV_WIPEONFORK)
        self.seeded[0] = 1

    def serve(self) -> NoReturn:
        sys.modules["__main__"] = self.main
        sys.argv = [""]
        sys.path.insert(0, "")
        sys.meta_path.insert(0, self)
        for descriptor, name in enumerate(("stdout", "stderr"), 1):
            stream = open(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
            vars(sys).update({name: stream, f"__{name}__": stream})
        setattr(builtins, "display", self.display)
        os.register_at_fork(after_in_child=self.channel.peer.close)  # or a child would hide this process's death
        while self.channel.open:
            signal.signal(signal.SIGINT, self.interrupt)  # the last request may have replaced it
            self.channel.fill()
            while self.channel.messages:
                self.answer(self.channel.messages.popleft()["code"])
        os._exit(0)

    def interrupt(self, number: int, frame: object) -> None:
        if self.sending.locked():  # half a line would break the channel
            self.interrupt_pending = True
        elif self.running:
            raise KeyboardInterrupt

    def send(self, message: Message) -> None:
        for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
            with contextlib.suppress(Exception):  # the code may have closed or replaced it
                getattr(sys, name).flush()
        with self.sending:
            self.channel.send(message)
        pending, self.interrupt_pending = self.interrupt_pending, False
        if pending:
            os.kill(self.pid, signal.SIGINT)

    def answer(self, code: str) -> None:
        self.count += 1
        error = self.attempt(self.execute, code)
        if os.getpid() == self.pid:
            figure_error = self.attempt(self.show_figures)
            error = error or figure_error
        self.send({"type": "done", "error": error, "execution_count": self.count})

    def attempt(self, function: Any, *arguments: object) -> Message | None:
        """Calls it with interrupts allowed, and describes whatever it raises."""
        try:
            try:
                self.running = True
                function(*arguments)
            finally:
                self.running = False
        except BaseException as error:
            if isinstance(error, SystemExit) and os.getpid() != self.pid:  # in a child that the code forked
                self.send({})
                os._exit(error.code if isinstance(error.code, int) else int(error.code is not None))
            return self.describe(error)
        return None

    def describe(self, error: BaseException) -> Message:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if frame.filename != self.send.__code__.co_filename]
        try:
            value = str(error)
        except Exception:
            value = "<str() failed>"
        return failure(type(error).__name__, value, "".join(report.format()))

    def execute(self, code: str) -> None:
        self.reseed_if_restored()
        self.find_new_modules()
        code = code.lstrip("\ufeff")
        name = f"<code {self.count}>"
        linecache.cache[name] = (len(code), None, io.StringIO(code + "\n", newline=None).readlines(), name)
        tree: Any = compile(code, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
        expression: Any = ast.fix_missing_locations(ast.Expression(last))
        # Both are compiled first, so that a mistake in either runs neither.
        parts = [compile(part, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
                 for part, mode in ((tree, "exec"), (expression, "eval"))]
        for part in parts:
            value = eval(part, vars(self.main))
            if part.co_flags & 0x80:  # inspect.CO_COROUTINE, whose module is slow to import
                value = self.run_coroutine(value)
        if value is not None:
            setattr(builtins, "_", value)
            self.send_result(value, is_main=True)

    def reseed_if_restored(self) -> None:
        """Otherwise every copy of a box would draw the same numbers."""
        if self.seeded[0]:
            return
        self.seeded[0] = 1
        for name in ("random", "numpy.random"):
            if hasattr(sys.modules.get(name), "seed"):
                sys.modules[name].seed()
        if "_ssl" in sys.modules:
            sys.modules["_ssl"].RAND_add(os.urandom(32), 32)

    @staticmethod
    def find_new_modules() -> None:
        """A command may have installed a package since the last request."""
        importlib.invalidate_caches()
        user_site = site.getusersitepackages()
        if site.ENABLE_USER_SITE and user_site not in sys.path and os.path.isdir(user_site):
            site.addsitedir(user_site)

    def run_coroutine(self, coroutine: Any) -> object:
        import asyncio
        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()  # after an interrupt it must not go on in the next request

    def display(self, *values: object) -> None:
        for value in values:
            self.send_result(value, is_main=False)

    def send_result(self, value: object, is_main: bool) -> None:
        result = {"type": "result", "is_main_result": is_main, "text": shortened(repr(value))}
        for name in FORMATS:
            form = self.render(value, name)
            if isinstance(form, bytes):
                form = binascii.b2a_base64(form, newline=False).decode()
            if isinstance(form, str) and len(form) <= FORMAT_MAX:
                result[name] = form
            elif isinstance(form, str):
                print(f"The {name} form of a result is left out: it has over {FORMAT_MAX >> 20} MiB.", file=sys.stderr)
        self.send(result)

    @staticmethod
    def render(value: Any, name: str) -> object:
        """By IPython's convention, which pandas, Pillow and SymPy follow."""
        figures = sys.modules.get("matplotlib.figure")
        if name == "png" and figures and isinstance(value, figures.Figure):
            image = io.BytesIO()
            try:
                value.savefig(image, format="png", bbox_inches="tight")
            finally:
                if "matplotlib.pyplot" in sys.modules:
                    sys.modules["matplotlib.pyplot"].close(value)
            return image.getvalue()
        try:
            form = getattr(type(value), f"_repr_{name}_")(value)
        except Exception:
            return None
        return form[0] if isinstance(form, tuple) and form else form

    def show_figures(self, *arguments: object, **keywords: object) -> None:
        """Sends and closes every open figure. It also takes the place of pyplot.show."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot:
            self.display(*[pyplot.figure(number) for number in pyplot.get_fignums()])

    def find_spec(self, name: str, path: Any, target: object = None) -> importlib.machinery.ModuleSpec | None:
        """An import hook that replaces pyplot.show, whichever backend the code chooses."""
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_replace(module: types.ModuleType) -> None:
                load(module)
                setattr(module, "show", lambda *arguments, **keywords: self.show_figures())  # pyplot sets attributes
            setattr(spec.loader, "exec_module", load_and_replace)
        return spec


class Output:
    """The supervisor's end of the worker's stdout or stderr."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.reading_end, self.writing_end = os.pipe()  # it keeps both, so the pipe outlasts any worker
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def fileno(self) -> int:
        return self.reading_end

    def take(self) -> list[Message]:
        """What is in the pipe now."""
        size, = struct.unpack("i", fcntl.ioctl(self, termios.FIONREAD, bytes(4)))
        text = self.decoder.decode(os.read(self.reading_end, size)) if size else ""
        return [{"type": self.name, "text": text}] if text else []


class Supervisor:
    """Takes requests from any number of sessions, and has the worker run them in turn."""

    def __init__(self, listener: socket.socket) -> None:
        self.listener = listener
        self.sessions: list[Channel] = []
        self.outputs = [Output("stdout"), Output("stderr")]
        self.backlog: collections.deque[Message] = collections.deque(maxlen=BACKLOG_PIECES)
        self.start_worker()

    def start_worker(self) -> None:
        ours, theirs = socket.socketpair()
        self.worker_pid = os.fork()
        if self.worker_pid == 0:
            os.setsid()
            for descriptor, output in enumerate(self.outputs, 1):
                os.dup2(output.writing_end, descriptor)
                os.close(output.writing_end)
                os.close(output.reading_end)
            for unneeded in (ours, self.listener, *(session.peer for session in self.sessions)):
                unneeded.close()
            try:
                Worker(Channel(theirs)).serve()
            finally:
                os._exit(1)
        theirs.close()
        self.worker = Channel(ours)

    def signal_worker(self, number: int, whole_group: bool) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(-self.worker_pid if whole_group else self.worker_pid, number)

    def replace_worker(self) -> str:
        """Returns a sentence on how the old one ended."""
        self.signal_worker(signal.SIGKILL, whole_group=False)
        self.signal_worker(signal.SIGKILL, whole_group=True)
        status = os.waitpid(self.worker_pid, 0)[1]
        self.worker.peer.close()
        self.start_worker()
        how = f"exited with status {os.WEXITSTATUS(status)}"
        if os.WIFSIGNALED(status):
            how = f"was ended by signal {os.WTERMSIG(status)} ({signal.strsignal(os.WTERMSIG(status))})"
        hint = " It may have reached the box's limit on memory." if status == signal.SIGKILL else ""
        return f"The interpreter {how}, and its state is lost.{hint}"

    def accept(self) -> None:
        peer = self.listener.accept()[0]
        _, uid, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid == os.geteuid():
            self.sessions.append(Channel(peer))
        else:
            peer.close()

    def serve(self) -> NoReturn:
        while True:
            self.sessions = [session for session in self.sessions if session.open]
            ready = select.select([self.listener, self.worker, *self.outputs, *self.sessions], [], [])[0]
            if self.listener in ready:
                self.accept()
            if self.worker in ready:
                self.worker.fill()
            self.backlog.extend(self.collect())
            if not self.worker.open:
                self.backlog.append({"type": "stderr", "text": self.replace_worker() + "\n"})
            for session in self.sessions:
                if session in ready:
                    session.fill()
                while session.open and session.messages:
                    session.send({"timed_out": False, **self.answer(session, session.messages.popleft())})

    def collect(self) -> list[Message]:
        """The output comes first, since the worker has flushed it before each message."""
        messages = [message for output in self.outputs for message in output.take()]
        messages += self.worker.messages
        self.worker.messages.clear()
        return messages

    def answer(self, session: Channel, request: Message) -> Message:
        """Returns the last message of the answer."""
        if request.get("restart"):
            self.replace_worker()
            self.backlog.clear()
            return {"type": "done", "error": None}
        code, timeout_ms = request.get("code"), request.get("timeout_ms")
        if not isinstance(code, str) or not isinstance(timeout_ms, (int, type(None))):
            return {"type": "done", "error": failure("TypeError", "code must be a string, and timeout_ms an integer")}
        session.send({"type": "started"})
        while self.backlog:
            session.send(self.backlog.popleft())
        self.worker.send({"code": code})
        done, interrupted = self.follow(session, None if timeout_ms is None else time.monotonic() + timeout_ms / 1000)
        if interrupted and timeout_ms is not None:
            error = done.get("error") or failure("", "")
            value = f"The code was interrupted after {timeout_ms / 1000:g} s."
            if error["name"] == "InterpreterExit":
                value += " It did not stop, so the interpreter was ended, and its state is lost."
            done.update(timed_out=True, error=failure("TimeoutError", value, error["traceback"]))
        return done

    def follow(self, session: Channel, deadline: float | None) -> tuple[Message, bool]:
        """Passes on what the worker produces. Returns its last message, and whether it had to be interrupted."""
        # The first spares servers that earlier code started. os.system needs the second, as it ignores SIGINT.
        steps = [(signal.SIGINT, False), (signal.SIGINT, True), (signal.SIGINT, True), (signal.SIGKILL, False)]
        taken = 0
        while self.worker.open:
            if not session.open and not taken:  # the client has given up
                deadline = 0
            if deadline is not None and time.monotonic() >= deadline:
                self.signal_worker(*steps[min(taken, len(steps) - 1)])
                taken += 1
                deadline = time.monotonic() + GRACE_SECONDS
            watched: list[Channel | Output] = [self.worker, *self.outputs]
            if session.open:
                watched.append(session)
            patience = None if deadline is None else min(max(deadline - time.monotonic(), 0), 86400)
            ready = select.select(watched, [], [], patience)[0]
            for channel in (self.worker, session):
                if channel in ready:
                    channel.fill()
            messages = self.collect()
            for message in messages:
                if message.get("type") == "done":
                    return message, taken > 0
                session.send(message)
            if self.worker.open and all(len(message.get("text", "")) < READ_BYTES // 16 for message in messages):
                select.select([self.worker], [], [], GATHER_SECONDS)
        return {"type": "done", "error": failure("InterpreterExit", self.replace_worker())}, taken > 0


def start_supervisor(listener: socket.socket) -> None:
    listener.listen(socket.SOMAXCONN)
    if os.fork():
        return
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    os.close(null)
    signal.signal(signal.SIGINT, lambda number, frame: None)  # for a worker that has not set its own handler yet
    Supervisor(listener).serve()


def main() -> None:
    name = f"sentry-run-code-{VERSION}-{os.geteuid()}-{sys.argv[1]}"
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind("\0" + name)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
    else:
        start_supervisor(listener)
    print(json.dumps({"version": VERSION, "session": [sys.executable, "-I", "-S", "-c", RELAY, name]}))


if __name__ == "__main__":
    main()
