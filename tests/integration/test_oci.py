"""sentry-oci by itself: runc's command line, and config.json."""
import itertools
import json
import os
import shutil
import signal
import socket
import stat
import termios
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

from tests.box import TIMEOUT_SECONDS, Box, Result, Skip, Word, check, check_equal, descendants, state_of, wait_until
from tests.bundle import Config, Runtime, grant, need_runtime, runtime

FOREVER = "exec sleep 1000"
WAITING = "while :; do sleep 1000 & wait; done"  # as a shell that can run its traps


def namespaces(**paths: str) -> Config:
    return {"namespaces": [{"type": kind, "path": paths.get(kind, "")} for kind in ("pid", "network", "ipc", "uts")]}


def bind(source: Word, destination: str = "/m", *options: str) -> Config:
    return {"destination": destination, "type": "bind", "source": str(source), "options": ["rbind", *options]}


def python(script: str, *mounts: Config) -> Config:
    """The changes to a bundle that have it run the host's Python."""
    system = [bind(folder, folder, "ro") for folder in ("/usr", "/lib", "/lib64")]
    return {"mounts": [*system, *mounts], "process": {"args": ["/usr/bin/python3", "-uc", dedent(script)]}}


def test_a_container_goes_through_its_states(box: Box) -> None:
    with runtime(box) as oci:
        container, process = oci.create("echo $$ $PPID; read line; echo $line; exit 3", annotations={"a": "b"})
        state = oci.state_of(container)
        check_equal((state["status"], state["id"], state["annotations"]), ("created", container, {"a": "b"}))
        oci.call("create", *oci.bundle("true")).complains(1, "already exists")
        oci.call("start", container).expect("")
        check_equal(process.read_line(), "1 0\n")
        oci.call("start", container).complains(1, "is running")
        oci.call("delete", container).complains(1, "--force")
        check_equal(json.loads(oci.call("list", "--format=json").stdout), [{**state, "status": "running"}])
        process.finish("last\n").expect("last\n")
        oci.wait_for(container, "stopped")
        check_equal(oci.state_of(container)["pid"], 0)
        oci.call("kill", container, "9").complains(1, "container not running")
        oci.call("kill", "--all", container, "9").expect("")
        oci.call("delete", container).expect("")
        oci.call("state", container).complains(1, "does not exist")
        oci.call("delete", "--force", container).expect("")


def test_a_record_of_the_first_release_is_listed_signalled_and_deleted(box: Box) -> None:
    """That release's sentry speaks no versioned protocol, so only its proxy process, here a sleep, can be reached."""
    with runtime(box) as oci:
        for name, way_out in ("a", ["kill", "a", "TERM"]), ("b", ["delete", "--force", "b"]):
            proxy = box.start_native("sleep", "1000")
            process = {"pid": proxy.pid, "start": int(Path(f"/proc/{proxy.pid}/stat").read_text().split()[21])}
            cgroup = box.top / "cgroup" / name
            for folder in cgroup, oci.state / name / "shelf" / name / "0":
                folder.mkdir(parents=True)
            box.write(oci.state / name / "sentry.json", json.dumps({
                "format": 1, "bundle": "/bundle", "rootfs": "/bundle/rootfs", "sandbox": name,
                "created": "2026-01-02T03:04:05.000000006Z", "config": {"process": {"args": ["sh"], "cwd": "/"}},
                "cgroup": {"unified": False,
                           "directories": [{"controllers": "pids", "mount": str(cgroup.parent), "path": str(cgroup)}]},
                "creator": {"pid": 0, "start": 0}, "standIn": process, "sentry": process}))

            listed = json.loads(oci.call("list", "--format=json").expect().stdout)
            check_equal([(c["id"], c["status"], c["pid"]) for c in listed], [(name, "running", proxy.pid)])
            oci.call("exec", name, "true").complains(255, "another version")
            oci.call("delete", name).complains(1, "--force")
            oci.call(*way_out).expect("")
            check(proxy.finish().status, "the proxy process has lived on")
            if "kill" in way_out:
                check_equal(oci.state_of(name)["status"], "stopped")
                oci.call("delete", name).expect("")
            check(not cgroup.exists() and not (oci.state / name).exists(), "something is left")


def test_run_gives_the_status_and_passes_signals(box: Box) -> None:
    with runtime(box) as oci:
        oci.run("echo out; echo err >&2; exit 7").expect("out\n", 7, "err\n")
        process = oci.start("run", *oci.bundle("trap 'exit 5' USR1; echo ready; sleep 1000 & wait"))
        check_equal(process.read_line(), "ready\n")
        os.kill(process.pid, signal.SIGUSR1)
        process.finish().expect("", 5)
        at_once = f"until [ -e {oci.root}/ready ]; do sleep 0.01; done; kill -USR1 $PPID"
        oci.run("trap 'exit 6' USR1; touch /ready; sleep 1000 & wait",
                hooks={"poststart": [{"path": "/bin/sh", "args": ["sh", "-c", at_once]}]}).expect("", 6)


def test_process_one_gets_only_signals_that_it_handles(box: Box) -> None:
    with runtime(box) as oci:
        container, process = oci.launch("trap 'echo got' HUP; echo ready; " + WAITING)
        check_equal(process.read_line(), "ready\n")
        oci.call("kill", container).expect("")
        oci.call("kill", container, "sighup").expect("")
        check_equal(process.read_line(), "got\n")
        oci.call("kill", container, "NOSUCH").complains(1, "unknown signal")
        oci.call("kill", container, "KILL").expect("")
        oci.wait_for(container, "stopped")


