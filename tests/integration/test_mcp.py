"""`sentry-box mcp`, line by line. test_clients.py also runs it under the official SDK's client."""
import base64
import json
import re
import signal
from pathlib import Path
from typing import Any

from tests.box import Box, Skip, Word, check, check_equal, descendants, in_every_jail, wait_until

META: dict[str, Any] = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class Server:
    def __init__(self, box: Box, *options: Word) -> None:
        self.box = box
        self.program = box.reachable(box.build / "sentry-box")
        box.environment["XDG_RUNTIME_DIR"] = str(box.top)
        self.process = box.start_native(self.program, "mcp", "--jail", box.setting.jail, *options)
        self.last_id = 0

    def write(self, line: bytes) -> None:
        assert self.process.popen.stdin
        while line:
            line = line[self.process.popen.stdin.write(line):]

    def read(self) -> Any:
        return json.loads(self.process.read_line() or self.process.finish().expect().stdout)

    def send(self, method: str, **params: object) -> int:
        self.last_id += 1
        self.write(json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).encode())
        self.write(b"\n")
        return self.last_id

    def ask(self, method: str, **params: object) -> Any:
        self.send(method, **params)
        response = self.read()
        check_equal(response["id"], self.last_id)
        return response

    def start(self, tool: str, **arguments: object) -> int:
        return self.send("tools/call", _meta=META, name=tool, arguments=arguments)

    def result(self, tool: str, **arguments: object) -> Any:
        return self.ask("tools/call", _meta=META, name=tool, arguments=arguments)["result"]

    def text(self, tool: str, is_error: bool = False, **arguments: object) -> str:
        result = self.result(tool, **arguments)
        check(result["isError"] == is_error, result)
        return str(result["content"][0]["text"])

    def has_box(self, name: str) -> bool:
        return self.box.native(self.program, "inspect", name).status == 0


@in_every_jail
def test_the_tools_work_on_a_copy_of_the_project(box: Box) -> None:
    box.write("old", "one\n")
    server = Server(box)
    server.text("write_file", path="sub/new", content="é\0\r\n" * 300_000)
    check_equal(server.text("run_command", command="[[ -d sub ]] && wc -c <sub/new; rm sub/new; echo two >>old"),
                "1500000\n[exit code 0]")
    check_equal(server.text("run_command", True, command="pwd; echo no >&2; exit 3", cwd="/tmp"),
                "/tmp\n[stderr]\nno\n[exit code 3]")
    check_equal(server.text("read_file", path="old"), "one\ntwo\n")
    check_equal(server.text("list_files"), "old (8 bytes)\nsub/\n")
    server.text("run_python", code="x = open('old').read()")
    check_equal(server.text("run_python", code="print(1); x"), "1\n[result]\n'one\\ntwo\\n'")
    check("+two" in server.text("show_changes"), "no patch")
    server.process.finish().expect("")
    check_equal((box.work / "old").read_text(), "one\n")


def test_a_tilde_is_the_home_directory(box: Box) -> None:
    server = Server(box)
    server.text("write_file", path="~/sub/note", content="hi\n")
    server.text("write_file", path="~lock", content="")
    check_equal(server.text("run_command", command="cat note ~/sub/note", cwd="~/sub"), "hi\nhi\n[exit code 0]")
    check_equal(server.text("read_file", path="~/sub/note"), "hi\n")
    check("sub/\n" in server.text("list_files", path="~"), "not in the home directory")
    check_equal(server.text("list_files"), "~lock (0 bytes)\n")


def test_both_revisions(box: Box) -> None:
    server = Server(box)
    found = server.ask("server/discover", _meta=META)["result"]
    check_equal((found["supportedVersions"], found["resultType"]), (["2026-07-28"], "complete"))
    check({"ttlMs", "cacheScope"} <= server.ask("tools/list", _meta=META)["result"].keys(), "no cache hints")
    refusal = server.ask("tools/list", _meta={**META, "io.modelcontextprotocol/protocolVersion": "2099-01-01"})["error"]
    check_equal((refusal["code"], refusal["data"]), (-32022, {"supported": ["2026-07-28"], "requested": "2099-01-01"}))
    check_equal(server.ask("server/discover")["error"]["code"], -32602)
    for wanted, given in [("2024-11-05", "2024-11-05"), ("2025-06-18", "2025-06-18"), ("1999-01-01", "2025-11-25")]:
        check_equal(server.ask("initialize", protocolVersion=wanted)["result"]["protocolVersion"], given)
    check_equal(server.ask("ping")["result"], {})
    check_equal(list(server.ask("tools/list")["result"]), ["tools"])


