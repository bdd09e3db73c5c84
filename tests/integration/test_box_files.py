"""sentry-box cp, diff and apply."""
import os
import stat
from pathlib import Path

from tests.box import Box, check, check_equal, in_every_jail
from tests.integration.boxes import Boxes

ODD_NAME = os.fsdecode(b"odd \xff\n:name")


def tree_of(top: Path) -> dict[Path, object]:
    def describe(path: Path) -> object:
        status = path.lstat()
        if path.is_symlink():
            return os.readlink(path)
        content = (path.read_bytes(), status.st_nlink) if path.is_file() else None
        return status.st_mode, status.st_mtime_ns // 10**6, content

    return {path.relative_to(top): describe(path) for path in top.rglob("*")}


def changed(boxes: Boxes) -> dict[str, str]:
    return {os.path.basename(change["path"]): "conflict" if change["conflict"] else change["change"]
            for change in boxes.json("diff", "b")["changes"]}


@in_every_jail
def test_a_tree_goes_in_and_comes_out_the_same(box: Box) -> None:
    source = box.write("tree/sub/run", "#!/bin/sh\n", 0o755).parent.parent
    box.write(source / ODD_NAME)
    (source / "big").write_bytes(os.urandom(3 << 20))
    os.link(source / "big", source / "sub/same")
    (source / "dangling").symlink_to("/no/where")
    box.write(source / "closed/file", "x", 0o444).parent.chmod(0o555)
    with Boxes(box) as boxes:
        boxes.create("--bare", "--tmpfs", "/t")
        boxes("cp", "tree", "b:/t/new/place").expect("")
        boxes("cp", "b:/t/new/place", "back", umask=0o022).expect("")
        check_equal(tree_of(box.work / "back"), tree_of(source))


def test_a_tilde_in_a_copy_is_the_boxs_home(box: Box) -> None:
    box.write("f", "1")
    with Boxes(box) as boxes:
        boxes.create()
        boxes("cp", "f", "b:~").expect("")
        boxes("cp", "f", "b:~/sub/").expect("")
        boxes("exec", "b", "sh", "-c", "cat ~/f ~/sub/f").expect("11")
        boxes("cp", "b:~/sub/f", "-").expect("1")
        check_equal(changed(boxes), {})


def test_the_destination_is_chosen_as_by_cp(box: Box) -> None:
    box.write("d/f", "1")
    with Boxes(box) as boxes:
        boxes.create("--no-cwd", "-w", "/tmp")
        for source, destination in (("d", "b:"), ("d", "b:"), ("d/.", "b:e"), ("d/f", "b:g"), ("d/f", "b:h/")):
            boxes("cp", source, destination).expect("")
        boxes("cp", "-", "b:i", text="piped").expect("")
        boxes.sh("find . -type f | sort").expect("./d/f\n./e/f\n./g\n./h/f\n./i\n")
        for source, destination in (("b:e", "d"), ("b:h/.", "d/e/"), ("b:g", "d"), ("b:/tmp/i", "d/f")):
            boxes("cp", source, destination).expect("")
        box.native("sh", "-c", "find d -type f | sort; cat d/f").expect("d/e/f\nd/f\nd/g\npiped")
        boxes("cp", "b:i", "-").expect("piped")
        boxes("cp", "b:missing", "d/f").complains(125, "missing", "No such file")
        boxes("cp", "b:g", "new/").complains(125, "no directory")
        boxes("cp", "b:d", "d/f").complains(125, "Not a directory")
        boxes("cp", "d", "e").complains(125, "NAME:PATH")
        check_equal((box.work / "d/f").read_text(), "piped")


