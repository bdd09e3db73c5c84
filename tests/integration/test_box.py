"""sentry-box as a user drives it: the life of a box, its commands, and its state directory."""
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

from tests.box import (ORDINARY_ID, ROOT, Box, Skip, as_every_user, check, check_equal, descendants, in_both_tiers,
                       in_every_jail, state_of, wait_until)
from tests.integration.boxes import Boxes
from tests.integration.test_terminal import CTRL_C, CTRL_Z, Terminal


def processes_of(described: Any) -> list[int]:
    return [described["pid"], *descendants(described["pid"])]


def await_gone(pids: list[int]) -> None:
    wait_until(lambda: all(state_of(pid) in "XZ" for pid in pids), "the box's processes are gone")


def wake_ups(pids: list[int]) -> int:
    return sum(int(line.split()[1]) for pid in pids for status in Path(f"/proc/{pid}/task").glob("*/status")
               for line in status.read_text().splitlines() if "ctxt_switches" in line)


def await_stillness(described: Any) -> None:
    def is_still() -> bool:
        before = wake_ups(processes_of(described))
        time.sleep(0.5)
        return wake_ups(processes_of(described)) == before

    wait_until(is_still, "the box makes no wake-ups")


@in_every_jail
def test_a_box_keeps_its_files_and_processes_between_commands(box: Box) -> None:
    with Boxes(box) as boxes:
        described = boxes.create("-e", "A=1")
        check_equal((described["jail"], described["uid"], described["idle_timeout_ms"]),
                    (box.setting.jail, box.uid, 3600_000))
        boxes.sh("cat > kept; sleep 60 & echo $! > pid", text="typed\n").expect("")
        boxes.sh("cat $W/kept; kill -0 $(cat $W/pid) && echo $A $B $PWD >&2; exit 3", "-w", "/tmp", "-e", "B=2",
                 "-e", f"W={box.work}").expect("typed\n", 3, "1 2 /tmp\n")
        boxes("exec", "b", "-u", "0", "id", "-u").expect("0\n")
        check_equal([process["argv"] for process in boxes.json("ps", "b")], [["sleep", "60"]])
        check_equal((boxes.states(), boxes.state.stat().st_mode & 0o777), ({"b": "running"}, 0o700))
        pids = processes_of(described)
        boxes("rm", "b").expect("")
        check_equal([pid for pid in pids if state_of(pid) not in "XZ"], [])
        check_equal((os.listdir(boxes.state), os.listdir(box.work)), ([], []))


