"""Real engines, on sockets of their own, with sentry-oci as their runtime."""
import json
import re
import shutil
from pathlib import Path

from tests.box import ROOT, Box, Skip, Word, check, check_equal, heavy, wait_until
from tests.bundle import FIRST_SUBORDINATE_ID
from tests.engines import HOST_ADDRESS, IMAGE, Engines, check_terminal, engines, namespaces

# Gives one address for every name.
NAME_SERVER = f"""
import socket, threading
def answer(query):
    return (query[:2] + bytes.fromhex("8180 0001 0001 0000 0000") + query[12:query.index(0, 12) + 5] +
            bytes.fromhex("c00c 0001 0001 0000003c 0004 c0000207"))
def serve(listener):
    while peer := listener.accept()[0]:
        reply = answer(peer.makefile("rb").read(int.from_bytes(peer.recv(2, socket.MSG_WAITALL), "big")))
        peer.sendall(len(reply).to_bytes(2, "big") + reply)
        peer.close()
threading.Thread(target=serve, args=[socket.create_server(("{HOST_ADDRESS}", 53))]).start()
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(("{HOST_ADDRESS}", 53))
print("ready")
while True:
    query, asker = s.recvfrom(512)
    s.sendto(answer(query), asker)
"""

# Asks the server $1 for the name "$2.", of three letters, over TCP; and prints the last address.
ASK_OVER_TCP = r"""(printf '\0\25id\1\0\0\1\0\0\0\0\0\0\3%s\0\0\1\0\1' $2
    until [ -s /tmp/a ]; do sleep 0.1; done) | timeout 20 nc $1 53 >/tmp/a
    tail -c4 /tmp/a | od -An -tu1 | xargs | tr ' ' ."""


def test_docker_run(box: Box) -> None:
    with engines(box) as e:
        e.run("cat; uname -r | grep -o sentry; echo err >&2; exit 3", "-i", text="in\n"
              ).expect("in\nsentry\n", 3, "err\n")
        for program, status in ("absent", 127), ("/etc/passwd", 126):
            e.docker("run", "--rm", "--network=none", IMAGE, program).expect("", status, None)
        e.run("id -u; echo $HOME $PPID; cat /proc/1/comm; touch /v/file /t/file; touch /f 2>&1; unshare -U true 2>&1",
              "--init", "-u", "1000", "-v", f"{box.write('volume/old').parent}:/v", "--read-only", "--tmpfs", "/t"
              ).expect("1000\n/home/user 1\ndocker-init\ntouch: /f: Read-only file system\n"
                       "unshare: unshare(0x10000000): Operation not permitted\n", 1,
                       "touch: /v/file: Permission denied\n")
        e.run("for i in $(seq 20); do sleep 9 & echo -n .; done", "--pids-limit", "10").expect("." * 9, 2, None)
        e.docker("run", "--name", "hog", "--network=none", "-m", "64m", "--memory-swap", "64m", IMAGE, "sh", "-c",
                 "dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?; sleep 1").expect("137\n", 0, None)
        check_equal(e.inspect("hog", ".State.OOMKilled"), "true")
        for flag, words in ("--privileged", "privileged"), ("--pid=host", "host's pid"), \
                           ("--network=host", "host's network"), ("--device=/dev/zero:/dev/other", "/dev/other"):
            refusal = e.docker("run", "--rm", flag, IMAGE, "true").expect("", 125, None)
            check(words in refusal.stderr, refusal)

        check_terminal(e, "docker")


