"""--report and --summary say what happened, and seccomp profiles are recorded and checked."""
import json
import os
import re
import signal
import socket
from pathlib import Path
from typing import Any

from tests.box import ROOT, Box, Skip, Word, check, check_equal, descendants, heavy, in_every_jail
from tests.bundle import runtime

SYSCALL = "import ctypes; call = ctypes.CDLL(None).syscall\n"
PYTHON = ["python3", "-c", "import json, sqlite3, subprocess, threading\nthreading.Thread(target=print).start()\n"
          "subprocess.run(['true'])"]
BUILD = ["sh", "-c", "cd /tmp && echo 'int main(void) { return 0; }' >$$.c && cc $$.c -o $$ && ./$$ && rm $$ $$.c"]
NGINX = ["sh", "-c", """mkdir /tmp/$$ && cd /tmp/$$ && echo "daemon off; pid pid; error_log log; events {}
http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
scgi_temp_path t; server { listen unix:$PWD/socket; root .; } }" >conf && { nginx -e log -p . -c conf & }
for try in $(seq 200); do sleep 0.05; [ -s pid ] && break; done
python3 -Sc 'import socket; s = socket.socket(1); s.connect("socket"); s.send(b"GET /conf\\n"); print(s.recv(6))'
kill $! && wait && rm -r /tmp/$$"""]
# What docs/reports.md says may differ.
VARYING = {"futex", "restart_syscall", "rt_sigreturn", "rseq"}
LOOKUPS = {"socket", "connect"}


def report_of(box: Box, *arguments: Word, status: int = 0) -> Any:
    path = box.top / "report.json"
    box.run("--report", path, *arguments).expect(status=status, stderr=None)
    return json.loads(path.read_text(encoding="ascii"))


def allowed_by(profile: Path) -> set[str]:
    rules = json.loads(profile.read_text())["syscalls"]
    return {name for rule in rules if rule["action"] == "SCMP_ACT_ALLOW" for name in rule["names"]}


@in_every_jail
def test_the_report_lists_what_happened(box: Box) -> None:
    for name in ("kept", "old", "gone", ".env", "../secret"):
        box.write(name, "text")
    script = "cat kept; echo >new; mv old moved; rm gone; cat .env ../secret absent; echo >/usr/file; exit 3"
    report = report_of(box, "sh", "-c", script, status=3)
    check_equal(list(report), "version exit usage syscalls unsupported processes files network sandbox".split())
    check_equal(report["exit"], {"code": 3, "signal": None, "reason": "exited", "limits_hit": []})
    files = {kind: [os.path.relpath(path, box.work) for path in paths if path.startswith(str(box.top))]
             for kind, paths in report["files"].items()}
    check_equal(files, {"read": ["kept"], "written": ["new", "moved"], "deleted": ["old", "gone"],
                        "denied": [".env", "../secret"]})
    check("/usr/file" in report["files"]["denied"], report["files"])
    check_equal([(process["argv"][0], process["parent"], process["code"]) for process in report["processes"]],
                [("sh", 1, 3), *((name, report["processes"][0]["pid"], code)
                                 for name, code in (("cat", 0), ("mv", 0), ("rm", 0), ("cat", 1)))])
    check_equal(report["syscalls"]["execve"], {"calls": 5, "errors": 0, "support": "full"})
    check({"kind": "cow", "path": str(box.work), "source": str(box.work)} in report["sandbox"]["grants"], report)
    check_equal(report["sandbox"]["jail"], box.setting.jail)
    check_equal(report["sandbox"]["host_syscalls"], box.run("--list-host-syscalls").stdout.split())


def test_denied_has_what_the_host_withheld_and_nothing_else(box: Box) -> None:
    for name in ("../data/hidden", "../looked", "../program", "../other/file", "../target", ".env.example", "plain"):
        box.write(name, mode=0o755)
    (box.work / "link").symlink_to("../target")
    script = f"""for i in $(seq 5000); do test -e /usr/$i; done; rm .env.example plain
        cat /data/hidden link .env.example plain ../absent {box.top}/other/file; test -e ../looked; ../program; true"""
    report = report_of(box, "--ro", "../data:/data", "--hide", "../data/hidden", "--ro", f"{box.home}:{box.top}/other",
                       "sh", "-c", script)
    denied = [os.path.relpath(path, box.top) for path in report["files"]["denied"] if path.startswith(str(box.top))]
    check_equal((denied, report.get("truncated")), (["work/link", "looked", "program"], None))
    check("/data/hidden" in report["files"]["denied"], report["files"])


