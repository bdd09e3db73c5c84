"""What the host does to system files and to a writable grant during a run."""
import os
import shutil
from pathlib import Path

from tests.box import Box, Skip, check, check_equal, in_both_tiers
from tests.integration.test_single_files import SHELL, Shell

SYSTEM = Path("/usr/local/src")


class SystemShell(Shell):
    """One that has `directory` for a system directory, by a mount that only it can see."""

    def __init__(self, box: Box, directory: Path) -> None:
        if os.geteuid() or not SYSTEM.is_dir() or box.native("unshare", "-m", "true").status:
            raise Skip("needs root, for a mount namespace")
        self.process = box.start_native(
            "unshare", "-m", "sh", "-c", f'mount --bind {directory} {SYSTEM} && exec "$@"', "sh",
            box.sentry_run, "--jail", box.setting.jail, "-q", "--", "bash", "-c", SHELL)


@in_both_tiers
def test_a_system_file_that_changes_is_read_whole(box: Box) -> None:
    system = box.top / "system"
    system.mkdir()
    guest = SystemShell(box, system)
    mapper = "python3 -c 'import mmap; print(len(mmap.mmap(0, 0, prot=mmap.PROT_READ).read()))'"
    for number, first_use in enumerate(["stat", "cat"]):
        for in_place in False, True:
            path = box.write(system / f"data{number}{in_place}", "short\n")
            seen = SYSTEM / path.name
            guest.run(f"{first_use} {seen}")
            if in_place:
                path.write_text("x" * 100000)
            else:
                box.write(system / "draft", "x" * 100000).rename(path)
            check_equal(guest.run(f"stat -c %s {seen}; cat {seen} | wc -c; {mapper} <{seen}"), "100000\n" * 3)
    guest.run(f"exec 3<{seen}")
    path.write_text("y" * 200000)
    check_equal(guest.run("cat <&3 | wc -c"), "200000\n")


@in_both_tiers
def test_a_system_program_that_is_upgraded_runs_whole(box: Box) -> None:
    system = box.top / "system"
    system.mkdir()
    shutil.copy("/bin/true", system / "tool-1")
    (system / "tool").symlink_to("tool-1")
    guest = SystemShell(box, system)
    guest.run(f"{SYSTEM}/tool")
    shutil.copy("/bin/bash", system / "draft")
    (system / "draft").rename(system / "tool-1")
    check_equal(guest.run(f"{SYSTEM}/tool -c 'echo whole'"), "whole\n")
    (system / "tool-1").rename(system / "tool-2")
    (system / "tool").unlink()
    (system / "tool").symlink_to("tool-2")
    check_equal(guest.run(f"{SYSTEM}/tool -c 'echo moved'"), "moved\n")


def test_a_project_program_that_has_run_often_follows_the_host(box: Box) -> None:
    def install(source: str, path: Path) -> None:
        shutil.copy(source, path)
        os.utime(path, (0, 0))

    often = "for i in $(seq 30); do ./tool word; done | uniq"
    install("/bin/echo", box.work / "tool")
    guest = Shell(box)
    check_equal(guest.run(often), "word\n")
    install("/usr/bin/dirname", box.work / "draft")
    (box.work / "draft").rename(box.work / "tool")
    check_equal(guest.run(often), ".\n")
    install("/usr/bin/basename", box.work / "tool")
    check_equal(guest.run(often), "word\n")


def test_the_disk_limit_does_not_count_what_the_host_has_freed(box: Box) -> None:
    guest = Shell(box, "--rw", ".", "--disk", "4M")
    for free in ["rm -r out", "truncate -s 0 out/file", "mv out/file ../taken"] * 3:
        guest.run("mkdir -p out && head -c 3M /dev/zero >out/draft && mv out/draft out/file")
        guest.run("head -c 2M /dev/zero >/tmp/more", status=1)
        box.native("sh", "-c", free).expect()
        guest.run("head -c 3M /dev/zero >/tmp/more && rm /tmp/more")


def test_the_host_frees_room_by_truncating_an_open_file_and_by_removing_empty_ones(box: Box) -> None:
    guest = Shell(box, "--rw", ".", "--disk", "1M")
    guest.run("exec 3>>log")
    for _ in range(4):
        guest.run("head -c 700K /dev/zero >&3")
        os.truncate(box.work / "log", 0)
    for _ in range(4):
        guest.run("mkdir many && touch many/{1..200}")
        shutil.rmtree(box.work / "many")


def test_no_move_by_the_guest_passes_for_the_hosts(box: Box) -> None:
    for hide in ("mv d e", "mv d/f g", "ln d/f g && rm d/f", "mv /alias/d /alias/e", "mv /alias/d/f /alias/g",
                 "ln /alias/d/f /alias/g && rm /alias/d/f", "chmod 0 d", "exec 3<d/f && rm d/f"):
        box.native("sh", "-c", "chmod -R u+rwx .; rm -rf ./*; mkdir d").expect()
        guest = Shell(box, "--rw", ".", "--rw", ".:/alias", "--disk", "4M")
        guest.run(f"head -c 3M /dev/zero >d/f && {hide}")
        check("No space" in guest.run("head -c 2M /dev/zero >more", status=1), hide)
        guest.process.finish()


