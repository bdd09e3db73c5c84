"""The calls and configurations of engines that are seldom installed, as their sources have them."""
import contextlib
import json
import os
import signal
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.box import Box, Word, check, check_equal, wait_until
from tests.bundle import Config, Runtime, grant, runtime
from tests.integration.test_oci import FOREVER, bind, namespaces
from tests.lab import GUEST4, Lab

POD = "f00d"
SYSCTLS = {"net.ipv4.ip_unprivileged_port_start": "77"}


class CrioPod:
    """As CRI-O 1.37 makes it: the namespaces come first, and each container names their files."""

    def __init__(self, oci: Runtime, lab: Lab) -> None:
        self.oci, self.lab = oci, lab
        holder = lab.guest.start("unshare", "--ipc", "--uts", "sh", "-c", "echo; exec cat")
        holder.read_line()
        self.paths = {kind: f"/proc/{holder.pid}/ns/{kind[:3]}" for kind in ("network", "ipc", "uts")}
        self.shm = oci.box.write("shm/old").parent

    def bundle(self, name: str, script: str, annotations: Config = {}, **linux: Any) -> list[Word]:
        listed = [{"type": "pid"}, {"type": "mount"}, {"type": "cgroup"},
                  *({"type": kind, "path": path} for kind, path in self.paths.items())]
        return self.oci.bundle(
            script, f"{name}/userdata", [bind(self.shm, "/dev/shm", "rw")], hostname="pod",
            process={"apparmorProfile": "crio-default", "capabilities": grant("CHOWN", "KILL")},
            linux={"namespaces": listed, **linux},
            annotations={"io.container.manager": "cri-o", "io.kubernetes.cri-o.SandboxID": POD,
                         "io.kubernetes.cri-o.ContainerType": "sandbox" if name == POD else "container", **annotations},
        )[:2] + [f"{self.oci.prefix}-{name}"]

    def launch(self, name: str, script: str, annotations: Config = {}, **linux: Any) -> str:
        arguments = self.bundle(name, script, annotations, **linux)
        creator = self.oci.start("create", "--pid-file", f"{name}.pid", *arguments)
        if creator.popen.wait():
            creator.finish().expect()
        self.oci.call("start", arguments[-1]).expect("")
        return str(arguments[-1])

    def check_members(self) -> None:
        """An init container, and then two that share the pod's names, queues, sysctls and network."""
        self.oci.call("run", *self.bundle("init", "hostname >/dev/shm/index.html")).expect("")
        web = self.launch("web", "exec httpd -f -p 8000 -h /dev/shm")
        script = ("until wget -qO- 127.0.0.1:8000 2>&-; do sleep 0.1; done; "
                  "cat /proc/sys/net/ipv4/ip_unprivileged_port_start; readlink /proc/1/ns/ipc; readlink /proc/1/ns/uts")
        own = self.oci.call("exec", web, "sh", "-c", script).expect().stdout
        check(own.startswith("pod\n77\nipc:"), own)
        self.oci.call("run", *self.bundle("client", script)).expect(own)
        check_equal(self.lab.peer.run("busybox", "wget", "-qO-", f"{GUEST4}:8000"), "pod\n")
        wait_until(lambda: self.lab.guest.start("busybox", "wget", "-qO-", "127.0.0.1:8000").finish().stdout == "pod\n",
                   "the port can be forwarded")


@contextlib.contextmanager
def crio_pod(box: Box) -> Iterator[CrioPod]:
    with Lab() as lab, runtime(box) as oci:
        lab.guest.link("eth0", lab.peer, "eth0")
        lab.configure_ends()
        lab.guest.await_links()
        yield CrioPod(oci, lab)


def test_a_pod_of_crio_with_a_first_container(box: Box) -> None:
    with crio_pod(box) as pod:
        pod.oci.need_controller("cpu")
        pod.launch(POD, FOREVER, {"pod-linux-resources.crio.io": '{"cpu_period": 100000, "cpu_shares": 1024}'},
                   sysctl=SYSCTLS, resources={"cpu": {"shares": 2}})
        weights = {file.read_text() for place in pod.oci.leftovers() for name in ("cpu.shares", "cpu.weight")
                   for file in place.glob(name)}
        check(weights in ({"1024\n"}, {"100\n"}), f"the sentry does not weigh as the pod: {weights}")
        pod.check_members()


def test_a_pod_of_crio_without_a_first_container(box: Box) -> None:
    with crio_pod(box) as pod:
        pod.bundle(POD, FOREVER, {"spoofed.crio.io": "true"}, sysctl=SYSCTLS)
        pod.check_members()
        pod.paths["ipc"] = "/proc/self/ns/ipc"
        pod.oci.call("run", *pod.bundle("host", "true")).complains(1, "host's ipc")


