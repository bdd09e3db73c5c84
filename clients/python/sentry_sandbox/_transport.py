"""All that differs between the blocking and the asyncio form.

The rest of the client is written once, as coroutines. The blocking transport never suspends one, so `finish` can run it
to its end with no event loop.
"""
import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
READ_BYTES = 1 << 18


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    coroutine.close()
    raise TypeError("a callback of Sandbox cannot await; use AsyncSandbox")


def seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0.001)


class ThreadLock(contextlib.AbstractAsyncContextManager[None]):
    def __init__(self) -> None:
        self.lock = threading.Lock()

    async def __aenter__(self) -> None:
        self.lock.acquire()

    async def __aexit__(self, *exception: object) -> None:
        self.lock.release()


class Transport:
    """The blocking form. A deadline is a time of time.monotonic, and TimeoutError says that it has passed."""

    def adopt(self, peer: socket.socket) -> None:
        """Prepares a socket that has just been connected."""

    async def send(self, peer: socket.socket, data: bytes) -> None:
        if peer.gettimeout() is not None:
            peer.settimeout(None)
        peer.sendall(data, socket.MSG_NOSIGNAL)

    async def receive(self, peer: socket.socket, deadline: float | None) -> bytes:
        if deadline is not None or peer.gettimeout() is not None:
            peer.settimeout(seconds_until(deadline))
        return peer.recv(READ_BYTES)

    async def call(self, function: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
        """Calls a function that blocks. If the caller is cancelled meanwhile, `undo` gets the result."""
        return function()

    def lock(self) -> contextlib.AbstractAsyncContextManager[Any]:
        return ThreadLock()

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> Callable[[], Awaitable[None]]:
        """Runs it beside the caller. Returns a function that waits for its end."""
        thread = threading.Thread(target=finish, args=[coroutine], daemon=True)
        thread.start()

        async def join() -> None:
            thread.join()
        return join


class AsyncioTransport(Transport):
    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[None]] = set()  # the loop holds a task only weakly

    def adopt(self, peer: socket.socket) -> None:
        peer.setblocking(False)

    async def send(self, peer: socket.socket, data: bytes) -> None:
        loop = asyncio.get_running_loop()
        try:
            await loop.sock_sendall(peer, data)
        except asyncio.CancelledError:
            loop.remove_writer(peer)  # now, before its number is closed and used again
            raise

    async def receive(self, peer: socket.socket, deadline: float | None) -> bytes:
        # It always waits first, so that a command that floods it cannot starve the loop's other tasks.
        loop = asyncio.get_running_loop()
        wake = asyncio.Event()
        patience = seconds_until(deadline)
        timer = None if patience is None else loop.call_later(patience, wake.set)
        descriptor = peer.fileno()
        loop.add_reader(descriptor, wake.set)
        try:
            await wake.wait()
        finally:
            loop.remove_reader(descriptor)
            if timer:
                timer.cancel()
        try:
            return peer.recv(READ_BYTES)
        except BlockingIOError:
            raise TimeoutError from None

    async def call(self, function: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
        loop = asyncio.get_running_loop()
        future = loop.run_in_executor(None, function)

        def abandon(done: "asyncio.Future[T]") -> None:
            if not done.exception() and undo:
                loop.run_in_executor(None, undo, done.result())
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            future.add_done_callback(abandon)
            raise

    def lock(self) -> contextlib.AbstractAsyncContextManager[Any]:
        return asyncio.Lock()

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> Callable[[], Awaitable[None]]:
        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return lambda: asyncio.shield(task)
