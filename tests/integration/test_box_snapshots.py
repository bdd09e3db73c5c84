"""Snapshots of boxes, under MCP, and of containers."""
import base64
import json
import os
import random
from typing import Any

from tests.box import Box, Skip, Word, check, check_equal, heavy, in_every_jail, wait_until
from tests.bundle import runtime
from tests.engines import HOST_ADDRESS, IMAGE, engines
from tests.fuzz import snapshots as fuzz
from tests.integration.boxes import Boxes, encoded
from tests.integration.test_mcp import Server
from tests.integration.test_oci_namespaces import with_offsets
from tests.integration.test_secrets import SECRET, SEND, served
from tests.integration.test_snapshots import HOLD_WHAT_CANNOT_BE_SAVED

COUNTER = "mkfifo /tmp/in /tmp/out; n=0; while :; do read x </tmp/in; n=$((n+1)); echo $n >/tmp/out; done"
COUNT = "until [ -p /tmp/out ]; do sleep 0.01; done; echo >/tmp/in; cat /tmp/out"


@in_every_jail
def test_a_box_runs_on_and_its_copies_go_their_own_ways(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes("create", "--name", "b", "--jail", box.setting.jail, "-p", "0:80", "--changes", box.top / "layer",
              "--report", box.top / "report").expect(stderr=None)
        boxes.sh(COUNTER, "-d").expect()
        boxes.sh(f"echo a >file; {COUNT}").expect("1\n")
        boxes("snapshot", "b", box.top / "saved").expect("")
        boxes.sh(COUNT).expect("2\n")
        boxes("fork", "--name", "forked", "b", cwd="/").expect("forked\n")
        boxes.create("--restore", box.top / "saved", name="restored")
        for name, count in ("forked", 3), ("restored", 2), ("b", 3):
            boxes.sh(f"echo {name} >>file; cat file; {COUNT}", name=name).expect(f"a\n{name}\n{count}\n")
            check(f"+a\n+{name}\n" in boxes("diff", name).expect().stdout, f"{name} has lost its changes")
        boxes("rm", "b").expect("")
        boxes("fork", "--name", "third", "forked").expect("third\n")
        boxes.sh(COUNT, name="third").expect("4\n")
        box.run("--restore", box.top / "saved").complains(125, "sentry-box create --restore")


def test_detached_commands_keep_their_ids_logs_and_input(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()

        def detach(script: str, **params: Any) -> int:
            return int(wire.call("exec", argv=["sh", "-c", script, ""], detach=True, **params)["command"])
        ended = detach("echo gone >&2; exit 4")
        wire.call("wait", command=ended)
        reader = detach("echo before; until [ -e /tmp/go ]; do sleep 0.01; done; cat >/dev/stdout; exit 5", stdin=True)
        wire.call("logs", command=reader, wait=True)
        wire.call("stdin", command=reader, data=encoded(b"unread\n"))
        parent, limited = detach("sleep 600 & exec sleep 601"), detach("exec sleep 602", timeout_ms=600_000)
        attached = wire.run("true")["command"]
        boxes("fork", "--name", "first", "b").expect()
        boxes("fork", "--name", "copy", "first").expect()
        copy = boxes.connect("copy")
        check_equal(copy.call("inspect")["commands"], wire.call("inspect")["commands"])
        check_equal(copy.call("logs", command=ended), wire.call("logs", command=ended))
        for each, word in (copy, b"copy\n"), (wire, b"original\n"):
            check(each.run("touch /tmp/go")["command"] > attached, "an id has been used again")
            each.call("stdin", command=reader, data=encoded(word), close=True)
            check_equal(each.call("wait", command=reader)["exit_code"], 5)
            output = b"".join(base64.b64decode(piece["data"]) for piece in each.call("logs", command=reader)["output"])
            check_equal(output, b"before\nunread\n" + word)
        for command in parent, limited:
            copy.call("kill", command=command)
            check_equal(copy.call("wait", command=command)["signal"], 15)
        wait_until(lambda: "sleep" not in copy.names(), "all that the commands started has ended")


def test_a_command_keeps_the_time_that_it_had_left(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        command = boxes.connect().call("exec", argv=["sleep", "600"], detach=True, timeout_ms=1500)["command"]
        boxes("fork", "--name", "copy", "b").expect()
        check(boxes.connect("copy").call("wait", command=command)["timed_out"], "it has not timed out")


def test_commands_that_end_during_a_save_have_their_status(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        wire = boxes.connect()
        for number in range(1, 41):
            wire.call("exec", argv=["sh", "-c", f"sleep 0.{number:02}; echo {number}; exit {number}"], detach=True)
        boxes("fork", "--name", "copy", "b").expect()
        copy = boxes.connect("copy")
        for number in range(1, 41):
            check_equal(copy.call("wait", command=number)["exit_code"], number)
            check_equal(copy.call("logs", command=number)["output"][0]["data"], encoded(b"%d\n" % number))


def test_forged_commands_harm_neither_the_launcher_nor_the_sentry(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create("--no-cwd")
        boxes("wait", "b", boxes.sh("echo a", "-d").stdout.strip()).expect()
        boxes.sh("echo b >&2; exec sleep 600", "-d", "--timeout", "9m").expect()
        boxes("snapshot", "b", "saved").expect()
        file, chance = box.work / "saved/snapshot", random.Random(1)
        whole = file.read_bytes()
        for _ in range(60):
            records = fuzz.records_of(whole)
            parts = [field for _, field in fuzz.places(records) if field.name in (b"commands", b"command_pipe")]
            change = fuzz.mutate(parts, chance)
            file.write_bytes(fuzz.with_records(whole, records))
            created = boxes("create", "--no-cwd", "--name", "copy", "--restore", "saved")
            check(not created.status or "cannot restore" in created.stderr, f"{change}: {created}")
            if not created.status:
                boxes.json("inspect", "copy")
                boxes("rm", "copy").expect()


def test_a_paused_box_can_be_saved_and_stays_paused(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        boxes.sh(COUNTER, "-d").expect()
        boxes("pause", "b").expect("")
        boxes("fork", "--name", "copy", "b").expect()
        check_equal(boxes.states(), {"b": "paused", "copy": "running"})
        boxes("resume", "b").expect("")
        for name in "b", "copy":
            boxes.sh(COUNT, name=name).expect("1\n")


def test_a_refused_save_leaves_the_box_and_the_old_snapshot(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        boxes("snapshot", "b", box.top / "saved").expect("")
        boxes.sh(f"{HOLD_WHAT_CANNOT_BE_SAVED}; {COUNTER}", "-d").expect()
        boxes.sh(COUNT).expect("1\n")
        boxes("snapshot", "b", box.top / "saved").complains(125, "cannot save", "fdinfo/4")
        boxes("fork", "b").complains(125, "cannot save", "fdinfo/4")
        boxes.sh(COUNT).expect("2\n")
        boxes.create("--restore", box.top / "saved", name="old")
        boxes.sh("ls /tmp/in", name="old").expect(status=2, stderr=None)


def test_a_secret_comes_from_the_restore_and_never_from_the_snapshot(box: Box) -> None:
    with served(box) as world:
        world.run(world.secret, "--snapshot", box.top / "saved", "sh", "-c", f"read x; {SEND} $URL").expect()
        check(SECRET.encode() not in (box.top / "saved/snapshot").read_bytes(), "the snapshot holds the secret")
        world.run(world.secret, "--restore", box.top / "saved").expect("ok\n")
        check(world.run("--restore", box.top / "saved").status, "a restore with no options reached the host")
        check_equal(world.keys(), [SECRET])


@in_every_jail
def test_an_agent_rolls_back_files_processes_and_variables(box: Box) -> None:
    server = Server(box, "--changes", box.top / "layer")
    server.text("rollback", True)
    server.text("run_python", code="x = 1; open('file', 'w').write('one')")
    check_equal(server.text("checkpoint"), "[checkpoint 1]")
    server.text("run_python", code="x = 2; open('file', 'w').write('two'); open('extra', 'w')")
    check_equal(server.text("checkpoint"), "[checkpoint 2]")
    for number, state in (1, "(1, 'one')"), (2, "(2, 'two')"), (1, "(1, 'one')"):
        server.text("run_command", command="rm file")
        server.text("rollback", checkpoint=number)
        check(state in server.text("run_python", code="x, open('file').read()"), f"checkpoint {number} is not back")
    server.text("rollback", True, checkpoint=3)
    server.process.finish().expect("")
    changes = json.loads(box.run("--show-changes", box.top / "layer", "--json").expect().stdout)["changes"]
    check_equal([change["path"].rpartition("/")[2] for change in changes], ["file"])


def test_a_container_is_checkpointed_and_restored(box: Box) -> None:
    script = "echo kept >/dev/shm/a; echo ready; read x; echo $$ $x; cat /dev/shm/a; exit 3"
    flags: list[Word] = ["--image-path", box.top / "image", "--work-path", box.top / "work", "--file-locks"]
    with runtime(box) as oci:
        container, process = oci.launch(script)
        check_equal(process.read_line(), "ready\n")
        oci.call("checkpoint", *flags, "--leave-running", container).expect("")
        check_equal(oci.state_of(container)["status"], "running")
        oci.call("restore", *flags, *oci.bundle(script, "copy"), text="a\n").expect("1 a\nkept\n", 3)
        oci.call("pause", container).expect("")
        oci.call("checkpoint", *flags, container).expect("")
        oci.call("state", container).complains(1, "does not exist")
        restored = oci.start("restore", "--detach", "--pid-file", box.top / "pid", *flags, *oci.bundle(script))
        wait_until(lambda: restored.popen.poll() is not None, "the restore has ended")
        check_equal(oci.state_of(container)["pid"], int((box.top / "pid").read_text()))
        oci.call("exec", container, "cat", "/dev/shm/a").expect("kept\n")
        restored.finish("b\n").expect("1 b\nkept\n")
        oci.call("restore", "--image-path", box.top / "none", *oci.bundle(script, "other")).complains(1, "none")


def test_a_container_keeps_its_clocks_when_it_loses_its_time_offsets(box: Box) -> None:
    if not os.path.exists("/proc/self/ns/time"):
        raise Skip("needs time namespaces")
    now = "$(cut -d. -f1 /proc/uptime)"
    script = f"before={now}; echo ready; read x; sleep 0.01; echo $(( {now} >= before && {now} < before + 60 ))"
    ahead = with_offsets(monotonic={"secs": 900_000}, boottime={"secs": 900_000})
    with runtime(box) as oci:
        container, process = oci.launch(script, linux=ahead)
        process.read_line()
        oci.call("checkpoint", "--image-path", "image", container).expect("")
        for linux in ahead, {}:
            oci.call("restore", "--image-path", "image", *oci.bundle(script, linux=linux), text="\n").expect("1\n")


def test_containerd_checkpoints_and_restores_a_container(box: Box) -> None:
    with engines(box) as e:
        e.docker("save", "-o", "image.tar", IMAGE).expect()
        e.call("ctr", "images", "import", "image.tar").expect()
        e.call("ctr", "run", "--runc-binary", box.build / "sentry-oci", "--detach", IMAGE, "a", "sh", "-c", COUNTER
               ).expect("")

        def count_in(container: str, wanted: int) -> None:
            script = f"exit $({COUNT})"
            e.call("ctr", "task", "exec", "--exec-id", f"e{wanted}", container, "sh", "-c", script).expect("", wanted)
        count_in("a", 1)
        e.call("ctr", "containers", "checkpoint", "--rw", "--task", "a", "saved").expect()
        count_in("a", 2)
        e.call("ctr", "task", "delete", "--force", "a").expect(stderr=None)
        e.call("ctr", "containers", "restore", "--rw", "--live", "b", "saved").expect()
        count_in("b", 2)
        e.call("ctr", "task", "delete", "--force", "b").expect(stderr=None)


@heavy
def test_podman_checkpoints_and_restores_a_container(box: Box) -> None:
    box.need("podman")
    with engines(box) as e:
        podman: list[Word] = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=file", "--runtime",
                              box.build / "sentry-oci"]
        if e.call("criu", "--version").status:
            raise Skip("needs CRIU, whose version Podman checks")
        e.docker("save", "-o", "image.tar", IMAGE).expect()
        e.call(*podman, "load", "-i", "image.tar").expect(stderr=None)
        e.call(*podman, "run", "-d", "--name", "a", "--tmpfs", "/tmp", "-p", "8080:80", IMAGE, "sh", "-c",
               f"echo served >/file; nc -ll -p 80 -e cat /file & {COUNTER}").expect(stderr=None)

        def count_in(container: str, wanted: int) -> None:
            e.call(*podman, "exec", container, "sh", "-c", COUNT).expect(f"{wanted}\n", stderr=None)
        count_in("a", 1)
        e.call(*podman, "container", "checkpoint", "a").expect(stderr=None)
        e.call(*podman, "container", "restore", "a").expect(stderr=None)
        count_in("a", 2)
        e.call("busybox", "nc", HOST_ADDRESS, "8080").expect("served\n")
        e.call(*podman, "container", "checkpoint", "--leave-running", "--export", "a.tar", "a").expect(stderr=None)
        count_in("a", 3)
        e.call(*podman, "container", "restore", "--import", "a.tar", "--name", "b", "-p", "8081:80").expect(stderr=None)
        count_in("b", 3)
        e.call("busybox", "nc", HOST_ADDRESS, "8081").expect("served\n")
        e.call(*podman, "rm", "--force", "--time=0", "a", "b").expect(stderr=None)
