"""A box: making, finding and ending it. This is the asyncio form, which the blocking one wraps."""
import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._code import Answer, Context, Execution, Result
from ._commands import AsyncCommands, OutputCallback
from ._connection import Box, Message, decode_text
from ._errors import SandboxError, SandboxNotFoundError
from ._files import AsyncFiles
from ._options import CommandLine, Option, words_of
from ._program import HostPath, Program
from ._transport import AsyncioTransport, Transport

Paths = HostPath | Iterable[HostPath]
Messages = list[Message]


def selection(only: Paths, exclude: Paths) -> list[str]:
    return [f"--{name}={path}" for name, paths in (("only", only), ("except", exclude))
            for path in words_of(name, paths)]


class AsyncSandbox:
    """A box for asyncio: `async with AsyncSandbox() as box`, or `box = await AsyncSandbox.create()`.

    Each keyword is an option of `sentry-box create`: `allow_net=["pypi.org"]` is `--allow-net pypi.org`. A list
    repeats the option, and True gives a switch. These are the client's own:

    cwd: the host's directory to make the box in, in place of the current one.
    keep: whether the box outlives this object and this process. Its idle timeout still ends it.
    shell: what runs a command that is given as a string.
    program: the path of sentry-box, in place of $SENTRY_BOX or the PATH.
    """
    _transport_type: type[Transport] = AsyncioTransport

    def __init__(self, *, cwd: HostPath | None = None, keep: bool = False, shell: str = "/bin/sh",
                 program: HostPath | None = None, **options: Option) -> None:
        self._program = Program(program, cwd)
        self._command_line = CommandLine(options)
        self._keep = keep
        self._shell = shell
        self._transport = self._transport_type()
        self._contexts: dict[str, Context] = {}
        self.notes: Sequence[str] = []
        """What sentry-box said as it made the box, such as which files it withholds."""

    @classmethod
    async def create(cls, **options: Any) -> "AsyncSandbox":
        return await cls(**options).__aenter__()

    @classmethod
    async def restore(cls, path: HostPath, **options: Any) -> "AsyncSandbox":
        """A new box that goes on from a snapshot. It has only the grants, hosts and secrets that `options` give."""
        return await cls.create(restore=Program.host_operand(path), **options)

    @classmethod
    async def connect(cls, name: str, *, shell: str = "/bin/sh", program: HostPath | None = None) -> "AsyncSandbox":
        """A box that exists. Closing this object leaves it running."""
        sandbox = cls(keep=True, shell=shell, program=program)
        try:
            description = await sandbox._run_program("inspect", "--json", "--", name)
        except SandboxError as error:
            raise SandboxNotFoundError(str(error)) from None
        sandbox._attach(json.loads(description))
        return sandbox

    async def __aenter__(self) -> "AsyncSandbox":
        if "_box" in vars(self):
            return self
        return await self._start("create", *self._command_line.arguments)

    async def _start(self, command: str, *arguments: str) -> "AsyncSandbox":
        self._owner = os.getpid()
        owner = [] if self._keep else [f"--owner={self._owner}"]
        variables = self._command_line.variables

        def remove(made: subprocess.CompletedProcess[bytes]) -> None:
            self._program.run("rm", json.loads(made.stdout)["name"])
        made = await self._transport.call(
            lambda: self._program.run(command, "--json", *owner, *arguments, variables=variables), remove)
        self.notes = made.stderr.decode(errors="replace").splitlines()
        self._attach(json.loads(made.stdout))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _attach(self, description: Message) -> None:
        self._box = Box(description, self._transport)
        self.name = self.sandbox_id = self._box.name
        self.workdir = decode_text(description["workdir"])
        self.files = AsyncFiles(self._box, self._program, self.workdir)
        self.commands = AsyncCommands(self._box, self._shell, self.workdir)
        self.run = self.commands.run

    async def _run_program(self, *arguments: str) -> bytes:
        return (await self._transport.call(lambda: self._program.run(*arguments))).stdout

    def _context(self, name: str) -> Context:
        return self._contexts.setdefault(name, Context(self._box, self._program, name))

    def _close_sessions(self) -> None:
        for context in self._contexts.values():
            context.close()

    async def run_code(self, code: str, *, timeout: float | None = None, context: str = "default",
                       on_stdout: OutputCallback | None = None, on_stderr: OutputCallback | None = None,
                       on_result: Callable[[Result], object] | None = None) -> Execution:
        """Runs Python in an interpreter that keeps its state. Code that fails raises nothing: see `error`.

        After `timeout` seconds the code is interrupted, and the state is kept. Each `context` has its own interpreter.
        """
        return await self._context(context).ask({"code": code}, Answer(timeout, on_stdout, on_stderr, on_result))

    async def restart_code_context(self, context: str = "default") -> None:
        """Gives run_code a fresh interpreter."""
        await self._context(context).ask({"restart": True}, Answer())

    async def get_info(self) -> Message:
        """Its state, its limits and their use, as `sentry-box inspect --json` gives them."""
        description: Message = await self._box.call("inspect")
        return description

    async def is_running(self) -> bool:
        try:
            return bool((await self.get_info())["state"] == "running")
        except SandboxNotFoundError:
            return False

    async def ps(self) -> Messages:
        processes: Messages = (await self._box.call("ps"))["processes"]
        return processes

    async def get_host(self, port: int) -> str:
        """Publishes a port of the guest on the host's loopback. Returns its address, as in "127.0.0.1:40123"."""
        published = await self._box.call("port", {"guest_port": port})
        address = published["host_address"]
        return f"[{address}]:{published['host_port']}" if ":" in address else f"{address}:{published['host_port']}"

    async def diff(self, only: Paths = (), exclude: Paths = ()) -> str:
        """What `apply` would write to the host, as a patch."""
        patch = await self._run_program("diff", *selection(only, exclude), self.name)
        return patch.decode(errors="surrogateescape")

    async def changes(self, only: Paths = (), exclude: Paths = ()) -> Messages:
        """The same as a list, in which each has `path`, `change` and `diff`."""
        document = json.loads(await self._run_program("diff", "--json", *selection(only, exclude), self.name))
        changes: Messages = document["changes"]
        return changes

    async def apply(self, only: Paths = (), exclude: Paths = ()) -> Message:
        """Writes the guest's changes to the host's files. The answer has `applied` and `skipped`."""
        outcome: Message = json.loads(await self._run_program("apply", "--json", *selection(only, exclude), self.name))
        return outcome

    async def snapshot(self, path: HostPath) -> None:
        """Saves the box, with its processes and the state of run_code, in a directory of the host. It runs on."""
        await self._run_program("snapshot", self.name, Program.host_operand(path))

    async def fork(self, *, name: str | None = None, keep: bool = False) -> "AsyncSandbox":
        """A copy of the box as it is now, with the same options. From here on the two share nothing."""
        copy = type(self)(keep=keep, shell=self._shell, program=self._program.path, cwd=self._program.cwd)
        copy._command_line = self._command_line
        return await copy._start("fork", *([f"--name={name}"] if name else []), self.name)

    async def pause(self) -> None:
        await self._box.call("pause")
        self._close_sessions()  # so that run_code is refused, as run is

    async def resume(self) -> None:
        await self._box.call("resume")

    async def kill(self) -> None:
        """Ends the box, after saving its `changes` if it has that option. It is no error if it has ended."""
        if self._keep:  # closing this object has left the box running
            self._box.closed = False
        try:
            with contextlib.suppress(SandboxNotFoundError):
                await self._box.call("remove")
        finally:
            self._disconnect()

    async def close(self) -> None:
        """Ends a box that this object has made, unless `keep` was set. Otherwise it only disconnects."""
        if not self._keep and self._owner == os.getpid():
            await self.kill()
        self._disconnect()

    def _disconnect(self) -> None:
        self._close_sessions()
        self._box.close()

    @classmethod
    async def list(cls, *, program: HostPath | None = None) -> Messages:
        """This user's boxes, as `sentry-box ls --json` gives them."""
        boxes: Messages = json.loads(await cls(program=program)._run_program("ls", "--json"))
        return boxes