def test_the_process_is_as_configured(box: Box) -> None:
    script = ("id; umask; pwd; hostname; echo $HOME $A; ulimit -n; ulimit -Hl; cat /proc/self/oom_score_adj;"
              "grep -E 'Cap(Eff|Bnd|Amb)|NoNewPrivs' /proc/self/status | tr -d '\\t'; echo again >/dev/stdout")
    process = {
        "user": {"uid": 1000, "gid": 1000, "additionalGids": [7, 5], "umask": 0o27},
        "cwd": "/made/here", "env": ["PATH=/bin", "A=1", "A=2"], "oomScoreAdj": 300,
        "capabilities": {**grant("KILL", "CHOWN"), "inheritable": ["CAP_KILL"], "ambient": ["CAP_KILL"]},
        "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 77, "hard": 99},
                    {"type": "RLIMIT_MEMLOCK", "soft": 0, "hard": 2**64 - 1}],
    }
    with runtime(box) as oci:
        oci.run(script, process=process, hostname="named").expect(
            "uid=1000(user) gid=1000(user) groups=5,7\n0027\n/made/here\nnamed\n/home/user 2\n77\nunlimited\n300\n"
            "CapEff:0000000000000020\nCapBnd:0000000000000021\nCapAmb:0000000000000020\nNoNewPrivs:1\nagain\n")


def test_a_program_that_cannot_run_fails_create(box: Box) -> None:
    with runtime(box) as oci:
        for program, words in ("absent", "executable file not found"), ("/absent", "no such file or directory"), \
                              ("/etc/passwd", "permission denied"):
            log = box.work / "log.json"
            oci.call("--log", log, "--log-format=json", "create",
                     *oci.bundle("", process={"args": [program]})).complains(1, words)
            entry = json.loads(log.read_text().splitlines()[-1])
            check(entry["level"] == "error" and words in entry["msg"], entry)
            check_equal(oci.leftovers(), [])
        box.write(oci.root / "bin/broken", "\0", 0o755)
        oci.run("", process={"args": ["broken"]}).complains(1, "exec format error")


def test_writes_reach_the_root_with_owners_and_set_id_bits(box: Box) -> None:
    script = "cd /tmp; echo a >f; chown 12:34 f; chmod 4751 f; su user -c 'mkdir d; ln -s f l'; stat -c %u:%a f"
    with runtime(box) as oci:
        oci.run(script, process={"capabilities": grant("CHOWN", "FOWNER", "FSETID", "SETUID", "SETGID")}
                ).expect("12:4751\n")
        found = [(oci.root / "tmp" / name).lstat() for name in "fdl"]
        check_equal([(s.st_uid, s.st_gid) for s in found], [(12, 34), (1000, 1000), (1000, 1000)])
        check_equal(stat.S_IMODE(found[0].st_mode), 0o4751)


def test_mounts(box: Box) -> None:
    box.write("shared/file", "from the host\n")
    mounts = [
        {"destination": "/rw", "type": "bind", "source": "../shared", "options": ["rbind", "noexec"]},
        {"destination": "/deep/ro", "source": str(box.work / "shared"), "options": ["bind", "ro"]},
        {"destination": "/etc/one", "type": "bind", "source": str(box.work / "shared/file")},
        {"destination": "/etc/group", "type": "bind", "source": "/dev/null"},
        {"destination": "/small", "type": "tmpfs", "options": ["size=8k", "mode=750"]},
        {"destination": "/kept", "type": "tmpfs"},
    ]
    script = """cat /deep/ro/file /etc/one /etc/group /etc/passwd; ls /home; cp /bin/busybox /rw; stat -c %a /small
        for try in /rw/busybox 'touch /new' 'touch /deep/ro/new' 'touch /kept/new' 'cp /bin/busybox /small'; do
            $try 2>&1 | sed 's/.*: //'; done; cat /proc/sys/kernel/msgmax"""
    linux = {"maskedPaths": ["/etc/passwd", "/home", "/absent"], "readonlyPaths": ["/kept", "/proc/sys"],
             "sysctl": {"kernel.msgmax": "4321", "net.ipv4.ip_forward": "0"}}
    with runtime(box) as oci:
        oci.run(script, mounts=mounts, root={"readonly": True}, linux=linux).expect(
            "from the host\n" * 2 + "750\nPermission denied\n" + "Read-only file system\n" * 3 +
            "No space left on device\n4321\n")
        check((box.work / "shared/busybox").exists(), "a write did not reach the host")


def test_the_mount_options_of_the_specification(box: Box) -> None:
    advice = "diratime iversion noiversion lazytime nolazytime loud silent norelatime nostrictatime nomand".split()
    program = box.write("shared/program", "#!/bin/sh\necho ran\n", 0o755)
    mounts = [bind(program.parent, "/open", "rnoexec", "rexec", "rro", "rrw", "rnoatime", *advice),
              bind(program.parent, "/shut", "rnoexec", "rnosuid", "rnodev"),
              {"destination": "/memory", "type": "tmpfs", "options": advice}]
    with runtime(box) as oci:
        oci.run("/open/program; touch /open/new /memory/new; /shut/program", mounts=mounts).expect("ran\n", 126, None)
        check((program.parent / "new").exists(), "a write did not reach the host")


