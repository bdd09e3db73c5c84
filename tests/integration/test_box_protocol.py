"""docs/box-protocol.md, as a client in any language sees it."""
import base64
import json
import os
import socket
from pathlib import Path
from typing import Any

from tests.box import Box, check, check_equal, descendants, in_both_tiers, wait_until
from tests.integration.boxes import Boxes, Wire, encoded

SYSTEM, NOT_STARTED, NO_COMMAND, PAUSED, ENDED, REFUSED = range(1, 7)
BAD_PARAMS = -32602


def logged(result: Any) -> bytes:
    return b"".join(base64.b64decode(piece["data"]) for piece in result["output"])


@in_both_tiers
def test_a_command_gives_its_streams_and_status(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create("-e", "KEPT=1", "-e", "REPLACED=old")
        wire = boxes.connect()
        check_equal(wire.call("version")["protocol"], 1)
        ended = wire.run(r"cat; echo $KEPT $REPLACED $PWD; printf '\377\0' >&2; exit 7",
                         env={"REPLACED": "new"}, cwd="/tmp")
        check_equal(ended, {"command": 1, "exit_code": 7, "signal": None, "timed_out": False,
                            "stdout": b"1 new /tmp\n", "stderr": b"\xff\0"})
        check_equal([wire.run("kill -9 $$")[key] for key in ("exit_code", "signal")], [137, 9])
        command = wire.call("exec", argv=["printf", "%s", {"base64": encoded(b"\xfe")}])["command"]
        check_equal(wire.finish(command)["stdout"], b"\xfe")


def test_a_program_that_cannot_start_is_an_error(box: Box) -> None:
    box.write("plain")
    box.write("orphan", "#!/no/such/interpreter\n", 0o755)
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        for program, cwd, name, code in (("no-such", ".", "ENOENT", 127), ("./orphan", ".", "ENOENT", 127),
                                         ("./plain", ".", "EACCES", 126), ("true", "gone", "ENOENT", 125)):
            check_equal(wire.fails("exec", NOT_STARTED, name, argv=[program], cwd=cwd)["data"]["exit_code"], code)
        check_equal((wire.call("inspect")["commands"], wire.heard), ([], []))


def test_bad_requests_get_their_errors_and_the_connection_goes_on(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        for line, code in ((b"{", -32700), (b'"\xff"', -32700), (b"[]", -32600), (b'{"id":1,"method":"ps"}', -32600),
                           (b'{"jsonrpc":"2.0","id":{},"method":"ps"}', -32600),
                           (b'{"jsonrpc":"2.0","id":1,"method":"ps","fds":1}', -32600),
                           (b'{"jsonrpc":"2.0","id":1,"method":"ps\\u0000"}', -32601),
                           (b'\r\n{"jsonrpc":"2.0","id":1,"method":"ps","params":[1]}\r', BAD_PARAMS)):
            wire.socket.sendall(line + b"\n")
            check_equal(wire.receive()["error"]["code"], code)
        params: Any
        for params in ({}, {"argv": []}, {"argv": ["a\0b"]}, {"argv": [1]}, {"argv": ["true"], "tty": True},
                       {"argv": ["true"], "env": {"A=B": ""}}, {"argv": ["true"], "timeout_ms": 0},
                       {"argv": ["true"], "detach": 1}, {"argv": ["true"], "user": "no-such-user"}):
            wire.fails("exec", BAD_PARAMS, **params)
        wire.fails("files.write", BAD_PARAMS, path="a", data="not base64")
        wire.fails("wait", NO_COMMAND, command=99)
        wire.socket.sendall(b'{"jsonrpc":"2.0","method":"files.mkdir","params":{"path":"silent"}}\n')
        wait_until(lambda: wire.run("test -d silent")["exit_code"] == 0, "a request with no id is carried out")
        wire.socket.sendall(b" " * ((8 << 20) + 1))
        check_equal((wire.receive()["error"]["code"], wire.receive()), (-32700, None))


def test_input_keeps_its_order_and_can_be_closed(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        data = os.urandom(600_000)
        command = wire.call("exec", argv=["cat"], stdin=True)["command"]
        for at in range(0, len(data), 200_000):
            wire.send("stdin", command=command, data=encoded(data[at:at + 200_000]), close=at == 400_000)
        check_equal([wire.response()["result"] for _ in range(3)], [{}] * 3)
        check(wire.finish(command)["stdout"] == data, "the data has changed")
        command = wire.call("exec", argv=["sleep", "60"], detach=True)["command"]
        wire.fails("stdin", SYSTEM, "EPIPE", command=command, data=encoded(b"x"))


def test_a_timeout_or_a_lost_client_ends_one_command_and_all_its_descendants(box: Box) -> None:
    script = "(setsid sleep 60 &); echo ready; exec sleep 60"
    with Boxes(box) as boxes:
        boxes.create()
        wire, lost = boxes.connect(), boxes.connect()
        wire.call("exec", argv=["tail", "-f", "/dev/null"], detach=True)
        check_equal([wire.run(script, timeout_ms=300)[key] for key in ("exit_code", "timed_out")], [124, True])
        wait_until(lambda: wire.names() == ["tail"], "the command is gone")
        lost.call("exec", argv=["sh", "-c", script])
        lost.receive()
        lost.close()
        wait_until(lambda: wire.names() == ["tail"], "the command is gone")


def test_what_a_command_leaves_in_the_background_goes_on_and_may_write(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        script = "mkfifo go done; exec 3<&0; (cat go; head -c 1M /dev/zero && cat <&3 && echo ok > done) & echo a"
        check_equal(wire.run(script, stdin=True)["stdout"], b"a\n")
        check_equal(wire.run("echo > go; cat done")["stdout"], b"ok\n")


def test_a_client_that_stops_reading_stalls_only_its_own_command(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire, stalled = boxes.connect(), boxes.connect()
        command = stalled.call("exec", argv=["yes"], timeout_ms=1000)["command"]
        check_equal(wire.run("echo fine")["stdout"], b"fine\n")
        check_equal(wire.call("wait", command=command)["exit_code"], 124)
        output = stalled.finish(command)["stdout"]
        check(0 < len(output) < 4 << 20 and not output.replace(b"y\n", b"").strip(b"y"), len(output))


def test_a_detached_command_keeps_its_last_output(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        command = wire.call("exec", argv=["sh", "-c", "echo first; read a; seq 400000; exit 5"], detach=True,
                            stdin=True)["command"]
        first = wire.call("logs", command=command, wait=True)
        check_equal((logged(first), first["cursor"], first["status"]), (b"first\n", 6, None))
        check_equal(wire.call("wait", command=command, timeout_ms=0), None)
        wire.call("stdin", command=command, close=True)
        check_equal(boxes.connect().call("wait", command=command)["exit_code"], 5)
        rest, whole = wire.call("logs", command=command, cursor=6), "".join(f"{n + 1}\n" for n in range(400000))
        check(logged(rest) == whole.encode()[-1 << 20:], "wanted the last MiB")
        check_equal((rest["dropped"], rest["status"]["exit_code"]), (len(whole) - (1 << 20), 5))
        wire.fails("logs", REFUSED, command=wire.call("exec", argv=["sleep", "60"])["command"])


def test_kill_reaches_its_target(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        command = wire.call("exec", argv=["sh", "-c", "setsid tail -f /dev/null & sleep 60"], detach=True)["command"]
        for target, left in ((None, ["sh", "sleep", "tail"]), ("process", ["sleep", "tail"]), ("all", [])):
            if target:
                wire.call("kill", command=command, target=target)
            wait_until(lambda: wire.names() == left, f"only {left} are left")
        check_equal(wire.call("wait", command=command)["signal"], 15)


@in_both_tiers
def test_files_need_no_program_in_the_guest(box: Box) -> None:
    odd = {"base64": encoded(b"/t/d/\xff")}
    with Boxes(box) as boxes:
        boxes.create("--bare", "--tmpfs", "/t", "-w", "/t")
        wire = boxes.connect()
        wire.call("files.write", path="d/e/f", data=encoded(b"ab"), parents=True, mode=0o666)
        wire.call("pause")
        wire.call("files.write", path="/t/d/e/f", data=encoded(b"\0c"), append=True)
        check_equal(wire.call("files.read", path="d/e/f"), {"data": encoded(b"ab\0c"), "eof": True})
        check_equal(wire.call("files.read", path="d/e/f", offset=1, length=2), {"data": encoded(b"b\0"), "eof": False})
        wire.call("files.set", path="d/e/f", mtime_ms=-1500)
        wire.call("files.link", path="d/e/f", to="d/hard")
        wire.call("files.symlink", path="d/soft", target="hard")
        wire.call("files.rename", path="d/e", to=odd)
        entry = wire.call("files.stat", path="d/soft")
        check_equal([entry[key] for key in ("name", "type", "size", "mode", "mtime_ms", "links")],
                    ["soft", "file", 4, 0o666, -1500, 2])
        listed = [(e["name"], e["type"], e.get("target")) for e in wire.call("files.list", path="d")["entries"]]
        check_equal(sorted(listed, key=str), [("hard", "file", None), ("soft", "symlink", "hard"),
                                              ({"base64": encoded(b"\xff")}, "directory", None)])
        wire.call("files.mkdir", path="d/", parents=True)
        wire.fails("files.mkdir", SYSTEM, "EEXIST", path="d/hard", parents=True)
        wire.fails("files.read", SYSTEM, "EISDIR", path="d")
        wire.fails("files.read", SYSTEM, "EINVAL", path="/dev/zero")
        wire.fails("files.write", SYSTEM, "EACCES", path="d/new", data="", user="12345")
        wire.fails("files.remove", SYSTEM, "ENOTEMPTY", path="d")
        wire.call("files.symlink", path="d/out", target="/t")
        wire.call("files.write", path="kept", data="")
        wire.call("files.remove", path="d", recursive=True)
        check_equal([e["name"] for e in wire.call("files.list", path=".")["entries"]], ["kept"])
        wire.fails("exec", PAUSED, argv=["true"])


def test_files_obey_the_grants_and_the_limits(box: Box) -> None:
    box.write(".env", "SECRET=1")
    with Boxes(box) as boxes:
        boxes.create("--disk", "1M", "--pids", "1")
        wire = boxes.connect()
        pid = wire.call("exec", argv=["sleep", "60"], detach=True)["pid"]
        wire.fails("exec", NOT_STARTED, "EAGAIN", argv=["true"])
        wire.fails("files.read", SYSTEM, "ENOENT", path=".env")
        wire.fails("files.write", SYSTEM, "EROFS", path="/usr/new", data="")
        wire.fails("files.write", SYSTEM, "ENOSPC", path="big", data=encoded(b"x" * (2 << 20)))
        for path in [*Path("/proc/self").iterdir(), *Path("/proc").glob("[a-z]*")]:
            for method in ("files.read", "files.list", "files.stat"):
                for name in (str(path), str(path).replace("self", str(pid)), str(path).replace("self", "1")):
                    wire.send(method, path=name)
                    check(wire.response().get("error", {"code": SYSTEM})["code"] == SYSTEM, name)
        check(b"sleep" in base64.b64decode(wire.call("files.read", path=f"/proc/{pid}/cmdline")["data"]), "no cmdline")
    check_equal(os.listdir(box.work), [".env"])


def test_a_user_is_looked_up_in_the_guests_own_files(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        wire.run("echo ann:x:700:701::/srv/ann:/bin/sh >> /etc/passwd; echo crew:x:702:bob,ann >> /etc/group", user="0")
        for user, wanted in (("ann", b"700 701 702 /srv/ann\n"), ("700:crew", b"700 702 /srv/ann\n"),
                             ("800", b"800 800 /\n")):
            check_equal(wire.run("echo $(id -u) $(id -G) $HOME", user=user, cwd="/")["stdout"], wanted)


def test_removal_ends_attached_commands_and_waiting_requests(box: Box) -> None:
    with Boxes(box) as boxes:
        described = boxes.create()
        wire = boxes.connect()
        command = wire.call("exec", argv=["sleep", "60"])["command"]
        processes = list(descendants(described["pid"]))
        check_equal(boxes.connect().call("remove"), {})
        check_equal([pid for pid in processes if Path(f"/proc/{pid}").exists()], [])
        check_equal(os.listdir(boxes.state), [])
        check_equal((wire.finish(command)["signal"], wire.receive()), (9, None))


def test_notes_reach_attached_commands(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create("--pids", "2")
        wire = boxes.connect()
        wire.send("exec", argv=["sh", "-c", "sleep 1 & sleep 1 & sleep 1 & wait"])
        while (message := wire.receive()).get("method") != "note":
            check(message.get("method") != "exit", "no note came")
        check("--pids" in message["params"]["message"], message)


def test_a_command_can_inherit_descriptors(box: Box) -> None:
    with Boxes(box) as boxes, open(box.top / "out", "w") as out:
        boxes.create()
        wire = boxes.connect()
        request = {"jsonrpc": "2.0", "id": 1, "method": "exec", "fds": 1,
                   "params": {"argv": ["sh", "-c", "echo five >&5"], "inherit": [{"number": 5}]}}
        socket.send_fds(wire.socket, [json.dumps(request).encode() + b"\n"], [out.fileno()])
        check_equal(wire.finish(wire.response()["result"]["command"])["exit_code"], 0)
    check_equal((box.top / "out").read_text(), "five\n")


def test_many_commands_leave_the_descriptors_as_they_were(box: Box) -> None:
    def run_many(wire: Wire) -> None:
        for _ in range(200):
            wire.send("exec", argv=["true"])
            wire.send("files.stat", path="/")
        for _ in range(600):
            check("error" not in wire.receive(), "a request failed")

    with Boxes(box) as boxes:
        launcher = boxes.create()["pid"]
        wire = boxes.connect()
        wire.call("version")
        before = len(os.listdir(f"/proc/{launcher}/fd"))  # it may yet close one that the start used
        run_many(wire)
        wait_until(lambda: len(os.listdir(f"/proc/{launcher}/fd")) <= before, "the launcher has closed them")
        check_equal(wire.call("inspect")["usage"]["pids"], 0)
