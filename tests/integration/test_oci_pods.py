"""sentry-oci and containers that share a sandbox or a volume."""
import os
import signal
import socket
from pathlib import Path

from tests.box import Box, check, check_equal, descendants, heavy, state_of, wait_until
from tests.bundle import Config, Runtime, runtime
from tests.engines import IMAGE, engines
from tests.integration.test_oci import FOREVER, WAITING, bind, namespaces, python
from tests.integration.test_oci_host import cgroup_of, record_of
from tests.integration.test_oci_namespaces import mapped

ECHO = "exec nc -ll -p 8000 -e head -n1"
ASK = "until echo hello | nc 127.0.0.1 8000 2>/dev/null; do sleep 0.05; done"


def beside(oci: Runtime, container: str) -> Config:
    pid = oci.state_of(container)["pid"]
    return namespaces(network=f"/proc/{pid}/ns/net", ipc=f"/proc/{pid}/ns/ipc", uts=f"/proc/{pid}/ns/uts")


def test_a_pod_outlives_its_first_container(box: Box) -> None:
    with runtime(box) as oci:
        first, output = oci.launch("read line; exit 3", "first", hostname="pod")
        sentry, cgroup = record_of(oci, first)["sentry"]["pid"], cgroup_of(oci, first, "memory")
        server, _ = oci.launch(ECHO, "server", linux=beside(oci, first))
        output.finish("\n").expect("")  # nothing holds its streams
        oci.wait_for(first, "stopped")
        oci.call("kill", "--all", first, "9").expect("")
        oci.call("delete", first).expect("")
        check(not cgroup.exists() and not (oci.state / first).exists(), "the first container has left something")
        check(str(sentry) in (cgroup_of(oci, server, "memory") / "cgroup.procs").read_text().split(),
              "the sentry is outside the limits of the container that is left")
        check(first not in Path(f"/proc/{sentry}/mountinfo").read_text().replace(f"/{server}/shelf", ""),
              "the jail still has the first container's mounts")
        oci.call("exec", server, "sh", "-c", ASK).expect("hello\n")
        oci.run(f"{ASK}; hostname", linux=beside(oci, server)).expect("hello\npod\n")
        oci.call("kill", server, "9").expect("")
        wait_until(lambda: state_of(sentry) in "XZ", "the sentry has ended with the last container")


def test_each_container_of_a_pod_may_restart(box: Box) -> None:
    with runtime(box) as oci:
        one, _ = oci.launch(FOREVER, "one")
        sentry = record_of(oci, one)["sentry"]
        two, _ = oci.launch(FOREVER, "two", linux=beside(oci, one))
        for port, (name, restarted, other) in enumerate([("one", one, two), ("two", two, one)] * 2, 8000):
            os.kill(oci.state_of(restarted)["pid"], signal.SIGKILL)
            oci.call("delete", "--force", restarted).expect("")
            oci.launch(ECHO.replace("8000", str(port)), name, linux=beside(oci, other))
            check_equal(record_of(oci, restarted)["sentry"], sentry)
            oci.call("exec", other, "sh", "-c", ASK.replace("8000", str(port))).expect("hello\n")


def test_a_first_container_may_restart_in_a_sandbox_of_its_own(box: Box) -> None:
    """Docker does so, and leaves the others in the old network namespace."""
    with runtime(box) as oci:
        first, _ = oci.launch(FOREVER, "first")
        joined, _ = oci.launch(ECHO, "joined", linux=beside(oci, first))
        for _ in range(2):
            oci.call("delete", "--force", first).expect("")
            oci.launch(FOREVER, "first")
        check(record_of(oci, first)["sentry"] != record_of(oci, joined)["sentry"], "it has joined the old sandbox")
        oci.call("exec", joined, "sh", "-c", ASK).expect("hello\n")
        oci.call("delete", "--force", joined).expect("")
        oci.call("exec", first, "true").expect("")


def test_a_stuck_sentry_ends_with_the_last_proxy_process(box: Box) -> None:
    with runtime(box) as oci:
        first, _ = oci.launch(FOREVER, "first")
        joined, _ = oci.launch(FOREVER, "joined", linux=beside(oci, first))
        proxies = [oci.state_of(container)["pid"] for container in (first, joined)]
        family = list(descendants(proxies[0]))
        os.kill(record_of(oci, first)["sentry"]["pid"], signal.SIGSTOP)
        for proxy in proxies:
            os.kill(proxy, signal.SIGKILL)
        wait_until(lambda: all(state_of(pid) in "XZ" for pid in family), "the sandbox is gone")


