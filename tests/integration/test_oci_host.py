"""sentry-oci and what lies around it on the host: cgroups, hooks, terminals, the log and inherited sockets."""
import json
import os
import socket
import sys
import termios
import tomllib
from pathlib import Path

from tests.box import TIMEOUT_SECONDS, Box, Process, Skip, Word, check, check_equal, wait_until
from tests.bundle import Config, Runtime, runtime
from tests.integration.test_oci import FOREVER, namespaces, python

UNIFIED = Path("/sys/fs/cgroup/cgroup.controllers").exists()


def record_of(oci: Runtime, container: str) -> Config:
    record: Config = json.loads((oci.state / container / "sentry.json").read_text())
    return record


def cgroup_of(oci: Runtime, container: str, controller: str) -> Path:
    for directory in record_of(oci, container)["cgroup"]["directories"]:
        if (UNIFIED or controller in directory["controllers"].split(",")) and Path(directory["path"]).exists():
            return Path(directory["path"])
    raise Skip(f"needs the {controller} cgroup")


def shell_hook(script: str) -> list[Config]:
    return [{"path": "/bin/sh", "args": ["sh", "-ec", script]}]


def test_a_seccomp_rule_holds_for_a_call_that_libseccomp_does_not_know(box: Box) -> None:
    calls = {"fchmodat2": 452, "mseal": 462, "setxattrat": 463, "file_setattr": 469}
    script = f"""
        import ctypes
        libc = ctypes.CDLL(None, use_errno=True)
        print(*(libc.syscall(number, -1, 0, 0, 0) and ctypes.get_errno() for number in {list(calls.values())}))"""
    profile = {"defaultAction": "SCMP_ACT_ALLOW",
               "syscalls": [{"names": list(calls), "action": "SCMP_ACT_ERRNO", "errnoRet": 77}]}
    with runtime(box) as oci:
        oci.run("", linux={"seccomp": profile}, **python(script)).expect("77 77 77 77\n")


def test_errors_of_create_reach_the_log(box: Box) -> None:
    with runtime(box) as oci:
        find_sentry = """pid=$(sed 's/.*"pid": *\\([0-9]*\\).*/\\1/')
            launcher=$(cat /proc/$pid/task/$pid/children); launcher=${launcher% }
            sentry=$(cat /proc/$launcher/task/$launcher/children);"""
        at_once = shell_hook(find_sentry + "kill -9 $sentry")
        while_asked = shell_hook(find_sentry + "kill -STOP $sentry; (sleep 0.5; kill -9 $sentry) &")
        cases: list[tuple[Config, str]] = [({"linux": namespaces(network="/absent")}, "cannot enter /absent"),
                                           ({"linux": namespaces(network="/dev/null")}, "cannot enter /dev/null"),
                                           ({"hooks": {"createRuntime": at_once}}, "the sentry died"),
                                           ({"hooks": {"createRuntime": while_asked}}, "the sentry died")]
        for changes, words in cases:
            log = box.write("log")
            oci.call("--log", log, "create", *oci.bundle("true", **changes)).complains(1, words)
            check(words in log.read_text(), log.read_text())


def test_no_command_waits_for_a_frozen_cgroup(box: Box) -> None:
    def freeze(cgroup: Path) -> None:
        (cgroup / ("cgroup.freeze" if UNIFIED else "freezer.state")).write_text("1" if UNIFIED else "FROZEN")

    with runtime(box) as oci:
        container, process = oci.launch("trap 'echo got' HUP; echo ready; while :; do sleep 1000 & wait; done")
        check_equal(process.read_line(), "ready\n")
        cgroup = cgroup_of(oci, container, "freezer")
        freeze(cgroup)
        check_equal(oci.state_of(container)["status"], "paused")
        for command in ["exec", container, "true"], ["ps", container], ["update", "--pids-limit=9", container]:
            oci.call(*command).complains(255 if "exec" in command else 1, "frozen")
        joined = namespaces(network=f"/proc/{oci.state_of(container)['pid']}/ns/net")
        oci.run("true", name="member", linux=joined).complains(1, "frozen")
        oci.call("kill", container, "HUP").expect("")
        oci.call("resume", container).expect("")
        check_equal(process.read_line(), "got\n")
        freeze(cgroup)
        oci.call("kill", container, "KILL").expect("")
        oci.wait_for(container, "stopped")
        oci.call("delete", container).expect("")

        oci.launch(FOREVER)
        freeze(cgroup)
        oci.call("delete", "--force", container).expect("")
        cgroup.mkdir()
        try:
            freeze(cgroup)
            oci.run("true").complains(1, "frozen")
        finally:
            cgroup.rmdir()


def test_update_finds_an_order_for_the_cpu_settings(box: Box) -> None:
    def bandwidth() -> list[str]:
        files = ["cpu.max"] if UNIFIED else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        return "".join((cgroup / name).read_text() for name in files).split()

    with runtime(box) as oci:
        oci.need_controller("cpu")
        try:
            container, _ = oci.launch(FOREVER, linux={"cgroupsPath": f"{oci.prefix}-pod/c", "resources": {
                "cpu": {"quota": 500000, "period": 1000000}}})
            cgroup = cgroup_of(oci, container, "cpu")
            (cgroup.parent / ("cpu.max" if UNIFIED else "cpu.cfs_quota_us")).write_text("60000")
            for quota, period in ("50000", "100000"), ("400000", "800000"):
                oci.call("update", "--cpu-quota", quota, "--cpu-period", period, container).expect("")
                check_equal(bandwidth(), [quota, period])
            oci.call("update", "--cpu-period=1000000", container).expect("")
            check_equal(bandwidth(), ["400000", "1000000"])
            oci.call("update", "--cpu-quota=300000", container).expect("")
            oci.call("exec", container, "cat", "/sys/fs/cgroup/cpu.max").expect("30000 100000\n")
            oci.call("update", "--cpu-period=1", container).complains(1, "invalid argument")
            if (cgroup / "cpu.idle").exists():
                for idle, *more in ["1"], ["0", "--cpu-share=512"]:
                    oci.call("update", "--cpu-idle", idle, *more, container).expect("")
                    check_equal((cgroup / "cpu.idle").read_text(), f"{idle}\n")
        finally:
            oci.call("delete", "--force", f"{oci.prefix}-c").expect("")
            for parent in set(oci.leftovers()):
                parent.rmdir()


