"""Podman and Docker, run by an ordinary user, with sentry-oci as their runtime."""
import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from tests.box import ORDINARY_ID, Box, Skip, Word, check, check_equal, heavy, wait_until
from tests.bundle import FIRST_SUBORDINATE_ID
from tests.engines import HOST_ADDRESS, IMAGE, Engines, check_terminal, namespaces

ROOTLESS_DOCKER = Path("/usr/share/docker.io/contrib/dockerd-rootless.sh")
GROUP_ID = 77  # the user's supplementary group
SERVER = "echo page >/tmp/index.html; exec httpd -f -h /tmp"

# These change only the namespaces of tests/engines.sh.
SET_UP = f"""
    echo tester:x:{ORDINARY_ID}:{ORDINARY_ID}::$HOME:/bin/sh >>/etc/passwd
    echo tester:x:{ORDINARY_ID}: >>/etc/group
    mount -t tmpfs -o mode=755 tmpfs /dev/net
    mknod -m 666 /dev/net/tun c 10 200
    ip route add default via 10.99.0.2
    install -d -m 700 -o tester -g {ORDINARY_ID} $XDG_RUNTIME_DIR
    chown -R tester: $HOME ."""


@contextlib.contextmanager
def as_user(box: Box, *programs: str) -> Iterator[tuple[Engines, Path]]:
    """Gives a copy of the runtime that the user can reach. The image is in root.tar."""
    box.need("newuidmap", "slirp4netns", *programs)
    if not Path("/dev/net/tun").exists():
        raise Skip("needs /dev/net/tun")
    with namespaces(box, "--no-daemons") as e:
        box.top.chmod(0o755)
        box.environment.update(XDG_RUNTIME_DIR="/run/tester", DOCKER_HOST="unix:///run/tester/docker.sock")
        e.call("sh", "-ec", SET_UP).expect("")
        e.user = ["setpriv", f"--reuid={ORDINARY_ID}", f"--regid={ORDINARY_ID}", f"--groups={GROUP_ID}"]
        yield e, Path(shutil.copy(box.build / "sentry-oci", box.top))


def check_everyday_use(e: Engines, *engine: Word) -> None:
    def output_of(*arguments: Word, status: int = 0, text: str = "") -> str:
        return e.call(*engine, *arguments, text=text).expect(status=status, stderr=None).stdout

    output_of("import", "root.tar", IMAGE)
    check_equal(output_of("run", "--rm", "-i", "-v", f"{e.box.work}:/v", IMAGE, "sh", "-c",
                          "cat; uname -r | grep -o sentry; touch /v/a /v/b; chown 7 /v/b; exit 5",
                          status=5, text="in\n"), "in\nsentry\n")
    check_equal([(e.box.work / name).stat().st_uid for name in "ab"], [ORDINARY_ID, FIRST_SUBORDINATE_ID + 6])
    output_of("run", "--rm", "--network=none", IMAGE, "absent", status=127)
    check_terminal(e, *engine)

    output_of("run", "-d", "--name", "web", "-u", "1000", "-p", "8080:80",
              "--sysctl", "net.ipv4.ip_unprivileged_port_start=0", IMAGE, "sh", "-c", SERVER)
    for address in HOST_ADDRESS, "127.0.0.1":
        wait_until(lambda: e.call("busybox", "wget", "-qO-", f"http://{address}:8080").stdout == "page\n",
                   f"the published port answers at {address}")
    check_equal(output_of("run", "--rm", "--network=container:web", IMAGE, "wget", "-qO-", "127.0.0.1"), "page\n")
    output_of("cp", "a", "web:/copied")
    check_equal(output_of("exec", "web", "sh", "-c", "id -u; ls /copied"), "1000\n/copied\n")
    output_of("stop", "-t", "0", "web")
    output_of("rm", "web")


def check_way_out(e: Engines, address: str, *run: Word) -> None:
    server = e.start("busybox", "nc", "-l", "-p", "9000", "-e", "sh", "-c", "head -c 2000000 /dev/zero")
    e.call(*run, IMAGE, "sh", "-c", f"until nc {address} 9000 -e sh -c 'wc -c >&2'; do sleep 0.1; done 2>&1 | tail -n1"
           ).expect("2000000\n", stderr=None)
    server.finish()


