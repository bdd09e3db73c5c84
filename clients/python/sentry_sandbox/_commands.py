"""Commands: those that the caller waits for, and those in the background."""
import base64
import codecs
import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, overload

from ._connection import STDIN_BYTES, Box, Connection, Message, Text, encode_data, encode_text, milliseconds, result_of
from ._errors import NOT_STARTED, NotRunnable, SandboxError, SandboxNotFoundError

T = TypeVar("T")
Command = str | Sequence[Text]
OutputCallback = Callable[[str], object]

# The guest chooses how much it prints, so the client keeps only this much of each stream.
KEPT_BYTES = 256 << 20

# A string that means no more to a shell than its words. The first must not be a builtin that is also a program.
PLAIN_COMMAND = re.compile(r"(?!(echo|printf|pwd|kill|test|time|true|false)\b)[\w./-]+( [\w./=:,+@-]+)*", re.ASCII)


async def notify(callback: Callable[[T], object] | None, value: T) -> None:
    outcome = callback(value) if callback else None
    if isinstance(outcome, Awaitable):
        await outcome


def bytes_of(data: str | bytes) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    """As a shell gives it: 128 + n after signal n, 124 after a timeout, and 127 if the program was not found."""
    stdout_bytes: bytes
    stderr_bytes: bytes
    timed_out: bool = False
    signal: int | None = None
    truncated: bool = False
    """Whether some of the output is missing, because there was too much of it."""
    notes: list[str] = field(default_factory=list)
    """What the sandbox said meanwhile, such as why it refused a connection."""

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


class Output:
    """Keeps a command's output, and hands it to the callbacks in whole characters."""

    def __init__(self, on_stdout: OutputCallback | None = None, on_stderr: OutputCallback | None = None) -> None:
        self.kept = {"stdout": bytearray(), "stderr": bytearray()}
        self.listeners = {stream: (callback, codecs.getincrementaldecoder("utf-8")("replace"))
                          for stream, callback in (("stdout", on_stdout), ("stderr", on_stderr)) if callback}
        self.truncated = False
        self.notes: list[str] = []

    async def add(self, piece: Message) -> None:
        data = base64.b64decode(piece["data"])
        kept = self.kept[piece["stream"]]
        room = KEPT_BYTES - len(kept)
        self.truncated |= len(data) > room
        kept += data[:room]
        await self.pass_on(piece["stream"], data, final=False)

    async def pass_on(self, stream: str, data: bytes, final: bool) -> None:
        if stream in self.listeners:
            callback, decoder = self.listeners[stream]
            if text := decoder.decode(data, final):
                await notify(callback, text)

    async def result(self, status: Message) -> CommandResult:
        for stream in self.listeners:
            await self.pass_on(stream, b"", final=True)
        return CommandResult(status["exit_code"], bytes(self.kept["stdout"]), bytes(self.kept["stderr"]),
                             status["timed_out"], status["signal"], self.truncated, self.notes)


async def run_attached(connection: Connection, params: Message, data: bytes, output: Output) -> CommandResult:
    """Feeds the input a piece at a time while it reads the output, so that neither can stall the other."""
    response = await connection.response("exec", {**params, "stdin": bool(data)})
    error = response.get("error")
    if error and error["code"] == NOT_STARTED and error["data"]["exit_code"] in (126, 127):
        raise NotRunnable(error["message"], error["code"], error["data"])
    command = result_of(response)["command"]
    sent = 0
    may_send = True
    while True:
        if may_send and sent < len(data):
            piece = data[sent:sent + STDIN_BYTES]
            sent += len(piece)
            may_send = False
            await connection.send("stdin", {"command": command, "data": encode_data(piece), "close": sent == len(data)})
        message = await connection.receive()
        method = message.get("method")
        if method is None:
            may_send = "result" in message  # after an error, the command wants no more
        elif method == "output":
            await output.add(message["params"])
        elif method == "note":
            output.notes.append(message["params"]["message"])
        elif method == "exit":
            return await output.result(message["params"])