def test_a_symlink_in_a_mount_path_stays_inside(box: Box) -> None:
    outside = box.write("outside/kept").parent
    with runtime(box) as oci:
        (oci.root / "absolute").symlink_to(outside)
        (oci.root / "relative").symlink_to(os.path.relpath(outside, oci.root))
        for link in "/absolute", "/relative", "/../work/outside":
            oci.run(f"touch {link}/made/file", mounts=[{"destination": f"{link}/made", "type": "tmpfs"}]).expect("")
        check_equal(os.listdir(outside), ["kept"])


def test_a_mount_goes_to_the_target_of_a_dangling_symlink(box: Box) -> None:
    file = box.write("volume/file", "text\n")
    with runtime(box) as oci:
        (oci.root / "jump").symlink_to("/run/a")
        (oci.root / "etc/hosts").symlink_to("../jump/b/hosts")
        (oci.root / "data").symlink_to("/var/lib/data")
        for read_only in True, False:
            oci.run("readlink /etc/hosts; cat /run/a/b/hosts /var/lib/data/file", root={"readonly": read_only},
                    mounts=[bind(file, "/etc/hosts"), bind(file.parent, "/data")]
                    ).expect("../jump/b/hosts\ntext\ntext\n")


def test_tools_find_the_containers_files_by_its_pid(box: Box) -> None:
    mount = bind(box.write("volume/file").parent, "/v")
    with runtime(box) as oci:
        plain, _ = oci.launch(FOREVER, "plain")
        check(oci.root.samefile(f"/proc/{oci.state_of(plain)['pid']}/root"), "the proxy process has another root")
        container, _ = oci.launch(FOREVER, mounts=[mount], annotations={"io.container.manager": "libpod"})
        box.native("nsenter", "--mount", f"--target={oci.state_of(container)['pid']}", "/bin/ls", "/home", "/v"
                   ).expect("/home:\nuser\n\n/v:\nfile\n")


def test_a_host_socket_in_a_mount_is_closed(box: Box) -> None:
    with runtime(box) as oci, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(str(box.work / "log"))
        mount = {"destination": "/dev/log", "type": "bind", "source": str(box.work / "log")}
        oci.run("test -S /dev/log && logger hello", mounts=[mount]).expect("")
        server.setblocking(False)
        try:
            check(False, f"the host got {server.recv(100)!r}")
        except BlockingIOError:
            pass


def test_the_operator_may_open_host_sockets(box: Box) -> None:
    script = """
        import errno, socket, threading
        def connect(path, kind=socket.SOCK_STREAM):
            s = socket.socket(socket.AF_UNIX, kind)
            return errno.errorcode.get(s.connect_ex(path), s)
        print(connect("/m/other"), connect("/m/link"), connect("/m/log"), connect("/m/deaf"))
        s = connect("/echo")
        threading.Thread(target=lambda: (s.sendall(bytes(range(256)) * 20000), s.shutdown(socket.SHUT_WR))).start()
        print(s.getpeername(), s.makefile("rb").read() == bytes(range(256)) * 20000 + b"end")
        s = connect("/m/packets", socket.SOCK_SEQPACKET)
        print(s.recv(10), s.recv(10), s.recv(10))
        connect("/m/log", socket.SOCK_DGRAM).send(b"first")
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"last", "/m/log")
    """
    kinds = {"echo": socket.SOCK_STREAM, "other": socket.SOCK_STREAM, "deaf": socket.SOCK_STREAM,
             "packets": socket.SOCK_SEQPACKET, "log": socket.SOCK_DGRAM}
    folder = box.write("sockets/kept").parent
    (folder / "link").symlink_to("other")
    with runtime(box) as oci, ExitStack() as stack:
        host = {name: stack.enter_context(socket.socket(socket.AF_UNIX, kind)) for name, kind in kinds.items()}
        for name, server in host.items():
            server.settimeout(TIMEOUT_SECONDS)
            server.bind(str(folder / name))
            if name not in ("log", "deaf"):
                server.listen()
        flags = [f"--host-socket={folder / name}" for name in [*kinds, "link"] if name != "other"]
        process = oci.start(*flags, "--report-dir", box.home, "run", *oci.bundle(
            "", **python(script, bind(folder), bind(folder / "echo", "/echo", "ro"))))
        check_equal(process.read_line(), "ECONNREFUSED ECONNREFUSED EPROTOTYPE ECONNREFUSED\n")
        with host["echo"].accept()[0] as peer:
            while data := peer.recv(50000):
                peer.sendall(data)
            peer.sendall(b"end")
        with host["packets"].accept()[0] as peer:
            peer.send(b"a")
            peer.send(b"bc")
        process.finish().expect("/echo True\nb'a' b'bc' b''\n")
        check_equal([host["log"].recv(100) for _ in range(2)], [b"first", b"last"])
        check_equal(json.loads((box.home / f"{oci.prefix}-c.report.json").read_text())["network"],
                    {"allowed": ["unix:/echo", "unix:/m/packets", "unix:/m/log"],
                     "denied": ["unix:/m/other", "unix:/m/link"]})
        oci.call("--host-socket", "relative", "list").complains(1, "absolute")