def test_docker_manages_a_running_container(box: Box) -> None:
    with engines(box) as e:
        e.docker("run", "-di", "--name", "job", "--network=none", "--health-cmd", "test -e /well",
                 "--health-interval=500ms", "--health-retries=1000", IMAGE,
                 "sh", "-c", "echo began; sleep 1000 & while read a; do echo got $a; done").expect()
        wait_until(lambda: e.docker("logs", "job").stdout == "began\n", "it has logged")
        attached = e.start("docker", "attach", "job")
        assert attached.popen.stdin
        attached.popen.stdin.write(b"this\n")
        check_equal(attached.read_line(), "got this\n")
        e.docker("exec", "-i", "-u", "1000", "job", "sh", "-c", "cat; id -u; exit 4", text="in\n"
                 ).expect("in\n1000\n", 4)
        e.docker("exec", "-t", "job", "tty").expect("/dev/pts/0\r\n")
        check(e.docker("exec", "job", "absent").status in (126, 127), "not found")  # by Docker's version
        check(len(e.docker("top", "job").expect().stdout.splitlines()) >= 3, "a row for each process")
        usage = e.docker("stats", "--no-stream", "--format", "{{.MemUsage}}", "job").expect().stdout
        check(re.match(r"[1-9][\d.]*[KM]iB", usage), usage)

        e.docker("cp", box.write("well", "yes\n"), "job:/well").expect("")
        wait_until(lambda: e.inspect("job", ".State.Health.Status") == "healthy", "it is healthy")
        e.docker("exec", "job", "sh", "-c", "cp /well /tmp/copy; chown 7 /tmp/copy; rm /bin/vi").expect("")
        e.docker("cp", "job:/tmp/copy", "back").expect("")
        check_equal((box.work / "back").read_text(), "yes\n")
        check_equal(sorted(e.docker("diff", "job").stdout.splitlines()),
                    ["A /tmp/copy", "A /well", "C /bin", "C /tmp", "D /bin/vi"])
        e.docker("commit", "job", "committed").expect()
        box.write("image/Dockerfile", "FROM committed\nRUN uname -r >/built && chmod u+s /built\n")
        e.docker("build", "-q", "--network=none", "-t", "built", "image").expect(stderr=None)
        e.docker("run", "--rm", "--network=none", "built", "sh", "-c",
                 "grep -o sentry /built; stat -c %u:%a /built /tmp/copy").expect("sentry\n0:4644\n7:644\n")

        e.docker("update", "--pids-limit", "50", "--cpus", "0.5", "job").expect()
        e.docker("pause", "job").expect()
        e.docker("stop", "-t", "1", "job").expect()
        check_equal(e.inspect("job", ".State.ExitCode"), "137")
        attached.finish().expect("", 137)
        e.docker("start", "job").expect()
        e.docker("restart", "-t", "0", "job").expect()
        e.docker("kill", "job").expect()
        e.docker("rm", "job").expect()
        e.call("pgrep", "-x", "sentry(-.*)?").expect("", 1)


def test_docker_networks(box: Box) -> None:
    with engines(box) as e:
        for network in "front", "back":
            e.docker("network", "create", network).expect()
        e.docker("create", "--name", "web", "--network=front", "-p", f"{HOST_ADDRESS}:8080:80", IMAGE,
                 "sh", "-c", "head -c 3000000 /dev/zero >/tmp/big; echo page >/tmp/index.html; exec httpd -f -h /tmp"
                 ).expect()
        e.docker("network", "connect", "back", "web").expect()
        e.docker("start", "web").expect()
        wait_until(lambda: e.call("busybox", "wget", "-qO-", f"http://{HOST_ADDRESS}:8080").stdout == "page\n",
                   "the published port answers")
        for network in "front", "back":
            e.docker("run", "--rm", f"--network={network}", IMAGE, "sh", "-c",
                     "wget -qO- http://$(nslookup -type=a web. | sed -n 's/^Address: //p')/big | wc -c"
                     ).expect("3000000\n")
        e.docker("run", "--rm", "--network=container:web", IMAGE, "wget", "-qO-", "http://127.0.0.1").expect("page\n")

        # Docker asks the host's name server from inside the container's network.
        check_equal(e.start("python3", "-uc", NAME_SERVER).read_line(), "ready\n")
        check("192.0.2.7" in e.docker("exec", "web", "nslookup", "-type=a", "outside.test").stdout, "an outside name")
        front = e.inspect("web", ".NetworkSettings.Networks.front.IPAddress")
        for server, name, address in ("127.0.0.11", "web", None), ("127.0.0.11", "out", "192.0.2.7"), \
                                     (HOST_ADDRESS, "out", "192.0.2.7"):
            e.docker("run", "--rm", "--network=front", IMAGE, "sh", "-c", ASK_OVER_TCP, "sh", server, name
                     ).expect(f"{address or front}\n")
        e.docker("exec", "web", "sh", "-c", "nc -l -p 53 -e echo mine & until nc 127.0.0.1 53; do sleep 0.1; done"
                 ).expect("mine\n", stderr=None)

        # A running container gains a network, with its name server, and loses the one that it had.
        e.docker("run", "-d", "--name", "late", IMAGE).expect()
        e.docker("network", "connect", "back", "late").expect()
        fetch = ["exec", "late", "sh", "-c", "wget -qO- http://$(nslookup -type=a web. | sed -n 's/^Address: //p')"]
        wait_until(lambda: e.docker(*fetch).stdout == "page\n", "it is on the network")
        e.docker("network", "disconnect", "bridge", "late").expect()
        wait_until(lambda: e.docker("exec", "late", "ls", "/sys/class/net").stdout == "eth1\nlo\n", "eth0 is gone")
        wait_until(lambda: "192.0.2.7" in e.docker("exec", "late", "nslookup", "-type=a", "outside.test").stdout,
                   "it has the new default route")
        e.docker("rm", "--force", "late").expect()
        check_equal(len(e.call("pgrep", "-x", "sentry-lookout").stdout.split()), 1)
        monitor = e.call("pgrep", "-x", "sentry-lookout").stdout.strip()
        e.call("grep", "Seccomp:", f"/proc/{monitor}/status").expect("Seccomp:\t2\n")

        # What a program has written is sent even though it exits at once.
        listener = e.start("sh", "-c", "busybox nc -l -p 9000 | wc -c")
        e.docker("run", "--rm", IMAGE, "sh", "-c",
                 f"until nc {HOST_ADDRESS} 9000 -e head -c 2000000 /dev/zero; do sleep 0.1; done").expect(stderr=None)
        listener.finish().expect("2000000\n")


