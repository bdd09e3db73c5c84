"""Every error names its cause and its cure, and the listings are as documented."""
import os
import re
import shlex
import shutil
import socket

from tests.box import PLAIN_PATH, ROOT, Box, Result, as_every_user, check, check_equal

TOOL = "#!/bin/sh\necho the tool\n"


def cure(result: Result) -> list[str]:
    """The options that a message says to add."""
    return shlex.split(result.stderr.rpartition(" add ")[2])


def test_bad_options(box: Box) -> None:
    os.mkfifo(box.work / "fifo")
    box.write("file")
    for arguments, *words in [
        ("", "no command"), ("--nope true", "--nope", "--help"), ("--ro", "--ro", "SRC"),
        ("--ro -- true", "--ro", "SRC"), ("--ro '' true", "SRC"), ("--bare=1 true", "no value"),
        ("--ro missing true", '"missing"', "create it"), ("--rw .:relative true", '"relative"', "absolute"),
        ("--ro .:/data:ro true", "--ro .:/data"), ("--ro fifo true", '"fifo"', "standard input"),
        ("--tmpfs relative true", "absolute"), ("--rootfs file true", '"file"', "not a directory"),
        ("--ro file:/usr/bin true", "/usr/bin", "directory"), ("--hide missing true", '"missing"'),
        ("-e =1 true", "NAME=VALUE"), ("--env-file missing true", '"missing"'), ("-w /nowhere true", "/nowhere", "-w"),
        ("-u -1 true", "UID"), ("-u 1: true", "UID"), ("-u 4294967295 true", "UID"), ("--timeout soon true", "10s"),
        ("--timeout 0 true", "above zero"), ("--trace=/missing/trace true", "/missing/trace"),
        ("--platform kvm true", "seccomp"), ("--jail chroot true", "landlock"),
    ]:
        box.run(*shlex.split(arguments)).complains(125, *words)


def test_a_limit_that_is_too_low_is_named(box: Box) -> None:
    for limit in ("-n 12", "-f 100", "-v 30000"):
        box.native("sh", "-c", f"ulimit {limit}; exec {box.sentry_run} true").complains(125, f"ulimit {limit[:2]}")


def test_a_mistake_in_an_env_file_is_named_by_line(box: Box) -> None:
    for text, *words in [("A=1\r\nB 2\r\n", ":2:", "expected ="), ("A='1\n2'\n\nB=\"x\n", ":4:", "never closed"),
                         ("=1", ":1:", "NAME"), ("A='1' 2", ":1:", "closing quote"), ("A\0=\0001\0", "UTF-8")]:
        box.run("--env-file", box.write("settings", text), "true").complains(125, "settings", *words)


def test_text_in_a_message_cannot_steer_the_terminal(box: Box) -> None:
    box.run("é\x1b[2J\x9b\n").complains(127, r"é\x1b[2J\xc2\x9b\x0a")


def test_commands_that_cannot_run(box: Box) -> None:
    box.run("no-such-command").complains(127, "no-such-command", "not found")
    box.run("./missing").complains(127, "./missing", "does not exist")
    box.run("").complains(127, "not found")
    box.run(box.write("plain", TOOL)).complains(126, "chmod +x")
    box.run("/usr").complains(126, "directory")
    box.run(box.write("garbage", "\x7fELF", 0o755)).complains(126, "Exec format error")
    box.run(box.write("headless", "exit 3\n", 0o755)).expect(status=3)
    box.run(box.write("windows", TOOL.replace("\n", "\r\n"), 0o755)).complains(127, "line endings")
    box.run(box.write("orphan", "#!/no/such/shell\n", 0o755)).complains(127, "/no/such/shell")
    box.run("--hide", "/usr/bin/env", "/usr/bin/env").complains(127, "--hide")


def test_a_host_command_gets_the_grant_that_would_run_it(box: Box) -> None:
    tool = box.write("../tools/tool", TOOL, 0o755)
    shell = shutil.copy("/bin/dash", box.write("../shells/shell", mode=0o755))
    script = box.write("../scripts/script", TOOL.replace("/bin/sh", str(shell)), 0o755)
    (box.work / "link").symlink_to(tool)
    (box.work / "chain").symlink_to(script)
    box.write("uses-env", "#!/usr/bin/env tool\n", 0o755)
    path = {"PATH": f"{tool.parent}:{PLAIN_PATH}"}
    for command in (str(tool), "../tools/tool", "tool", "./link", "./chain"):
        result = box.run(command, env=path).complains(127, f"--ro {box.top}/")
        box.run(*cure(result), command, env=path).expect("the tool\n")
    result = box.run("./uses-env", env=path).expect(status=127, stderr=None)
    box.run(*cure(result), "./uses-env").expect("the tool\n")


