"""What runc's users and tools expect of sentry-oci, beyond the specification."""
import json
import os
import pty
import select
import signal
import socket
import termios
from pathlib import Path

from tests.box import TIMEOUT_SECONDS, Box, Skip, check, check_equal, wait_until
from tests.bundle import Config, grant, runtime
from tests.integration.test_oci import FOREVER, WAITING, bind, namespaces
from tests.integration.test_oci_host import cgroup_of, record_of, shell_hook

TERMINAL = {"terminal": True}


def test_a_foreground_terminal_needs_none_of_the_callers(box: Box) -> None:
    with runtime(box) as oci:
        oci.run("tty; stat -c %u:%g $(tty); echo more >&2; seq 30000 | tail -n1; exit 3",
                process={**TERMINAL, "user": {"uid": 1000}}).expect("/dev/pts/0\n1000:5\nmore\n30000\n", 3)
        check_equal(len(oci.run("seq 100000", process=TERMINAL).expect().stdout.split()), 100000)
        oci.call("create", *oci.bundle("true", process=TERMINAL)).complains(1, "--console-socket")
        container, _ = oci.launch(FOREVER)
        oci.call("exec", "-t", container, "sh", "-c", "read line; echo $line$line", text="ab\n").expect("ab\nabab\n")


def test_a_foreground_terminal_follows_the_callers(box: Box) -> None:
    master, slave = pty.openpty()
    termios.tcsetwinsize(master, (11, 22))
    modes = termios.tcgetattr(slave)
    script = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size; " + WAITING
    with runtime(box) as oci, open(master, "r+b", 0) as screen, open(slave, "r+b", 0):
        process = oci.start("run", *oci.bundle(script, process=TERMINAL), stdin=slave, stdout=slave)
        check_equal(screen.readline(), b"11 22\r\n")
        termios.tcsetwinsize(master, (33, 44))
        process.popen.send_signal(signal.SIGWINCH)
        check_equal(screen.readline(), b"33 44\r\n")
        screen.write(b"\x03")
        check_equal(process.popen.wait(TIMEOUT_SECONDS), 9)
        check_equal(termios.tcgetattr(slave), modes)


def test_a_missing_interpreter_is_reported_in_one_line(box: Box) -> None:
    with runtime(box) as oci:
        box.write(oci.root / "run.sh", "#!/absent\n", 0o755)
        oci.run("", process={"args": ["/run.sh"]}).expect("", 1, "exec /run.sh: no such file or directory\n")


def test_exec_fails_with_a_status_of_its_own(box: Box) -> None:
    with runtime(box) as oci:
        oci.call("exec", "absent", "true").complains(255, "does not exist")
        container, _ = oci.launch(FOREVER)
        oci.call("exec", "--pid-file", "/absent/pid", container, "sleep", "999").complains(255, "pid file")
        wait_until(lambda: oci.call("ps", container).stdout.count("sleep") == 1, "the process is gone")
        oci.call("pause", container).expect("")
        oci.call("exec", container, "true").complains(255, "cannot exec in a paused container")
        waiting = oci.start("exec", "--ignore-paused", container, "echo", "ran")
        oci.call("resume", container).expect("")
        waiting.finish().expect("ran\n")


def test_ambient_capabilities(box: Box) -> None:
    capabilities = {**grant("KILL"), "inheritable": ["CAP_KILL", "CAP_CHOWN"], "ambient": ["CAP_KILL", "CAP_CHOWN"]}
    with runtime(box) as oci:
        result = oci.run("grep CapAmb /proc/self/status", process={"capabilities": capabilities})
        result.expect("CapAmb:\t0000000000000020\n", stderr=None)
        check("level=warning" in result.stderr and "can't raise ambient capability CAP_CHOWN" in result.stderr, result)
        container, _ = oci.launch(FOREVER, process={"capabilities": {**capabilities, "ambient": []}})
        oci.call("exec", "--cap", "CAP_CHOWN", container, "grep", "CapAmb", "/proc/self/status"
                 ).expect("CapAmb:\t0000000000000001\n")


def test_a_poststart_hook_that_fails_stops_the_container(box: Box) -> None:
    with runtime(box) as oci:
        container, _ = oci.create(FOREVER, hooks={"poststart": shell_hook("true") + shell_hook("kill -SYS $$")})
        oci.call("start", container).complains(1, "error running poststart hook #1:", "bad system call")
        oci.wait_for(container, "stopped")