@heavy
def test_buildkit(box: Box) -> None:
    with engines(box) as e:
        if e.docker("buildx", "version").status:
            raise Skip("needs docker-buildx")
        box.write("image/Dockerfile", f"""FROM {IMAGE}
            RUN uname -r >/built && chown 7 /built && rm /bin/vi
            RUN --mount=type=cache,target=/cache --mount=type=secret,id=key --mount=type=bind,target=/context \\
                cp /run/secrets/key /cache && cat /cache/key /context/note >>/built
            USER user
            RUN until nc {HOST_ADDRESS} 9000 >/tmp/fetched; do sleep 0.1; done
            """)
        box.write("image/note", "note\n")
        e.start("busybox", "nc", "-l", "-p", "9000", "-e", "echo", "fetched")
        build: list[Word] = ["env", "DOCKER_BUILDKIT=1", "docker", "buildx", "build", "--progress=plain"]
        e.call(*build, "--secret", f"id=key,src={box.write('key', 'key')}", "-t", "built", "image").expect(stderr=None)
        e.docker("run", "--rm", "--network=none", "built", "sh", "-c",
                 "cat /built /tmp/fetched | sed s/.*-//; stat -c %u:%a /built; ls -d /bin/vi /cache /context 2>&-"
                 ).expect("sentry\nkeynote\nfetched\n7:644\n", 1)

        box.write("image/Dockerfile", f"FROM {IMAGE}\nRUN echo said $((6 * 7)); exit 9\n")
        failure = e.call(*build, "image").expect(status=1, stderr=None)
        check("said 42" in failure.stderr and "exit code: 9" in failure.stderr, failure)
        e.call("pgrep", "-x", "sentry(-.*)?").expect("", 1)


@heavy
def test_docker_remaps_users(box: Box) -> None:
    box.top.chmod(0o711)
    with engines(box, "--userns-remap=daemon") as e:
        volume = box.write("volume/roots", "", 0o600).parent
        volume.chmod(0o777)
        e.docker("run", "-d", "--name", "web", "-v", f"{volume}:/v", IMAGE, "sh", "-c",
                 "touch /v/made; exec nc -ll -p 80 -e stat -c %u /bin /v/made /v/roots").expect()
        e.docker("run", "--rm", "--network=container:web", IMAGE, "sh", "-c",
                 "until nc 127.0.0.1 80 2>&-; do sleep 0.1; done").expect("0\n0\n65534\n")
        e.docker("exec", "web", "cat", "/v/roots").expect("", 1, None)
        check_equal((volume / "made").stat().st_uid, FIRST_SUBORDINATE_ID)
        e.docker("rm", "--force", "web").expect()


