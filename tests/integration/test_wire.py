"""sentry-run --netns against Linux's own stack, in namespaces that each test makes."""
import functools
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path

from tests.box import Box, Process, Setting, Skip, Test, Word, check, check_equal, descendants, heavy, wait_until
from tests.lab import GUEST4, GUEST6, GUEST_MAC, PEER4, PEER6, PEER_MAC, Lab

HERE = Path(__file__).parent
KB, MB, GB = 10**3, 10**6, 10**9
NOBODY4, NOBODY6 = "192.0.2.99", "2001:db8::99"  # on the lab's link, and no host's


def in_a_lab(test: Callable[[Box, Lab], None]) -> Test:
    @functools.wraps(test)
    def run(box: Box) -> None:
        with Lab() as lab:
            test(box, lab)
    return run


def in_both_jails(test: Test) -> Test:
    setattr(test, "settings", [Setting("namespaces"), Setting("landlock")])
    return test


def start_guest(box: Box, lab: Lab, *command: Word) -> Process:
    return box.start("--netns", lab.guest.path, "--ro", HERE, *command)


def ready(process: Process) -> Process:
    if process.read_line() != "ready\n":
        check(False, process.finish())
    return process


def end_of_exchange(role: str, address: str, size: int, connections: int = 1) -> list[Word]:
    return ["python3", HERE / "exchange.py", role, address, str(connections), str(size)]


def check_checksums(first: Process, second: Process, timeout: float = 60) -> None:
    sent, received = first.finish(timeout=timeout).expect().stdout.split()
    check_equal(second.finish().expect().stdout.split(), [received, sent])


def exchange(box: Box, lab: Lab, address: str, size: int, connections: int = 1, timeout: float = 60) -> None:
    """`size` bytes each way on each connection. Whoever has the address listens."""
    listen, connect = (end_of_exchange(role, address, size, connections) for role in ("listen", "connect"))
    if address in (GUEST4, GUEST6):
        server = ready(start_guest(box, lab, *listen))
        check_checksums(lab.peer.start(*connect), server, timeout)
    else:
        server = ready(lab.peer.start(*listen))
        check_checksums(start_guest(box, lab, *connect), server, timeout)


def converse(box: Box, lab: Lab, peer: str, guest: str, expected: str) -> None:
    """Runs two Python programs: the guest's once the peer's has called ready()."""
    prelude = ("import errno, os, select, socket, struct, sys, time\nfrom socket import *\n"
               f"PEER4, PEER6, GUEST4, GUEST6 = {PEER4, PEER6, GUEST4, GUEST6}\n"
               "def ready(): print('ready', flush=True)\n"
               "def failure(call, *arguments):\n"
               "    try: call(*arguments)\n"
               "    except OSError as error: return errno.errorcode[error.errno]\n")
    other = ready(lab.peer.start("python3", "-c", prelude + peer))
    start_guest(box, lab, "python3", "-c", prelude + guest).finish().expect(expected)
    other.finish().expect("")


def sentry_of(launcher: Process) -> Path:
    return next(path for pid in descendants(launcher.pid)
                if ((path := Path(f"/proc/{pid}")) / "comm").read_text() == "sentry\n")


def count_rings(launcher: Process) -> int:
    return sum("io_uring" in os.readlink(fd) for fd in (sentry_of(launcher) / "fd").iterdir())


def received_counters(guest: Process) -> tuple[int, int]:
    """Errors and drops, from a guest that runs COUNTERS."""
    assert guest.popen.stdin
    guest.popen.stdin.write(b"\n")
    fields = guest.read_line().split()
    return int(fields[3]), int(fields[4])


COUNTERS = "while read -r _; do grep eth0 /proc/net/dev; done"