def test_every_kind_of_exit_is_reported_within_the_schema(box: Box) -> None:
    reports = []
    for arguments, reason, status, signo in [
        (["true"], "exited", 0, None), (["sh", "-c", "kill $$"], "signaled", 143, 15),
        (["--timeout", "50ms", "sleep", "9"], "timeout", 124, 9), (["--max-output", "9", "yes"], "output", 137, 9),
        (["--cpu-time", "50ms", "timeout", "20", "sha1sum", "/dev/zero"], "cpu-time", 137, 9),
        (["--memory", "32M", "python3", "-c", "import time; a = b'x' * 99999999; time.sleep(9)"], "memory", 137, 9),
        (["absent"], "error", 127, None), (["--ro", "absent", "true"], "error", 125, None),
        (["--absent"], "error", 125, None), (["--check-seccomp", "absent", "true"], "error", 125, None),
    ]:
        reports.append(report_of(box, *arguments, status=status))
        ending = reports[-1]["exit"]
        check_equal((ending["reason"], ending["code"], ending["signal"]), (reason, status, signo))
        check(reason != "error" or "absent" in ending["message"], ending)
    box.run("--memory", "lots", "--report", "early", "true").complains(125, "lots")
    check("lots" in json.loads((box.work / "early").read_text())["exit"]["message"], "the mistake is not reported")
    if box.native("python3", "-c", "import jsonschema").status:
        raise Skip("needs python3-jsonschema")
    validate = ("import json, jsonschema, sys\n"
                "for report in json.load(sys.stdin): jsonschema.validate(report, json.load(open(sys.argv[1])))")
    box.native("python3", "-c", validate, ROOT / "docs/report.schema.json", text=json.dumps(reports)).expect()


def test_the_record_outlives_the_sentry(box: Box) -> None:
    process = box.start("--report", "report", "sh", "-c", "echo; read line")
    process.read_line()
    os.kill(next(descendants(process.pid)), signal.SIGKILL)
    process.finish().complains(125, "killed")
    report = json.loads((box.work / "report").read_text())
    check(report["exit"]["reason"] == "error" and "write" in report["syscalls"], report)


def test_usage_adds_up_the_processes(box: Box) -> None:
    script = "import os, time\nos.fork(); held = b'x' * (50 << 20)\n"
    script += "while time.process_time() < 0.3: pass\ntime.sleep(1)"
    usage = report_of(box, "python3", "-c", script)["usage"]
    check(100 << 20 < usage["peak_memory_bytes"] < 150 << 20 and 0.5 < usage["cpu_seconds"], usage)


def test_a_report_goes_to_a_descriptor(box: Box) -> None:
    with open(box.work / "log", "w") as log:
        print("before", file=log, flush=True)
        box.run("--report", f"/dev/fd/{log.fileno()}", "true", pass_fds=[log.fileno()]).expect("")
    check_equal(json.loads((box.work / "log").read_text().removeprefix("before\n"))["version"], 1)
    check_equal(json.loads(box.run("--report", "/dev/stdout", "true").stdout)["version"], 1)
    box.run("--report", "/dev/fd/77", "true").complains(125, "77")


@in_every_jail
def test_the_guest_cannot_alter_the_report(box: Box) -> None:
    box.write("real/other")
    (box.work / "out").symlink_to("real")
    attempts = ["echo >out/report", "rm out/report", "mv out/other out/report", "mv real x", "rm out",
                "ln out/report y"]
    script = "".join(f"({attempt}) 2>/dev/null && echo '{attempt}'\n" for attempt in attempts) + "touch out/new"
    box.run("--rw", ".", "--report", "out/report", "sh", "-c", script).expect("")
    check_equal(json.loads((box.work / "out/report").read_text())["exit"]["code"], 0)
    box.run("--report", "out", "true").complains(125, "symlink")


def test_what_is_unsupported_names_its_program(box: Box) -> None:
    command = ["python3", "-c", SYSCALL + "call(999); call(999); call(16, 1, 0x12345678, 0)\n"
               "call(293, 0, 1 << 30); call(54, call(41, 2, 1, 0), 6, 999, b'1234', 4)"]
    requests = {(item["kind"], item["value"]): item for item in report_of(box, *command)["unsupported"]}
    check_equal(requests["syscall", hex(999)]["count"], 2)
    check("python3" in requests["ioctl", "0x12345678"]["program"], requests)
    check({("flags", "0x40000000"), ("socket option", "0x6000003e7")} <= set(requests), requests)
    check("4 of its requests are not supported" in box.run("--summary", *command).stderr, "no verdict")
    check(re.search(r"needs \d+ syscalls, all supported", box.run("--summary", "true").stderr), "no verdict")