def test_containerd(box: Box) -> None:
    with engines(box) as e:
        e.docker("save", "-o", "image.tar", IMAGE).expect()
        e.call("ctr", "images", "import", "image.tar").expect()
        run: list[Word] = ["ctr", "run", "--runc-binary", box.build / "sentry-oci"]
        # Only statuses are checked: under any runtime, ctr may lose the output of a process that ends at once.
        e.call(*run, "--rm", IMAGE, "once", "sh", "-c", "uname -r | grep -q sentry && exit 5").expect("", 5)
        e.call(*run, "--detach", IMAGE, "c").expect("")
        e.call("ctr", "task", "exec", "--exec-id", "e", "c", "sh", "-c", "grep -qx sleep /proc/1/comm && exit 6"
               ).expect("", 6)
        e.call("ctr", "task", "delete", "--force", "c").expect(stderr=None)


@heavy
def test_podman(box: Box) -> None:
    box.need("podman")
    with engines(box) as e:
        podman: list[Word] = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=file", "--runtime",
                              box.build / "sentry-oci"]
        e.docker("save", "-o", "image.tar", IMAGE).expect()
        e.call(*podman, "load", "-i", "image.tar").expect(stderr=None)
        e.call(*podman, "run", "--rm", "-i", IMAGE, "sh", "-c", "cat; uname -r | grep -o sentry; exit 5", text="in\n"
               ).expect("in\nsentry\n", 5, None)
        e.call(*podman, "run", "--rm", IMAGE, "absent").expect("", 127, None)
        e.call(*podman, "run", "--rm", "--read-only", "--tmpfs", "/home", IMAGE, "sh", "-c", ">/tmp/new; ls /home"
               ).expect("user\n", stderr=None)
        e.call("sh", "-c", 'exec "$@" 3</etc/resolv.conf', "sh", *podman, "run", "--rm",
               "--preserve-fds=1", IMAGE, "sh", "-c", "cat <&3").expect(f"nameserver {HOST_ADDRESS}\n", stderr=None)
        e.call(*podman, "pod", "create", "--name", "pod", "--infra-image", IMAGE, "--infra-command", "/bin/sleep 1000"
               ).expect(stderr=None)
        e.call(*podman, "run", "-d", "--name", "web", "--pod", "pod", IMAGE, "nc", "-ll", "-p", "80", "-e", "hostname"
               ).expect(stderr=None)
        e.call(*podman, "run", "--rm", "--pod", "pod", IMAGE, "sh", "-c", "until nc 127.0.0.1 80; do sleep 0.1; done"
               ).expect("pod\n", stderr=None)
        e.call(*podman, "exec", "web", "cat", "/proc/1/comm").expect("nc\n", stderr=None)
        listed = e.call(*podman, "top", "web", "-o", "comm").expect(stderr=None).stdout.split()
        check({"nc", "sentry-proxy"} & set(listed) and "conmon" not in listed, listed)
        e.call(*podman, "exec", "web", "mkdir", "-p", box.work).expect(stderr=None)
        e.call(*podman, "cp", box.write("copied", "in\n"), f"web:{box.work}/copy").expect(stderr=None)
        e.call(*podman, "exec", "web", "cat", box.work / "copy").expect("in\n", stderr=None)
        e.call(*podman, "pod", "rm", "--force", "--time=0", "pod").expect(stderr=None)


def pod_container(name: str, script: str, **more: object) -> dict[str, object]:
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "site", "mountPath": "/site"}], **more}


def find_kubernetes() -> Path:
    """Takes Kubernetes and etcd from the PATH that the tests were started with."""
    kubelet = shutil.which("kubelet")
    if not kubelet or not Path("/usr/lib/cni/bridge").exists():
        raise Skip("needs kubelet, with kube-apiserver, kubectl and etcd beside it, and containernetworking-plugins")
    return Path(kubelet).parent