def test_a_hook_gets_its_own_name(box: Box) -> None:
    with runtime(box) as oci:
        oci.run("ls /tmp", hooks={"createRuntime": [{"path": "/bin/busybox", "args": ["touch", f"{oci.root}/tmp/a"]}],
                                  "startContainer": [{"path": "/bin/busybox", "args": ["touch", "/tmp/b"]}]}
                ).expect("a\nb\n")


def test_a_create_container_hook_prepares_the_root(box: Box) -> None:
    given = box.write("given/file", "mounted\n").parent
    script = f"""grep -c status...creating >>tmp/said; mount --bind {given} home; ln -s busybox bin/late
        [ $(readlink /proc/self/ns/net) != {os.readlink("/proc/self/ns/net")} ]"""
    with runtime(box) as oci:
        hooks = {"createRuntime": shell_hook(f"echo first >{oci.root}/tmp/said"), "createContainer": shell_hook(script)}
        oci.run("cat /tmp/said /home/file; readlink /bin/late", hooks=hooks).expect("first\n1\nmounted\nbusybox\n")
        check_equal(os.listdir(oci.root / "home"), ["user"])
        oci.run("echo ran", hooks={"createContainer": shell_hook("echo why; exit 3")}
                ).complains(1, "createContainer", "exit status 3: why").expect("", 1, None)


def test_install_takes_each_version_of_containerds_configuration(box: Box) -> None:
    with runtime(box) as oci:
        for version, plugin in (2, "grpc.v1.cri"), (3, "cri.v1.runtime"), (4, "cri.v1.runtime"):
            config = box.write("config.toml", f"version = {version}\n")
            oci.call("install", "containerd", config).expect()
            runtimes = tomllib.loads(config.read_text())["plugins"][f"io.containerd.{plugin}"]["containerd"]["runtimes"]
            check_equal(runtimes["sentry"]["options"], {"BinaryName": str(oci.program)})
        oci.call("install", "containerd", box.write("config.toml", "version = 5\n")).complains(1, "version")


def test_the_terminals_signals_reach_the_foreground_job(box: Box) -> None:
    job = b"""sh -c 'trap "stty size" WINCH; trap "exit 9" INT; echo re""ady; while :; do sleep 1000 & wait; done'\n"""
    with runtime(box) as oci, socket.create_server(str(box.work / "console"), family=socket.AF_UNIX) as server:
        server.settimeout(TIMEOUT_SECONDS)
        container, _ = oci.launch(FOREVER, "other")
        commands: list[list[Word]] = [["run", *oci.bundle("", process={"terminal": True, "args": ["sh"]})],
                                      ["exec", "--tty", container, "sh"]]
        for command, *arguments in commands:
            oci.start(command, "--detach", "--console-socket", "console", *arguments)
            with server.accept()[0] as peer, open(socket.recv_fds(peer, 100, 1)[1][0], "r+b", 0) as master:
                os.set_blocking(master.fileno(), False)
                seen = bytearray()

                def read_more() -> bytearray:
                    seen.extend(master.read(4096) or b"")
                    return seen

                def await_text(text: bytes) -> None:
                    wait_until(lambda: text in read_more(), f"it prints {text!r}")
                    seen.clear()

                await_text(b"# ")
                master.write(job)
                await_text(b"ready")
                termios.tcsetwinsize(master, (33, 44))
                await_text(b"33 44")
                master.write(b"\x03")
                await_text(b"# ")
                master.write(b"echo status $?\n")
                await_text(b"status 9")


def test_socket_activation(box: Box) -> None:
    script = """
        import os, socket
        print(os.environ["LISTEN_FDS"], os.environ["LISTEN_PID"], os.environ["LISTEN_FDNAMES"], os.read(4, 9))
        server = socket.socket(fileno=3)
        print(server.getsockname()[1])
        for _ in range(2):
            with server.accept()[0] as peer:
                peer.sendall(peer.recv(9).upper())"""
    activate = """import os, sys
os.dup2(int(sys.argv[1]), 3); os.dup2(os.open("in", os.O_RDONLY), 99); os.dup2(99, 4); os.set_inheritable(4, True)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1", LISTEN_FDNAMES="web")
os.execv(sys.argv[2], sys.argv[2:])"""
    box.write("in", "kept")
    with runtime(box) as oci, socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        def start(passed: socket.socket) -> Process:
            return box.start_native(sys.executable, "-c", activate, str(passed.fileno()), oci.program, "--root",
                                    oci.state, "run", "--preserve-fds=1", *oci.bundle("", **python(script)),
                                    pass_fds=[passed.fileno()])

        process = None
        for word in b"early", b"late":  # the first is the one that starts the service
            with socket.create_connection(listener.getsockname(), TIMEOUT_SECONDS) as client:
                client.sendall(word)
                process = process or start(listener)
                check_equal(client.recv(9), word.upper())
        assert process
        process.finish().expect(f"1 1 web b'kept'\n{listener.getsockname()[1]}\n")
        start(datagrams).finish().complains(1, "descriptor 3", "TCP")