def test_guest_text_stays_text(box: Box) -> None:
    command = ["python3", "-c", r"open(b'/tmp/\x1b[2J\xff\xc2\x9b\xed\xa0\x80\"\n\xc3\xa9', 'w')"]
    check('/tmp/\x1b[2J\\xff\x9b\\xed\\xa0\\x80"\né' in report_of(box, *command)["files"]["written"], "not listed")
    check(r'/tmp/\x1b[2J\xff\xc2\x9b\xed\xa0\x80"\x0aé' in box.run("--summary", *command).stderr, "not escaped")


def test_long_lists_are_cut_and_say_so(box: Box) -> None:
    report = report_of(box, "python3", "-c", "for i in range(4200): open(f'/tmp/{i}', 'w')")
    check_equal((len(report["files"]["written"]), report["truncated"]), (4096, ["files.written"]))


def test_network_destinations_are_listed(box: Box) -> None:
    with socket.create_server(("127.0.0.1", 0)) as open_to_it, socket.create_server(("127.0.0.1", 0)) as closed_to_it:
        allowed, denied = (f"host.sentry.internal:{server.getsockname()[1]}" for server in (open_to_it, closed_to_it))
        script = "; ".join(f"(echo >/dev/tcp/{place.replace(':', '/')})" for place in (denied, allowed))
        report = report_of(box, "--allow-net", allowed, "bash", "-c", script)
    check_equal(report["network"], {"allowed": [allowed], "denied": [denied]})
    check({"kind": "allow-net", "rule": allowed} in report["sandbox"]["grants"], report["sandbox"])


def compare_with_strace(box: Box, command: list[str]) -> None:
    box.need("strace")
    ours = set(report_of(box, *command)["syscalls"])
    with open(os.devnull) as nothing:
        box.native("strace", "-fo", box.top / "trace", *command, stdin=nothing).expect(stderr=None)
    theirs = set(re.findall(r"^\d+ +(\w+)\(", (box.top / "trace").read_text(), re.MULTILINE))
    check_equal((ours ^ theirs) - VARYING - LOOKUPS, set())


def run_under_runc(box: Box, command: list[str]) -> None:
    box.need("runc")
    if os.geteuid():
        raise Skip("needs root")
    wanted = box.run("--record-seccomp", "profile", *command).expect().stdout
    bundle = box.top / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    box.native("runc", "spec", cwd=bundle).expect()
    config = json.loads((bundle / "config.json").read_text())
    config["mounts"] += [{"destination": path, "source": path, "type": "bind", "options": ["rbind", "ro"]}
                         for path in ("/usr", "/bin", "/lib", "/lib64", "/etc")]
    (bundle / "rootfs/tmp").mkdir()
    (bundle / "rootfs/tmp").chmod(0o1777)
    config["root"]["readonly"] = False
    config["process"].update(terminal=False, args=command, user={"uid": 1000, "gid": 1000})

    def run() -> Any:
        (bundle / "config.json").write_text(json.dumps(config))
        return box.native("runc", "--root", box.top / "state", "run", box.top.name, cwd=bundle)

    if run().status:
        raise Skip("runc does not work here")
    config["linux"]["seccomp"] = json.loads((box.work / "profile").read_text())
    for config["process"]["noNewPrivileges"] in (True, False):
        run().expect(wanted)


def test_python_needs_what_strace_says_and_runs_under_its_profile(box: Box) -> None:
    compare_with_strace(box, PYTHON)
    run_under_runc(box, PYTHON)


def test_a_build_needs_what_strace_says_and_runs_under_its_profile(box: Box) -> None:
    compare_with_strace(box, BUILD)
    run_under_runc(box, BUILD)


@heavy
def test_nginx_needs_what_strace_says_and_runs_under_its_profile(box: Box) -> None:
    box.need("nginx")
    compare_with_strace(box, NGINX)
    run_under_runc(box, NGINX)


def test_runs_add_up_in_a_profile(box: Box) -> None:
    profile = box.work / "profile"
    for process in [box.start("--record-seccomp", profile, *command) for command in (["mkdir", "/tmp/a"], ["uname"])]:
        process.finish().expect()
    check({"mkdir", "uname", "rseq", "clock_gettime"} <= allowed_by(profile), profile.read_text())
    check(not {"socket", "kill", "clone"} & allowed_by(profile), profile.read_text())
    before = profile.read_text()
    box.run("--record-seccomp", profile, "--check-seccomp", profile, "uname").expect()
    check_equal(profile.read_text(), before)
    box.run("--check-seccomp", profile, "sync").complains(1, "would block: sync")
    box.run("--record-seccomp", box.write("notes", "{\n oops"), "true").complains(125, "notes", "line 2")
    check_equal((box.work / "notes").read_text(), "{\n oops")