def test_mistakes_get_one_clear_line(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        boxes("create", "--name", "b").complains(125, '"b" exists already')
        boxes("create", "--name", "../up").complains(125, "cannot name a box")
        boxes("create", "--ro", "missing").complains(125, '"missing"')
        boxes("create", "-w", "/missing").complains(125, '"/missing"')
        boxes("create", "--idle-timeout", "soon").complains(125, "not a duration")
        boxes("create", "--doctor").complains(125, "sentry-run only")
        boxes("create", "--", "true").complains(125, "runs no command")
        for command in (["exec", "no", "true"], ["ps", "no"], ["rm", "no"], ["diff", "no"], ["cp", "no:a", "a"]):
            boxes(*command).complains(125, 'no box named "no"')
        boxes("exec", "b", "no-such").complains(127, "no-such")
        boxes("exec", "b", "/etc/passwd").complains(126, "Permission denied")
        boxes("exec", "-u", "ghost", "b", "true").complains(125, "ghost")
        boxes("exec", "b").complains(125, "usage")
        boxes("wait", "b", "77").complains(125, "no command 77")
        check_equal(os.listdir(boxes.state), ["b"])
        boxes.state.chmod(0o755)
        boxes("ls").complains(125, "only you can enter")
        boxes.state.chmod(0o700)


def test_create_takes_every_option_that_describes_a_sandbox(box: Box) -> None:
    def options(help_text: str) -> set[str]:
        return {word for line in help_text.splitlines() if line.startswith("  ")
                for word in line.split()[:2] if word.startswith("--")}

    with Boxes(box) as boxes:
        lacking = options(box.run("--help").stdout) - options(boxes("create", "--help").stdout)
        check_equal({name for name in lacking if not name.startswith(("--list-", "--show-", "--apply-", "--snapshot"))},
                    {"--only", "--except", "--doctor", "--version"})
        box.write("box.conf", "env = FROM=file\nmemory = 64M\n")
        described = boxes.create("--config", "box.conf", "--report", box.top / "report.json")
        check_equal(described["limits"]["memory_bytes"], 64 << 20)
        boxes.sh("echo $FROM").expect("file\n")
        boxes("rm", "b").expect("")
        check("/sh" in json.dumps(json.loads((box.top / "report.json").read_text())), "the report lacks the command")


@in_both_tiers
def test_a_timeout_or_a_killed_client_ends_only_that_command(box: Box) -> None:
    def names() -> list[str]:
        return sorted(process["name"] for process in boxes.json("ps", "b"))

    with Boxes(box) as boxes:
        boxes.create()
        boxes("exec", "-d", "b", "tail", "-f", "/dev/null").expect("1\n")
        script = "(setsid sleep 60 &); echo ready; sleep 60"
        boxes.sh(script, "--timeout", "300ms").complains(124, "timed out after 300ms")
        client = boxes.start("exec", "b", "sh", "-c", script)
        client.read_line()
        client.kill()
        wait_until(lambda: names() == ["tail"], "both commands are gone")


@as_every_user
def test_each_command_that_hits_a_limit_is_told_and_the_box_goes_on(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create("--memory", "64M", "--disk", "1M")
        for _ in range(2):
            boxes.sh("exec python3 -c 'import time; a = [1] * 2**25; time.sleep(20)'").complains(137, "--memory")
            boxes.sh("head -c 2M /dev/zero 2>&- > big; rm big").complains(0, "--disk")


def test_exec_passes_on_signals_and_the_ends_of_streams(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        client = boxes.start("exec", "b", "sh", "-c", "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done")
        client.read_line()
        os.kill(client.pid, signal.SIGTERM)
        client.finish().expect("", 9)
        script = f"{boxes.program} exec b yes | head -1; {boxes.program} exec b cat <(echo named)"
        box.native("bash", "-c", script).expect("y\nnamed\n")


@in_every_jail
def test_a_command_has_the_callers_terminal_for_as_long_as_it_runs(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        screen, run = Terminal(box), f"{boxes.program} exec -e 'PS1=inner$ ' b"
        screen.type(f"{run} bash --norc\n", r"\ninner\$ |hinner\$ ")
        screen.type("stty size; echo $TERM\n", r"24 80\s+xterm")
        screen.type("sh -c 'echo $((6*7)); exec cat'\n", "42")
        screen.type(CTRL_Z, r"Stopped.*inner\$ ")
        screen.type("fg\n", r"fg\r\n.*cat'\r\n")
        screen.type("twice\n", "twice\r\ntwice\r\n")
        screen.type(CTRL_C, r"inner\$ ")
        screen.type("exit 3\n", r"outer\$ ")
        screen.type(f"{run} sh -c 'echo $((6*7)); exec cat'\n", "42")
        screen.type(CTRL_Z, r"Stopped.*outer\$ ")
        screen.type("fg\n", r"fg\r\n.*cat'\r\n")
        screen.type("twice\n", "twice\r\ntwice\r\n")
        screen.type(CTRL_C, r"outer\$ ")
        screen.type(f"{run} sh -c 'exec 3<&0; stty -echo; (cat <&3 > /tmp/stolen; echo > /tmp/over) &'\n", r"outer\$ ")
        screen.type("echo secret$((1+1))\n", r"echo secret.*secret2")
        boxes.sh("until test -e /tmp/over; do sleep 0.01; done; cat /tmp/stolen").expect("")


def test_detached_commands_have_logs_and_can_be_awaited_and_killed(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        boxes.sh("echo out; echo err >&2; mkfifo f; cat f; exit 4", "-d").expect("1\n")
        boxes("wait", "--timeout", "50ms", "b", "1").complains(124, "still running")
        follower = boxes.start("logs", "-f", "b", "1")
        check_equal(follower.read_line(), "out\n")
        boxes.sh("until test -p f; do sleep 0.01; done; echo more > f").expect("")
        follower.finish().expect("more\n", stderr="err\n")
        boxes("wait", "b", "1").expect("", 4)
        boxes("logs", "b", "1").expect("out\nmore\n", stderr="err\n")
        command = boxes("exec", "-d", "b", "sleep", "60").stdout.strip()
        boxes("kill", "-s", "sigkill", "b", command).expect("")
        boxes("wait", "b", command).expect("", 137)


@in_every_jail
def test_a_port_can_be_published_later(box: Box) -> None:
    box.write("page", "served\n")
    with Boxes(box) as boxes:
        boxes.create()
        boxes("exec", "-d", "b", "python3", "-u", "-m", "http.server", "-b", "127.0.0.1", "8000").expect("1\n")
        wait_until(lambda: "Serving" in boxes("logs", "b", "1").stdout, "the server listens")
        place = boxes("port", "b", "0:8000").expect().stdout.strip()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        check_equal(opener.open(f"http://{place}/page", timeout=20).read(), b"served\n")
        boxes("port", "b", "0:8000").expect(f"{place}\n")
        boxes("port", "b").expect(f"8000 -> {place}\n")
        boxes("port", "b", f"{place}:9000").complains(125, "in use", "0:9000")


@in_both_tiers
def test_a_paused_or_idle_box_stands_still(box: Box) -> None:
    with Boxes(box) as boxes:
        described = boxes.create()
        boxes("exec", "-d", "b", "sh", "-c", "while :; do :; done").expect("1\n")
        for _ in range(2):
            boxes("pause", "b").expect("")
        boxes("exec", "b", "true").complains(125, "paused")
        check_equal(boxes.states(), {"b": "paused"})
        await_stillness(described)
        boxes("resume", "b").expect("")
        used = boxes.json("inspect", "b")["usage"]["cpu_time_ms"]
        wait_until(lambda: boxes.json("inspect", "b")["usage"]["cpu_time_ms"] > used + 20, "it runs again")
        boxes("kill", "b", "1").expect("")
        await_stillness(described)


def test_an_unused_box_saves_and_ends_though_it_is_listed(box: Box) -> None:
    with Boxes(box) as boxes:
        described = boxes.create("--idle-timeout", "1s", "--changes", box.top / "layer")
        boxes.sh("sleep 1.3; echo late > made", "-d").expect("1\n")
        wait_until(lambda: not boxes.states(), "the box has ended")
        await_gone([described["pid"]])
        box.run("--changes", box.top / "layer", "cat", "made").expect("late\n")


def test_a_box_ends_with_its_owner_or_its_timeout(box: Box) -> None:
    with Boxes(box) as boxes:
        owner = box.start_native("sleep", "60")
        pids = processes_of(boxes.create("--owner", str(owner.pid)))
        owner.kill()
        await_gone(pids)
        check_equal(os.listdir(boxes.state), [])
        boxes("create", "--name", "b", "--timeout", "100ms").expect("b\n")
        wait_until(lambda: boxes.states() == {"b": "dead"}, "the box has timed out")
        boxes("exec", "b", "true").complains(125, "is dead", "timed out after 100ms")
        boxes.create("--max-output", "1K", "--summary")
        check(boxes("exec", "b", "yes").status, "wanted it to fail")
        wait_until(lambda: boxes.states() == {"b": "dead"}, "the box has passed its limit")
        boxes("ps", "b").complains(125, "is dead", "--max-output")


@in_both_tiers
def test_after_any_process_is_killed_ls_is_true_and_rm_leaves_nothing(box: Box) -> None:
    with Boxes(box) as boxes:
        for victim in ("sentry-box", "sentry"):
            described = boxes.create("--memory", "64M")
            client = boxes.start("exec", "b", "sh", "-c", "echo ready; sleep 60")
            client.read_line()
            pids = processes_of(described)
            os.kill(next(pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == victim + "\n"), signal.SIGKILL)
            check(client.finish().status in (125, 137), "wanted the command to end")
            await_gone(pids)
            check_equal(boxes.json("ls"), [{"name": "b", "state": "dead"}])
            boxes("exec", "b", "true").complains(125, "is dead", "killed")
            boxes("rm", "b").expect("")
            check_equal(os.listdir(boxes.state), [])


def test_a_stopped_box_is_listed_and_removed(box: Box) -> None:
    with Boxes(box) as boxes:
        pids = processes_of(boxes.create())
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        check_equal(boxes.states(), {"b": "unresponsive"})
        boxes("rm", "b").expect("")
        await_gone(pids)
        check_equal(os.listdir(boxes.state), [])


def test_of_many_that_create_one_name_one_succeeds(box: Box) -> None:
    with Boxes(box) as boxes:
        racers = [boxes.start("create", "--name", "b") for _ in range(8)]
        check_equal(sorted(racer.finish().status for racer in racers), [0] + [125] * 7)


def test_a_box_keeps_none_of_its_creators_descriptors(box: Box) -> None:
    with Boxes(box) as boxes:
        script = f'name=$({boxes.program} create --trace 3>&1 2>&1 | tail -1); test -n "$name"'
        box.native("sh", "-c", script).expect("")


def test_a_box_does_not_inherit_ignored_signals_and_falls_back_to_the_second_tier(box: Box) -> None:
    with Boxes(box) as boxes:
        if box.run("--jail", "landlock", "true").status:
            raise Skip("needs Landlock")
        box.native(box.build / "tests/integration/without", "userns", "sh", "-c", "trap '' INT; $0 create --name b",
                   boxes.program).expect("b\n", stderr=None)
        check_equal(boxes.json("inspect", "b")["jail"], "landlock")
        boxes.sh("kill -INT $$").expect("", 130)


@in_every_jail
def test_no_guest_reaches_the_state_directory(box: Box) -> None:
    script = ("import os, socket, sys\n"
              "state, done = sys.argv[1], []\n"
              "for act in (lambda: socket.socket(socket.AF_UNIX).connect(state + '/b/control'),\n"
              "            lambda: os.unlink(state + '/b/control'), lambda: open(state + '/b/lock').close(),\n"
              "            lambda: os.rename(state + '/b', state + '/c'), lambda: os.mkdir(state + '/b/review')):\n"
              "    try: act(); done.append(act.__code__.co_firstlineno)\n"
              "    except OSError: pass\n"
              "print(done)\n")
    with Boxes(box) as boxes:
        boxes.create("-q", "--rw", "/", "--rw", box.top)
        boxes("exec", "b", "python3", "-c", script, boxes.state).expect("[]\n", stderr=None)
        boxes.sh(f"mv {boxes.state.parent} {box.top}/moved").expect("", 1, None)
        box.run("-q", "--rw", "/", "--rw", box.top, "python3", "-c", script, boxes.state).expect("[]\n")
        check_equal((boxes.states(), sorted(os.listdir(boxes.state / "b"))), ({"b": "running"}, ["control", "lock"]))


def test_another_user_cannot_drive_a_box(box: Box) -> None:
    if os.geteuid():
        raise Skip("needs root")
    with Boxes(box) as boxes:
        boxes.create()
        for path in (box.top, boxes.state.parent, boxes.state, boxes.state / "b", boxes.state / "b/control"):
            path.chmod(0o777)
        script = (f"import socket; s = socket.socket({socket.AF_UNIX.value}); s.connect('{boxes.state}/b/control')\n"
                  "print(s.recv(1))")
        answer = subprocess.run(["python3", "-c", script], user=ORDINARY_ID, capture_output=True, timeout=20,
                                env=box.environment, cwd="/")
        boxes.state.chmod(0o700)
        check_equal(answer.stdout, b"b''\n")


def test_what_a_guest_names_is_escaped(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create()
        boxes("exec", "-d", "b", "sh", "-c", "sleep 60; :", "\x1b]0;title\x07").expect("1\n")
        for command in ("ps", "inspect"):
            shown = boxes(command, "b").expect().stdout
            check(r"\x1b]0;title" in shown and "\x1b" not in shown, shown)


def test_bash_completes(box: Box) -> None:
    script = (f'. {ROOT}/completion/sentry-box.bash; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; '
              '_sentry_box "$0"; echo $COMPREPLY')
    box.write("file")
    with Boxes(box) as boxes:
        boxes.create(name="mine")
        for words, wanted in [("ins", "inspect"), ("create --idle", "--idle-timeout"), ("create --ro fi", "file"),
                              ("create --jail la", "landlock"), ("exec -e A = 1 -d m", "mine"), ("cp m", "mine:"),
                              ("exec mine -- sha224", "sha224sum"), ("exec mine cat fi", "file"), ("rm a m", "mine")]:
            box.native("bash", "-c", script, boxes.program, *words.split()).expect(wanted + "\n")


def test_zsh_knows_a_commands_options_and_the_boxes(box: Box) -> None:
    box.need("zsh")
    script = '_call_program() { "${@:2}" }; _arguments() { print -rl -- $@ }; words=($0 logs ""); CURRENT=3; . $1'
    with Boxes(box) as boxes:
        boxes.create(name="one")
        boxes.create(name="two")
        specs = box.native("zsh", "-fc", script, boxes.program, ROOT / "completion/_sentry-box").expect().stdout
        check_equal(re.findall(r"^(?:\*(--[a-z-]+)\[|1:box:(.*))", specs, re.MULTILINE),
                    [("--follow", ""), ("--help", ""), ("", "(one two)")])
