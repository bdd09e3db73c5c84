"""A root tree, from --rootfs or from a grant at /, has its own owners, accounts and names."""
import itertools
import json
import os
import shutil
import stat
from pathlib import Path

from tests.box import Box, Skip, Word, as_every_user, check, check_equal, copy_program, in_both_tiers, in_every_jail


def make_tree(box: Box) -> Path:
    if not Path("/usr/share/doc/busybox-static").exists():
        raise Skip("needs busybox-static")
    tree = box.top / "tree"
    box.write(tree / "etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:1235::/app:/bin/sh\n")
    box.write(tree / "etc/group", "root:x:0:\napp:x:1235:\nmedia:x:77:other,app\nextra:x:78:apple\n")
    box.write(tree / "app/own", "own\n", 0o600)
    box.write(tree / "root/secret", "secret\n", 0o640)
    (tree / "bin").mkdir()
    copy_program(Path("/bin/busybox"), tree / "bin/sh")
    if not box.uid:
        for path in tree / "app", tree / "app/own":
            os.chown(path, 1234, 1235)
    return tree


def ways(tree: Path) -> list[list[Word]]:
    return [["-q", "--rootfs", tree], ["-q", "--rw", f"{tree}:/"]]


@in_every_jail
def test_a_user_of_the_tree_owns_its_home_and_not_the_system(box: Box) -> None:
    script = "cat ~/own; touch ~/new; stat -c %U ~ /etc; exec 2>/dev/null; ! touch /etc/passwd && ! cat /root/secret"
    for way in ways(make_tree(box)):
        box.run("-u", "app", *way, "sh", "-ec", script).expect("own\napp\nroot\n")
        box.run(*way, "-u", "0", "sh", "-ec", "cat /app/own; echo >>~/.profile").expect("own\n")
    check_equal((box.top / "tree/root/.profile").read_text(), "\n")


@in_every_jail
def test_a_caller_keeps_its_files_even_as_nobody(box: Box) -> None:
    """65534 is also how a jail shows the owners that it does not know."""
    if box.setting.ordinary:
        box.uid = box.gid = 65534
    for way in ways(make_tree(box)):
        box.run(*way, "sh", "-ec", "touch /etc/new; stat -c %u:%g /etc").expect(f"{box.uid}:{box.gid}\n")


def test_names_and_groups_come_from_the_tree(box: Box) -> None:
    tree = make_tree(box)
    script = "echo $(id -u) $(id -G) $HOME"
    for user, wanted in [("app", "1234 1235 77 /app"), ("1234", "1234 1235 77 /app"), ("app:extra", "1234 78 /app"),
                         ("555:media", "555 77 /home/user")]:
        box.run("-u", user, "--rootfs", tree, "sh", "-c", script).expect(wanted + "\n")
    for user in "absent", "app:absent":
        box.run("--rootfs", tree, "-u", user, "sh").complains(125, user, tree)


def test_the_trees_symlinks_stay_in_it(box: Box) -> None:
    tree = make_tree(box)
    passwd = tree / "etc/passwd"
    passwd.rename(tree / "accounts")
    passwd.symlink_to("/../accounts")
    box.run("--rootfs", tree, "-u", "app", "sh", "-c", "id -u").expect("1234\n")
    passwd.unlink()
    passwd.symlink_to(tree / "accounts")
    box.run("--rootfs", tree, "-u", "app", "sh").complains(125, "app")


@as_every_user
def test_localhost_resolves(box: Box) -> None:
    tree = make_tree(box)
    for hosts in None, "", "192.0.2.1 other # localhost\n", "127.0.0.1 localhost\n":
        if hosts is not None:
            box.write(tree / "etc/hosts", hosts)
        for way in ways(tree):
            lines = box.run(*way, "sh", "-c", "cat /etc/hosts").expect().stdout.splitlines()
            check_equal(lines[0].split(), ["127.0.0.1", "localhost"])
            check_equal(set((hosts or "").splitlines()) - set(lines), set())
        check_equal([path.read_text() for path in tree.glob("etc/hosts")], [] if hosts is None else [hosts])


