"""run_code: a session with the interpreter in the guest. All that comes from it is the guest's to forge."""
import base64
import contextlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ._commands import KEPT_BYTES, Output, OutputCallback, notify, run_attached
from ._connection import STDIN_BYTES, Box, Connection, Message, encode_data, milliseconds, result_of
from ._errors import NotRunnable, SandboxError
from ._program import Program

VERSION = 1
FORMATS = ("text", "html", "markdown", "latex", "svg", "png", "jpeg")
LINE_BYTES_MAX = 64 << 20
RESULT_OVERHEAD_BYTES = 512  # so that a flood of empty results is bounded too
START_MS = 60_000
# The interpreter needs up to 3 s to stop code that resists. One that takes this much longer is not answering.
PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Result:
    """A value or a figure, in each form that it has. `png` and `jpeg` are in base64."""
    is_main_result: bool
    text: str | None = None
    html: str | None = field(default=None, repr=False)
    markdown: str | None = field(default=None, repr=False)
    latex: str | None = field(default=None, repr=False)
    svg: str | None = field(default=None, repr=False)
    png: str | None = field(default=None, repr=False)
    jpeg: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ExecutionError:
    name: str
    value: str
    traceback: str


@dataclass
class Logs:
    stdout: list[str] = field(default_factory=list)
    stderr: list[str] = field(default_factory=list)


@dataclass
class Execution:
    results: list[Result] = field(default_factory=list)
    logs: Logs = field(default_factory=Logs)
    error: ExecutionError | None = None
    execution_count: int | None = None
    timed_out: bool = False
    truncated: bool = False
    """Whether some of the output or results are missing, because there was too much of them."""
    notes: list[str] = field(default_factory=list)
    """What the sandbox said meanwhile, such as why it refused a connection."""

    @property
    def text(self) -> str | None:
        """The repr of the last expression's value, unless that is None."""
        return next((result.text for result in self.results if result.is_main_result), None)

    @property
    def stdout(self) -> str:
        return "".join(self.logs.stdout)

    @property
    def stderr(self) -> str:
        return "".join(self.logs.stderr)

    @property
    def images(self) -> list[bytes]:
        """The figures, as PNG files."""
        return [base64.b64decode(result.png) for result in self.results if result.png]


def object_in(line: bytes | bytearray) -> Message:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def string_at(message: Message, key: str) -> str | None:
    value = message.get(key)
    return value if isinstance(value, str) else None


class Answer:
    """Builds an Execution from the lines of a session."""

    def __init__(self, timeout: float | None = None, on_stdout: OutputCallback | None = None,
                 on_stderr: OutputCallback | None = None, on_result: Callable[[Result], object] | None = None) -> None:
        self.timeout = timeout
        self.on_stdout = on_stdout
        self.on_stderr = on_stderr
        self.on_result = on_result
        self.execution = Execution()
        self.partial = bytearray()
        self.received = 0
        self.started = False
        self.done = False

    async def add(self, data: bytes) -> None:
        self.partial += data
        if len(self.partial) > LINE_BYTES_MAX:
            self.partial.clear()
            self.execution.truncated = True
        if b"\n" in data:
            *lines, self.partial = self.partial.split(b"\n")
            for line in lines:
                self.received += len(line)
                await self.add_event(object_in(line))

    async def add_event(self, event: Message) -> None:
        kind, text = event.get("type"), string_at(event, "text") or ""
        if kind == "started":
            self.started = True
        elif kind == "stdout":
            self.keep(self.execution.logs.stdout, text)
            await notify(self.on_stdout, text)
        elif kind == "stderr":
            self.keep(self.execution.logs.stderr, text)
            await notify(self.on_stderr, text)
        elif kind == "result":
            result = Result(event.get("is_main_result") is True, **{name: string_at(event, name) for name in FORMATS})
            self.received += RESULT_OVERHEAD_BYTES
            self.keep(self.execution.results, result)
            await notify(self.on_result, result)
        elif kind == "done":
            self.finish(event)

    def keep(self, items: list[Any], item: object) -> None:
        if self.received <= KEPT_BYTES:
            items.append(item)
        else:
            self.execution.truncated = True

    def finish(self, event: Message) -> None:
        self.done = True
        self.execution.timed_out = event.get("timed_out") is True
        if isinstance(count := event.get("execution_count"), int):
            self.execution.execution_count = count
        if isinstance(error := event.get("error"), dict):
            parts = [string_at(error, key) or "" for key in ("name", "value", "traceback")]
            self.execution.error = ExecutionError(*parts)

    def fail(self, name: str, value: str) -> None:
        self.finish({"error": {"name": name, "value": value}, "timed_out": name == "TimeoutError"})