class AsyncCommandHandle:
    """A command in the background. It goes on until it ends or the box does, whatever becomes of this object."""

    def __init__(self, box: Box, id: int, pid: int) -> None:
        self.id = id
        self.pid = pid
        self._box = box
        self._join: Callable[[], Awaitable[None]] | None = None

    async def _read(self, output: Output, wait: bool, deadline: float | None = None) -> CommandResult | None:
        """Reads the box's buffer from its start. Returns None if the command is still running."""
        cursor = 0
        while True:
            logs = await self._box.call("logs", {"command": self.id, "cursor": cursor, "wait": wait}, deadline)
            cursor = logs["cursor"]
            output.truncated |= logs["dropped"] > 0
            for piece in logs["output"]:
                await output.add(piece)
            if logs["status"]:
                return await output.result(logs["status"])
            if not wait:
                return None

    async def _follow(self, output: Output) -> None:
        with contextlib.suppress(SandboxNotFoundError):
            await self._read(output, wait=True)

    async def wait(self, timeout: float | None = None, *, on_stdout: OutputCallback | None = None,
                   on_stderr: OutputCallback | None = None) -> CommandResult:
        """Waits for its end. If `timeout` seconds pass first, raises TimeoutError and leaves it running."""
        deadline = None if milliseconds(timeout) is None else time.monotonic() + (timeout or 0)
        try:
            result = await self._read(Output(on_stdout, on_stderr), True, deadline)
        except TimeoutError as error:
            raise TimeoutError(f"command {self.id} is still running after {timeout} s") from error
        assert result
        if self._join:
            await self._join()
        return result

    async def poll(self) -> CommandResult | None:
        """Its result, or None while it runs."""
        return await self._read(Output(), wait=False)

    async def logs(self) -> tuple[str, str]:
        """Its stdout and stderr so far. The box keeps the last 1 MiB."""
        output = Output()
        await self._read(output, wait=False)
        return output.kept["stdout"].decode(errors="replace"), output.kept["stderr"].decode(errors="replace")

    async def kill(self, signal: int = 9) -> None:
        """Signals it and all that it has started."""
        await self._box.call("kill", {"command": self.id, "signal": signal})

    async def send_stdin(self, data: str | bytes) -> None:
        """For a command that was started with stdin=True."""
        data = bytes_of(data)
        for start in range(0, len(data), STDIN_BYTES):
            await self._box.call("stdin", {"command": self.id, "data": encode_data(data[start:start + STDIN_BYTES])})

    async def close_stdin(self) -> None:
        await self._box.call("stdin", {"command": self.id, "data": "", "close": True})

    async def _feed(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError, SandboxError):  # it need not read all of it
            await self.send_stdin(data)
            await self.close_stdin()


class AsyncCommands:
    def __init__(self, box: Box, shell: str, workdir: str) -> None:
        self._box = box
        self._workdir = workdir
        self._shell = shell

    @overload
    async def run(self, cmd: Command, *, background: Literal[True], **options: Any) -> AsyncCommandHandle: ...

    @overload
    async def run(self, cmd: Command, *, background: Literal[False] = False, timeout: float | None = None,
                  cwd: Text | None = None, user: str | int | None = None, env: Mapping[str, Text] | None = None,
                  envs: Mapping[str, Text] | None = None, stdin: str | bytes | None = None,
                  on_stdout: OutputCallback | None = None, on_stderr: OutputCallback | None = None
                  ) -> CommandResult: ...

    async def run(self, cmd: Command, *, background: bool = False, on_stdout: OutputCallback | None = None,
                  on_stderr: OutputCallback | None = None, stdin: str | bytes | bool | None = None,
                  **options: Any) -> CommandResult | AsyncCommandHandle:
        """Runs a string with the shell, or a list of words with none. A command that fails raises nothing.

        After `timeout` seconds the command and all that it has started are killed. `stdin` is its input. In the
        background that may also be True, to keep the input open for send_stdin.
        """
        params = self._describe(cmd, **options)
        data = bytes_of(stdin) if stdin and stdin is not True else b""
        output = Output(on_stdout, on_stderr)
        if background:
            return await self._start({**params, "stdin": bool(stdin)}, data, output)
        if stdin is True:
            raise ValueError("stdin=True needs background=True; otherwise give the input itself")
        with self._box.connection() as connection:
            for attempt in (*self._without_shell(cmd, params), params):
                try:
                    return await run_attached(connection, attempt, data, output)
                except NotRunnable as error:
                    failure = CommandResult(error.data["exit_code"], b"", f"{error}\n".encode())
        return failure

    def _without_shell(self, cmd: Command, params: Message) -> Iterator[Message]:
        """Starting the shell doubles the time of a short command. So a plain one is first tried alone, as by make."""
        if isinstance(cmd, str) and self._shell == "/bin/sh" and not params["cwd"] and PLAIN_COMMAND.fullmatch(cmd):
            yield {**params, "argv": cmd.split(), "env": {**params["env"], "PWD": encode_text(self._workdir)}}

    def _describe(self, cmd: Command, timeout: float | None = None, cwd: Text | None = None,
                  user: str | int | None = None, env: Mapping[str, Text] | None = None,
                  envs: Mapping[str, Text] | None = None) -> Message:
        words = [self._shell, "-c", cmd] if isinstance(cmd, str) else cmd
        variables = {**(envs or {}), **(env or {})}
        return {
            "argv": [encode_text(word) for word in words],
            "env": {name: encode_text(value) for name, value in variables.items()},
            "cwd": None if cwd is None else encode_text(cwd),
            "user": None if user is None else str(user),
            "timeout_ms": milliseconds(timeout),
        }

    async def _start(self, params: Message, data: bytes, output: Output) -> AsyncCommandHandle:
        started = await self._box.call("exec", {**params, "detach": True})
        handle = AsyncCommandHandle(self._box, started["command"], started["pid"])
        if data:
            self._box.transport.spawn(handle._feed(data))
        if output.listeners:
            handle._join = self._box.transport.spawn(handle._follow(output))
        return handle

    async def connect(self, id: int) -> AsyncCommandHandle:
        """The handle of a background command that any client has started."""
        for command in await self.list():
            if command["command"] == id and command["detached"]:
                return AsyncCommandHandle(self._box, id, command["pid"])
        raise SandboxError(f"the box has no background command {id}")

    async def list(self) -> list[Message]:
        """Those that are running or remembered, each with `command` (its id), `pid`, `argv` and `status`."""
        commands: list[Message] = (await self._box.call("inspect"))["commands"]
        return commands
