"""sentry-oci with user, time and network namespaces, and without root."""
import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tests.box import ORDINARY_ID, Box, Process, Skip, Word, check, check_equal, descendants
from tests.bundle import FIRST_SUBORDINATE_ID as FIRST_ID
from tests.bundle import Config, Runtime, grant, runtime
from tests.integration.test_oci import FOREVER, bind, namespaces, python
from tests.lab import GUEST4, PEER4, Lab

OWNERS = {"capabilities": grant("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID")}


def with_namespace(kind: str, path: str = "", **others: str) -> Config:
    return {"namespaces": [*namespaces(**others)["namespaces"], {"type": kind, "path": path}]}


def mapped(*ranges: tuple[int, int, int]) -> Config:
    mappings = [dict(zip(("containerID", "hostID", "size"), numbers)) for numbers in ranges]
    return {**with_namespace("user"), "uidMappings": mappings, "gidMappings": mappings}


def owner_of(path: Path) -> tuple[int, int]:
    return path.stat().st_uid, path.stat().st_gid


class Rootless(Runtime):
    """Run by an ordinary user, to whom a mount namespace of the test's own allots subordinate ids."""

    def __init__(self, box: Box, *enter: Word) -> None:
        self.wrapper: list[Word] = []
        super().__init__(box)
        for name in "subuid", "subgid":
            box.write(box.top / "etc" / name, f"tester:{FIRST_ID}:65536\n")
        box.write(box.top / "etc/passwd", f"tester:x:{ORDINARY_ID}:{ORDINARY_ID}::/:/bin/sh\n")
        box.write(box.top / "etc/hosts", f"{PEER4} server.test\n")
        holder = box.start_native(*enter, "unshare", "--mount", "sh", "-c",
                                  f"mount -t overlay -o lowerdir={box.top}/etc:/etc none /etc && echo && exec cat")
        if not holder.read_line():
            raise Skip("needs overlayfs")
        self.program = Path(shutil.copy(self.program, box.top))
        box.native("chown", "-hR", f"{ORDINARY_ID}:{ORDINARY_ID}", box.top).expect()
        self.wrapper = ["nsenter", f"--target={holder.pid}", "--mount", "--net", f"--wdns={box.work}",
                        f"--setuid={ORDINARY_ID}", f"--setgid={ORDINARY_ID}"]

    def start(self, *arguments: Word, **options: Any) -> Process:
        return self.box.start_native(*self.wrapper, self.program, "--root", self.state, *arguments, **options)


@contextlib.contextmanager
def rootless(box: Box, *enter: Word) -> Iterator[Runtime]:
    with runtime(box, lambda box: Rootless(box, *enter)) as oci:
        yield oci


def users_of(pids: Iterable[int]) -> Iterator[int]:
    """A process that has ended meanwhile is left out."""
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield int(Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0])


def test_a_user_namespace_shifts_owners_and_holds_the_sentry(box: Box) -> None:
    with runtime(box) as oci:
        box.native("chown", "-hR", f"{FIRST_ID}:{FIRST_ID}", oci.root).expect()
        secret = box.write("volume/secret", "root's", 0o600)
        container, process = oci.launch(
            "stat -c %u:%g /bin /m/secret; cat /m/secret 2>&1; touch /a; su user -c 'touch /tmp/b'; "
            "chown 70000 /a 2>&1; " + FOREVER,
            process=OWNERS, linux=mapped((0, FIRST_ID, 65536)), mounts=[bind(secret.parent)])
        check_equal([process.read_line() for _ in range(4)],
                    ["0:0\n", "65534:65534\n", "cat: can't open '/m/secret': Permission denied\n",
                     "chown: /a: Invalid argument\n"])
        check_equal([owner_of(oci.root / name) for name in ("a", "tmp/b")],
                    [(FIRST_ID, FIRST_ID), (FIRST_ID + 1000, FIRST_ID + 1000)])
        proxy = oci.state_of(container)["pid"]
        check_equal(set(users_of(descendants(proxy))), {FIRST_ID})

        network, user = f"/proc/{proxy}/ns/net", f"/proc/{proxy}/ns/user"
        box.native("nsenter", f"--user={user}", "nsenter", f"--net={network}", "true").expect("")  # it owns that
        for joined in network, "":
            oci.run("stat -c %u /a", name="d", linux=with_namespace("user", user, network=joined)).expect("0\n")
        oci.run("true", name="d", linux=namespaces(network=network)).complains(1, "without its user namespace")