class Context:
    """One interpreter. The session is only a way to it: closing that interrupts the code, and keeps the state."""

    def __init__(self, box: Box, program: Program, name: str) -> None:
        self.box = box
        self.program = program
        self.name = name
        self.lock = box.transport.lock()
        self.session: Connection | None = None  # between two requests
        self.command = 0
        self.pid = os.getpid()

    def close(self) -> None:
        if self.session:
            self.session.close()
        self.session = None

    async def start_interpreter(self) -> Any:
        """Returns the command that opens a session."""
        script = await self.box.transport.call(lambda: self.program.run("interpreter").stdout)
        params = {"argv": ["python3", "-", self.name], "timeout_ms": START_MS}
        try:
            with self.box.connection() as connection:
                started = await run_attached(connection, params, script, Output())
        except NotRunnable as error:
            raise SandboxError(f"run_code needs python3 in the box: {error}", error.code, error.data) from None
        greeting = object_in(started.stdout_bytes.rstrip().rpartition(b"\n")[2])  # sitecustomize may print first
        if greeting.get("version") != VERSION:
            raise SandboxError(f"the interpreter did not start (status {started.exit_code}): {started.stderr[-2000:]}")
        return greeting.get("session")

    async def ask(self, request: Message, answer: Answer) -> Execution:
        data = json.dumps({**request, "timeout_ms": milliseconds(answer.timeout)}).encode() + b"\n"
        async with self.lock:
            if self.pid != os.getpid():  # the session is the parent's
                self.pid = os.getpid()
                self.close()
            if self.session and await self.exchange(None, data, answer):
                return answer.execution
            if not await self.exchange(await self.start_interpreter(), data, answer):
                raise SandboxError("the interpreter ended before it took the code")
            return answer.execution

    async def exchange(self, opening: Any, data: bytes, answer: Answer) -> bool:
        """In a new session, if it is given the command for one. Returns false if the code was never taken."""
        session, self.session = self.session or self.box.take(), None
        with contextlib.ExitStack() as undo:
            undo.callback(session.abort)
            if opening is not None:
                self.command = result_of(await session.response("exec", {"argv": opening, "stdin": True}))["command"]
            if await self.converse(session, data, answer) and not self.box.closed:
                undo.pop_all()
                self.session = session
        return answer.done

    async def converse(self, session: Connection, data: bytes, answer: Answer) -> bool:
        """Returns whether the session can be used again."""
        patience = None if milliseconds(answer.timeout) is None else (answer.timeout or 0) + PATIENCE_SECONDS
        sent = 0
        may_send = True
        while not answer.done:
            if may_send and sent < len(data):
                piece = encode_data(data[sent:sent + STDIN_BYTES])
                await session.send("stdin", {"command": self.command, "data": piece})
                sent += STDIN_BYTES
                may_send = False
            # Time in the caller's callbacks is not the interpreter's, so only the waits are counted.
            before = time.monotonic()
            try:
                message = await session.receive(None if patience is None else before + patience)
            except TimeoutError:
                answer.fail("TimeoutError", "The interpreter does not answer. It may be busy with another client.")
                return False
            if patience is not None:
                patience -= time.monotonic() - before
            method = message.get("method")
            if method == "exit" or "error" in message:
                if answer.started:
                    answer.fail("InterpreterExit", "The interpreter was ended, and its state is lost.")
                return False
            if method is None:
                may_send = True
            elif method == "note" and answer.started:
                answer.execution.notes.append(message["params"]["message"])
            elif method == "output" and message["params"]["stream"] == "stdout":
                await answer.add(base64.b64decode(message["params"]["data"]))
        return True