def test_a_tmpfs_may_start_with_what_it_covers(box: Box) -> None:
    script = "cd /var; stat -c '%n %F %u:%g %a' . d d/big d/link d/fifo; cat d/note; cmp d/big /bin/busybox; >d/new"
    with runtime(box) as oci:
        deep = oci.root / "var/d"
        deep.mkdir(0o750, parents=True)
        shutil.copy(oci.root / "bin/busybox", deep / "big")
        os.chown(deep / "big", 5, 6)
        os.chmod(deep / "big", 0o4755)
        os.chmod(deep.parent, 0o711)
        os.mkfifo(deep / "fifo", 0o600)
        (deep / "link").symlink_to("/")
        (deep / "note").write_text("covered\n")
        tmpfs = {"destination": "/var", "type": "tmpfs", "options": ["tmpcopyup"]}
        oci.run(script, mounts=[tmpfs, bind(box.write("note", "mounted\n"), "/var/d/note")]).expect(
            ". directory 0:0 711\nd directory 0:0 750\nd/big regular file 5:6 4755\n"
            "d/link symbolic link 0:0 777\nd/fifo fifo 0:0 600\nmounted\n")
        check(not (deep / "new").exists(), "a write reached the image")
        oci.run("cat /var/d/note", mounts=[{**tmpfs, "options": ["tmpcopyup", "ro"]}]).expect("covered\n")
        oci.run("true", mounts=[{**tmpfs, "options": ["tmpcopyup", "size=8k"]}]).complains(1, "/var: no space")


def test_descriptors_are_preserved(box: Box) -> None:
    def with_descriptors(redirections: str, *arguments: Word) -> Result:
        return box.native("sh", "-c", f'exec "$@" {redirections}', "sh", oci.program, "--root", oci.state, *arguments)

    script = "cat <&3; echo more >&4; ls /proc/$$/fd; true"
    box.write("in", "given\n")
    with runtime(box) as oci:
        container, _ = oci.launch(FOREVER, "other")
        commands: list[list[Word]] = [["run", *oci.bundle(script)], ["exec", container, "sh", "-c", script]]
        for command in commands:
            with_descriptors("3<in 4>>out 5<in", command[0], "--preserve-fds=2", *command[1:]
                             ).expect("given\n0\n1\n2\n3\n4\n")
        check_equal((box.work / "out").read_text(), "more\n" * 2)
        for redirection, words in ("3<.", "directory"), ("", "not open"):
            with_descriptors(redirection, "--log=log", "run", "--preserve-fds=1", *oci.bundle("true")
                             ).complains(1, "descriptor 3", words)


def test_a_forced_delete_leaves_a_report(box: Box) -> None:
    with runtime(box) as oci:
        *arguments, container = oci.bundle("nc 192.0.2.1 80 2>/dev/null; nc 127.0.0.1 80 2>/dev/null; echo; " + FOREVER)
        process = oci.start("--report-dir", box.home, "run", "--detach", *arguments, container)
        check_equal(process.read_line(), "\n")
        oci.call("delete", "--force", container).expect("")
        report = json.loads((box.home / f"{container}.report.json").read_text())
        check_equal((report["exit"]["signal"], report["network"]), (9, {"allowed": [], "denied": ["192.0.2.1:80"]}))
        check("connect" in (box.home / f"{container}.seccomp.json").read_text(), "the profile is not written")


def test_the_seccomp_profile_binds_the_guest_and_its_execs(box: Box) -> None:
    profile = {"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"], "syscalls": [
        {"names": ["mkdir", "mkdirat", "no_such_call"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28},
        {"names": ["kill"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 1, "op": "SCMP_CMP_EQ", "value": 10}]},
    ]}
    with runtime(box) as oci:
        container, _ = oci.launch(FOREVER, linux={"seccomp": profile})
        oci.call("exec", container, "mkdir", "/x").complains(1, "No space left")
        oci.call("exec", container, "kill", "-10", "1").complains(1, "not permitted")
        oci.call("exec", container, "kill", "-12", "1").expect("")


def test_what_cannot_be_honoured_is_refused_by_name(box: Box) -> None:
    refusals: list[tuple[Config, str]] = [
        ({"linux": {"devices": [{"path": "/dev/fuse"}]}}, "host device /dev/fuse"),
        ({"linux": {"resources": {"devices": [{"allow": True, "access": "rwm"}]}}}, "privileged"),
        ({"linux": {"namespaces": [{"type": kind} for kind in ("network", "ipc", "uts")]}}, "host's pid"),
        ({"linux": namespaces(network="/proc/self/ns/net")}, "host's network"),
        ({"linux": namespaces(ipc="/proc/self/ns/ipc")}, "cannot join the ipc"),
        ({"linux": {"namespaces": namespaces()["namespaces"] * 2}}, "listed twice"),
        ({"linux": {"resources": {"cpu": {"quota": 1 << 62, "period": 1000}}}}, "cpu.quota"),
        ({"linux": {"uidMappings": [{"size": 1}]}}, "uidMappings"),
        ({"linux": {"sysctl": {"kernel.absent": "1"}}}, "kernel/absent"),
        ({"linux": {"sysctl": {"net.ipv4.ip_forward": "1"}}}, "ip_forward"),
        ({"linux": {"cgroupsPath": "../up"}}, "cgroupsPath"),
        ({"linux": {"seccomp": {"defaultAction": "SCMP_ACT_NOTIFY"}}}, "SCMP_ACT_NOTIFY"),
        ({"process": {"apparmorProfile": "mine"}}, "apparmorProfile"),
        ({"process": {"user": {"uid": "root"}}}, "user.uid"),
        ({"process": {"args": []}}, "args"),
        ({"process": {"cwd": "/etc/passwd"}}, "cwd"),
        ({"root": {"path": "absent"}}, "absent"),
        ({"mounts": [{"destination": "/m", "type": "nfs"}]}, "nfs"),
        ({"mounts": [{"destination": "/m", "type": "tmpfs", "options": ["odd"]}]}, "cannot mount /m"),
        ({"mounts": [bind(".", "/x" * 3000)]}, "too long"),
        ({"mounts": [bind("/dev/zero")]}, "host device /dev/zero"),
        ({"mounts": [bind("/proc")]}, "host's /proc"),
        ({"mounts": [bind(".", "/m", "rshared")]}, "rshared"),
    ]
    with runtime(box) as oci:
        for changes, words in refusals:
            oci.run("echo ran", **changes).complains(1, words).expect("", 1, None)
            check_equal(oci.leftovers(), [])
        for name in "a/b", "..", "":
            oci.call("run", *oci.bundle("true")[:-1], name).complains(1, "not a container id")
        for text, words in ('{\n"a": }', "config.json:2"), ("[]", "not a JSON object"), ("{}", "ociVersion"):
            oci.call("run", "-b", box.write("bad/config.json", text).parent, "bad").complains(1, words)
        (box.work / "bad/config.json").unlink()
        os.mkfifo(box.work / "bad/config.json")
        oci.call("run", "-b", "bad", "bad").complains(1, "not a regular file")
        oci.call("run", "--odd", "x").complains(1, "--odd")