def test_a_faulty_user_namespace_is_refused(box: Box) -> None:
    with runtime(box) as oci:
        for linux, words in [(with_namespace("user"), "needs from 1 to 340 uidMappings"),
                             (with_namespace("user", "/proc/self/ns/net"), "is not a user namespace"),
                             (mapped((0, FIRST_ID, 10), (5, 7, 10)), "must not overlap"),
                             (mapped((0, FIRST_ID, 0)), "size"),
                             (mapped((1, FIRST_ID, 10)), "the id 0")]:
            oci.run("true", linux=linux).complains(1, words)


def test_an_ordinary_user_manages_a_container(box: Box) -> None:
    with rootless(box) as oci:
        container, process = oci.launch("id -u; stat -c %u /bin; touch /made; " + FOREVER)
        check_equal([process.read_line() for _ in range(2)], ["0\n", "0\n"])
        oci.call("exec", container, "sh", "-c", "until [ -e /made ]; do sleep 0.1; done; exit 4").expect("", 4)
        check_equal(owner_of(oci.root / "made"), (ORDINARY_ID, ORDINARY_ID))
        check("sleep" in oci.call("ps", container).expect().stdout, "ps lacks it")
        network = f"/proc/{oci.state_of(container)['pid']}/ns/net"
        oci.run("echo joined", name="d", linux=namespaces(network=network)).expect("joined\n")
        for command, status in ("pause", "paused"), ("resume", "running"):
            oci.call(command, container).expect("")
            check_equal(oci.state_of(container)["status"], status)
        oci.call("kill", container, "KILL").expect("")
        oci.wait_for(container, "stopped")

        oci.run("for i in 1 2 3 4 5; do sleep 9 & echo -n .; done", name="d",
                linux={"resources": {"pids": {"limit": 3}}}).expect("..", 2, None)
        oci.run("true", name="d", linux={"resources": {"memory": {"limit": 64 << 20}}}).complains(1, "delegated")


def test_an_ordinary_user_maps_subordinate_ids(box: Box) -> None:
    box.need("newuidmap")
    with rootless(box) as oci:
        oci.run("su user -c 'touch /tmp/a'", process=OWNERS, linux=mapped((0, ORDINARY_ID, 1), (1, FIRST_ID, 65536))
                ).expect("")
        check_equal(owner_of(oci.root / "tmp/a"), (FIRST_ID + 999, FIRST_ID + 999))
        # As Podman's --userns=keep-id: the user is not the container's root.
        oci.run("touch /tmp/b; su user -c 'touch /tmp/c'", process=OWNERS,
                linux=mapped((0, FIRST_ID, 1000), (1000, ORDINARY_ID, 1))).expect("")
        check_equal([owner_of(oci.root / "tmp" / name)[0] for name in "bc"], [FIRST_ID, ORDINARY_ID])
        oci.run("touch /tmp/d", linux=mapped((0, FIRST_ID, 1000))).expect("")
        check_equal(owner_of(oci.root / "tmp/d"), (FIRST_ID, FIRST_ID))
        oci.run("true", linux=mapped((0, 1, 1))).complains(1, "/etc/subuid")


def test_the_rootless_specs_run(box: Box) -> None:
    """That of runc has no network namespace. The container gets public addresses, and not the host's loopback."""
    box.need("runc")
    with Lab() as lab, rootless(box, *lab.guest.enter) as oci:
        lab.guest.link("eth0", lab.peer, "eth0")
        lab.configure_ends()
        for host in lab.guest, lab.peer:
            host.await_links()
            server = host.start("python3", "-uc", "import socket; s = socket.create_server(('', 7000)); print()\n"
                                "while c := s.accept()[0]: c.sendall(b'served\\n'); c.close()")
            server.read_line()
        assert isinstance(oci, Rootless)
        script = "id -u; ls /sys/class/net; nc server.test 7000; nc 127.0.0.1 7000; nc host.sentry.internal 7000"
        for program, output in ("runc", "0\neth0\nlo\nserved\n"), (str(oci.program), "0\nlo\n"):
            (box.work / "config.json").unlink()
            box.native(*oci.wrapper, program, "spec", "--rootless").expect("")
            oci.example = (box.work / "config.json").read_text()
            check_equal(json.loads(oci.example)["linux"]["uidMappings"][0]["hostID"], ORDINARY_ID)
            oci.run(script, root={"readonly": True}).expect(output, 1, None)


