"""Registries on loopback, for the tests of images: Debian's, and a small one that fails as it is told to."""
import contextlib
import json
import re
import ssl
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tests.box import Box, wait_until
from tests.images import Image


def start_debian_registry(box: Box, **settings: Any) -> str:
    """Returns its address."""
    box.need("docker-registry", "skopeo")
    config = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(box.top / "registry")}},
              "http": {"addr": "127.0.0.1:0"}, **settings}
    log = box.top / "registry.log"
    with log.open("w") as output:
        box.start_native("docker-registry", "serve", box.write(box.top / "registry.yml", json.dumps(config)),
                         stdout=output, stderr=output)

    def address() -> list[str]:
        return re.findall(r"listening on (127\.0\.0\.1:\d+)", log.read_text())

    wait_until(address, "the registry listens")
    return address()[0]


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Registry"

    def log_message(self, *arguments: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            if isinstance(self.connection, ssl.SSLSocket) or self.connection.recv(1, 2) != b"\x16":  # a peek for TLS
                super().handle()
            else:
                self.connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    def answer(self, status: int, body: bytes = b"", cut_at: int | None = None, **headers: str) -> bool:
        self.send_response(status)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:cut_at])
        self.close_connection = cut_at is not None
        return True

    def content(self) -> bytes:
        return self.server.content.get(self.path.rpartition("/")[2], b"")

    def do_GET(self) -> None:
        self.server.log.append((self.path, dict(self.headers)))
        if self.server.intercept(self):
            return
        body, start = self.content(), int(self.headers.get("Range", "bytes=0-")[6:-1])
        if not body:
            self.answer(404)
        elif start:
            self.answer(206, body[start:], Content_Range=f"bytes {start}-{len(body) - 1}/{len(body)}")
        else:
            self.answer(200, body)

    do_POST = do_CONNECT = do_GET


class Registry(ThreadingHTTPServer):
    """`intercept` sees each request first, and returns whether it has answered."""

    def __init__(self, image: Image) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.content: dict[str, bytes] = {}
        self.log: list[tuple[str, dict[str, str]]] = []
        self.intercept: Callable[[Request], object] = lambda request: False
        self.address = f"127.0.0.1:{self.server_port}"
        self.name = f"{self.address}/team/app"
        self.publish(image)

    def publish(self, image: Image, tag: str = "latest") -> str:
        digest = str(image.descriptor()["digest"])
        self.content.update({**image.blobs, tag: image.blobs[digest]})
        return digest

    def headers_for(self, name: str) -> list[dict[str, str]]:
        return [headers for path, headers in self.log if path.endswith(name)]


@contextlib.contextmanager
def serving(image: Image, certificate: Path | None = None) -> Iterator[Registry]:
    with Registry(image) as registry:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            registry.socket = context.wrap_socket(registry.socket, server_side=True)
        threading.Thread(target=registry.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
