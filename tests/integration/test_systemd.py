"""Cgroup version 2 and the systemd driver. These tests add a user and start services, so they run only in the
virtual machine of scripts/test-in."""
import json
import os
import shutil
from pathlib import Path
from typing import Any

from tests.box import ORDINARY_ID, Box, Process, Skip, Word, check, check_equal, heavy, wait_until
from tests.bundle import FIRST_SUBORDINATE_ID, Runtime, make_root, runtime
from tests.engines import IMAGE, SLOW_SECONDS
from tests.integration.test_oci import FOREVER

MIB = 1 << 20
HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1 2>&-; echo $?"
AS_USER: list[Word] = ["setpriv", f"--reuid={ORDINARY_ID}", f"--regid={ORDINARY_ID}", "--clear-groups",
                       "env", f"XDG_RUNTIME_DIR=/run/user/{ORDINARY_ID}"]


def need_machine() -> None:
    if "SENTRY_TEST_VM" not in os.environ:
        raise Skip("needs the virtual machine of scripts/test-in --vm")


def log_in(box: Box) -> list[Word]:
    """Starts an ordinary user's systemd. Returns a command that runs others in that user's session."""
    if box.native("id", "tester").status:
        box.native("systemd-sysusers", "--inline", f"u tester {ORDINARY_ID}").expect(stderr=None)
        for name in "subuid", "subgid":
            Path("/etc", name).write_text(f"tester:{FIRST_SUBORDINATE_ID}:65536\n")
    box.native("systemctl", "start", f"user@{ORDINARY_ID}.service").expect()
    box.native("chown", "-hR", "tester:", box.top).expect()
    return AS_USER


class WithSystemd(Runtime):
    def __init__(self, box: Box, rootless: bool = False) -> None:
        self.user: list[Word] = []
        super().__init__(box)
        if rootless:
            self.program = Path(shutil.copy(self.program, box.top))
            self.user = log_in(box)

    def start(self, *arguments: Word, **options: Any) -> Process:
        return self.box.start_native(*self.user, self.program, "--systemd-cgroup", "--root", self.state, *arguments,
                                     **options)


def cgroup_of(pid: object) -> Path:
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::"))


def settings_of(cgroup: Path, *names: str) -> list[str]:
    return [(cgroup / name).read_text().strip() for name in names]


def check_life_in_cgroup(oci: Runtime, above: str) -> None:
    container, process = oci.launch("while read line; do echo $line; done", linux={"resources": {
        "memory": {"limit": 96 * MIB, "swap": 96 * MIB}, "cpu": {"quota": 50000, "period": 100000},
        "pids": {"limit": 10}}})
    cgroup = cgroup_of(oci.state_of(container)["pid"])
    check(above in str(cgroup) and container in str(cgroup), cgroup)
    names = "memory.max", "memory.swap.max", "cpu.max", "pids.max"
    check_equal(settings_of(cgroup, *names), [str(96 * MIB), "0", "50000 100000", "296"])
    oci.call("update", "--memory=64m", "--memory-swap=64m", "--cpu-quota=80000", "--pids-limit=20", container
             ).expect("")
    oci.box.native("systemctl", "daemon-reload").expect()  # which writes the settings that systemd knows again
    check_equal(settings_of(cgroup, *names), [str(64 * MIB), "0", "80000 100000", "336"])

    events = oci.start("events", "--interval", "100ms", container)
    figures = json.loads(events.read_line())["data"]
    check_equal(figures["memory"]["usage"]["limit"], 64 * MIB)
    check(figures["memory"]["usage"]["usage"] and figures["cpu"]["usage"]["total"], figures)
    oci.call("exec", container, "sh", "-c", HOG).expect("137\n", stderr=None)
    wait_until(lambda: json.loads(events.read_line())["type"] == "oom", "the kill is reported")

    for command, status in ("pause", "paused"), ("resume", "running"):
        oci.call(command, container).expect("")
        check_equal(oci.state_of(container)["status"], status)
    assert process.popen.stdin
    process.popen.stdin.write(b"alive\n")
    check_equal(process.read_line(), "alive\n")
    oci.call("delete", "--force", container).expect("")
    wait_until(lambda: not list(Path("/sys/fs/cgroup").glob(f"**/*{container}*")), "its cgroups are gone")
    oci.run("echo again").expect("again\n")  # under the same name