def test_a_pidfd_stands_for_the_process(box: Box) -> None:
    with runtime(box) as oci, socket.create_server(str(box.work / "pidfd"), family=socket.AF_UNIX) as server:
        server.settimeout(TIMEOUT_SECONDS)
        *arguments, container = oci.bundle(FOREVER)
        check_equal(oci.start("create", "--pidfd-socket", "pidfd", *arguments, container).popen.wait(), 0)
        for kind in b"standard", b"setns":
            with server.accept()[0] as peer:
                name, (pidfd,), *_ = socket.recv_fds(peer, 100, 1)
            check_equal(name, kind)
            if kind == b"standard":
                first, process = pidfd, oci.start("exec", "--pidfd-socket", "pidfd", container, "sleep", "999")
        signal.pidfd_send_signal(pidfd, signal.SIGTERM)
        process.finish().expect("", 143)
        signal.pidfd_send_signal(first, signal.SIGTERM)  # a container that has yet to start does not ignore it
        check(select.select([first], [], [], TIMEOUT_SECONDS)[0], "the container lives on")
        os.close(first)
        os.close(pidfd)


def test_list_and_ps_have_runcs_columns(box: Box) -> None:
    box.need("ps")
    with runtime(box) as oci:
        container, output = oci.launch("echo; read line")
        output.read_line()
        check_equal(oci.call("list").stdout.split()[:5], ["ID", "PID", "STATUS", "BUNDLE", "CREATED"])
        heading, row = (line.split() for line in oci.call("ps", container).expect().stdout.splitlines())
        shown = dict(zip(heading, row, strict=True))
        check_equal([shown[key] for key in ("UID", "PID", "PPID", "TTY", "TIME", "CMD")],
                    ["root", "1", "0", "?", "00:00:00", "sh"])
        check_equal(oci.call("ps", container, "-eo", "uid,pid").expect().stdout.split(),
                    ["UID", "PID", "0", shown["HOSTPID"]])
        oci.call("ps", container, "-eo", "uid").complains(1, "no PID column")


def test_scheduling_holds_in_the_guest_and_on_the_host(box: Box) -> None:
    box.need("ionice")
    tuning = {"scheduler": {"policy": "SCHED_BATCH", "nice": 19},
              "ioPriority": {"class": "IOPRIO_CLASS_BE", "priority": 6}}
    with runtime(box) as oci:
        container, _ = oci.launch(FOREVER, process=tuning, linux={"personality": {"domain": "LINUX32"}})
        oci.call("exec", container, "sh", "-c", "cut -d' ' -f19,41 /proc/1/stat; ionice -p $$; uname -m"
                 ).expect("19 3\nbest-effort: prio 6\ni686\n")
        for pid in record_of(oci, container)["sentry"]["pid"], *json.loads(oci.call("ps", "-f=json", container).stdout):
            check_equal((os.sched_getscheduler(pid), os.getpriority(os.PRIO_PROCESS, pid)), (os.SCHED_BATCH, 19))
            box.native("ionice", "-p", str(pid)).expect("best-effort: prio 6\n")
        oci.run("true", name="d", process={"scheduler": {"policy": "SCHED_FIFO"}}).complains(1, "SCHED_FIFO")


def test_a_container_gets_its_cpus_whatever_its_engine_has(box: Box) -> None:
    box.need("taskset")
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Skip("needs two CPUs")
    with runtime(box) as oci:
        result = box.native("taskset", "-c", str(cpus[0]), oci.program, "--root", oci.state, "run",
                            *oci.bundle("nproc"))
        check(int(result.expect().stdout) >= len(cpus), result)
        affinity = {"initial": str(cpus[0]), "final": str(cpus[1])}
        container, _ = oci.launch(FOREVER, process={"execCPUAffinity": affinity})
        oci.call("exec", container, "grep", "-h", "Cpus_allowed_list", "/proc/self/status"
                 ).expect(f"Cpus_allowed_list:\t{cpus[1]}\n")


def test_a_memory_policy_holds_in_the_guest_and_on_the_host(box: Box) -> None:
    if not Path("/proc/self/numa_maps").exists():
        raise Skip("needs NUMA")
    refusals: list[tuple[Config, str]] = [
        ({}, "invalid memory policy mode"), ({"mode": "MPOL_BIND", "flags": ["odd"]}, "invalid memory policy flag"),
        ({"mode": "MPOL_BIND", "nodes": "0-9876543210"}, "invalid memory policy nodes"),
        ({"mode": "MPOL_BIND", "nodes": "1,"}, "invalid memory policy nodes"),
        ({"mode": "MPOL_DEFAULT", "nodes": "0-7"}, "requires 0 nodes but got 8"), ({"mode": "MPOL_BIND"}, "one node")]
    with runtime(box) as oci:
        for policy, words in refusals:
            oci.run("true", linux={"memoryPolicy": policy}).complains(1, words)
        policy = {"mode": "MPOL_BIND", "nodes": "0", "flags": ["MPOL_F_STATIC_NODES"]}
        container, _ = oci.launch(FOREVER, linux={"memoryPolicy": policy})
        inside = oci.call("exec", container, "head", "-n1", "/proc/self/numa_maps").expect().stdout
        check_equal(inside.split()[1:3], ["bind=static:0", "file=/bin/busybox"])
        stub, = json.loads(oci.call("ps", "-f=json", container).stdout)
        check("bind=static:0" in Path(f"/proc/{stub}/numa_maps").read_text(), "the host has another policy")