def test_exec(box: Box) -> None:
    with runtime(box) as oci:
        container, _ = oci.launch(FOREVER)
        oci.call("exec", "-u", "1000:5", "-g", "7", "--cwd=/tmp", "-e", "A=b", container, "sh", "-c",
                 "cat; echo $A $PPID $HOME $PWD $(id -G); exit 4", text="in\n"
                 ).expect("in\nb 0 /home/user /tmp 5 7\n", 4)
        oci.call("exec", container, "absent").complains(255, "executable file not found")
        oci.call("exec", "--cwd", "/absent", container, "true").complains(255, "chdir")

        spec = box.write("process.json", json.dumps({"args": ["/bin/sleep", "999"], "cwd": "/"}))
        detached = oci.start("exec", "--detach", "--pid-file", "pid", "--process", spec, container)
        check_equal(detached.popen.wait(), 0)
        wait_until(lambda: oci.call("ps", container).stdout.count("sleep") == 2, "both are listed")
        check_equal(len(set(json.loads(oci.call("ps", "--format", "json", container).stdout))), 2)
        os.kill(int((box.work / "pid").read_text()), signal.SIGKILL)
        detached.finish().expect("")
        oci.call("kill", container, "9").expect("")
        oci.wait_for(container, "stopped")
        oci.call("exec", container, "true").complains(255, "container not running")


def test_a_terminal_goes_to_the_console_socket(box: Box) -> None:
    script = "tty; stty size; trap 'stty size' WINCH; trap 'exit 9' INT; echo ready; " + WAITING
    with runtime(box) as oci, socket.create_server(str(box.work / "console"), family=socket.AF_UNIX) as server:
        process = oci.start("run", "--console-socket", "console", *oci.bundle(
            script, process={"terminal": True, "consoleSize": {"height": 11, "width": 22}}))
        server.settimeout(TIMEOUT_SECONDS)
        with server.accept()[0] as peer, open(socket.recv_fds(peer, 100, 1)[1][0], "r+b", 0) as master:
            check_equal([master.readline() for _ in range(3)], [b"/dev/pts/0\r\n", b"11 22\r\n", b"ready\r\n"])
            termios.tcsetwinsize(master, (33, 44))
            check_equal(master.readline(), b"33 44\r\n")
            master.write(b"\x03")
            process.finish().expect("", 9)


def test_pause(box: Box) -> None:
    def ticks(stub: int) -> int:
        return sum(map(int, Path(f"/proc/{stub}/stat").read_text().rpartition(")")[2].split()[11:13]))

    def holds_still(stub: int) -> bool:
        before = ticks(stub)
        time.sleep(0.2)
        return ticks(stub) == before

    with runtime(box) as oci:
        container, process = oci.launch("trap 'echo got; exit' TERM; echo ready; while :; do :; done")
        check_equal(process.read_line(), "ready\n")
        stub, = json.loads(oci.call("ps", "-f", "json", container).stdout)
        oci.call("pause", container).expect("")
        check_equal(oci.state_of(container)["status"], "paused")
        wait_until(lambda: holds_still(stub), "it holds still")
        oci.call("exec", container, "true").complains(255, "is paused")
        oci.call("kill", container, "15").expect("")
        check_equal(oci.state_of(container)["status"], "paused")
        oci.call("resume", container).expect("")
        process.finish().expect("got\n")


def test_hooks(box: Box) -> None:
    def hook(name: str, more: str = "") -> list[Config]:
        return [{"path": "/bin/sh", "args": ["sh", "-c", f"(cat; echo $KIND) >>{box.work}/said; {more}"],
                 "env": [f"KIND= {name}", "PATH=/bin:/usr/bin"], "timeout": 1 if more == FOREVER else 60}]

    kinds = ["prestart", "createRuntime", "poststart", "poststop"]
    with runtime(box) as oci:
        oci.run("true", hooks={kind: hook(kind) for kind in kinds}).expect("")
        said = [line.rpartition("}") for line in (box.work / "said").read_text().splitlines()]
        check_equal([(json.loads(state + end)["status"], kind) for state, end, kind in said],
                    list(zip(["creating", "creating", "running", "stopped"], kinds)))
        inside = {"path": "/bin/sh", "args": ["sh", "-c", "grep -c status...created >/$A; uname -r >>/$A"],
                  "env": ["A=said"]}
        oci.run("sed 's/.*-//' /said", hooks={"startContainer": [inside]}).expect("1\nsentry\n")
        oci.run("echo ran", hooks={"startContainer": [{"path": "/bin/false"}]}
                ).complains(1, "status 1").expect("", 1, None)
        oci.run("echo ran", hooks={"prestart": hook("", "echo why; exit 2")}).complains(1, "exit status 2: why")
        oci.run("echo ran", hooks={"prestart": hook("", FOREVER)}).complains(1, "no end after 1 s")