def test_the_containers_of_a_pod_may_be_deleted_at_once(box: Box) -> None:
    with runtime(box) as oci:
        for _ in range(3):
            first, _ = oci.launch(FOREVER, "first")
            *leaving, last = [oci.launch(FOREVER, f"c{i}", linux=beside(oci, first))[0] for i in range(4)]
            for process in [oci.start("delete", "--force", container) for container in (first, *leaving)]:
                process.finish().expect("")
            oci.run("echo joined", linux=beside(oci, last)).expect("joined\n")
            oci.call("delete", "--force", last).expect("")


def test_docker_restarts_a_container_that_another_has_joined(box: Box) -> None:
    with engines(box) as e:
        attached = e.start("docker", "run", "--name", "first", "--memory=64m", IMAGE, "sh", "-c", f"echo; {FOREVER}")
        attached.read_line()
        e.docker("run", "-d", "--name", "joined", "--network=container:first", IMAGE, "sh", "-c", ECHO).expect()
        e.docker("stop", "-t", "0", "first").expect()
        check_equal(attached.finish().status, 137)  # under `restart`, Docker may have forgotten it already
        e.docker("start", "first").expect()
        e.docker("exec", "first", "ip", "link", "show", "eth0").expect()
        e.docker("rm", "--force", "first").expect()
        e.docker("exec", "joined", "sh", "-c", f"{ASK}; ls /sys/class/net").expect("hello\nlo\n")
        e.docker("rm", "--force", "joined").expect()


def as_user(uid: int, changes: Config) -> Config:
    changes["process"]["user"] = {"uid": uid, "gid": uid + 1}
    return changes


def make_volume(box: Box) -> Path:
    volume = box.write("volume/kept").parent
    volume.chmod(0o777)
    return volume


def test_sandboxes_meet_over_a_socket_in_a_volume(box: Box) -> None:
    common = """
        import errno, os, socket, struct, threading
        def peer(s): return struct.unpack("3i", s.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        def make(kind): return socket.socket(socket.AF_UNIX, kind)
        kinds = {"stream": socket.SOCK_STREAM, "packets": socket.SOCK_SEQPACKET, "datagrams": socket.SOCK_DGRAM}"""
    server = common + """
        os.umask(0)
        stream, packets, datagrams = sockets = [make(kind) for kind in kinds.values()]
        for s, name in zip(sockets, kinds):
            s.bind("/m/" + name)
        stream.listen(1), packets.listen()
        print("ready")
        with stream.accept()[0] as client:
            print(peer(client), len(client.makefile("rb").read()))
            client.sendall(b"all here")
        with packets.accept()[0] as client:
            print(client.recv(99), client.recv(99))
        print(len({datagrams.recv(99) for _ in range(2000)}))
        print(len({stream.accept()[0].recv(9) for _ in range(50)}))
        stream.close()
        print("closed")
        input()"""
    client = common + """
        s = make(socket.SOCK_STREAM)
        print(errno.errorcode[s.connect_ex("/v/packets")])
        s.connect("/v/stream")
        s.sendall(bytes(3 << 20))
        s.shutdown(socket.SHUT_WR)
        print(peer(s), s.recv(99))
        s = make(socket.SOCK_SEQPACKET)
        s.connect("/v/packets")
        s.send(b"one"), s.send(b"two")
        for number in range(2000):
            make(socket.SOCK_DGRAM).sendto(b"%d" % number, "/v/datagrams")
        for number in range(50):  # more than the backlog
            s = make(socket.SOCK_STREAM)
            s.connect("/v/stream")
            s.send(b"%d" % number)"""
    late = "import errno, socket; print(errno.errorcode[socket.socket(socket.AF_UNIX).connect_ex('/m/%s')])"
    volume = make_volume(box)
    with runtime(box) as oci:
        container, output = oci.launch("", "server", **as_user(500, python(server, bind(volume))))
        check_equal(output.read_line(), "ready\n")
        oci.run("", **as_user(1000, python(client, bind(volume, "/v", "ro")))
                ).expect("EPROTOTYPE\n(0, 500, 501) b'all here'\n")
        check_equal([output.read_line() for _ in range(5)],
                    [f"(0, 1000, 1001) {3 << 20}\n", "b'one' b'two'\n", "2000\n", "50\n", "closed\n"])
        oci.run("", **python(late % "stream", bind(volume))).expect("ECONNREFUSED\n")
        (volume / "packets").chmod(0o700)
        oci.run("", **as_user(1000, python(late % "packets", bind(volume)))).expect("EACCES\n")
        oci.call("delete", "--force", container).expect("")
        oci.run("", **as_user(500, python(late % "packets", bind(volume)))).expect("ECONNREFUSED\n")


