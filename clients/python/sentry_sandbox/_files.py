"""The guest's files. A call that fails raises the OSError that it would on the host.

A file's content crosses in an unnamed temporary file, which is many times quicker than base64.
"""
import errno
import functools
import os
import posixpath
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import IO, Any, Literal, overload

from ._commands import bytes_of
from ._connection import Box, Message, Text, decode_text, encode_text
from ._program import HostPath, Program

User = str | int | None

PIECE_BYTES = 8 << 20
READ_BYTES_MAX = 1 << 30  # a sparse file costs the guest nothing


@dataclass(frozen=True)
class EntryInfo:
    name: str
    path: str
    type: Literal["file", "dir", "symlink", "other"]
    size: int
    mode: int
    uid: int
    gid: int
    mtime_ms: int
    symlink_target: str | None

    @property
    def modified_time(self) -> datetime:
        return datetime.fromtimestamp(0, timezone.utc) + timedelta(milliseconds=self.mtime_ms)


def entry_of(entry: Message, path: str) -> EntryInfo:
    kind: Any = "dir" if entry["type"] == "directory" else entry["type"]
    target = decode_text(entry["target"]) if "target" in entry else None
    return EntryInfo(decode_text(entry["name"]), path, kind, entry["size"], entry["mode"], entry["uid"], entry["gid"],
                     entry["mtime_ms"], target)


def name_of(path: Text) -> str:
    return decode_text(encode_text(path))


class AsyncFiles:
    """A relative path is taken from the box's working directory. `user` acts in place of the box's user."""

    def __init__(self, box: Box, program: Program, workdir: str) -> None:
        self._box = box
        self._program = program
        self._workdir = workdir

    async def _call(self, method: str, path: Text, user: User, descriptor: int | None = None, **params: object) -> Any:
        params.update(path=encode_text(path), user=None if user is None else str(user))
        return await self._box.call(f"files.{method}", params, descriptor=descriptor)

    async def stream(self, path: Text, *, user: User = None) -> AsyncIterator[bytes]:
        """The file's bytes, a piece at a time."""
        offset = 0
        while True:
            with tempfile.TemporaryFile() as file:
                piece = await self._call("read", path, user, file.fileno(), offset=offset, length=PIECE_BYTES)
                data = os.pread(file.fileno(), piece["size"], 0)
            offset += len(data)
            if data:
                yield data
            if piece["eof"]:
                return

    @overload
    async def read(self, path: Text, format: Literal["text"] = "text", *, user: User = None) -> str: ...

    @overload
    async def read(self, path: Text, format: Literal["bytes"], *, user: User = None) -> bytes: ...

    async def read(self, path: Text, format: str = "text", *, user: User = None) -> str | bytes:
        """The whole file, of at most 1 GiB. As text it must be UTF-8."""
        if format not in ("text", "bytes"):
            raise ValueError(f'format is "text" or "bytes", not {format!r}; for pieces, use stream')
        content = bytearray()
        async for piece in self.stream(path, user=user):
            content += piece
            if len(content) > READ_BYTES_MAX:
                raise OSError(errno.EFBIG, "the file has over 1 GiB; use stream or download", name_of(path))
        return content.decode() if format == "text" else bytes(content)

    async def write(self, path: Text, data: str | bytes | IO[str] | IO[bytes], *, append: bool = False,
                    mode: int | None = None, user: User = None) -> None:
        """Makes or replaces a file, and makes the directories above it."""
        async for index, piece, last in self._pieces(data):
            # The mode comes last, since it may forbid writing. Until then a file that has one is private.
            mode_now = mode if last or mode is None else 0o600
            with tempfile.TemporaryFile() as file:
                file.write(piece)
                file.flush()
                await self._call("write", path, user, file.fileno(), append=append or index > 0, parents=True,
                                 mode=mode_now)

    async def _pieces(self, data: str | bytes | IO[str] | IO[bytes]) -> AsyncIterator[tuple[int, bytes, bool]]:
        """Each with its number, and whether it is the last. There is at least one."""
        if isinstance(data, (str, bytes, bytearray, memoryview)):
            content = bytes_of(data) if isinstance(data, str) else bytes(data)
            for index, start in enumerate(range(0, len(content) or 1, PIECE_BYTES)):
                yield index, content[start:start + PIECE_BYTES], start + PIECE_BYTES >= len(content)
            return
        source: IO[Any] = data
        index = 0
        while piece := await self._box.transport.call(functools.partial(source.read, PIECE_BYTES)):
            yield index, bytes_of(piece), False
            index += 1
        yield index, b"", True

    async def get_info(self, path: Text, *, follow: bool = True, user: User = None) -> EntryInfo:
        return entry_of(await self._call("stat", path, user, follow=follow), name_of(path))

    async def exists(self, path: Text, *, user: User = None) -> bool:
        try:
            await self._call("stat", path, user)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def make_dir(self, path: Text, *, mode: int | None = None, user: User = None) -> None:
        """Makes those above it too. It is no error if it exists."""
        await self._call("mkdir", path, user, mode=mode, parents=True)

    async def remove(self, path: Text, *, user: User = None) -> None:
        """Removes a file, or a directory with all that it holds."""
        await self._call("remove", path, user, recursive=True)

    async def rename(self, old_path: Text, new_path: Text, *, user: User = None) -> None:
        await self._call("rename", old_path, user, to=encode_text(new_path))

    async def upload(self, host_path: HostPath, path: Text) -> None:
        """Copies a file or a tree into the box, as `sentry-box cp` does."""
        await self._copy(self._program.host_operand(host_path), self._operand(path))

    async def download(self, path: Text, host_path: HostPath) -> None:
        """Copies a file or a tree out of the box. Nothing lands outside `host_path`."""
        await self._copy(self._operand(path), self._program.host_operand(host_path))

    def _operand(self, path: Text) -> str:
        return f"{self._box.name}:{posixpath.join(self._workdir, name_of(path))}"

    async def _copy(self, source: str, destination: str) -> None:
        await self._box.transport.call(lambda: self._program.run("cp", source, destination))

    async def list(self, path: Text = ".", *, user: User = None) -> list[EntryInfo]:
        """A directory's entries, by name."""
        entries = (await self._call("list", path, user))["entries"]
        found = [entry_of(entry, posixpath.join(name_of(path), decode_text(entry["name"]))) for entry in entries]
        return sorted(found, key=lambda entry: entry.name)
