"""What the guest finds by default, and the options that change it."""
import os
import shutil

from tests.box import ORDINARY_ID, Box, Skip, check, check_equal, in_both_tiers, in_every_jail


def existing(*paths: object) -> str:
    """A script that prints whichever of the paths exist."""
    return "".join(f"if [ -e '{path}' ]; then echo '{path}'; fi; " for path in paths)


@in_every_jail
def test_the_default_view_has_only_the_system(box: Box) -> None:
    others = [box.write("../other"), box.write("../home/.profile"), "/etc/shadow", "/etc/ssh", "/var/log", "/boot"]
    box.run("sh", "-c", existing(*others)).expect("")
    box.run("--no-cwd", "find", box.home, "/dev/shm", "/var/tmp", "-mindepth", "1").expect("")


def test_system_directories_cannot_be_changed_even_by_root(box: Box) -> None:
    for command in (["touch", "/usr/new"], ["chmod", "700", "/usr/bin/env"], ["rm", "/usr/bin/env"]):
        box.run("-u", "0", *command).complains(1, "Read-only file system")


def test_an_ordinary_user_owns_only_the_private_directories(box: Box) -> None:
    box.run("-u", "1234", "sh", "-c", "for d in / /etc /usr /tmp /dev/shm ~; do [ -w $d ] && echo $d; done; "
            "stat -c %u /usr/bin/env /etc/passwd").expect("/tmp\n/dev/shm\n/home/user\n0\n0\n")


def test_private_directories_start_afresh(box: Box) -> None:
    script = "for d in /tmp /var/tmp /dev/shm ~; do [ -e $d/mark ] && echo $d; echo >$d/mark; done"
    for _ in range(2):
        box.run("sh", "-ec", script).expect("")
    check_equal(os.listdir(box.home), [])


def test_etc_names_the_user_and_this_machine(box: Box) -> None:
    box.run("-u", "1234:77", "sh", "-ec", "id; id -u nobody; id -u daemon; getent hosts 127.0.0.1 | wc -w; uname -n"
            ).expect("uid=1234(user) gid=77(user) groups=77(user)\n65534\n1\n2\nsandbox\n")


@in_every_jail
def test_writes_to_the_current_directory_are_discarded_with_a_line(box: Box) -> None:
    kept, removed = box.write("kept", "old\n"), box.write("removed")
    box.run("cat", "kept").expect("old\n")
    box.run("sh", "-c", "echo new >kept; rm removed; mkdir made; cat kept; ls").complains(
        0, box.work, "discarded", "--rw").expect("new\nkept\nmade\n", stderr=None)
    box.run("-q", "touch", "quiet").expect()
    box.run("--cow", ".", "touch", "asked-for").expect()
    check_equal((kept.read_text(), sorted(box.work.iterdir())), ("old\n", [kept, removed]))


def test_the_home_directory_and_those_above_it_are_not_granted(box: Box) -> None:
    secret = box.write("../home/secret")
    for cwd in (box.home, box.top, "/"):
        box.run("sh", "-c", existing(secret, box.work) + "pwd", cwd=cwd).expect(f"{box.home}\n")
    result = box.run("cat", "secret", cwd=box.home).expect(status=1, stderr=None)
    check(f"--ro {secret}" in result.stderr, result)


def test_a_directory_under_home_is_granted_alone(box: Box) -> None:
    box.write("../home/secret")
    project = box.write("../home/project/file").parent
    box.run("ls", "-A", ".", "..", cwd=project).expect(".:\nfile\n\n..:\nproject\n")


def test_any_other_directory_can_be_the_current_one(box: Box) -> None:
    for cwd in ("/usr", "/usr/share", "/etc", "/var", "/var/tmp", "/run", "/dev/shm"):
        box.run("-q", "-u", "0", "sh", "-ec", "echo >scratch; pwd; id -un", cwd=cwd).expect(f"{cwd}\nroot\n")
    box.run("cat", "self/comm", cwd="/proc").expect("cat\n")


def test_no_cwd(box: Box) -> None:
    box.run("--no-cwd", "sh", "-c", existing(box.write("file")) + "pwd").expect(f"{box.home}\n")


@in_every_jail
def test_each_kind_of_grant_of_a_directory_and_of_a_file(box: Box) -> None:
    for kind, outcome, left in (("ro", "refused\nold\n", "old\n"), ("cow", "new\n", "old\n"), ("rw", "new\n", "new\n")):
        file = box.top / "data/file"
        for grant, path in ((f"{file.parent}", f"{file}"), (f"{file}", f"{file}"), ("../data:/mnt/x", "/mnt/x/file"),
                            (f"{file}:/renamed", "/renamed")):
            box.write(file, "old\n")
            box.run(f"--{kind}", grant, "sh", "-c", f"(echo new >{path}) 2>/dev/null || echo refused; cat {path}"
                    ).expect(outcome)
            check_equal(file.read_text(), left)


@in_every_jail
def test_grants_nest_and_the_longer_path_wins(box: Box) -> None:
    box.write("a/b/c/d/file")
    grants = [("--rw", "a"), ("--ro", "a/b"), ("--rw", "a/b/c"), ("--cow", "a/b/c/d")]
    for name, order in (("up", grants), ("down", grants[::-1])):
        box.run(*(word for grant in order for word in grant), "sh", "-c",
                f"for d in a a/b a/b/c a/b/c/d; do touch $d/{name} 2>/dev/null || echo $d; done").expect("a/b\n")
        check_equal(sorted(box.work.rglob(name)), [box.work / "a/b/c" / name, box.work / "a" / name])