def with_offsets(**offsets: Config) -> Config:
    return {**with_namespace("time"), "timeOffsets": offsets}


def test_time_offsets_shift_the_clocks(box: Box) -> None:
    if not os.path.exists("/proc/self/ns/time"):
        raise Skip("needs time namespaces")
    day = 24 * 3600
    script = """
        import ctypes, threading, time
        raw = (ctypes.c_long * 2)()
        ctypes.CDLL(None).syscall(228, time.CLOCK_MONOTONIC, raw)
        threading.Event().wait(0.01)  # for a time on the monotonic clock
        print(time.monotonic(), raw[0], time.clock_gettime(time.CLOCK_BOOTTIME), open("/proc/uptime").read().split()[0],
              time.time())
        print(*open("/proc/self/timens_offsets").read().split())"""
    with runtime(box) as oci:
        linux = with_offsets(monotonic={"secs": day, "nanosecs": 7}, boottime={"secs": 9 * day})
        readings, offsets = oci.run("", linux=linux, **python(script)).expect().stdout.splitlines()
        check_equal(offsets, f"monotonic {day} 7 boottime {9 * day} 0")
        own = [time.monotonic()] * 2 + [time.clock_gettime(time.CLOCK_BOOTTIME)] * 2 + [time.time()]
        check_equal([round((float(a) - b) / day, 2) for a, b in zip(readings.split(), own)], [1, 1, 9, 9, 0])

        container, _ = oci.launch(FOREVER, linux=linux)
        joining = with_namespace("time", network=f"/proc/{oci.state_of(container)['pid']}/ns/net")
        oci.run("true", name="d", linux={**linux, **joining}).expect("")
        oci.run("true", name="d", linux=joining).complains(1, "other linux.timeOffsets")


def test_a_faulty_time_namespace_is_refused(box: Box) -> None:
    with runtime(box) as oci:
        oci.run("echo ran", linux=with_offsets(boottime={"secs": 0})).expect("ran\n")
        for linux, words in [({"timeOffsets": {"boottime": {"secs": 1}}}, "needs a new time namespace"),
                             (with_offsets(realtime={"secs": 1}), "realtime"),
                             (with_offsets(boottime={"nanosecs": 10 ** 9}), "nanosecs"),
                             (with_offsets(boottime={"secs": -1 << 40}), "timeOffsets"),
                             (with_namespace("time", "/proc/self/ns/time"), "joining")]:
            oci.run("true", linux=linux).complains(1, words)
        check({"time", "user"} < set(json.loads(oci.call("features").stdout)["linux"]["namespaces"]), "features")


def test_the_networks_sysctls_take_effect(box: Box) -> None:
    """They are set at `create`, and the interface comes only at `start`."""
    settings = {"core.somaxconn": "7", "ipv4.ip_unprivileged_port_start": "80", "ipv4.tcp_sack": "0",
                "ipv4.tcp_timestamps": "0", "ipv4.tcp_window_scaling": "0", "ipv6.conf.all.disable_ipv6": "1"}
    guest = python("""
        import socket
        try:
            socket.create_server(("", 79))
        except PermissionError:
            server = socket.create_server(("", 80), backlog=100)
        backlog = server.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 32)[28]
        print(backlog, open("/proc/net/if_inet6").readlines())
        server.accept()[0].recv(1)""")
    guest["process"].update(user={"uid": 1000, "gid": 1000}, capabilities=grant())
    peer = f"""import socket
print(socket.create_connection(("{GUEST4}", 80)).getsockopt(socket.SOL_TCP, socket.TCP_INFO, 8)[5])"""
    with Lab() as lab, runtime(box) as oci:
        lab.connect_directly()
        _, process = oci.launch("", **guest, linux={
            **namespaces(network=lab.guest.path), "sysctl": {f"net.{name}": value for name, value in settings.items()}})
        check_equal(process.read_line(), "7 []\n")
        check_equal(lab.peer.run(sys.executable, "-c", peer), "0\n")  # the options that were agreed
        process.finish().expect("")
