"""exchange.py listen|connect ADDRESS CONNECTIONS BYTES: one end of a transfer in both directions.

No byte is sent until every connection is open. It prints a checksum of all that it sent, and of all that it received.
"""
import asyncio
import hashlib
import random
import resource
import socket
import sys

PORT, BLOCK = 7000, 1 << 18
NOISE = memoryview(random.randbytes(4 * BLOCK))


async def send(connection: socket.socket, size: int) -> bytes:
    digest = hashlib.sha256()
    for done in range(0, size, BLOCK):
        block = NOISE[random.randrange(3 * BLOCK):][:min(BLOCK, size - done)]
        digest.update(block)
        await asyncio.get_running_loop().sock_sendall(connection, block)
    connection.shutdown(socket.SHUT_WR)
    return digest.digest()


async def receive(connection: socket.socket) -> bytes:
    digest = hashlib.sha256()
    while block := await asyncio.get_running_loop().sock_recv(connection, BLOCK):
        digest.update(block)
    return digest.digest()


async def open_connections(role: str, address: str, count: int) -> list[socket.socket]:
    loop, family = asyncio.get_running_loop(), socket.AF_INET6 if ":" in address else socket.AF_INET
    if role == "listen":
        listener = socket.create_server((address, PORT), family=family, backlog=count)
        listener.setblocking(False)
        print("ready", flush=True)
        return [(await loop.sock_accept(listener))[0] for _ in range(count)]
    connections = [socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) for _ in range(count)]
    await asyncio.gather(*(loop.sock_connect(connection, (address, PORT)) for connection in connections))
    return connections


async def main(role: str, address: str, count: str, size: str) -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    connections = await open_connections(role, address, int(count))
    sent = asyncio.gather(*(send(connection, int(size)) for connection in connections))
    received = asyncio.gather(*map(receive, connections))
    print(*(hashlib.sha256(b"".join(sorted(digests))).hexdigest() for digests in (await sent, await received)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
