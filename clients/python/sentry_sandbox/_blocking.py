"""The blocking form. Each class wraps its asyncio twin, and may be shared between threads."""
import functools
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, overload

from ._commands import AsyncCommandHandle, AsyncCommands, Command, CommandResult, OutputCallback
from ._connection import Text
from ._files import AsyncFiles, User
from ._options import Option
from ._program import HostPath
from ._sandbox import AsyncSandbox, Messages
from ._transport import Transport, finish

P = ParamSpec("P")
T = TypeVar("T")


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """A method with the same parameters and documentation, which calls that one on `self._twin`."""
    def call(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return finish(method(self._twin, *arguments, **keywords))
    functools.update_wrapper(call, method)
    return call


class CommandHandle:
    """A command in the background. It goes on until it ends or the box does, whatever becomes of this object."""

    def __init__(self, twin: AsyncCommandHandle) -> None:
        self._twin = twin
        self.id = twin.id
        self.pid = twin.pid

    wait = blocking(AsyncCommandHandle.wait)
    poll = blocking(AsyncCommandHandle.poll)
    logs = blocking(AsyncCommandHandle.logs)
    kill = blocking(AsyncCommandHandle.kill)
    send_stdin = blocking(AsyncCommandHandle.send_stdin)
    close_stdin = blocking(AsyncCommandHandle.close_stdin)


class Commands:
    def __init__(self, twin: AsyncCommands) -> None:
        self._twin = twin

    @overload
    def run(self, cmd: Command, *, background: Literal[True], **options: Any) -> CommandHandle: ...

    @overload
    def run(self, cmd: Command, *, background: Literal[False] = False, timeout: float | None = None,
            cwd: Text | None = None, user: str | int | None = None, env: Mapping[str, Text] | None = None,
            envs: Mapping[str, Text] | None = None, stdin: str | bytes | None = None,
            on_stdout: OutputCallback | None = None, on_stderr: OutputCallback | None = None) -> CommandResult: ...

    def run(self, cmd: Command, **options: Any) -> CommandResult | CommandHandle:
        outcome: CommandResult | AsyncCommandHandle = finish(self._twin.run(cmd, **options))
        return outcome if isinstance(outcome, CommandResult) else CommandHandle(outcome)
    run.__doc__ = AsyncCommands.run.__doc__

    def connect(self, id: int) -> CommandHandle:
        """The handle of a background command that any client has started."""
        return CommandHandle(finish(self._twin.connect(id)))

    list = blocking(AsyncCommands.list)


class Files:
    """A relative path is taken from the box's working directory. `user` acts in place of the box's user."""

    def __init__(self, twin: AsyncFiles) -> None:
        self._twin = twin

    @overload
    def read(self, path: Text, format: Literal["text"] = "text", *, user: User = None) -> str: ...

    @overload
    def read(self, path: Text, format: Literal["bytes"], *, user: User = None) -> bytes: ...

    def read(self, path: Text, format: Literal["text", "bytes"] = "text", *, user: User = None) -> str | bytes:
        """The whole file, of at most 1 GiB. As text it must be UTF-8."""
        read: Callable[..., Any] = self._twin.read
        content: str | bytes = finish(read(path, format, user=user))
        return content

    def stream(self, path: Text, *, user: User = None) -> Iterator[bytes]:
        """The file's bytes, a piece at a time."""
        pieces = self._twin.stream(path, user=user)

        async def next_piece() -> bytes:
            return await anext(pieces, b"")
        return iter(lambda: finish(next_piece()), b"")

    write = blocking(AsyncFiles.write)
    list = blocking(AsyncFiles.list)
    get_info = blocking(AsyncFiles.get_info)
    exists = blocking(AsyncFiles.exists)
    make_dir = blocking(AsyncFiles.make_dir)
    remove = blocking(AsyncFiles.remove)
    rename = blocking(AsyncFiles.rename)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)


class BlockingTwin(AsyncSandbox):
    _transport_type = Transport


class Sandbox:
    """A box, which is running once this returns. It ends with the `with` block, on `close`, or with this process.

    Each keyword is an option of `sentry-box create`: `allow_net=["pypi.org"]` is `--allow-net pypi.org`. A list
    repeats the option, and True gives a switch. AsyncSandbox describes the four that are the client's own.
    """

    def __init__(self, *, cwd: HostPath | None = None, keep: bool = False, shell: str = "/bin/sh",
                 program: HostPath | None = None, **options: Option) -> None:
        self._wrap(finish(BlockingTwin.create(cwd=cwd, keep=keep, shell=shell, program=program, **options)))

    def _wrap(self, twin: AsyncSandbox) -> "Sandbox":
        self._twin = twin
        self.name = self.sandbox_id = twin.name
        self.workdir = twin.workdir
        self.notes = twin.notes
        self.files = Files(twin.files)
        self.commands = Commands(twin.commands)
        self.run = self.commands.run
        return self

    @classmethod
    def create(cls, **options: Any) -> "Sandbox":
        return cls(**options)

    @classmethod
    def restore(cls, path: HostPath, **options: Any) -> "Sandbox":
        """A new box that goes on from a snapshot. It has only the grants, hosts and secrets that `options` give."""
        return cls.__new__(cls)._wrap(finish(BlockingTwin.restore(path, **options)))

    @classmethod
    def connect(cls, name: str, *, shell: str = "/bin/sh", program: HostPath | None = None) -> "Sandbox":
        """A box that exists. Closing this object leaves it running."""
        return cls.__new__(cls)._wrap(finish(BlockingTwin.connect(name, shell=shell, program=program)))

    @classmethod
    def list(cls, *, program: HostPath | None = None) -> Messages:
        """This user's boxes, as `sentry-box ls --json` gives them."""
        return finish(BlockingTwin.list(program=program))

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def fork(self, *, name: str | None = None, keep: bool = False) -> "Sandbox":
        """A copy of the box as it is now, with the same options. From here on the two share nothing."""
        return self.__new__(type(self))._wrap(finish(self._twin.fork(name=name, keep=keep)))

    snapshot = blocking(AsyncSandbox.snapshot)
    run_code = blocking(AsyncSandbox.run_code)
    restart_code_context = blocking(AsyncSandbox.restart_code_context)
    get_info = blocking(AsyncSandbox.get_info)
    is_running = blocking(AsyncSandbox.is_running)
    ps = blocking(AsyncSandbox.ps)
    get_host = blocking(AsyncSandbox.get_host)
    diff = blocking(AsyncSandbox.diff)
    changes = blocking(AsyncSandbox.changes)
    apply = blocking(AsyncSandbox.apply)
    pause = blocking(AsyncSandbox.pause)
    resume = blocking(AsyncSandbox.resume)
    kill = blocking(AsyncSandbox.kill)
    close = blocking(AsyncSandbox.close)