def test_bad_input_gets_an_error_and_the_server_goes_on(box: Box) -> None:
    server = Server(box)
    for line, code in [(b"{", -32700), (b'"\xff"', -32700), (b"[" * 99999, -32700), (b"x" * (65 << 20), -32700),
                       (b"[]", -32600), (b"1", -32600), (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', -32600),
                       (b'{"id": 1, "method": "ping"}', -32600),
                       (b'{"jsonrpc": "2.0", "id": 1, "method": "x"}', -32601),
                       (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": [1]}', -32602)]:
        server.write(line + b"\n")
        check_equal(server.read()["error"]["code"], code)
    server.write(b'\n \r\n{"jsonrpc": "2.0", "method": "unknown"}\n{"jsonrpc": "2.0", "id": 1, "result": {}}\n'
                 b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": "typed", "method": "ping"}\r\n')
    check_equal(server.read()["id"], "typed")
    wrong: list[tuple[dict[str, Any], str]] = [
        ({}, '"command"'), ({"command": "a\0"}, "NUL"), ({"command": "true", "timeout": -1}, '"timeout"'),
        ({"command": "true", "allow_net": "public"}, 'no argument "allow_net"')]
    for arguments, words in wrong:
        check(words in server.text("run_command", True, **arguments), arguments)


def test_long_output_is_cut_in_the_middle_and_says_so(box: Box) -> None:
    server = Server(box)
    box.write("long", "start" + "€" * 3_000_000 + "end\n")
    for text in (server.text("run_command", command="cat long"), server.text("read_file", path="long"),
                 server.text("run_python", code="print(open('long').read(), end='')")):
        parts = re.fullmatch(r"(start€+)\n\[.* (\d+) bytes are cut here, from offset (\d+) .*\n(€+end\n).*", text)
        assert parts, text[:100]
        head, cut, offset, tail = parts.groups()
        check_equal((len((head + tail).encode()) + int(cut), int(offset)), (9_000_009, len(head.encode())))
        check(len(text.encode()) < 33_000, len(text))
    check_equal(server.text("read_file", path="long", offset=5, length=7), "€€\\xe2")


def test_images(box: Box) -> None:
    if box.native("python3", "-c", "import importlib.util as u; exit(not u.find_spec('matplotlib'))").status:
        raise Skip("needs python3-matplotlib")
    server = Server(box)
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('plot.png'); plt.show()"
    for result in (server.result("run_python", code=code), server.result("read_file", path="plot.png")):
        image = result["content"][-1]
        check_equal((image["mimeType"], base64.b64decode(image["data"])[:4]), ("image/png", b"\x89PNG"))


def test_timeouts_and_errors_keep_the_state(box: Box) -> None:
    server = Server(box)
    check("timed out" in server.text("run_command", True, command="sleep 60", timeout=0.1), "no timeout")
    check(server.text("run_python", True, code="x = 1; 1 / 0").endswith("ZeroDivisionError: division by zero\n"), "")
    check("TimeoutError" in server.text("run_python", True, code="while True: pass", timeout=0.1), "no timeout")
    check_equal(server.text("run_python", code=f"'{'y' * 1_200_000}'; x"), "1")


def test_a_slow_call_holds_up_no_other_and_can_be_cancelled(box: Box) -> None:
    server = Server(box)
    slow = server.start("run_command", command="sleep 61")
    wait_until(lambda: not server.result("run_command", command="grep -qx sleep /proc/*/comm")["isError"], "it runs")
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in descendants(server.process.pid)]
    check(all("Seccomp:\t2" in text for text in statuses if "Name:\tsentry-box" in text), "a call has no filter")
    server.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": slow}})
                 .encode() + b"\n")
    wait_until(lambda: server.result("run_command", command="grep -qx sleep /proc/*/comm")["isError"], "it ends")
    server.process.finish().expect("")


def test_calls_that_depend_on_each_other_keep_their_order(box: Box) -> None:
    server = Server(box)
    server.start("write_file", path="a", content="1" * 3_000_000)
    server.start("run_python", code="import time; time.sleep(0.2); size = len(open('a').read())")
    server.start("run_python", code="size")
    check_equal([server.read()["result"]["content"][0]["text"] for _ in range(3)][-1], "3000000")


def test_no_tool_shows_what_is_withheld(box: Box) -> None:
    box.write(".env", "TOKEN=hunter2\n")
    box.write("private", "hunter2\n")
    outside = box.write(box.home / "outside", "hunter2\n")
    server = Server(box, "--hide", "private")
    seen = [server.result("read_file", path=str(path)) for path in (".env", "private", outside)]
    seen += [server.result("write_file", path=str(path), content="new\n") for path in (".env", "private", outside)]
    server.result("run_command", command=f"ln -s {outside} link")
    check("hunter2" not in json.dumps([*seen, server.text("show_changes")]), "a withheld file was shown")
    check_equal(outside.read_text(), "hunter2\n")


def test_the_box_ends_with_the_server(box: Box) -> None:
    for number in (0, signal.SIGTERM, signal.SIGKILL):
        name = f"{box.top.name}-{int(number)}"
        server = Server(box, "--name", name, "--changes", box.top / name)
        server.text("write_file", path="kept", content="saved\n")
        server.start("run_command", command="sleep 60")
        server.process.popen.send_signal(number)
        server.process.finish(timeout=10)
        wait_until(lambda: not server.has_box(name), "the box is gone")
        wait_until(lambda: "+saved" in box.run("--show-changes", box.top / name).stdout, "its changes are saved")


def test_a_box_that_has_ended_is_reported(box: Box) -> None:
    server = Server(box, "--name", box.top.name)
    server.ask("ping")
    box.native(server.program, "rm", box.top.name).expect()
    check("has ended" in server.text("list_files", True), "no reason")
    server.process.finish().expect("")


def test_a_shell_finds_a_box_that_was_made_without_the_runtime_variable(box: Box) -> None:
    """MCP clients start a server with only a few variables."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if box.native(*private, "mount -t tmpfs none /run").status:
        raise Skip("needs a mount namespace")
    script = """mount -t tmpfs none /run; mkdir -p /run/user/0; "$0" create --name made --owner $$ >/dev/null
        XDG_RUNTIME_DIR=/run/user/0 "$0" rm made"""
    box.native(*private, script, box.build / "sentry-box").expect(stderr=None)


def test_a_bad_option_stops_the_start(box: Box) -> None:
    Server(box, "--ro", "missing").process.finish().complains(125, "missing").expect("", 125, None)