def test_a_profile_keeps_to_dockers_default(box: Box) -> None:
    script = SYSCALL + "import threading; threading.Thread().start()\n"
    script += "call(41, 2, 1, 0); call(41, 38, 5, 0); call(272, 0); call(135, 0x40000)"
    box.run("--record-seccomp", "profile", "python3", "-c", script).complains(
        0, "Docker's default", "unshare", "personality (argument 0 is 0x40000)", "socket (argument 0 is 0x26)")
    rules = {rule["names"][0]: rule for rule in json.loads((box.work / "profile").read_text())["syscalls"]}
    check(not {"unshare", "personality", "clone3"} & allowed_by(box.work / "profile"), rules)
    check_equal(rules["socket"]["args"], [{"index": 0, "value": socket.AF_ALG, "op": "SCMP_CMP_LT"}])
    check_equal((rules["clone3"]["errnoRet"], rules["clone"]["args"][0]["value"]), (38, 0x7E020000))
    box.run("--check-seccomp", "profile", "python3", "-c", script).complains(1, "unshare", "personality")


def test_a_check_heeds_arguments_and_capabilities(box: Box) -> None:
    def forbid(name: str, **conditions: Any) -> Any:
        return {"names": [name], "action": "SCMP_ACT_KILL", **conditions}

    rules = [forbid("umask", args=[{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0o70, "valueTwo": 0o70}]),
             forbid("getpid", includes={"caps": ["CAP_SYS_ADMIN"]}), forbid("getppid", excludes={"arches": ["amd64"]}),
             forbid("sync", includes={"caps": ["CAP_CHOWN"], "minKernel": "4.8"})]
    profile = box.write("profile", "\ufeff" + json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}))
    box.run("--check-seccomp", profile, "sh", "-c", "umask 022").expect()
    box.run("--check-seccomp", profile, "sh", "-c", "umask 077; sync").complains(
        1, "umask (argument 0 is 0x3f)", "sync")
    quoted = box.write("quoted", profile.read_text().replace('"value": 56', '"value": "56"'))
    box.run("--check-seccomp", quoted, "true").complains(125, "rule 1", "whole number")
    box.run("--check-seccomp", box.write("empty", "{}"), "true").complains(125, "defaultAction")


def test_each_container_of_a_pod_has_its_own_report_and_profile(box: Box) -> None:
    reports = box.top / "reports"
    reports.mkdir()
    with runtime(box) as oci:
        first = oci.start("--report-dir", reports, "run", *oci.bundle("mkdir /made; echo; read line; exit 3", "first"))
        check_equal(first.read_line(), "\n")
        network = {"type": "network", "path": f"/proc/{oci.state_of(f'{oci.prefix}-first')['pid']}/ns/net"}
        namespaces = [network, *({"type": kind} for kind in ("pid", "ipc", "uts"))]
        second = oci.bundle("rmdir /made", "second", linux={"namespaces": namespaces})
        oci.call("--report-dir", reports, "run", *second).expect()
        first.finish("\n").expect(status=3)
        oci.call("--report-dir", "relative", "run", *oci.bundle("true")).complains(1, "absolute")
    for name, code, files, own, others in [("first", 3, "written", "mkdir", "rmdir"),
                                           ("second", 0, "deleted", "rmdir", "mkdir")]:
        report = json.loads((reports / f"{oci.prefix}-{name}.report.json").read_text())
        check_equal((report["exit"]["code"], report["files"][files]), (code, ["/made"]))
        check({"kind": "rw", "path": "/", "source": str(oci.root)} in report["sandbox"]["grants"], report["sandbox"])
        check(report["usage"]["cpu_seconds"] and report["usage"]["peak_memory_bytes"], report["usage"])
        check_equal(allowed_by(reports / f"{oci.prefix}-{name}.seccomp.json") & {own, others}, {own})


def test_the_report_has_the_port_that_the_host_chose(box: Box) -> None:
    result = box.run("-p", "0:8000", "--report", "/dev/stdout", "true").complains(0, "is published on")
    check(f'"{result.stderr.split()[-1]}:8000"' in result.stdout and ":0:" not in result.stdout, result)