@in_a_lab
def test_the_guest_has_the_namespace_s_settings(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    lab.guest.ip("link set eth0 mtu 1400", f"route add default via {PEER4}", f"route add 2001:db8:7::/48 via {PEER6}",
                 "route add 198.51.100.0/24 dev eth0 metric 5", "address add 203.0.113.9/32 dev eth0")
    shown = start_guest(box, lab, "sh", "-c", "ip address; ip route; ip -6 route").finish().expect().stdout
    for part in ("eth0", "mtu 1400", GUEST_MAC, f"{GUEST4}/24", "203.0.113.9/32", f"{GUEST6}/64", "fe80::ff:fe00:2/64",
                 f"default via {PEER4}", f"2001:db8:7::/48 via {PEER6}", "metric 5"):
        check(part in shown, f"no {part!r} in {shown}")


@in_a_lab
def test_the_namespace_is_its_own_again_however_the_sandbox_ends(box: Box, lab: Lab) -> None:
    box.need("ping")
    lab.connect_directly()
    guest = ready(start_guest(box, lab, "sh", "-c", "echo ready; exec cat"))
    for address in (GUEST4, GUEST6):
        answers = lab.peer.run("ping", "-c3", "-i0.02", "-w10", "-s3000", address)
        check("3008 bytes from" in answers and "DUP" not in answers, answers)
    start_guest(box, lab, "true").finish().complains(125, "another sandbox")
    os.kill(guest.pid, signal.SIGKILL)
    guest.finish()
    lab.guest.run("ping", "-c1", PEER4)


@in_a_lab
def test_a_namespace_that_will_not_do_is_explained(box: Box, lab: Lab) -> None:
    box.run("--netns", "missing", "true").complains(125, "missing", "No such file")
    box.run("--netns", box.write("plain"), "true").complains(125, "not a network namespace")
    box.run("--netns", lab.guest.path, "true").complains(125, "0 Ethernet interfaces")
    box.run("--netns", lab.guest.path, "-p", "80", "true").complains(125, "--netns", "-p")
    lab.connect_directly()
    box.native(*lab.guest.enter, box.sentry_run, "--netns", lab.guest.path, "true").complains(125, "own network")


@in_both_jails
@in_a_lab
def test_bytes_cross_in_both_directions(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    exchange(box, lab, PEER4, 20 * MB)
    exchange(box, lab, GUEST6, 20 * MB)


@in_a_lab
def test_ppoll_serves_where_io_uring_is_refused(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    server = ready(box.start_native(box.build / "tests/integration/without", "io_uring", box.sentry_run, "--netns",
                                    lab.guest.path, "--ro", HERE, *end_of_exchange("listen", GUEST4, 20 * MB)))
    check_equal(count_rings(server), 0)
    check_checksums(lab.peer.start(*end_of_exchange("connect", GUEST4, 20 * MB)), server)


@in_a_lab
def test_rings_are_made_only_for_a_network(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    wait = ["sh", "-c", "echo ready; exec cat"]
    check_equal(count_rings(ready(box.start(*wait))), 0)
    rings = count_rings(ready(start_guest(box, lab, *wait)))
    if not rings:
        raise Skip("the host refuses io_uring")
    check_equal(rings, 2)


@in_a_lab
def test_a_hundred_connections_at_once(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    exchange(box, lab, GUEST4, 50 * KB, connections=100)


@in_a_lab
def test_a_transfer_survives_loss(box: Box, lab: Lab) -> None:
    bridge = lab.connect_with_loss(5)
    exchange(box, lab, PEER4, 500 * KB)
    check(re.search(r"packets [1-9]", bridge.run("nft", "list", "ruleset")), "nothing was lost")


@in_a_lab
def test_a_transfer_survives_delay_and_reordering(box: Box, lab: Lab) -> None:
    lab.connect_with_delay(3, 2, box.top / "switch")
    exchange(box, lab, PEER6, 300 * KB)


@in_a_lab
def test_a_narrow_link_beyond_the_router_is_discovered(box: Box, lab: Lab) -> None:
    for address in lab.connect_through_router(far_mtu=1300):
        exchange(box, lab, address, MB)


@in_a_lab
def test_datagrams_of_every_size_come_back(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    converse(box, lab, """
s = socket(AF_INET6, SOCK_DGRAM); s.bind(("::", 7)); ready()
while (got := s.recvfrom(65536))[0] != b"end": s.sendto(*got)
s.setsockopt(SOL_UDP, 103, 100); s.sendto(bytes(250), got[1])  # UDP_SEGMENT
""", """
for family, address in (AF_INET, PEER4), (AF_INET6, PEER6):
    s = socket(family, SOCK_DGRAM); s.connect((address, 7))
    for size in 0, 1, 1452, 1453, 1472, 1473, 9001, 65507:
        s.send(data := os.urandom(size))
        assert s.recv(65536) == data, size
s.send(b"end")
print([len(s.recv(999)) for _ in range(3)])
""", "[100, 100, 50]\n")


@in_a_lab
def test_the_guest_pings(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    converse(box, lab, "ready()", """
for family, protocol, address, request in (AF_INET, 1, PEER4, 8), (AF_INET6, 58, PEER6, 128):
    s = socket(family, SOCK_DGRAM, protocol)
    s.sendto(bytes([request]) + bytes(7) + b"x" * 2001, (address, 0))
    reply, sender = s.recvfrom(9999)
    print(reply[0], len(reply), sender[0] == address)
""", "0 2009 True\n129 2009 True\n")


@in_a_lab
def test_closed_ports_refuse_both_ways(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    knock = """
for family, address in (AF_INET, %s4), (AF_INET6, %s6):
    s = socket(family, SOCK_DGRAM); s.connect((address, 9)); s.send(b"?")
    assert failure(s.recv, 1) == failure(socket(family).connect, (address, 9)) == "ECONNREFUSED"
"""
    converse(box, lab, "s = create_server((PEER4, 7)); ready(); c = s.accept()" + knock % ("GUEST", "GUEST"),
             knock % ("PEER", "PEER") + "print(create_connection((PEER4, 7)).recv(1))", "b''\n")


@in_a_lab
def test_half_close_urgent_data_and_resets(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    converse(box, lab, """
s = create_server((PEER4, 7)); ready()
c = s.accept()[0]; select.select([], [], [c])
assert c.recv(1, MSG_OOB) == b"!" and c.recv(9) == b"ab" and c.recv(9) == b""
c.send(b"cd?", MSG_OOB); c.close()
c = s.accept()[0]; c.recv(1); c.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0)); c.close()
c = s.accept()[0]; c.send(b"unread")
assert failure(c.recv, 1) == "ECONNRESET"
""", """
c = create_connection((PEER4, 7)); c.send(b"ab!", MSG_OOB); c.shutdown(SHUT_WR); select.select([], [], [c])
print(c.recv(1, MSG_OOB), c.recv(9), c.recv(9))
c = create_connection((PEER4, 7)); c.send(b"x"); print(failure(c.recv, 1))
c = create_connection((PEER4, 7)); c.recv(1); c.close()
""", "b'?' b'cd' b''\nECONNRESET\n")


@in_a_lab
def test_what_was_written_arrives_after_the_exit(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    converse(box, lab, """
s = create_server((PEER4, 7)); ready()
c = s.accept()[0]; s.accept()
assert len(c.makefile("rb").read()) == 2000000
""", "c = create_connection((PEER4, 7)); c.sendall(bytes(2000000)); create_connection((PEER4, 7))", "")


@in_a_lab
def test_a_fixed_neighbour_is_not_asked_for(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    lab.guest.ip(f"neighbour add {PEER4} lladdr {PEER_MAC} dev eth0")
    lab.peer.ip("link set eth0 arp off", f"neighbour add {GUEST4} lladdr {GUEST_MAC} dev eth0")
    exchange(box, lab, PEER4, KB)


@in_a_lab
def test_malformed_packets_are_dropped_and_counted(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    guest = start_guest(box, lab, "sh", "-c", COUNTERS)
    check_equal(received_counters(guest)[0], 0)
    count = int(lab.peer.run("python3", HERE / "forge.py", "malformed"))
    wait_until(lambda: received_counters(guest)[0] == count, f"{count} errors are counted")
    guest.finish().expect("")


def survive_flood(box: Box, lab: Lab, rounds: int) -> None:
    lab.connect_directly()
    server = ready(start_guest(box, lab, *end_of_exchange("listen", GUEST4, 100 * KB)))

    def peak_kb() -> int:
        return int((sentry_of(server) / "status").read_text().partition("VmHWM:")[2].split()[0])

    before = peak_kb()
    lab.peer.run("python3", HERE / "forge.py", "flood", str(rounds))
    check(peak_kb() - before < 10000, f"the sentry grew by {peak_kb() - before} kB")
    check_checksums(lab.peer.start(*end_of_exchange("connect", GUEST4, 100 * KB)), server)


@in_a_lab
def test_a_flood_holds_memory_within_its_bound(box: Box, lab: Lab) -> None:
    survive_flood(box, lab, 10000)


@heavy
@in_a_lab
def test_a_long_flood_holds_memory_within_the_same_bound(box: Box, lab: Lab) -> None:
    survive_flood(box, lab, 200000)


@heavy
@in_a_lab
def test_a_gigabyte_crosses_each_way(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    exchange(box, lab, PEER4, GB, timeout=300)
    exchange(box, lab, GUEST6, GB, timeout=300)


@heavy
@in_a_lab
def test_a_long_transfer_survives_loss(box: Box, lab: Lab) -> None:
    lab.connect_with_loss(5)
    exchange(box, lab, GUEST4, 20 * MB, timeout=300)
    exchange(box, lab, PEER6, 100 * KB, connections=200, timeout=300)


@heavy
@in_a_lab
def test_a_long_transfer_survives_delay_and_reordering(box: Box, lab: Lab) -> None:
    lab.connect_with_delay(10, 5, box.top / "switch")
    exchange(box, lab, GUEST4, 20 * MB, timeout=300)


@heavy
@in_a_lab
def test_a_thousand_connections_at_once(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    exchange(box, lab, GUEST4, MB, connections=1000, timeout=300)
    exchange(box, lab, PEER6, MB, connections=1000, timeout=300)


@heavy
@in_a_lab
def test_an_absent_host_is_unreachable(box: Box, lab: Lab) -> None:
    lab.connect_directly()
    converse(box, lab, "ready()", f"for host in {NOBODY4, NOBODY6}: print(failure(create_connection, (host, 7)))",
             "EHOSTUNREACH\n" * 2)