def test_a_socket_of_the_hosts_stays_closed_in_the_place_of_a_guests(box: Box) -> None:
    volume = make_volume(box)
    connect = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('/m/s'))"
    with runtime(box) as oci:
        _, output = oci.launch("", "server", **python("""
            import socket
            s = socket.create_server("/m/s", family=socket.AF_UNIX)
            print("ready")
            input()""", bind(volume)))
        check_equal(output.read_line(), "ready\n")
        oci.run("", **python(connect, bind(volume))).expect("0\n")
        (volume / "s").unlink()
        with socket.create_server(str(volume / "s"), family=socket.AF_UNIX):
            oci.run("", **python(connect, bind(volume))).expect("111\n")


def test_remapped_containers_meet_only_under_the_same_root(box: Box) -> None:
    def remapped(script: str, first_id: int) -> Config:
        return {**python(script, bind(volume)), "linux": mapped((0, first_id, 1000)), "root": {"readonly": True}}

    volume = make_volume(box)
    connect = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('/m/s'))"
    with runtime(box) as oci:
        _, output = oci.launch("", "server", **remapped("""
            import os, socket
            os.umask(0)
            s = socket.create_server("/m/s", family=socket.AF_UNIX)
            print("ready")
            input()""", 100000))
        check_equal(output.read_line(), "ready\n")
        oci.run("", **remapped(connect, 100000)).expect("0\n")
        oci.run("", **remapped(connect, 200000)).expect("111\n")


def test_shared_sockets_leave_nothing_on_the_host(box: Box) -> None:
    def names() -> list[Path]:
        return list(Path("/run/sentry-oci-sockets/listeners").glob(f"*-{(volume / 's').stat().st_ino:x}-*"))

    volume = make_volume(box)
    server = """
        import errno, os, socket
        for _ in range(1100):  # more than a sandbox may have at once
            socket.create_server("/m/s", family=socket.AF_UNIX).close()
            assert socket.socket(socket.AF_UNIX).connect_ex("/m/s") == errno.ECONNREFUSED
            os.unlink("/m/s")
        s = socket.create_server("/m/s", family=socket.AF_UNIX)
        print("ready")
        input()"""
    with runtime(box) as oci:
        for kills_launcher in False, True:
            container, output = oci.launch("", **python(server, bind(volume)))
            check_equal(output.read_line(), "ready\n")
            check(names(), "the last socket is not shared")
            if kills_launcher:
                os.kill(next(descendants(oci.state_of(container)["pid"])), signal.SIGKILL)
                oci.wait_for(container, "stopped")
                oci.call("delete", container).expect("")
            else:
                output.finish("\n").expect("")
                oci.wait_for(container, "stopped")
            check_equal(names(), [])
            oci.call("delete", "--force", container).expect("")
            (volume / "s").unlink()


class BusyPod:
    """A pod that containers join and leave, one after another."""

    def __init__(self, oci: Runtime) -> None:
        self.oci = oci
        self.first, _ = oci.launch(WAITING, "first")  # it reaps the orphans of those that share its pids
        self.proxy = oci.state_of(self.first)["pid"]
        self.launcher = int(Path(f"/proc/{self.proxy}/task/{self.proxy}/children").read_text())
        self.sentry = record_of(oci, self.first)["sentry"]["pid"]

    def come_and_go(self, count: int) -> None:
        for number in range(count):
            joined = namespaces(network=f"/proc/{self.proxy}/ns/net", pid=f"/proc/{self.proxy}/ns/pid" * (number % 2))
            self.oci.run("sleep 1000 & ls /bin /proc | wc -l >/tmp/count", linux=joined).expect("")

    def count_held(self) -> int:
        """Descriptors, stubs and mounts."""
        self.oci.state_of(self.first)
        return (len([*Path(f"/proc/{self.launcher}/fd").iterdir(), *Path(f"/proc/{self.sentry}/fd").iterdir()]) +
                len(list(descendants(self.sentry))) + Path(f"/proc/{self.sentry}/mountinfo").read_text().count("\n"))

    def resident_kib(self) -> int:
        return sum(int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])
                   for pid in (self.launcher, self.sentry))

    def check_keeps_nothing(self, count: int) -> None:
        before = self.count_held()
        self.come_and_go(count)
        wait_until(lambda: self.count_held() <= before, "the sandbox holds no more than before")


def test_a_pod_keeps_nothing_of_the_containers_that_have_left(box: Box) -> None:
    with runtime(box) as oci:
        pod = BusyPod(oci)
        pod.come_and_go(2)
        pod.check_keeps_nothing(20)


@heavy
def test_a_pod_stays_flat_over_a_thousand_containers(box: Box) -> None:
    with runtime(box) as oci:
        pod = BusyPod(oci)
        pod.come_and_go(200)
        before = pod.resident_kib()
        pod.check_keeps_nothing(800)
        check(pod.resident_kib() < before + 400, f"{before} KiB grew to {pod.resident_kib()}")