def podman_with(e: Engines, runtime: Path, *flags: Word) -> list[Word]:
    e.call(runtime, "install", "podman", e.box.home / ".config/containers/containers.conf.d/sentry.conf").expect()
    return ["podman", "--cgroup-manager=cgroupfs", "--events-backend=file", "--runtime=sentry", *flags]


@heavy
def test_podman(box: Box) -> None:
    with as_user(box, "podman") as (e, runtime):
        podman = podman_with(e, runtime)
        check_everyday_use(e, *podman)
        check_way_out(e, HOST_ADDRESS, *podman, "run", "--rm", "--network=slirp4netns")
        e.call(*podman, "run", "--rm", "--userns=keep-id", "-v", f"{box.work}:/v", IMAGE, "sh", "-c",
               "id -u; touch /v/kept; stat -c %u /bin /v/kept"
               ).expect(f"{ORDINARY_ID}\n0\n{ORDINARY_ID}\n", stderr=None)
        check_equal((box.work / "kept").stat().st_uid, ORDINARY_ID)
        e.call(*podman, "run", "--rm", "--network=none", "--cgroups=disabled", IMAGE, "true").expect("", stderr=None)

        e.call(*podman, "pod", "create", "--name", "pod", "--userns=keep-id", "--infra-image", IMAGE,
               "--infra-command", "/bin/sleep 1000").expect(stderr=None)
        e.call(*podman, "run", "-d", "--pod", "pod", IMAGE, "nc", "-ll", "-p", "8000", "-e", "hostname"
               ).expect(stderr=None)
        e.call(*podman, "run", "--rm", "--pod", "pod", IMAGE, "sh", "-c", "until nc 127.0.0.1 8000; do sleep 0.1; done"
               ).expect("pod\n", stderr=None)
        e.call(*podman, "pod", "rm", "--force", "--time=0", "pod").expect(stderr=None)

        box.write("image/Dockerfile", f"FROM {IMAGE}\nRUN uname -r >/built && chown 7 /built\n")
        e.call(*podman, "build", "-q", "-t", "built", "image").expect(stderr=None)
        e.call(*podman, "run", "--rm", "--network=none", "built", "sh", "-c", "grep -o sentry /built; stat -c %u /built"
               ).expect("sentry\n7\n", stderr=None)


@heavy
def test_podman_with_pasta_and_vfs(box: Box) -> None:
    with as_user(box, "podman", "pasta") as (e, runtime):
        podman = podman_with(e, runtime, "--storage-driver=vfs")
        e.call(*podman, "import", "root.tar", IMAGE).expect(stderr=None)
        # pasta gives the container the host's address, and the host that of the gateway.
        check_way_out(e, "10.99.0.2", *podman, "run", "--rm", "--network=pasta:--map-gw")

        # The user reaches this file only through a supplementary group, which is not mapped.
        shared = box.write("shared", "for the group\n", 0o640)
        shutil.chown(shared, 0, GROUP_ID)
        e.call(*podman, "run", "--rm", "--network=none", "--group-add=keep-groups", "-u", "1000", "-v", f"{shared}:/f",
               IMAGE, "cat", "/f").expect("for the group\n", stderr=None)


@heavy
def test_docker(box: Box) -> None:
    if not ROOTLESS_DOCKER.exists():
        raise Skip(f"needs {ROOTLESS_DOCKER}")
    with as_user(box, "rootlesskit") as (e, runtime):
        settings = box.home / ".config/docker/daemon.json"
        e.call(runtime, "install", "docker", settings).expect()
        check("sentry" in json.loads(settings.read_text())["runtimes"], "it is not installed")
        log = box.write(box.top / "docker.log", "", 0o666)
        daemon = e.start("sh", "-c", f"exec {ROOTLESS_DOCKER} --default-runtime sentry >{log} 2>&1")
        e.await_docker(daemon, log)
        check_everyday_use(e, "docker")
        check_way_out(e, HOST_ADDRESS, "docker", "run", "--rm")