def test_lifting_the_memory_limit_lifts_that_on_swap(box: Box) -> None:
    with runtime(box) as oci:
        oci.need_controller("memory")
        container, _ = oci.launch(FOREVER, linux={"resources": {"memory": {"limit": 32 << 20, "swap": 64 << 20}}})
        oci.call("update", "--memory", "-1", container).expect("")
        for name in "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.max", "memory.swap.max":
            for file in cgroup_of(oci, container, "memory").glob(name):
                check(file.read_text() == "max\n" or int(file.read_text()) > 1 << 60, file)


def test_an_image_cannot_redirect_proc_or_sys(box: Box) -> None:
    with runtime(box) as oci:
        for name in "proc", "sys":
            (oci.root / name).symlink_to("/elsewhere")
            oci.run("true").complains(1, "must be mounted on ordinary directory", f"/{name}")
            (oci.root / name).unlink()


def test_a_bind_mount_has_the_flags_of_the_hosts(box: Box) -> None:
    volume = box.write("volume/kept").parent
    script = "awk '$2 ~ /^.(m|n|dev)$/ { print $2 == \"/dev\" ? $1 : $4 }' /proc/mounts"
    with runtime(box) as oci:
        arguments = oci.bundle(script, mounts=[bind(volume), bind(volume, "/n", "rw")])
        box.native("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs -o ro,nosuid,noexec,noatime x "$0"; exec "$@"',
                   volume, oci.program, "--root", oci.state, "run", *arguments
                   ).expect("tmpfs\nro,nosuid,noexec,noatime\nro,noexec,noatime\n")


def test_an_id_mapped_mount_shifts_its_owners(box: Box) -> None:
    def mappings(host_id: int) -> Config:
        return dict.fromkeys(["uidMappings", "gidMappings"], [{"containerID": 0, "hostID": host_id, "size": 1000}])

    volume = box.write("volume/kept").parent
    with runtime(box) as oci:
        os.chown(volume / "kept", 1, 2)
        result = oci.run("stat -c %u:%g /m/kept /n/kept",
                         mounts=[{**bind(volume), **mappings(5000)}, bind(volume, "/n")])
        if "a file system that supports it" in result.stderr:
            raise Skip("needs id-mapped mounts")
        result.expect("5001:5002\n1:2\n")
        oci.run("true", mounts=[bind(volume, "/m", "idmap")]).complains(1, "needs mappings")
        oci.run("true", mounts=[{"destination": "/m", "type": "tmpfs", **mappings(5000)}]).complains(1, "only a bind")
        linux = {"namespaces": [*namespaces()["namespaces"], {"type": "user"}], **mappings(100000)}
        oci.run("touch /m/made; stat -c %u:%g /m/kept /m/made", mounts=[bind(volume, "/m", "ridmap")], linux=linux,
                root={"readonly": True}).expect("1:2\n0:0\n")
        check_equal((volume / "made").stat().st_uid, 0)


def test_the_root_may_be_shared_within_the_guest(box: Box) -> None:
    with runtime(box) as oci:
        for name, shown in ("shared", "shared:"), ("unbindable", "unbindable"), ("rslave", "-"):
            result = oci.run("awk '$5 == \"/\" { print $7 }' /proc/self/mountinfo", linux={"rootfsPropagation": name})
            check(result.expect().stdout.startswith(shown), result)


def test_a_seccomp_listener_is_ignored_if_nothing_notifies(box: Box) -> None:
    with runtime(box) as oci:
        oci.run("true", linux={"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "listenerPath": "/absent"}}).expect("")


def test_delete_removes_the_cgroups_below_a_containers(box: Box) -> None:
    with runtime(box) as oci:
        container, _ = oci.launch(FOREVER)
        cgroup = cgroup_of(oci, container, "pids")
        (cgroup / "a/b").mkdir(parents=True)
        oci.call("delete", "--force", container).expect("")
        check(not cgroup.exists(), "the cgroup is left")