def test_the_pids_limit_counts_guest_tasks(box: Box) -> None:
    with runtime(box) as oci:
        oci.run("for i in $(seq 20); do sleep 1000 & echo $i; done", linux={"resources": {"pids": {"limit": 4}}}
                ).complains(2, "can't fork").expect("1\n2\n3\n", 2, None)
        container, _ = oci.launch(FOREVER, linux={"resources": {"pids": {"limit": 1}}})
        oci.call("exec", container, "true").complains(255, "temporarily unavailable")
        oci.call("update", "--resources", "-", container, text='{"pids": {"limit": 2}, "cpu": {"quota": 0}}').expect("")
        oci.call("exec", container, "true").expect("")


def test_limits_that_are_not_set_are_inherited(box: Box) -> None:
    with runtime(box) as oci:
        box.native("prlimit", "--nofile=2000:3000", oci.program, "--root", oci.state, "run",
                   *oci.bundle("ulimit -n; ulimit -Hn", process={"rlimits": []})).expect("2000\n3000\n")


def test_the_guest_sees_its_cpuset(box: Box) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    with runtime(box) as oci:
        oci.need_controller("cpuset")
        container, process = oci.launch("nproc; " + FOREVER, linux={"resources": {"cpu": {"cpus": str(cpus[-1])}}})
        check_equal(process.read_line(), "1\n")
        oci.call("update", "--cpuset-cpus", ",".join(map(str, cpus)), container).expect("")
        oci.call("exec", container, "nproc").expect(f"{len(cpus)}\n")


def test_a_cgroup_that_is_anothers_is_refused(box: Box) -> None:
    with runtime(box) as oci:
        oci.need_controller("memory")
        inner = f"{oci.prefix}-outer/inner"
        container, _ = oci.launch(FOREVER, "first", linux={"cgroupsPath": inner})
        for path in inner, os.path.dirname(inner):
            oci.run("echo ran", linux={"cgroupsPath": path}).complains(1, "in use")
        oci.call("delete", "--force", container).expect("")
        for outer in set(oci.leftovers()):  # as under runc, the cgroups above a container's stay
            outer.rmdir()


def test_a_memory_hog_is_killed_alone(box: Box) -> None:
    with runtime(box) as oci:
        oci.need_controller("memory")
        container, _ = oci.launch(FOREVER)
        oci.call("update", "--memory", "64m", "--memory-swap", "64m", container).expect("")
        oci.call("exec", container, "cat", "/sys/fs/cgroup/memory.max").expect(f"{64 << 20}\n")
        events = oci.start("events", "--interval", "100ms", container)
        figures = json.loads(events.read_line())["data"]
        check_equal((figures["memory"]["usage"]["limit"], figures["pids"]["current"]), (64 << 20, 1))
        oci.call("exec", container, "sh", "-c", "dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?"
                 ).expect("137\n", stderr=None)
        wait_until(lambda: json.loads(events.read_line())["type"] == "oom", "the kill is reported")
        check_equal(oci.state_of(container)["status"], "running")


def test_limits_are_put_in_the_words_of_cgroup_version_2(box: Box) -> None:
    """Plain files stand for the cgroup of a systemd scope, on a host where systemd is not running."""
    resources = {"memory": {"limit": 1 << 30, "swap": 3 << 29, "reservation": -1}, "pids": {"limit": 10},
                 "cpu": {"shares": 1024, "quota": 50000, "period": 200000, "cpus": "0"},
                 "blockIO": {"throttleReadBpsDevice": [{"major": 8, "minor": 0, "rate": 5}]},
                 "unified": {"memory.high": "7"}}
    wanted = {"memory.max": f"{1 << 30}", "memory.swap.max": f"{1 << 29}", "memory.low": "max", "pids.max": "296",
              "cpu.weight": "100", "cpu.max": "50000 200000", "cpuset.cpus": "0", "io.max": "8:0 rbps=5",
              "memory.high": "7", "cgroup.procs": "0"}
    box.write("tree/cgroup.controllers")
    files = {name: box.write(f"tree/a.slice/a-b.slice/engine-c.scope/container/{name}") for name in wanted}
    with runtime(box) as oci:
        box.native("unshare", "--mount", "sh", "-ec",
                   'mount --bind tree /sys/fs/cgroup; mount -t tmpfs none /run; exec "$@"', "sh",
                   oci.program, "--root", oci.state, "--systemd-cgroup", "run",
                   *oci.bundle("cat /sys/fs/cgroup/cpu.max",
                               linux={"cgroupsPath": "a-b.slice:engine:c", "resources": resources})
                   ).expect("25000 100000\n")
        check_equal({name: file.read_text() for name, file in files.items()}, wanted)


