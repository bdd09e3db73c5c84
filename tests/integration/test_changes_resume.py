"""A later run, and apply, find a layer's files as the guest left them, whatever the grants and the user."""
import os
import sqlite3
from contextlib import closing

from tests.box import Box, Skip, Word, check, check_equal
from tests.integration.test_changes import apply, change, listed, show, tree


def test_an_edit_lasts_under_the_links_that_are_left(box: Box) -> None:
    box.native("sh", "-ec", "mkdir x y; echo 1 | tee a m >x/a; ln a b; ln x/a y/b; ln m n").expect()
    change(box, "echo 2 >>a; rm a; echo 2 >>x/a; sed -i s/1/3/ x/a; chmod 700 m; rm m").expect()
    script, wanted = "cat b x/a y/b; stat -c %a n", "1\n2\n3\n2\n1\n2\n700\n"
    change(box, script).expect(wanted)
    apply(box).expect()
    box.native("sh", "-ec", script).expect(wanted)


def test_a_root_tree_keeps_its_owners(box: Box) -> None:
    if box.uid:
        raise Skip("needs root, to own files as other users")
    box.write("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/:/bin/sh\npg:x:70:70::/:/bin/sh\n")
    box.write("given")
    box.native("sh", "-ec", "mkdir -m777 data; mkdir usr; for d in bin lib lib64; do ln -s usr/$d $d; done").expect()
    options: list[Word] = ["--no-cwd", "--rootfs", ".", "--ro", "/usr", "-u"]
    change(box, "echo >>/etc/passwd; echo x >/tool; chown 70:70 /given", *options, "0").expect()
    change(box, "echo x | tee /tmp/rows >/data/rows", *options, "pg").expect()
    change(box, "cd /; stat -c %u:%g etc/passwd tool data/rows given tmp/rows; test ! -w tool", *options, "app").expect(
        "0:0\n0:0\n70:70\n70:70\n70:70\n")
    apply(box).expect()
    box.native("stat", "-c", "%u:%g", "etc/passwd", "tool", "data/rows", "given").expect("0:0\n0:0\n70:70\n70:70\n")


def test_a_file_that_is_saved_through_its_own_grant_is_no_change(box: Box) -> None:
    box.write("f", "a\n")
    box.write("z")
    change(box, "rm z; sed -i s/a/b/ f", "--rw", "f").expect()
    apply(box).expect()
    check_equal(tree(box.work), {"f": (0o100644, b"b\n")})


def test_a_path_has_one_saved_state_under_nested_grants(box: Box) -> None:
    for name in ("sub/f", "sub/gone", "sub/dir/g"):
        box.write(name, "v1\n")

    def in_sub(script: str) -> str:
        return box.run("--changes", box.top / "layer", "sh", "-ec", script, cwd=box.work / "sub").expect().stdout

    in_sub("echo v2 >f; rm gone; mv dir moved")
    change(box, "cat sub/f sub/moved/g; ls sub; echo v3 >sub/f; echo top >top").expect("v2\nv1\nf\nmoved\n")
    check_equal(in_sub("cat f; ls; echo v4 >f"), "v3\nf\nmoved\n")
    change(box, "echo v5 >>sub/f; echo lib >sub/lib", "--cow", "sub").expect()
    change(box, "echo v6 >>sub/f", "--cow", "sub/f").expect()
    change(box, "cat sub/f sub/lib top").expect("v4\nv5\nv6\nlib\ntop\n")
    check_equal(show(box).count("diff --git a/sub/f "), 1)
    apply(box).expect()
    check_equal({name: text for name, (_, text) in tree(box.work).items() if text},
                {"sub/f": b"v4\nv5\nv6\n", "sub/lib": b"lib\n", "sub/moved/g": b"v1\n", "top": b"top\n"})


def test_a_removed_directory_stays_for_what_a_later_run_puts_in_it(box: Box) -> None:
    box.write("sub/old")
    change(box, "rm -r sub").expect()
    box.run("--changes", box.top / "layer", "sh", "-ec", "ls; touch new", cwd=box.work / "sub").expect("")
    apply(box).expect()
    check_equal(sorted(tree(box.work)), ["sub", "sub/new"])


def test_rival_changes_to_one_file_change_nothing(box: Box) -> None:
    box.write("sub/f", "old\n")
    before = tree(box.work)
    change(box, "echo a | tee first >sub/f; echo b >/other/f", "--cow", "sub:/other").expect()
    apply(box).expect(status=125, stderr=None)
    check_equal(tree(box.work), before)


def test_a_copied_project_is_found_when_the_layer_only_adds_files(box: Box) -> None:
    for resumes in (False, True):
        box.write("p/old")
        box.run("--changes", "../layer", "touch", "new", cwd=box.work / "p").expect()
        box.native("sh", "-ec", "cp -a p q; rm -r p; mkdir other").expect()
        box.run("--changes", "../layer", "--no-cwd", "true", cwd=box.work / "other").expect()
        if resumes:
            box.run("--changes", "../layer", "ls", cwd=box.work / "q").expect("new\nold\n")
        box.run("--apply-changes", "../layer", cwd=box.work / "q").expect("applied 1 change\n")
        box.native("sh", "-ec", "test -e q/new; rm -r ./*").expect()


def test_a_project_that_is_not_recognised_can_be_named(box: Box) -> None:
    box.write("p/edit", "old\n")
    box.run("--changes", "../layer", "sh", "-c", "echo new >edit", cwd=box.work / "p").expect()
    box.native("sh", "-ec", "cp -a p q; rm -r p; echo host >q/edit").expect()
    options = ["--no-cwd", "--cow", f".:{box.work}/p"]
    box.run("--changes", "../layer", "true", cwd=box.work / "q").complains(0, " ".join(options))
    box.run("--changes", "../layer", *options, "true", cwd=box.work / "q").expect()
    box.run("--changes", "../layer", "cat", "edit", cwd=box.work / "q").expect("new\n")


def test_locks_on_a_resumed_file_meet_the_hosts(box: Box) -> None:
    box.need("flock")
    box.write("f", "1\n")
    change(box, "echo 2 >f").expect()
    guest: list[Word] = [box.sentry_run, "--changes", box.top / "layer", "flock", "-n", "f", "cat", "f"]
    box.native("flock", "f", *guest).expect("", status=1)
    box.native(*guest).expect("2\n")


def test_a_commit_in_the_hosts_log_is_a_conflict(box: Box) -> None:
    def sql(statement: str) -> str:
        return (f"python3 -c \"import sqlite3; c = sqlite3.connect('d.db'); print(*c.execute('{statement}'));"
                "c.commit(); c.close()\"")

    with closing(sqlite3.connect(box.work / "d.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t(x)")
    change(box, sql("insert into t values(1)")).expect()
    check(not listed(box)["d.db"]["conflict"], "the host has done nothing")
    with closing(sqlite3.connect(box.work / "d.db")) as database:
        database.executescript("insert into t values(2)")
        check(os.path.getsize(box.work / "d.db-wal"), "the commit is not in the log")
        check(listed(box)["d.db"]["conflict"], "the host's row would be lost")
        change(box, sql("select * from t")).expect("(1,)\n")
        check("d.db has changed" in apply(box).expect(status=125, stderr=None).stderr, "no conflict")