def test_a_container_of_docker_29(box: Box) -> None:
    """It lists a time namespace, with no offsets."""
    listed = [{"type": kind} for kind in ("mount", "network", "time", "uts", "pid", "ipc", "cgroup")]
    with runtime(box) as oci:
        oci.run("xargs </proc/self/timens_offsets", linux={"namespaces": listed}).expect("monotonic 0 0 boottime 0 0\n")
        check("time" in json.loads(oci.call("features").stdout)["linux"]["namespaces"], "features lacks it")


def test_podman_may_disable_cgroups(box: Box) -> None:
    with runtime(box) as oci:
        oci.need_controller("memory")
        for manager, stays in ("disabled", True), ("cgroupfs", False):
            *arguments, container = oci.bundle(FOREVER, manager)
            check_equal(oci.start("--cgroup-manager", manager, "create", *arguments, container).popen.wait(), 0)
            cgroups = Path(f"/proc/{oci.state_of(str(container))['pid']}/cgroup").read_text()
            check_equal(cgroups == Path("/proc/self/cgroup").read_text(), stays)
        limited = oci.bundle("true", linux={"resources": {"memory": {"limit": 64 << 20}}})
        oci.call("--cgroup-manager=disabled", "run", *limited).complains(1, "cannot set the cgroup's memory")
        oci.call("--cgroup-manager=other", "run", *limited).complains(1, "--cgroup-manager")


def test_podmans_proxy_process_has_a_pid_namespace(box: Box) -> None:
    """The sandbox is outside it, and so outlives the container for which it was made."""
    podman = {"io.container.manager": "libpod"}
    with runtime(box) as oci:
        first, process = oci.launch("trap 'exit 3' TERM; echo ready; sleep 1000 & wait", annotations=podman)
        pid = oci.state_of(first)["pid"]
        check(f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text(), "it is not process 1")
        second, _ = oci.launch(FOREVER, "d", annotations=podman, linux=namespaces(network=f"/proc/{pid}/ns/net"))
        check_equal(process.read_line(), "ready\n")
        os.kill(pid, signal.SIGTERM)
        oci.wait_for(first, "stopped")
        oci.call("delete", first).expect("")
        oci.call("exec", second, "echo", "lives").expect("lives\n")
        oci.run("exit 4", annotations=podman).expect("", 4)


def test_podman_reaches_a_port_from_inside_the_network_namespace(box: Box) -> None:
    """As its forwarders do without root. They dial the container's own address, or its loopback."""
    def ask(address: str, port: int) -> str:
        return lab.guest.start("busybox", "nc", address, str(port)).finish().stdout

    with Lab() as lab, runtime(box) as oci:
        lab.connect_directly()
        oci.launch("httpd -p 127.0.0.1:8001; exec nc -ll -p 8000 -e echo open",
                   annotations={"io.container.manager": "libpod"}, linux=namespaces(network=lab.guest.path))
        wait_until(lambda: ask(GUEST4, 8000) == ask("127.0.0.1", 8000) == "open\n", "the port answers")
        for address, words in ("127.0.0.1", "404"), (GUEST4, "refused"):
            result = lab.guest.start("busybox", "wget", "-qO-", f"{address}:8001").finish()
            check(words in result.stderr, result)


def test_the_death_of_a_sentry_is_reported_under_podman_too(box: Box) -> None:
    """The sentry of that program makes the host call that its command names, which the allowlist kills."""
    with runtime(box) as oci:
        bundle = oci.bundle("", process={"args": ["make_device", "new"]},
                            annotations={"io.container.manager": "libpod"})
        result = box.native(box.build / "tests/integration/fallen-oci", "--root", oci.state, "run", *bundle)
        check("the sentry died" in result.stderr, result)


def test_install_writes_a_file_of_its_own_for_podman_and_crio(box: Box) -> None:
    with runtime(box) as oci:
        settings = {}
        for engine in "podman", "cri-o":
            path = Path(box.work, engine, "conf.d/sentry.conf")
            for _ in range(2):
                oci.call("install", engine, path).expect()
            oci.call("install", engine).expect(path.read_text())
            settings.update(tomllib.loads(path.read_text()))
            oci.call("install", engine, box.write("theirs.conf", "[engine]\n")).complains(1, "other settings")
        check_equal(settings["engine"]["runtimes"], {"sentry": [str(oci.program)]})
        check_equal(settings["crio"]["runtime"]["runtimes"]["sentry"]["runtime_path"], str(oci.program))
        oci.call("install", "other").complains(1, "cri-o")
