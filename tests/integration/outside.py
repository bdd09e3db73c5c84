"""A small internet for the tests of egress. It runs in user, network and mount namespaces of its own, where
every address is its own and nothing leads further. It serves the current directory, and ends with its input."""
import hashlib
import http.server
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

PUBLIC, OTHER_PUBLIC, PUBLIC_V6, PRIVATE = "192.0.2.10", "192.0.2.11", "2001:db8::10", "10.9.8.7"
HOSTS = f"{PUBLIC} good.test shared.test\n{OTHER_PUBLIC} other.test\n{PUBLIC_V6} six.test\n{PRIVATE} inner.test\n"
DIGEST_PORT, GREETING_PORT = 7000, 7001


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments: Any) -> None:
        with open("requests", "a") as log:
            print(self.headers["Host"], file=log)


class Digest(socketserver.StreamRequestHandler):
    """Reads to the end, and then gives the digest of it all, both back and in a file."""

    def handle(self) -> None:
        digest = hashlib.sha256()
        while block := self.rfile.read(65536):
            digest.update(block)
        Path("digest").write_text(digest.hexdigest())
        self.wfile.write(digest.hexdigest().encode())


class Greeting(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.wfile.write(b"hello\n")


class Names(socketserver.DatagramRequestHandler):
    """Knows every name under wild.test, and notes what it is asked."""

    def handle(self) -> None:
        query = self.rfile.read()
        with open("queries", "ab") as log:
            log.write(query)
        known = b"\4wild\4test\0" in query
        answers = int(known and query.endswith(b"\0\1\0\1"))
        record = struct.pack(">HHHIH4s", 0xc00c, 1, 1, 60, 4, socket.inet_aton(PUBLIC))
        header = struct.pack(">5H", 0x8180 if known else 0x8183, 1, answers, 0, 0)
        self.wfile.write(query[:2] + header + query[12:] + record * answers)


class DualStack(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 1024

    def handle_error(self, *arguments: Any) -> None:
        """Connections are cut on purpose."""


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True, capture_output=True)


def main() -> None:
    shell("ip link set lo up")
    for address in PUBLIC, OTHER_PUBLIC, PUBLIC_V6, PRIVATE:
        shell(f"ip address add {address} dev lo" + " nodad" * (":" in address))
    for name, text in ("hosts", HOSTS), ("resolv.conf", "nameserver 127.0.0.1\n"):
        Path(name).write_text(text)
        shell(f"mount --bind {name} /etc/{name}")
    shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=outside -keyout key.pem"
          " -out cert.pem -addext subjectAltName=DNS:good.test,DNS:shared.test,DNS:a.wild.test")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    secure = DualStack(("::", 443), Files)
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    for server in (secure, DualStack(("::", 80), Files), DualStack(("::", 8080), Files),
                   DualStack(("::", DIGEST_PORT), Digest), DualStack(("::", GREETING_PORT), Greeting),
                   socketserver.UDPServer(("127.0.0.1", 53), Names)):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
