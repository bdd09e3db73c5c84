"""Drives sentry-box for a test, by its command line and by its protocol."""
import base64
import json
import socket
from pathlib import Path
from typing import Any

from tests.box import TIMEOUT_SECONDS, Box, Process, Result, Word, check, check_equal


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Wire:
    """One connection to a box. Notifications that come before a response are kept in `heard`."""

    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_SECONDS)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")
        self.last_id = 0
        self.heard: list[Any] = []

    def close(self) -> None:
        self.lines.close()
        self.socket.close()

    def send(self, method: str, **params: Any) -> int:
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return self.last_id

    def receive(self) -> Any:
        line = self.lines.readline()
        return json.loads(line) if line else None

    def response(self) -> Any:
        while "method" in (message := self.receive()):
            self.heard.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        self.send(method, **params)
        response = self.response()
        check("result" in response, f"{method} failed: {response}")
        return response["result"]

    def fails(self, method: str, code: int, name: str | None = None, /, **params: Any) -> Any:
        self.send(method, **params)
        error = self.response().get("error", {})
        check_equal((error.get("code"), error.get("data", {}).get("name")), (code, name))
        return error

    def finish(self, command: int) -> Any:
        """The exit notification of an attached command, with its stdout and stderr added."""
        output = {"stdout": b"", "stderr": b""}
        while True:
            message = self.heard.pop(0) if self.heard else self.receive()
            params = message["params"]
            if message["method"] == "output" and params["command"] == command:
                output[params["stream"]] += base64.b64decode(params["data"])
            elif message["method"] == "exit" and params["command"] == command:
                return {**params, **output}

    def run(self, script: str, **params: Any) -> Any:
        return self.finish(self.call("exec", argv=["sh", "-c", script], **params)["command"])

    def names(self) -> list[str]:
        return sorted(process["name"] for process in self.call("ps")["processes"])


class Boxes:
    """A state directory of the test's own. Its boxes are removed at the end of the `with`."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.program = box.reachable(box.build / "sentry-box")
        (box.top / "run").mkdir(mode=0o700)
        box.environment["XDG_RUNTIME_DIR"] = str(box.top / "run")
        self.state = box.top / "run" / ".sentry-boxes"
        self.wires: list[Wire] = []

    def __enter__(self) -> "Boxes":
        return self

    def __exit__(self, *error: object) -> None:
        for wire in self.wires:
            wire.close()
        self("rm", "--all")

    def __call__(self, *arguments: Word, **options: Any) -> Result:
        return self.box.native(self.program, *arguments, **options)

    def start(self, *arguments: Word, **options: Any) -> Process:
        return self.box.start_native(self.program, *arguments, **options)

    def json(self, command: str, *arguments: Word) -> Any:
        return json.loads(self(command, "--json", *arguments).expect().stdout)

    def create(self, *options: Word, name: str = "b") -> Any:
        """Returns its description."""
        return self.json("create", "--jail", self.box.setting.jail, "--name", name, *options)

    def sh(self, script: str, *options: Word, name: str = "b", **more: Any) -> Result:
        return self("exec", *options, name, "--", "sh", "-c", script, **more)

    def connect(self, name: str = "b") -> Wire:
        self.wires.append(Wire(self.state / name / "control"))
        return self.wires[-1]

    def states(self) -> dict[str, str]:
        return {box["name"]: box["state"] for box in self.json("ls")}