def check_kubernetes(e: Engines, programs: Path, endpoint: Word) -> None:
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {
        "nodeName": "node", "runtimeClassName": "sentry", "restartPolicy": "Never",
        "securityContext": {"sysctls": [{"name": "net.ipv4.tcp_keepalive_time", "value": "77"}]},
        "volumes": [{"name": "site", "emptyDir": {}}],
        "initContainers": [pod_container("init", "uname -r | grep -o sentry >/site/index.html")],
        "containers": [
            pod_container("web", "exec httpd -f -h /site", resources={"limits": {"memory": "64Mi", "cpu": "500m"}},
                          readinessProbe={"httpGet": {"port": 80}, "periodSeconds": 1}),
            pod_container("client", "until wget -qO- 127.0.0.1 2>&-; do sleep 1; done; touch /got; exec sleep 1000",
                          readinessProbe={"exec": {"command": ["test", "-e", "/got"]}, "periodSeconds": 1}),
            pod_container("hog", "until [ -e /go ]; do sleep 1; done; exec dd if=/dev/zero of=/dev/null bs=200M",
                          resources={"limits": {"memory": "32Mi"}}),
        ]}}
    e.box.environment["PATH"] += f":{programs}"
    e.call(ROOT / "tests/kubernetes.sh", endpoint).expect(stderr=None)
    e.call("kubectl", "create", "-f", ROOT / "deploy/runtime-class.yaml").expect()
    e.call("kubectl", "create", "-f", "-", text=json.dumps(pod)).expect()
    ready = e.call("kubectl", "wait", "--for=condition=Ready", "--timeout=90s", "pod/p")
    check(ready.status == 0, e.call("kubectl", "describe", "pod/p"))
    e.call("kubectl", "logs", "p", "-c", "client").expect("sentry\n")
    e.call("kubectl", "exec", "p", "-c", "web", "--", "cat", "/proc/1/comm", "/sys/fs/cgroup/memory.max",
           "/proc/sys/net/ipv4/tcp_keepalive_time").expect(f"httpd\n{64 << 20}\n77\n")
    forwarder = e.start("kubectl", "port-forward", "p", "8080:80")
    check("Forwarding" in forwarder.read_line(), "port-forward did not start")
    e.call("busybox", "wget", "-qO-", "http://127.0.0.1:8080").expect("sentry\n")
    sentry, = e.call("pgrep", "-x", "sentry").stdout.split()
    weight = e.call("sh", "-c", f"cd /sys/fs/cgroup; cat .$(sed -n 's/^0:://p' /proc/{sentry}/cgroup)/cpu.weight ||"
                    f"cat cpu$(sed -nE 's/.*:cpu(,cpuacct)?://p' /proc/{sentry}/cgroup)/cpu.shares")
    check(weight.stdout in ("20\n", "512\n"), f"the sentry does not weigh as the pod: {weight}")

    e.call("kubectl", "exec", "p", "-c", "hog", "--", "touch", "/go")
    states = "{.status.containerStatuses[?(@.name=='hog')].state.terminated.reason}"
    e.call("kubectl", "wait", f"--for=jsonpath={states}=OOMKilled", "--timeout=60s", "pod/p").expect()
    e.call("kubectl", "exec", "p", "-c", "client", "--", "wget", "-qO-", "127.0.0.1").expect("sentry\n")
    e.call("kubectl", "delete", "--grace-period=1", "pod/p").expect()
    e.call("pgrep", "-x", "sentry(-.*)?").expect("", 1)


@heavy
def test_kubernetes_on_containerd(box: Box) -> None:
    programs = find_kubernetes()
    with engines(box) as e:
        e.docker("save", "-o", "image.tar", IMAGE).expect()
        e.call("ctr", "-n", "k8s.io", "images", "import", "image.tar").expect()
        check_kubernetes(e, programs, box.environment["CONTAINERD_ADDRESS"])


@heavy
def test_kubernetes_on_crio(box: Box) -> None:
    programs = find_kubernetes()
    box.need("crio", "podman")
    with namespaces(box, "--no-daemons") as e:
        # CRI-O waits for minutes if a pod's first container ignores SIGTERM.
        e.call("podman", "--cgroup-manager=cgroupfs", "--events-backend=file", "import", "--change",
               'CMD ["/bin/sh", "-c", "trap exit TERM; sleep 1000000 & wait"]', "root.tar", IMAGE).expect(stderr=None)
        e.call(box.build / "sentry-oci", "install", "cri-o", "crio.d/50-sentry.conf").expect()
        e.start("sh", "-c", 'exec "$@" >crio.log 2>&1', "sh", "crio", "--config-dir=crio.d",
                f"--listen={box.top}/crio.sock", "--cgroup-manager=cgroupfs", "--conmon-cgroup=pod",
                f"--pause-image={IMAGE}", "--pause-command=", f"--cni-config-dir={box.top}/cni",
                "--cni-plugin-dir=/usr/lib/cni")
        check_kubernetes(e, programs, box.top / "crio.sock")
