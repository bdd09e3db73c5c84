"""busy_peer.py serve|ask ADDRESS PORT: an echo server around epoll, and clients that keep it busy.

Now and then a client says "wait", and the server then reads from that one connection without asking epoll.
"""
import select
import socket
import sys

CLIENTS, ROUNDS = 20, 300


def serve(address: tuple[str, int]) -> None:
    listener = socket.create_server(address, backlog=CLIENTS)
    print("ready", flush=True)
    connections = {each.fileno(): each for each in (listener.accept()[0] for _ in range(CLIENTS))}
    poller = select.epoll()
    for fd in connections:
        poller.register(fd, select.EPOLLIN)
    while connections:
        for fd, _ in poller.poll():
            request = connections[fd].recv(100)
            connections[fd].sendall(request)
            if request == b"wait":
                connections[fd].sendall(connections[fd].recv(100))
            if not request:
                connections.pop(fd).close()


def ask(address: tuple[str, int]) -> None:
    connections = [socket.create_connection(address, timeout=20) for _ in range(CLIENTS)]

    def exchange(requests: dict[socket.socket, bytes]) -> None:
        for connection, request in requests.items():
            connection.sendall(request)
        for connection, request in requests.items():
            assert connection.recv(100) == request

    for turn in range(ROUNDS):
        exchange({each: b"%d %d" % (turn, each.fileno()) for each in connections})
        if turn % 30 == 29:
            exchange({connections[0]: b"wait"})
            exchange({connections[0]: b"go on"})
    print("done")


if __name__ == "__main__":
    {"serve": serve, "ask": ask}[sys.argv[1]]((sys.argv[2], int(sys.argv[3])))
