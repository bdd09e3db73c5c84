"""An API on the loopback, for the tests of secrets and HTTP rules. It records each request as it arrived."""
import base64
import gzip
import hashlib
import json
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes

ALIAS = "host.sentry.internal"
LARGE_BYTES = 96 << 20


def make_certificate(folder: Path, name: str = "server", hosts: str = ALIAS) -> tuple[Path, Path, Path]:
    """Returns an authority, and a certificate and its key."""
    authority, certificate, key = (folder / f"{name}-{part}.pem" for part in ("ca", "cert", "key"))
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ",".join(f"DNS:{host}" for host in hosts.split())
    for command in ([*new, "-subj", f"/CN={name} authority", "-keyout", f"{authority}.key", "-out", str(authority)],
                    [*new, "-subj", f"/CN={name}", "-keyout", str(key), "-out", str(certificate), "-CA",
                     str(authority), "-CAkey", f"{authority}.key", "-addext", f"subjectAltName={names}",
                     "-addext", "basicConstraints=CA:FALSE"]):
        subprocess.run(command, check=True, capture_output=True, timeout=30)
    return authority, certificate, key


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


class Handler(socketserver.StreamRequestHandler):
    """The first segment of the path names the method that answers."""
    server: "Api"
    disable_nagle_algorithm = True

    def read_headers(self) -> dict[str, str]:
        lines = (line.decode().partition(":") for line in iter(lambda: self.rfile.readline().strip(), b""))
        return {name.lower(): value.strip() for name, _, value in lines}

    def read_body(self, headers: dict[str, str]) -> bytes:
        if "expect" in headers:
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if "transfer-encoding" not in headers:
            return self.rfile.read(int(headers.get("content-length", 0)))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        headers.update(self.read_headers())
        return b"".join(parts)

    def handle(self) -> None:
        while line := self.rfile.readline():
            method, target, _ = line.decode().split()
            headers = self.read_headers()
            if target == "/early":
                self.wfile.write(b"HTTP/1.1 401 Refused before the body\r\nContent-Length: 0\r\n\r\n")
                continue
            self.seen = Request(method, target, headers, self.read_body(headers))
            self.server.requests.append(self.seen)
            self.key = headers.get("x-key", "").encode()
            name, _, rest = target.partition("?")[0].lstrip("/").partition("/")
            if getattr(self, f"do_{name}", self.serve_file)(unquote(rest)):
                return

    def reply(self, body: bytes, headers: str = "", status: str = "200 OK") -> None:
        head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode()
        self.wfile.write(head + (b"" if self.seen.method == "HEAD" else body))

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def serve_file(self, rest: str) -> None:
        path = unquote(self.seen.target.partition("?")[0])
        if path not in self.server.files:
            self.reply(b"ok\n", status="404 Not Found" if self.server.files else "200 OK")
        else:
            self.reply(self.server.files[path], "Content-Type: text/html\r\n" * path.endswith("/"))

    def do_echo(self, rest: str) -> None:
        forms = [json.dumps(self.seen.headers), quote(self.key), quote(self.key, safe="")]
        self.reply("\n".join(forms).encode(), f"X-Key: {self.key.decode()}\r\n", f"200 {self.key.decode()}")

    def do_drip(self, rest: str) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for byte in self.key:
            self.chunk(bytes([byte]))
            time.sleep(0.002)
        self.wfile.write(b"0\r\nX-Last: %s\r\n\r\n" % self.key)

    def do_encoded(self, encoding: str) -> None:
        self.reply(gzip.compress(b"." * 100000 + self.key), f"Content-Encoding: {encoding}\r\n")

    def do_redirect(self, place: str) -> None:
        self.reply(b"", f"Location: {place}\r\n", "302 Found")

    def do_digest(self, rest: str) -> None:
        self.reply(hashlib.sha256(self.seen.body).hexdigest().encode())

    def do_large(self, rest: str) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % LARGE_BYTES)
        for _ in range(LARGE_BYTES >> 20):
            self.wfile.write(bytes(1 << 20))

    def do_events(self, rest: str) -> None:
        """The second event waits until the test has seen the first."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        self.chunk(b"data: first\n\n")
        self.server.go_on.wait(20)
        self.chunk(b"data: second\n\n")
        self.chunk(b"")

    def do_raw(self, rest: str) -> bool:
        self.wfile.write(unquote_to_bytes(self.seen.target.removeprefix("/raw/")))
        return True

    def do_websocket(self, rest: str) -> bool:
        """Sends the key whole, in a ping, and in three fragments. Then it echoes one short message."""
        challenge = self.seen.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(challenge.encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                         b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept)
        key = self.key
        for kind, data in (0x81, key), (0x01, key[:5]), (0x89, key), (0x00, key[5:9]), (0x80, key[9:]):
            self.wfile.write(bytes([kind, len(data)]) + data)
        kind = 0
        while kind != 0x81:
            kind, size = self.rfile.read(2)
            mask, data = self.rfile.read(4), self.rfile.read(size & 0x7f)
        self.wfile.write(bytes([kind, len(data), *(byte ^ mask[i % 4] for i, byte in enumerate(data))]))
        self.wfile.write(b"\x88\x02\x03\xe8")
        self.rfile.read(8)
        return True


class Api(socketserver.ThreadingTCPServer):
    """With no certificate it speaks plain HTTP."""
    daemon_threads = True
    block_on_close = False
    request_queue_size = 2048

    def __init__(self, certificate: Path | None = None, key: Path | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests: list[Request] = []
        self.files: dict[str, bytes] = {}
        self.go_on = threading.Event()
        self.port = self.server_address[1]
        self.host = f"{ALIAS}:{self.port}"
        self.url = f"http{'s' if certificate else ''}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket: socket.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *arguments: Any) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments: Any) -> None:
        """Connections are cut on purpose."""