@as_every_user
def test_the_options_offered_for_cargo_bring_its_toolchain(box: Box) -> None:
    rustup = box.write(box.home / ".cargo/bin/rustup", "#!/bin/sh\ntouch ~/.cargo/lock && cat ~/.rustup/name\n", 0o755)
    rustup.with_name("cargo").symlink_to("rustup")
    box.write(box.home / ".rustup/name", "stable\n")
    path = {"PATH": f"{rustup.parent}:{PLAIN_PATH}"}
    for command in ("cargo", str(rustup.with_name("cargo"))):
        result = box.run("-e", "PATH=/nowhere", command, env=path).complains(127, "--tool")
        box.run(*cure(result), command, env=path).expect("stable\n")


def test_the_options_offered_for_the_hosts_loopback_reach_it(box: Box) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        connect = ["bash", "-c", 'exec 2>/dev/null 3<>"/dev/tcp/$0/$1"']
        result = box.run(*connect, "localhost", str(port)).complains(1, f"connect to host.sentry.internal:{port}")
        box.run(*cure(result), *connect, "host.sentry.internal", str(port)).expect()
        box.run(*connect, "localhost", str(idle.getsockname()[1])).expect(status=1)


def test_the_grant_offered_is_an_installation_but_never_the_home(box: Box) -> None:
    box.write("../venv/lib/module")
    check_equal(cure(box.run(box.write("../venv/bin/tool", TOOL, 0o755))), ["--ro", f"{box.top}/venv"])
    check_equal(cure(box.run(box.write("../home/tool", TOOL, 0o755))), ["--ro", f"{box.home}/tool"])


def test_a_dynamic_program_under_bare_is_told_of_its_loader(box: Box) -> None:
    box.run("--bare", "--ro", "/usr/bin/env", "/usr/bin/env").complains(127, "ld-linux", "--ro")


def test_a_name_that_means_another_program_gets_a_note(box: Box) -> None:
    shadow = box.write("../tools/echo", TOOL, 0o755)
    path = {"PATH": f"{shadow.parent}:{PLAIN_PATH}"}
    result = box.run("echo", "system", env=path).complains(0, "note", shadow).expect("system\n", stderr=None)
    box.run(*cure(result), "echo", env=path).expect("the tool\n")
    box.run("-q", "echo", env=path).expect("\n")


def test_help_and_the_manual_name_every_option(box: Box) -> None:
    options = set(re.findall(r"--[a-z-]+", box.run("--help").expect().stdout))
    manual = (ROOT / "docs/usage.md").read_text()
    check({"--ro", "--timeout", "--list-syscalls"} <= options, options)
    check_equal([option for option in options if f"`{option}" not in manual and f" {option}" not in manual], [])
    check(re.fullmatch(r"sentry-run \d+\.\d+\.\d+\n", box.run("--version").expect().stdout), "no version")


def test_list_syscalls(box: Box) -> None:
    rows = [line.split("\t") for line in box.run("--list-syscalls").expect().stdout.splitlines()]
    check_equal(rows[0][:2], ["0", "read"])
    for number, name, support, note in rows:
        check(number.isdigit() and support in ("full", "partial", "none"), name)
        check(note or support != "partial", f"{name} does not say what is missing")


def test_the_host_allowlist_is_small_and_shrinks(box: Box) -> None:
    least = set(box.run("--list-host-syscalls").expect().stdout.split())
    most = set(box.run("--rw", ".", "--platform", "ptrace", "--list-host-syscalls").expect().stdout.split())
    check(least < most and len(most) <= 55, f"{len(least)} and {len(most)} calls")
    check_equal(least & {"unlinkat", "mkdirat", "renameat2", "ptrace"}, set())
    check_equal(most & {"execve", "execveat", "socket", "connect", "mount", "unshare", "fork", "prctl"}, set())