@heavy
def test_without_systemd(box: Box) -> None:
    need_machine()
    with runtime(box) as oci:
        check_life_in_cgroup(oci, "")


@heavy
def test_in_a_scope_of_the_system(box: Box) -> None:
    need_machine()
    with runtime(box, WithSystemd) as oci:
        check_life_in_cgroup(oci, "/system.slice/")


@heavy
def test_in_a_scope_of_a_user(box: Box) -> None:
    need_machine()
    with runtime(box, lambda box: WithSystemd(box, rootless=True)) as oci:
        check_life_in_cgroup(oci, f"/user@{ORDINARY_ID}.service/user.slice/")
        # The cpuset controller is not delegated.
        oci.run(FOREVER, linux={"resources": {"cpu": {"cpus": "0"}}}).complains(1, "cpuset.cpus", "delegated")


def check_engine(box: Box, above: str, *engine: Word) -> None:
    def output_of(*arguments: Word) -> str:
        return box.native(*engine, *arguments, timeout=SLOW_SECONDS).expect(stderr=None).stdout.strip()

    output_of("import", "root.tar", IMAGE)
    output_of("run", "-d", "--name", "job", "--network=none", "-m", "96m", "--memory-swap=96m", "--cpus=0.5", IMAGE,
              "sh", "-c", f"until [ -e /go ]; do sleep 1; done; {HOG}; sleep 2")
    cgroup = cgroup_of(output_of("inspect", "--format={{.State.Pid}}", "job"))
    check(above in str(cgroup) and cgroup.parent.suffix == ".scope", cgroup)
    check_equal(settings_of(cgroup, "memory.max", "cpu.max"), [str(96 * MIB), "50000 100000"])
    output_of("update", "-m", "64m", "--memory-swap=64m", "job")
    check_equal(settings_of(cgroup, "memory.max", "cpu.max"), [str(64 * MIB), "50000 100000"])
    usage = output_of("stats", "--no-stream", "--format={{.MemUsage}}", "job")
    check(usage.endswith(("/ 64MiB", "/ 67.11MB")), usage)
    output_of("pause", "job")
    output_of("unpause", "job")
    output_of("exec", "job", "touch", "/go")
    output_of("wait", "job")
    check_equal([output_of("logs", "job")[-3:], output_of("inspect", "--format={{.State.OOMKilled}}", "job")],
                ["137", "true"])
    output_of("rm", "job")
    wait_until(lambda: not cgroup.parent.exists(), "its scope is gone")


def prepare(box: Box, *programs: str) -> Path:
    """Returns a copy of the runtime that any user can reach."""
    need_machine()
    box.need(*programs)
    box.native("tar", "-C", make_root(box.top / "rootfs"), "-cf", "root.tar", ".").expect()
    box.native("modprobe", "overlay").expect()
    return Path(shutil.copy(box.build / "sentry-oci", box.top))


@heavy
def test_docker(box: Box) -> None:
    program = prepare(box, "dockerd")
    box.native(program, "install", "docker", "/etc/docker/daemon.json").expect()
    box.native("systemd-run", "--unit=test-docker", "--service-type=notify", "dockerd", "--default-runtime=sentry",
               "--bridge=none", "--iptables=false", "--ip6tables=false", timeout=SLOW_SECONDS).expect(stderr=None)
    check_engine(box, "/system.slice/docker-", "docker")
    box.native("systemctl", "stop", "test-docker").expect()


@heavy
def test_podman(box: Box) -> None:
    program = prepare(box, "podman")
    check_engine(box, "/machine.slice/libpod-", "podman", "--runtime", program)


@heavy
def test_rootless_podman(box: Box) -> None:
    program = prepare(box, "podman")
    check_engine(box, f"/user@{ORDINARY_ID}.service/user.slice/libpod-", *log_in(box), "podman", "--runtime", program)