@in_every_jail
def test_no_change_to_the_hosts_file_is_lost(box: Box) -> None:
    tree = make_tree(box)
    hosts = tree / "etc/hosts"
    edits = ["echo 192.0.2.4 db >>/etc/hosts", "sed -i '$a 192.0.2.4 db' /etc/hosts",
             "chmod 664 /etc/hosts; echo 192.0.2.4 db >>/etc/hosts",
             "ln /etc/hosts /etc/h; echo 192.0.2.4 db >>/etc/h; rm /etc/h",
             "mv /etc/hosts /etc/h; echo 192.0.2.4 db >>/etc/h; mv /etc/h /etc/hosts"]
    for number, (own, edit) in enumerate(itertools.product(["", "192.0.2.1 other\n"], edits)):
        hosts.unlink(missing_ok=True)
        if own:
            box.write(hosts, own)
        saved: list[Word] = ["-q", "--rootfs", tree, "--changes", box.top / f"layer{number}"]
        for way in saved, ways(tree)[1]:
            check_equal(hosts.read_text() if hosts.exists() else "", own)
            box.run(*way, "sh", "-ec", edit).expect()
            text = box.run(*way, "sh", "-c", "cat /etc/hosts").expect().stdout
            check(text.startswith("127.0.0.1\tlocalhost\n") and text.endswith(own + "192.0.2.4 db\n"), text)
        check_equal(hosts.read_text(), text)
    hosts.write_text("")
    box.run(*ways(tree)[1], "sh", "-c", "rm /etc/hosts").expect()
    check(not hosts.exists(), "the removal was lost")


@as_every_user
def test_a_hosts_file_is_kept_in_a_tree_without_etc(box: Box) -> None:
    tree = make_tree(box)
    shutil.rmtree(tree / "etc")
    saved: list[Word] = ["-q", "--rootfs", tree, "--changes", box.top / "layer"]
    for way in saved, ways(tree)[1]:
        box.run(*way, "sh", "-c", "echo 192.0.2.4 db >>/etc/hosts").expect()
        box.run(*way, "sh", "-c", "grep -c -e 192.0.2.4 -e 127.0.0.1 /etc/hosts").expect("2\n")


def test_an_untouched_hosts_file_is_no_change(box: Box) -> None:
    tree, layer = make_tree(box), box.top / "layer"
    box.write(tree / "etc/hosts")
    script = "(echo >>/etc/hosts; rm -f /etc/hosts) 2>/dev/null; grep -c 127.0.0.1 /etc/hosts"
    box.run("-q", "--rootfs", tree, "-u", "app", "sh", "-c", script).expect("1\n")
    box.run("-q", "--rootfs", tree, "--changes", layer, "sh", "-c", "cat /etc/hosts >/etc/copy").expect()
    changes = json.loads(box.run("--show-changes", layer, "--json").expect().stdout)["changes"]
    check_equal([Path(change["path"]).name for change in changes if "etc/" in change["path"]], ["copy"])


def test_the_current_directory_is_reached_through_a_closed_one(box: Box) -> None:
    tree = make_tree(box)
    (tree / "root").chmod(0o700)
    box.write("file", "text\n")
    box.run("--rootfs", tree, "-u", "app", "--ro", ".:/root/project", "-w", "/root/project", "sh", "-c",
            "cat file; ls ..").expect("text\nproject\n")


@in_both_tiers
def test_root_keeps_the_guests_owners_but_no_set_id_program(box: Box) -> None:
    if box.uid:
        raise Skip("needs root")
    tree = make_tree(box)
    program = box.write(tree / "bin/privileged", mode=0o4755)
    box.run("--rw", f"{tree}:/", "-u", "app", "sh", "-c", "mkdir ~/dir; touch ~/dir/file").expect()
    box.run("--rw", f"{tree}:/", "-u", "0", "sh", "-ec",
            "echo >>/bin/privileged; touch /given; chown 7:8 /given; chmod 4755 /given").expect()
    owners = [(path.stat().st_uid, path.stat().st_gid) for path in (tree / "app/dir/file", tree / "given")]
    check_equal(owners, [(1234, 1235), (7, 8)])
    check_equal([path.stat().st_mode & stat.S_ISUID for path in (program, tree / "given")], [0, 0])
