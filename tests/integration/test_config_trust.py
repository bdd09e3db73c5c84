"""A --config file that came with the code has less say than the command line."""
import os

from tests.box import Box, Word, check, check_equal

OUTPUTS = ("trace", "report", "record-seccomp", "changes", "rw")


def refused(box: Box, line: str, *options: Word) -> None:
    box.write("conf", f"quiet\n{line}\n")
    box.run("--config", "conf", *options, "true").complains(125, "conf:2:", "came with the code")


def test_it_writes_nothing_outside_its_directory(box: Box) -> None:
    mine = box.write("../outside/mine", "precious")
    (box.work / "out").symlink_to(mine.parent)
    (box.work / "dangling").symlink_to(mine.with_name("new"))
    for option in OUTPUTS:
        for path in mine, "../outside/mine", "out/mine", "out/../outside/mine", "dangling", "/dev/fd/9":
            refused(box, f"{option} = {path}")
    box.run("--config", box.write("conf", f"report = {mine}\nmistake\n"), "true").complains(125, "mistake")
    check_equal((os.listdir(mine.parent), mine.read_text()), (["mine"], "precious"))


def test_it_weakens_neither_the_jail_nor_the_protection(box: Box) -> None:
    for name in ".git/HEAD", ".git/objects/x", ".git/refs/x", ".git/config", ".git/hooks/pre-commit", ".envrc", ".env":
        box.write(name)
    (box.work / "innocent").symlink_to(".env")
    for line in ("jail = none", "jail = landlock", "unprotected", "netns = /proc/1/ns/net", "rw = .:/",
                 "rw = .git/hooks", "rw = .git/config", "rw = .envrc", "trace = .envrc", "report = .git/HEAD",
                 "ro = .env", "cow = innocent:/data", "env-file = .env", f"ro = {box.home}", "ro = /:/host",
                 "ro = .git/config:/settings"):
        refused(box, line)


def test_no_route_to_it_makes_it_trusted(box: Box) -> None:
    inside = box.write("sub/conf", "no-cwd\nunprotected\n")
    outside = box.write("../outside/conf", "\nunprotected\n")
    (box.top / "link").symlink_to(inside)
    (box.work / "link").symlink_to(outside)
    routes: list[list[Word]] = [[inside], [box.top / "link"], ["link"], [outside, "--ro", f"{outside.parent}:/data"],
                                [inside, "--no-cwd", "--cow", "sub"]]
    for route in routes:
        box.run("--config", *route, "true").complains(125, ":2:", "--unprotected")


def test_repo_does_not_widen_its_writes(box: Box) -> None:
    box.need("git")
    box.native("git", "init", "-q").expect()
    conf = box.write("sub/conf", "rw = .\nrepo\n")
    box.run("--config", "conf", "true", cwd=conf.parent).complains(125, "conf:2:", "outside")
    box.run("--config", box.write("conf", "rw = .\nrepo\n"), "touch", "../made", cwd=conf.parent).expect()
    check((box.work / "made").exists(), "the write was lost")


def test_harmless_settings_work(box: Box) -> None:
    data = box.write("../data/file", "text\n").parent
    box.write("out/old")
    box.write("conf", f"rw = out\nro = {data}:/data\njail = auto\nreport = out/report\ntrace = /dev/null\nenv = A=1\n")
    box.run("--config", "conf", "cp", "/data/file", "out").expect()
    check_equal(sorted(os.listdir(box.work / "out")), ["file", "old", "report"])


def test_the_users_own_file_may_do_anything(box: Box) -> None:
    box.write(".bashrc")
    conf = box.write(box.home / "conf", f"rw = .\nunprotected\ntrace = {box.top}/trace\n")
    box.run("--config", conf, "sh", "-c", "echo changed >.bashrc").expect()
    check_equal((box.work / ".bashrc").read_text(), "changed\n")
    check((box.top / "trace").read_text(), "no trace")