def test_systemd_holds_the_container_in_a_scope(box: Box) -> None:
    if not Path("/run/systemd/system").exists():
        raise Skip("needs a running systemd")
    unified = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    resources = {"memory": {"limit": 64 << 20, "swap": 64 << 20}, "cpu": {"shares": 512}}
    with runtime(box) as oci:
        unit = f"test-{oci.prefix}.scope"
        *arguments, container = oci.bundle(
            FOREVER, linux={"cgroupsPath": f":test:{oci.prefix}", "resources": resources})
        check_equal(oci.start("--systemd-cgroup", "run", "--detach", *arguments, container).popen.wait(), 0)
        # A change to any property has systemd write all of the scope's settings again.
        box.native("systemctl", "set-property", "--runtime", unit, "TasksMax=9999").expect("")
        weight = "system.slice/{}/cpu.weight" if unified else "cpu/system.slice/{}/cpu.shares"
        check_equal(Path("/sys/fs/cgroup", weight.format(unit)).read_text(), "59\n" if unified else "512\n")
        oci.call("exec", container, "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1").expect("", 137)
        check_equal(oci.state_of(str(container))["status"], "running")
        oci.call("delete", "--force", container).expect("")
        wait_until(lambda: not box.native("systemctl", "list-units", "--all", "--quiet", unit).stdout, "it is gone")
        check_equal(list(Path("/sys/fs/cgroup").glob(f"**/{unit}")), [])


def test_a_pod_shares_one_sentry(box: Box) -> None:
    with runtime(box) as oci:
        first, _ = oci.launch(FOREVER, "first", hostname="pod")
        pid = oci.state_of(first)["pid"]
        shared = {kind: f"/proc/{pid}/ns/{kind.replace('network', 'net')}" for kind in ("network", "ipc", "uts")}
        server, output = oci.launch("touch /dev/shm/mine; echo $$; exec nc -l -p 8000 -e echo hello", "server",
                                    linux=namespaces(**shared))
        check_equal(output.read_line(), "1\n")
        oci.run("until nc 127.0.0.1 8000 2>/dev/null; do sleep 0.05; done; hostname; ls /dev/shm; pidof sleep",
                linux=namespaces(**shared)).expect("hello\npod\n", 1)
        oci.wait_for(server, "stopped")
        oci.run("sleep 1000 & cat /proc/1/comm", linux=namespaces(**shared, pid=f"/proc/{pid}/ns/pid")
                ).expect("sleep\n")
        oci.run("true", process={"args": ["absent"]}, linux=namespaces(**shared)).complains(1, "not found")
        oci.call("delete", server).expect("")
        check_equal(os.listdir(oci.state / first / "shelf"), [first])


def test_a_pod_meets_in_a_shared_volume(box: Box) -> None:
    """Over a socket, a FIFO, and a semaphore in shared memory."""
    common = """
        import ctypes, os, socket
        libc = ctypes.CDLL(None)
        libc.sem_open.restype = ctypes.c_void_p
        semaphore = ctypes.c_void_p(libc.sem_open(b"/s", os.O_CREAT, 0o600, 0))
        s = socket.socket(socket.AF_UNIX)"""
    server = common + """
        os.mkfifo("/dev/shm/fifo")
        s.bind("/dev/shm/socket")
        s.listen()
        print(os.getpid())
        print(libc.sem_wait(semaphore), s.accept()[0].recv(10), open("/dev/shm/fifo").read())"""
    client = common + """
        s.connect("/m/socket")
        s.send(b"by socket")
        libc.sem_post(semaphore)
        open("/m/fifo", "w").write("by FIFO")"""
    volume = box.write("volume/kept").parent
    with runtime(box) as oci:
        first, output = oci.launch("", "first", **python(server, bind(volume, "/dev/shm")))
        check_equal(output.read_line(), "1\n")
        oci.launch("", linux=namespaces(network=f"/proc/{oci.state_of(first)['pid']}/ns/net"),
                   **python(client, bind(volume, "/dev/shm"), bind(volume, "/m", "ro")))
        output.finish().expect("0 b'by socket' by FIFO\n")


def test_the_link_monitor_follows_many_routes_and_outlives_a_passing_interface(box: Box) -> None:
    box.need("ip")
    with runtime(box) as oci:
        container, _ = oci.create(FOREVER)

        def change(*lines: str) -> Result:
            return box.native("nsenter", "--net", f"--target={oci.state_of(container)['pid']}", "ip", "-batch", "-",
                              text="".join(f"{line}\n" for line in lines))

        if change("tuntap add e0 mode tap", "addr add 192.0.2.2/24 dev e0", "link set e0 up").status:
            raise Skip("needs tap devices")
        oci.call("start", container).expect("")
        change(*["tuntap add x mode tap", "link set x up", "link del x"] * 20).expect()
        change(*(f"route add 10.0.{i}.0/24 via 192.0.2.1" for i in range(200))).expect()
        wait_until(lambda: "00C7000A" in oci.call("exec", container, "cat", "/proc/net/route").stdout,
                   "the guest has the last route")


