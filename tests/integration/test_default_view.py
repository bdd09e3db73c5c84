"""What the guest has without asking: the public part of the system, an /etc, a time zone, named descriptors."""
import os
import re
from pathlib import Path

from tests.box import Box, Result, Skip, Word, as_every_user, check, check_equal, in_both_tiers, in_every_jail

SOURCES = Path("/usr/local/src")


def with_bind(box: Box, source: Path, place: Word, cwd: Word, *arguments: Word) -> Result:
    """Runs sentry-run in a mount namespace of its own, in which `source` is at `place`."""
    if os.geteuid() or not Path(place).is_dir() or box.native("unshare", "-m", "true").status:
        raise Skip(f"needs root, a mount namespace and {place}")
    script = 'mount --bind "$0" "$1" && cd "$2" && shift 2 && exec "$@"'
    return box.native("unshare", "-m", "sh", "-c", script, source, place, cwd,
                      box.sentry_run, "-q", "--jail", box.setting.jail, *arguments)


@in_both_tiers
def test_the_system_shows_only_what_every_user_may_read(box: Box) -> None:
    for name, mode in [("public", 0o644), ("private", 0o600), ("group", 0o640), ("closed/file", 0o644),
                       ("unlisted/file", 0o644)]:
        box.write(name, f"{name}\n", mode)
    box.write("program", "#!/bin/sh\necho ran\n", 0o711)
    (box.work / "closed").chmod(0o750)
    (box.work / "unlisted").chmod(0o711)
    script = f"cd {SOURCES}; exec 2>/dev/null; cat public private group closed/file unlisted/file; ./program; "
    script += "ls closed/ unlisted/; test -r private || echo refused"
    for user in "0", "1000":
        with_bind(box, box.work, SOURCES, "/", "-u", user, "sh", "-c", script).expect(
            "public\nunlisted/file\nrefused\n")
    script = "exec 2>/dev/null; chmod 777 src/*; cat src/public src/private src/closed/file; echo >new && echo written"
    with_bind(box, box.work, SOURCES, SOURCES.parent, "sh", "-c", script).expect("public\nwritten\n")
    program = SOURCES / "program"
    with_bind(box, box.work, SOURCES, "/", program).complains(126, f"add --ro {program}")
    with_bind(box, box.work, SOURCES, "/", "--ro", program, program).expect("ran\n")


def test_a_project_under_usr_is_no_part_of_the_system(box: Box) -> None:
    for name in "other", "plain/file", "app/.git/HEAD", "app/file", "app/sub/file":
        box.write(name)
    find = ["find", str(SOURCES), "-type", "f", "-printf", "%P\\n"]
    cases: list[tuple[str, list[Word], str]] = [
        ("plain", ["--no-cwd"], "app/.git/HEAD app/file app/sub/file other"),
        ("app/sub", ["--no-cwd"], "other plain/file"),
        ("app/sub", [], "app/sub/file other plain/file"),
        ("app", ["--no-cwd", "--ro", "sub"], "app/sub/file other plain/file")]
    for cwd, options, shown in cases:
        result = with_bind(box, box.work, SOURCES, SOURCES / cwd, *options, *find).expect()
        check_equal(sorted(result.stdout.split()), shown.split())
    uncover = f"umount -l {SOURCES}/app; mkdir /tmp/usr; mount --bind /usr /tmp/usr; "
    uncover += f"find /tmp/usr/local/src {SOURCES} -name HEAD; true"
    with_bind(box, box.work, SOURCES, SOURCES / "app", "--no-cwd", "sh", "-c", uncover).expect("", stderr=None)


def test_a_project_in_a_closed_system_directory_can_be_worked_in(box: Box) -> None:
    box.write("closed/app/key", "mine\n", 0o600)
    box.write("closed/other")
    (box.work / "closed").chmod(0o700)
    with_bind(box, box.work, SOURCES, SOURCES / "closed/app", "sh", "-c", "cat $PWD/key; touch new; ls ..").expect(
        "mine\napp\n")


def test_starting_in_a_system_directory_leaves_the_system_whole(box: Box) -> None:
    libraries = os.path.dirname(os.path.realpath("/lib64/ld-linux-x86-64.so.2"))
    for cwd in "/usr", "/usr/bin", "/usr/lib", "/usr/share", libraries:
        listing = box.native("ls", cwd).stdout
        box.run("--no-cwd", "ls", cwd, cwd=cwd).expect(listing)
        box.run("ls", cwd=cwd).expect(listing)


