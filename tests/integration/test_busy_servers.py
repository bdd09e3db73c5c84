"""Servers whose calls come so fast that their own tasks poll the host, in the event loop's place."""
import re
import sys

from tests.box import Box, check_equal
from tests.integration.test_wire import HERE, in_a_lab, ready, start_guest
from tests.lab import GUEST4, Lab

PEER = HERE / "busy_peer.py"

STOPS_READING = """
import socket
listener = socket.create_server(("", 7000))
print("ready", flush=True)
bulk, talk = listener.accept()[0], listener.accept()[0]
space = bytearray(1 << 17)
for _ in range(20):
    for _ in range(200):
        bulk.recv_into(space)
    talk.sendall(b"?")
    assert talk.recv(1) == b"!"
"""
FLOODS = f"""
import contextlib, socket, threading
bulk, talk = (socket.create_connection(("{GUEST4}", 7000)) for _ in range(2))
def flood(block=bytes(1 << 20)):
    with contextlib.suppress(OSError):
        for _ in range(1000):
            bulk.sendall(block)
threading.Thread(target=flood, daemon=True).start()
for _ in range(20):
    assert talk.recv(1) == b"?"
    talk.sendall(b"!")
"""


def test_every_request_to_a_published_port_is_answered(box: Box) -> None:
    guest = ready(box.start("-p", "0:8000", "--ro", HERE, "python3", PEER, "serve", "127.0.0.1", "8000"))
    assert guest.popen.stderr
    port = re.findall(r"127\.0\.0\.1:(\d+)", guest.popen.stderr.readline().decode())[0]
    check_equal(box.native(sys.executable, PEER, "ask", "127.0.0.1", port).expect().stdout, "done\n")
    guest.finish().expect(stderr=None)


@in_a_lab
def test_every_request_over_the_wire_is_answered(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    guest = ready(start_guest(box, lab, "python3", PEER, "serve", GUEST4, "8000"))
    lab.peer.start("python3", PEER, "ask", GUEST4, "8000").finish().expect("done\n")
    guest.finish().expect()


@in_a_lab
def test_frames_still_come_when_a_fast_reader_stops(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    guest = ready(start_guest(box, lab, "python3", "-c", STOPS_READING))
    peer = lab.peer.start("python3", "-c", FLOODS)
    guest.finish().expect()
    peer.finish().expect()
