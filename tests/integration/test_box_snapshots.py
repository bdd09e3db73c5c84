"""Snapshots of boxes, under MCP, and of containers."""
import json

from tests.box import Box, Word, check, check_equal, in_every_jail, wait_until
from tests.bundle import runtime
from tests.integration.boxes import Boxes
from tests.engines import IMAGE, engines
from tests.integration.test_mcp import Server
from tests.integration.test_secrets import SECRET, SEND, served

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
        boxes.sh(f"exec 3</proc/self/mem; {COUNTER}", "-d").expect()
        boxes.sh(COUNT).expect("1\n")
        boxes("snapshot", "b", box.top / "saved").complains(125, "cannot save", "mem")
        boxes("fork", "b").complains(125, "cannot save", "mem")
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
