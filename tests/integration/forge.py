"""forge.py malformed | flood ROUNDS: hand-made frames for the guest, from the peer of a lab."""
import socket
import struct
import sys
import time

GUEST_MAC, PEER_MAC = bytes.fromhex("020000000002"), bytes.fromhex("020000000001")
GUEST4, PEER4 = socket.inet_aton("192.0.2.2"), socket.inet_aton("192.0.2.1")
GUEST6, PEER6 = (socket.inet_pton(socket.AF_INET6, f"2001:db8::{host}") for host in (2, 1))
ICMP, TCP, UDP, ICMP6, HOP_OPTIONS, FRAGMENT = 1, 6, 17, 58, 0, 44
SYN, MORE_FRAGMENTS = 2, 0x2000


def with_checksum(message: bytes, offset: int, pseudo_header: bytes = b"") -> bytes:
    total = int.from_bytes(pseudo_header + message + bytes(len(message) % 2), "big") % 0xffff
    return message[:offset] + (0xffff - total).to_bytes(2, "big") + message[offset + 2:]


def frame(kind: int, payload: bytes) -> bytes:
    return GUEST_MAC + PEER_MAC + kind.to_bytes(2, "big") + payload


def ipv4(protocol: int, payload: bytes, first: int = 0x45, surplus: int = 0, name: int = 0, place: int = 0,
         source: bytes = PEER4) -> bytes:
    header = struct.pack("!BxHHHBBxx", first, 20 + len(payload) + surplus, name, place, 64, protocol) + source + GUEST4
    return frame(0x0800, with_checksum(header, 10) + payload)


def ipv6(protocol: int, payload: bytes, surplus: int = 0, source: bytes = PEER6) -> bytes:
    header = struct.pack("!IHBB", 6 << 28, len(payload) + surplus, protocol, 255) + source + GUEST6
    return frame(0x86dd, header + payload)


def tcp(flags: int, port: int = 1, options: bytes = b"", words: int = 0, source: bytes = PEER4) -> bytes:
    header = struct.pack("!HHIIBBH4x", port, 7000, 1, 0, (words or 5 + len(options) // 4) << 4, flags, 1000) + options
    return ipv4(TCP, with_checksum(header, 16, source + GUEST4 + struct.pack("!HH", TCP, len(header))), source=source)


def icmp6(message: bytes) -> bytes:
    return ipv6(ICMP6, with_checksum(message, 2, PEER6 + GUEST6 + struct.pack("!II", len(message), ICMP6)))


def damaged(whole: bytes, offset: int) -> bytes:
    return whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1:]


DATAGRAM = struct.pack("!HHHH", 1, 9, 8, 0)
MALFORMED = [
    frame(0x0806, bytes(10)),
    frame(0x0806, bytes(28)),
    frame(0x0800, bytes(10)),
    ipv4(UDP, DATAGRAM, first=0x55),
    ipv4(UDP, DATAGRAM, first=0x44),
    ipv4(UDP, DATAGRAM, first=0x4f),
    ipv4(UDP, DATAGRAM, surplus=1),
    ipv4(UDP, DATAGRAM, surplus=-9),
    damaged(ipv4(UDP, DATAGRAM), 22),
    ipv4(UDP, DATAGRAM[:7]),
    ipv4(UDP, struct.pack("!HHHH", 1, 9, 9, 0)),
    ipv4(UDP, struct.pack("!HHHH", 1, 9, 8, 1)),
    ipv4(UDP, bytes(7), place=MORE_FRAGMENTS),
    ipv4(UDP, bytes(16), place=0x1fff),
    ipv4(ICMP, b"\x08\0\0\0\0\0\0\0"),
    ipv4(ICMP, with_checksum(b"\x03\x03" + bytes(10), 2)),
    ipv4(TCP, bytes(19)),
    tcp(SYN, words=4),
    tcp(SYN, words=15),
    tcp(SYN, options=b"\x02\0\0\0"),
    tcp(SYN, options=b"\x08\x0a\0\0"),
    tcp(SYN, port=0),
    damaged(tcp(SYN), 40),
    frame(0x86dd, bytes(39)),
    ipv6(UDP, DATAGRAM),  # IPv6 needs its checksum
    ipv6(UDP, DATAGRAM, surplus=1),
    ipv6(UDP, DATAGRAM, source=bytes(10) + b"\xff\xff" + PEER4),
    ipv6(HOP_OPTIONS, bytes([UDP, 9]) + bytes(6)),
    ipv6(FRAGMENT, bytes(7)),
    icmp6(b"\x87" + bytes(7) + GUEST6 + bytes(8)),
]


def flood(device: socket.socket, rounds: int) -> None:
    """Starts what it never finishes: connections, from hosts that are not there too, and fragmented packets."""
    for count in range(rounds):
        absent = GUEST4[:3] + bytes([3 + count % 250])
        device.send(tcp(SYN, port=1 + count % 30000, source=absent))
        device.send(ipv4(UDP, bytes(1400), name=count % 65536, place=MORE_FRAGMENTS | count % 40 * 175))
        device.send(ipv4(ICMP, with_checksum(b"\x08" + bytes(1399), 2), source=absent))
        if count % 500 == 0:
            time.sleep(0.001)


if __name__ == "__main__":
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as eth0:
        eth0.bind(("eth0", 0))
        if sys.argv[1] == "flood":
            flood(eth0, int(sys.argv[2]))
        else:
            print(len([eth0.send(each) for each in MALFORMED]))