def test_the_time_zone_is_the_callers(box: Box) -> None:
    box.run("date", "+%z", env={"TZ": "JST-9"}).expect("+0900\n")
    box.run("-e", "TZ=UTC0", "date", "+%z", env={"TZ": "JST-9"}).expect("+0000\n")
    rules = Path("/usr/share/zoneinfo/Asia/Tokyo")
    if not rules.exists():
        raise Skip("needs tzdata")
    (box.home / "zone").write_bytes(rules.read_bytes())
    box.run("date", "+%z", env={"TZ": f":{box.home}/zone"}).expect("+0900\n")
    box.run("ls", "-A", box.home, env={"TZ": str(box.write(box.home / "secret", "text"))}).expect("")


def test_each_run_has_a_machine_id_of_its_own(box: Box) -> None:
    first, second = (box.run("cat", "/etc/machine-id").expect().stdout for _ in range(2))
    check(re.fullmatch(r"[0-9a-f]{32}\n", first) and first != second, (first, second))


def test_etc_has_the_files_of_matplotlib_and_chromium(box: Box) -> None:
    shown = ["matplotlibrc", "chromium.d/default-flags", "chromium/master_preferences"]
    for name in *shown, "chromium/policies/enrollment/token", "ssl/openssl.cnf":
        box.write(name, f"{name}\n")
    (box.work / "ssl").chmod(0o700)
    script = f"cd /etc; cat {' '.join(shown)}; ls chromium; ! test -e ssl"
    with_bind(box, box.work, "/etc", "/", "sh", "-c", script).expect("\n".join([*shown, "master_preferences\n"]))


def in_bash(box: Box, script: str) -> Result:
    return box.native("bash", "-c", f'run() {{ "$0" --jail {box.setting.jail} -q "$@"; }}; {script}', box.sentry_run)


@in_every_jail
def test_a_descriptor_that_an_argument_names_is_passed_in(box: Box) -> None:
    in_bash(box, "run paste <(echo a) <(echo b)").expect("a\tb\n")
    in_bash(box, "echo b | run --trace=/dev/null grep --file=<(echo b)").expect("b\n")
    in_bash(box, "echo c >in; run dd status=none if=/proc/self/fd/3 of=/dev/fd/4 3<in 4>out; cat out").expect("c\n")


def test_the_reader_of_a_passed_pipe_sees_the_guest_close_it(box: Box) -> None:
    guest = """bash -c 'echo sent >$0; eval "exec ${0##*/}>&-"; cat $1' /dev/fd/5 /dev/fd/6"""
    os.mkfifo(box.work / "there")
    os.mkfifo(box.work / "back")
    in_bash(box, f"tac <there >back & exec $0 {guest} 5>there 6<back").expect("sent\n")


@as_every_user
def test_a_passed_descriptor_gives_no_more_than_the_caller_has(box: Box) -> None:
    file = box.write("../outside/file", "text\n")
    for script in ("run sh -c 'echo >$0' /dev/fd/3 3<../outside/file", "run cat /dev/fd/3 3>>../outside/file",
                   "run sh -c 'cat $0/file' /dev/fd/3 3<../outside", "run sh -c 'cat /dev/fd/3' 3<../outside/file",
                   "run --trace=../trace cat /dev/fd/3"):
        result = in_bash(box, script)
        check(result.status in (1, 2) and not result.stdout, result)
    check_equal(file.read_text(), "text\n")


def test_thousands_of_grants_hidden_files_and_variables_all_hold(box: Box) -> None:
    names = [f"{number * 7919 % 1000}" for number in range(1000)]
    options: list[Word] = []
    for name in names:
        box.write(f"all/{name}/shown")
        box.write(f"all/{name}-x")
        options += ["--hide", f"all/{name}-x", "-e", f"V{name}=early", "-e", f"V{name}=late"]
        options += ["--ro", f"all/{name}:/grants/{name}"] if int(name) < 500 else []
    script = "ls all | wc -l; ls /grants/*/shown | wc -l; env | grep -c ^V.*=late; ! env | grep =early"
    box.run(*options, "sh", "-c", script).expect("1000\n500\n1000\n")