def test_holes_stay_holes(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create("--no-cwd", "-w", "/tmp", "--disk", "16M")
        boxes.sh("truncate -s 20G a; echo middle >> a; truncate -s 40G a").expect("")
        boxes("cp", "b:a", "a").expect("")
        status = (box.work / "a").stat()
        check(status.st_size == 40 << 30 and status.st_blocks < 10000, status)
        boxes("cp", "a", "b:b").expect("")
        boxes.sh("stat -c %s b; dd if=b bs=1M skip=20480 count=1 status=none | head -1").expect(f"{40 << 30}\nmiddle\n")


def test_nothing_that_is_copied_out_lands_outside_the_destination(box: Box) -> None:
    outside = box.write(box.top / "outside/file", "mine").parent
    with Boxes(box) as boxes:
        boxes.create("--no-cwd", "-w", "/tmp", "-u", "0")
        boxes.sh(f"mkdir t; cd t; ln -s {outside} dir; ln -s {outside}/file file; mkfifo pipe; :> id; chmod 6777 id")
        boxes("cp", "b:t/.", "out", umask=0o022).complains(0, "skipped", "pipe")
        check_equal(stat.S_IMODE((box.work / "out/id").stat().st_mode), 0o755)
        os.link(outside / "file", box.work / "out/hard")
        boxes.sh("rm t/*; cd t; mkdir dir; echo guest | tee dir/file file hard").expect("guest\n")
        boxes("cp", "b:t/.", "out").complains(125, "out/./dir")
        check_equal((os.listdir(outside), (outside / "file").read_text()), (["file"], "mine"))
        check_equal(sorted(os.listdir(box.work / "out")), ["dir", "file", "hard", "id"])
        check_equal((box.work / "out/file").read_text(), "guest\n")


def test_a_copy_through_a_grant_onto_or_into_itself_loses_nothing_and_ends(box: Box) -> None:
    box.write("d/f", "kept")
    with Boxes(box) as boxes:
        boxes.create("--rw", ".")
        boxes("cp", "d/f", "b:d/f").expect("")
        boxes("cp", "b:d/f", "d/f").expect("")
        boxes("cp", "b:.", "d/out").expect("")
        boxes("cp", "d/.", "b:d/out/in").expect("")
        box.native("sh", "-c", "find . -type f | sort; cat d/f").expect(
            "./d/f\n./d/out/d/f\n./d/out/in/f\n./d/out/in/out/d/f\nkept")


@in_every_jail
def test_a_change_is_shown_and_applied(box: Box) -> None:
    box.write("a", "1\n")
    with Boxes(box) as boxes:
        boxes.create()
        script = "$0 exec b sh -c 'echo 2 >> a'; $0 diff b | tail -1; cat a; $0 apply b; cat a"
        box.native("sh", "-c", script, boxes.program).expect("+2\n1\napplied 1 change\n1\n2\n")


def test_changes_can_be_applied_again_and_again(box: Box) -> None:
    box.write("edited", "1\n")
    box.write("removed")
    box.write("script")
    with Boxes(box) as boxes:
        boxes.create()
        boxes("diff", "b").expect("")
        boxes.sh("echo 2 >> edited; rm removed; mkdir d; echo > d/new; echo > brief; chmod +x script; echo > /tmp/x")
        check("+2\n" in boxes("diff", "b").expect().stdout, "no patch")
        check_equal(boxes.json("apply", "--only", "edited", "b"), {"applied": 1, "skipped": []})
        check_equal(changed(boxes), {"removed": "deleted", "d": "added", "new": "added", "brief": "added",
                                     "script": "modified"})
        boxes("apply", "b").expect("applied 5 changes\n")
        check_equal(changed(boxes), {})
        boxes.sh("echo 3 >> edited; echo back > removed; rm -r d brief; echo text > script; ls").expect(
            "edited\nremoved\nscript\n")
        check_equal(changed(boxes), {"edited": "modified", "removed": "added", "d": "deleted", "new": "deleted",
                                     "brief": "deleted", "script": "modified"})
        boxes("apply", "b").expect("applied 6 changes\n")
        box.native("sh", "-c", "ls; cat *").expect("edited\nremoved\nscript\n1\n2\n3\nback\ntext\n")
        check_equal(sorted(os.listdir(boxes.state / "b")), ["applied", "control", "lock"])


def test_an_edit_on_the_host_is_never_overwritten(box: Box) -> None:
    box.write("a", "1\n")
    with Boxes(box) as boxes:
        boxes.create()
        boxes.sh("echo guest >> a; mkdir d; echo > d/f").expect("")
        boxes("apply", "b").expect("applied 3 changes\n")
        box.native("sh", "-c", "echo host > a; rm -r d").expect("")
        check_equal(changed(boxes), {})
        boxes.sh("echo again >> a").expect("")
        check_equal(changed(boxes), {"a": "conflict"})
        boxes("apply", "b").expect("", 125, None)
        check_equal((box.work / "a").read_text(), "host\n")


def test_saved_changes_agree_with_what_was_applied_meanwhile(box: Box) -> None:
    layer = box.top / "layer"
    box.write("a", "1\n")
    box.run("--changes", layer, "sh", "-c", "echo 2 >> a; echo old > b; ln b c; echo home > ~/h").expect("")
    with Boxes(box) as boxes:
        boxes.create("--changes", layer)
        check_equal(changed(boxes), {"a": "modified", "b": "added", "c": "added"})
        boxes("apply", "b").expect("applied 3 changes\n")
        check_equal(((box.work / "c").read_text(), (box.work / "c").stat().st_nlink), ("old\n", 2))
        boxes.sh("echo 3 >> a; cat ~/h").expect("home\n")
        boxes("rm", "b").expect("")
    box.run("--apply-changes", layer).expect("applied 1 change\n")
    box.run("--changes", layer, "sh", "-c", "cat a b ~/h").expect("1\n2\n3\nold\nhome\n")


def test_commits_can_be_applied_in_turn_and_hooks_cannot(box: Box) -> None:
    box.need("git")
    box.write(box.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    box.native("sh", "-c", "git init -q && echo 0 > f && git add f && git commit -qm 0").expect("")
    with Boxes(box) as boxes:
        boxes.create()
        boxes.sh("echo true > .git/hooks/post-merge").expect("")
        for number in "123":
            boxes.sh(f"echo {number} > f && git commit -qam {number}").expect("")
            check_equal(boxes.json("apply", "b")["skipped"], [str(box.work / ".git/hooks/post-merge")])
            box.native("sh", "-c", "touch f; git status --short; git log -1 --format=%s").expect(f"{number}\n")