def test_a_writable_grant_above_the_current_directory_covers_it(box: Box) -> None:
    box.run("--rw", "..", "touch", "made").expect()
    check((box.work / "made").exists(), "the write was lost")


def test_mount_points_are_never_made_on_the_host(box: Box) -> None:
    box.write("../data/file", "text\n")
    box.run("--rw", ".", "--ro", f"../data:{box.work}/new/deep", "--tmpfs", box.work / "tmp", "sh", "-c",
            "cat new/deep/file; touch tmp/file").expect("text\n")
    check_equal(os.listdir(box.work), [])


def test_a_grant_of_a_symlink_shows_its_target(box: Box) -> None:
    (box.work / "link").symlink_to(box.write("../data/file", "text\n").parent)
    box.run("--ro", "link", "cat", "link/file").expect("text\n")
    box.run("--no-cwd", "--ro", "link", "cat", box.work / "link/file").expect("text\n")


def test_odd_names_can_be_granted(box: Box) -> None:
    for name in ("with space", "with:colon", "ünïcode"):
        file = box.write(f"../{name}/file", name)
        box.run("--ro", file.parent, "cat", file).expect(name)
        box.run(f"--ro={file.parent}:/data/", "cat", "/data/file").expect(name)


@in_every_jail
def test_hide_beats_every_grant(box: Box) -> None:
    box.write("secrets/inner/key")
    box.write("token")
    box.write("public")
    hidden = existing("secrets", "secrets/inner/key", "token", "/token", "/again/token")
    box.run("--hide", "secrets", "--hide", "token", "--rw", ".", "--ro", "secrets/inner", "--ro", "token:/token",
            "--cow", ".:/again", "sh", "-c", hidden + "ls . /again").expect(".:\npublic\n\n/again:\npublic\n")


def test_hide_takes_a_path_in_the_guest_or_in_the_system(box: Box) -> None:
    box.write("../data/token")
    box.run("--ro", "../data:/data", "--hide", "/data/token", "--hide", "/usr/bin/env", "--hide", "/etc/hosts",
            "sh", "-c", existing("/data/token", "/usr/bin/env", "/bin/env", "/etc/hosts")).expect("")


def test_hiding_the_hosts_home_leaves_the_private_one(box: Box) -> None:
    box.run("--hide", box.home, "touch", box.home / "file").expect()


def test_tmpfs_covers_what_was_there(box: Box) -> None:
    box.write("cache/old")
    box.run("--rw", ".", "--tmpfs", box.work / "cache", "--tmpfs", "/scratch", "sh", "-ec",
            "touch cache/new /scratch/new; ls cache /scratch").expect("/scratch:\nnew\n\ncache:\nnew\n")
    check_equal(os.listdir(box.work / "cache"), ["old"])


def test_bare_has_only_the_grants(box: Box) -> None:
    system = [name for name in ("bin", "lib", "lib64", "usr") if os.path.exists(f"/{name}")]
    box.run("--bare", *(f"--ro=/{name}" for name in system), "ls", "/").expect(
        "".join(f"{name}\n" for name in sorted([*system, "dev", "proc"])))


def test_the_whole_host_can_be_granted(box: Box) -> None:
    box.run("--ro", "/", "cat", "/etc/passwd", "/proc/self/comm").expect(open("/etc/passwd").read() + "cat\n")


@in_every_jail
def test_rootfs_replaces_the_system_and_is_not_changed(box: Box) -> None:
    root = box.write("../root/etc/motd", "other root\n").parent.parent
    (root / "bin").mkdir()
    for library in box.native("sh", "-c", "ldd /bin/dash | grep -o '/[^ ]*'").expect().stdout.split():
        shutil.copy(library, box.write(f"{root}{library}", mode=0o755))
    shutil.copy("/bin/dash", root / "bin")
    (root / "bin/sh").symlink_to("/bin/dash")
    before = sorted(root.rglob("*"))
    box.run("--rootfs", root, "-u", "0", "sh", "-ec", existing("/usr/bin/env") +
            "read -r line </etc/motd; echo $line; echo >/etc/motd >/new >/tmp/new >/dev/null").expect("other root\n")
    check_equal((sorted(root.rglob("*")), (root / "etc/motd").read_text()), (before, "other root\n"))
    box.run("--rootfs", root, "/usr/bin/env").complains(127, "--rootfs")


@in_both_tiers
def test_root_can_work_in_another_users_directory(box: Box) -> None:
    if box.uid:
        raise Skip("needs root")
    private = box.write("private", "old\n", 0o600)
    box.native("chown", "-R", f"{ORDINARY_ID}", box.top).expect()
    box.run("cat", "private").expect("old\n")
    box.run("--rw", ".", "sh", "-ec", "echo new >private; chmod 640 private; mkdir made").expect()
    check_equal((private.read_text(), private.stat().st_mode & 0o777), ("new\n", 0o640))


@in_every_jail
def test_a_closed_current_directory_is_no_obstacle(box: Box) -> None:
    box.native("sh", "-c", f"chmod 0 .; exec {box.sentry_run} --jail {box.setting.jail} true").expect()


def test_a_removed_current_directory_is_no_obstacle(box: Box) -> None:
    box.native("sh", "-c", f"mkdir gone; cd gone; rmdir ../gone; exec {box.sentry_run} pwd").expect(f"{box.home}\n")