def test_a_failed_exec_lets_go_of_its_streams(box: Box) -> None:
    process = box.write("process.json", json.dumps({
        "args": ["true"], "cwd": "/", "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 1, "hard": 1}]}))
    with runtime(box) as oci:
        container, _ = oci.launch(FOREVER)
        oci.call("exec", "--process", process, container).complains(255, "cannot exec")


def test_create_says_at_once_that_the_sentry_has_died(box: Box) -> None:
    with runtime(box) as oci:
        box.native(box.build / "tests/integration/without", "pivot_root", oci.program, "--root", oci.state, "create",
                   *oci.bundle("true")).complains(1, "the sentry died")


def test_a_pods_ports_are_mirrored_for_port_forward(box: Box) -> None:
    with runtime(box) as oci:
        container, _ = oci.create("exec nc -ll -p 8000 -e head -n1",
                                  annotations={"io.kubernetes.cri.container-type": "sandbox"})
        inside = ["nsenter", "--net", f"--target={oci.state_of(container)['pid']}", "busybox"]
        box.native(*inside, "ip", "link", "set", "lo", "up").expect()
        oci.call("start", container).expect("")
        wait_until(lambda: box.native(*inside, "nc", "127.0.0.1", "8000", text="hello\n").stdout == "hello\n",
                   "the port answers")


def test_a_pod_member_has_its_own_memory_limit(box: Box) -> None:
    with runtime(box) as oci:
        oci.need_controller("memory")
        first, _ = oci.launch(FOREVER, "first")
        linux = {**namespaces(network=f"/proc/{oci.state_of(first)['pid']}/ns/net"),
                 "resources": {"memory": {"limit": 32 << 20, "swap": 32 << 20}}}
        hog = "dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null"
        oci.run(f"{hog}; echo $?", linux=linux).expect("137\n", stderr=None)
        oci.call("exec", first, "sh", "-c", hog).expect("")


def test_the_state_is_true_whichever_process_is_killed(box: Box) -> None:
    with runtime(box) as oci:
        for victim in range(3):  # the proxy process, the launcher and the sentry
            container, process = oci.launch(FOREVER)
            proxy = oci.state_of(container)["pid"]
            family = [proxy, *descendants(proxy)]
            os.kill(family[victim], signal.SIGKILL)
            oci.wait_for(container, "stopped")
            oci.call("delete", container).expect("")
            check_equal([pid for pid in family if state_of(pid) not in "XZ"], [])
            process.finish().expect("")


def test_create_may_be_killed_at_any_moment(box: Box) -> None:
    with runtime(box) as oci:
        *arguments, container = oci.bundle(FOREVER)
        for delay_ms in range(0, 40, 2):
            process = oci.start("create", *arguments, container)
            time.sleep(delay_ms / 1000)
            process.popen.kill()
            process.popen.wait()
            state = oci.call("state", container)
            check(any(word in state.stdout + state.stderr for word in ("not exist", '"stopped"', ': "created"')), state)
            oci.call("delete", "--force", container).expect("")
            process.finish()  # nothing holds its streams
            check_equal(oci.leftovers(), [])


def test_the_other_commands_may_be_killed_at_any_moment(box: Box) -> None:
    with runtime(box) as oci:
        for (*command, outcomes), delay_ms in itertools.product(
                [("start", "created running"), ("exec", "running"), ("delete", "--force", "running stopped gone")],
                [0, 1, 2, 4, 8, 16]):
            container, first = (oci.create if "start" in command else oci.launch)("echo; " + FOREVER)
            process = oci.start(*command, container, *["sleep", "1000"] * ("exec" in command))
            time.sleep(delay_ms / 1000)
            process.popen.kill()
            process.popen.wait()
            state = oci.call("state", container)
            status = "gone" if "does not exist" in state.stderr else json.loads(state.expect().stdout)["status"]
            check(status in outcomes.split(), state)
            if "start" in command:
                oci.call("start", container)  # it may be running by now
                check_equal(first.read_line(), "\n")
            oci.call("delete", "--force", container).expect("")
            for holder in process, first:
                holder.finish()
            check_equal(oci.leftovers(), [])


def test_a_record_of_another_format_is_left_alone(box: Box) -> None:
    with runtime(box) as oci:
        record = box.write(oci.state / "later/sentry.json", '{"format": 2}')
        oci.call("delete", "--force", "later").complains(1, "format 2")
        record.unlink()


def run_many(oci: Runtime, rounds: int) -> None:
    def one_round(number: int) -> None:
        container, process = oci.launch(f"echo {number}; sleep 9 & sleep 9 &", f"c{number}")
        process.finish().expect(f"{number}\n")
        oci.wait_for(container, "stopped")
        oci.call("delete", container).expect("")

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(one_round, range(rounds)))
    check_equal(oci.leftovers(), [])
    check(oci.prefix not in Path("/proc/self/mountinfo").read_text(), "a mount is left")


def test_many_at_once_leave_nothing(box: Box) -> None:
    with runtime(box) as oci:
        run_many(oci, 200)


def test_the_host_surface_stays_small(box: Box) -> None:
    calls = box.native(need_runtime(box), "--list-host-syscalls").expect().stdout.split()
    check("fchownat" in calls and len(calls) <= 55, calls)


def test_install_adds_to_what_is_there(box: Box) -> None:
    with runtime(box) as oci:
        program = str(oci.program)
        daemon = box.write("daemon.json", '{"debug": true, "runtimes": {"other": {"path": "/o"}}}', 0o600)
        oci.call("install", "docker", daemon).expect()
        check_equal(json.loads(daemon.read_text()),
                    {"debug": True, "runtimes": {"other": {"path": "/o"}, "sentry": {"path": program}}})
        check_equal(stat.S_IMODE(daemon.stat().st_mode), 0o600)

        old = "version = 2 # kept\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]\n" \
              "SystemdCgroup = true\n"
        config = box.write("config.toml", old)
        for _ in range(2):
            oci.call("install", "containerd", config).expect()
        check(config.read_text().startswith(old), config.read_text())
        runtimes = tomllib.loads(config.read_text())["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]
        check_equal(runtimes["sentry"]["options"], {"BinaryName": program, "SystemdCgroup": True})
        oci.call("install", "docker", box.write("bad.json", "{")).complains(1, "not valid JSON")
        check("SCMP_ACT_ERRNO" in json.loads(oci.call("features").stdout)["linux"]["seccomp"]["actions"], "features")