def test_the_host_frees_room_by_rotating_a_file_that_is_granted_alone(box: Box) -> None:
    log = box.write(box.home / "log")
    guest = Shell(box, "--rw", log, "--disk", "1M")
    for number in range(6):
        guest.run(f"head -c 700K /dev/zero >>{log}")
        guest.run("head -c 700K /dev/zero >/tmp/more", status=1)
        guest.run("rm /tmp/more")
        if number % 2:
            os.truncate(log, 0)
        else:
            log.rename(box.home / "log.1")
            box.write(log)


def make_again(box: Box, text: str, keep_old: bool) -> None:
    if keep_old:
        shutil.rmtree(box.work / "old", ignore_errors=True)
        (box.work / "top").rename(box.work / "old")
    else:
        shutil.rmtree(box.work / "top")
    box.write("top/c/a", text)


@in_both_tiers
def test_a_grant_follows_the_host_when_it_makes_the_directory_again(box: Box) -> None:
    for grants in ("--no-cwd --rw top/c/a", "--no-cwd --ro top/c/a", "--rw top/c/a", "--cow top/c", "--ro top/c",
                   "--ro top --cow top/c"):
        path = box.write("top/c/a", "first\n")
        guest = Shell(box, *grants.split())
        check_equal(guest.run(f"cat {path}"), "first\n")
        for text, keep_old in ("second\n", False), ("third\n", True):
            make_again(box, text, keep_old)
            check_equal((grants, guest.run(f"cat {path}; ls {path.parent}")), (grants, f"{text}a\n"))
            if "--rw" in grants:
                guest.run(f"echo guest >>{path}")
                check_equal(path.read_text(), f"{text}guest\n")
        guest.process.finish().expect()


@in_both_tiers
def test_a_write_fails_when_its_directory_is_gone_or_cannot_be_followed(box: Box) -> None:
    elsewhere = box.write("elsewhere/c/a", "private\n")
    for grants in "--no-cwd --rw top/c/a", "--rw top/c/a", "--rw top/c":
        path = box.write("top/c/a", "first\n")
        guest = Shell(box, *grants.split())
        shutil.rmtree(box.work / "top")
        guest.run(f"echo lost >>{path}", status=1)
        (box.work / "top").symlink_to("elsewhere")
        guest.run(f"cat {path} || echo lost >>{path}", status=1)
        (box.work / "top").unlink()
    check_equal(elsewhere.read_text(), "private\n")


@in_both_tiers
def test_a_grant_does_not_follow_a_directory_that_the_guest_has_moved(box: Box) -> None:
    box.write("c/a", "granted\n")
    box.write("other/a", "other\n")
    guest = Shell(box, "--rw", ".:/alias", "--rw", "c/a:/file", "--ro", "c")
    check_equal(guest.run("mv /alias/c /alias/old && mv /alias/other /alias/c && cat /file c/a"), "granted\n" * 2)
    guest.run("rm /alias/old/a && echo lost >>/file", status=1)
    check_equal((box.work / "c/a").read_text(), "other\n")


@in_both_tiers
def test_a_read_only_path_stays_so_when_the_host_makes_its_directory_again(box: Box) -> None:
    for grants in ("--ro top/c/a", "--ro top/c", "--ro top", "--cow top/c", f"--tmpfs {box.work}/top/c",
                   "--rw top/c --ro top/c/a"):
        for keep_old in False, True:
            path = box.write("top/c/a", "first\n")
            guest = Shell(box, "--rw", ".", *grants.split())
            make_again(box, "second\n", keep_old)
            for change in "echo guest >>top/c/a", "chmod 600 top/c/a", "ln top/c/a b", "rm top/c/a", "mv top moved":
                guest.run(f"{change}; true")
                check_equal((grants, change, path.read_text(), path.stat().st_mode & 0o777, path.stat().st_nlink),
                            (grants, change, "second\n", 0o644, 1))
            guest.process.finish().expect()


@in_both_tiers
def test_the_guest_cannot_take_a_read_only_path_that_the_host_has_emptied(box: Box) -> None:
    path = box.write("c/a", "first\n")
    guest = Shell(box, "--rw", ".", "--ro", "c/a")
    shutil.rmtree(path.parent)
    guest.run("mkdir c && echo beside >c/b")
    for change in "echo guest >c/a", "mv c/b c/a", "ln c/b c/a", "ln -s b c/a":
        guest.run(change, status=1)
    check_equal(os.listdir(path.parent), ["b"])


@in_both_tiers
def test_a_hidden_path_stays_so_when_the_host_makes_its_directory_again(box: Box) -> None:
    for kind in "--rw", "--ro", "--cow":
        for hidden in "top/c/a", "top/c":
            box.write("top/c/a", "first\n")
            guest = Shell(box, kind, ".", "--hide", hidden)
            make_again(box, "second\n", keep_old=True)
            check_equal(guest.run(f"ls {os.path.dirname(hidden)}"), "")
            guest.run("cat top/c/a", status=1)
            guest.run("mv top moved; cat moved/c/a", status=1)
            guest.process.finish().expect()


@in_both_tiers
def test_the_guest_can_move_a_directory_whose_rules_go_with_it(box: Box) -> None:
    box.write("top/c/a", "read-only\n")
    box.write("top/c/b", "hidden\n")
    guest = Shell(box, "--rw", ".", "--ro", "top/c/a", "--hide", "top/c/b")
    check_equal(guest.run("mv top moved && ls moved/c"), "a\n")
    guest.run("echo guest >>moved/c/a", status=1)
