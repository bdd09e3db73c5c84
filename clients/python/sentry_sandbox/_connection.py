"""JSON-RPC to one box. Each operation has a connection to itself, so closing that connection cancels it."""
import base64
import collections
import contextlib
import json
import os
import socket
import struct
import time
from collections.abc import Iterator
from typing import Any

from ._errors import ENDED, SYSTEM, SandboxError, SandboxNotFoundError
from ._transport import Transport

Message = dict[str, Any]
Text = str | bytes | os.PathLike[str]

PROTOCOL = 1
SPARE_CONNECTIONS = 4
# A request with this much data fits in a socket's buffer. So sending one never waits for a box that is itself waiting
# for its output to be read.
STDIN_BYTES = 1 << 16


def encode_data(data: bytes) -> str:
    return base64.b64encode(data).decode()


def encode_text(text: Text) -> str | Message:
    """Bytes that are not UTF-8 may come as bytes, or as the surrogates of os.fsdecode."""
    data = text if isinstance(text, bytes) else os.fspath(text).encode(errors="surrogateescape")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": encode_data(data)}


def decode_text(text: str | Message) -> str:
    return text if isinstance(text, str) else base64.b64decode(text["base64"]).decode(errors="surrogateescape")


def milliseconds(seconds: float | None) -> int | None:
    if seconds is None or seconds == float("inf"):
        return None
    if not seconds > 0:
        raise ValueError(f"a timeout must be above zero, or None for no limit, not {seconds}")
    return max(round(seconds * 1000), 1)


def result_of(response: Message) -> Any:
    if "error" not in response:
        return response["result"]
    error = response["error"]
    if error["code"] == SYSTEM:
        raise OSError(error["data"]["errno"], error["message"])
    kind = SandboxNotFoundError if error["code"] == ENDED else SandboxError
    raise kind(error["message"], error["code"], error.get("data"))


class Connection:
    def __init__(self, box: "Box") -> None:
        self.box = box
        self.peer = socket.socket(socket.AF_UNIX)
        self.partial = bytearray()
        self.lines: collections.deque[bytearray] = collections.deque()
        self.last_id = 0
        try:
            self.connect()
        except BaseException:
            self.peer.close()
            raise

    def connect(self) -> None:
        """By way of its directory, since a socket's address is limited to 107 bytes."""
        folder, name = os.path.split(self.box.socket_path)
        try:
            directory = os.open(folder, os.O_PATH | os.O_CLOEXEC)
            try:
                self.peer.connect(f"/proc/self/fd/{directory}/{name}")
            finally:
                os.close(directory)
        except (FileNotFoundError, ConnectionError):
            raise self.box.ended() from None
        self.box.transport.adopt(self.peer)

    def close(self) -> None:
        self.peer.close()

    def abort(self) -> None:
        """Ends the connection even if a process that the caller has forked shares it."""
        with contextlib.suppress(OSError):
            self.peer.shutdown(socket.SHUT_RDWR)
        self.peer.close()

    async def send(self, method: str, params: Message, descriptor: int | None = None) -> None:
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        line = json.dumps(request if descriptor is None else {**request, "fds": 1}).encode() + b"\n"
        with contextlib.suppress(ConnectionError):  # the next receive gives the box's last words, or its end
            if descriptor is not None:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", descriptor))
                line = line[self.peer.sendmsg([line], [rights], socket.MSG_NOSIGNAL):]
            if line:
                await self.box.transport.send(self.peer, line)

    async def receive(self, deadline: float | None = None) -> Message:
        """The next notification, or the response to the last request."""
        while True:
            while self.lines:
                message: Message = json.loads(self.lines.popleft())
                if message.get("id") in (None, self.last_id):
                    return message
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            try:
                data = await self.box.transport.receive(self.peer, deadline)
            except ConnectionError:
                data = b""
            if not data:
                raise self.box.ended()
            self.partial += data
            if b"\n" in data:
                *lines, self.partial = self.partial.split(b"\n")
                self.lines.extend(lines)

    async def response(self, method: str, params: Message, deadline: float | None = None,
                       descriptor: int | None = None) -> Message:
        await self.send(method, params, descriptor)
        while "method" in (message := await self.receive(deadline)):
            pass
        return message


class Box:
    """The connections to one box. It keeps one open, so that the box counts as in use."""

    def __init__(self, description: Message, transport: Transport) -> None:
        self.name: str = description["name"]
        if "socket" not in description:
            raise self.ended()
        if description["protocol"] != PROTOCOL:
            raise SandboxError(f"the box speaks protocol {description['protocol']}, and this client {PROTOCOL}; "
                               "install the client that came with this sentry-box")
        self.socket_path = decode_text(description["socket"])
        self.transport = transport
        self.pid = os.getpid()
        self.closed = False
        self.spare = [Connection(self)]

    def ended(self) -> SandboxNotFoundError:
        return SandboxNotFoundError(f'the box "{self.name}" has ended', ENDED)

    def take(self) -> Connection:
        if self.closed:
            raise SandboxNotFoundError(f'the box "{self.name}" has been closed')
        if self.pid != os.getpid():  # those connections are the parent's
            self.pid = os.getpid()
            self.drop_spare()
        try:
            return self.spare.pop()
        except IndexError:
            return Connection(self)

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        """If the block raises, the connection is closed, which kills any command that it has started."""
        connection = self.take()
        try:
            yield connection
        except BaseException:
            if not self.spare and not self.closed:
                with contextlib.suppress(SandboxError, OSError):
                    self.spare.append(Connection(self))
            connection.abort()
            raise
        if self.closed or len(self.spare) >= SPARE_CONNECTIONS:
            connection.close()
        else:
            self.spare.append(connection)

    async def call(self, method: str, params: Message | None = None, deadline: float | None = None,
                   descriptor: int | None = None) -> Any:
        with self.connection() as connection:
            response = await connection.response(method, params or {}, deadline, descriptor)
        return result_of(response)

    def drop_spare(self) -> None:
        spare, self.spare = self.spare, []
        for connection in spare:
            connection.close()

    def close(self) -> None:
        self.closed = True
        self.drop_spare()
