"""A file that is granted alone: following the host's saves, and being saved by a rename."""
import os
from pathlib import Path

from tests.box import Box, Process, Word, check, check_equal, in_both_tiers, in_every_jail
from tests.integration.test_second_wall import DENIED, DONE, expect, fallen

SHELL = 'while read -r line; do eval "$line" 2>&1; echo "=$?"; done'


class Shell:
    """A shell in the sandbox that runs one line at a time."""

    def __init__(self, box: Box, *grants: Word) -> None:
        self.process: Process = box.start("-q", *grants, "--", "bash", "-c", SHELL)
        self.run("true")

    def run(self, line: str, status: int = 0) -> str:
        assert self.process.popen.stdin
        self.process.popen.stdin.write(f"{line}\n".encode())
        output = ""
        while not (text := self.process.read_line()).startswith("="):
            check(text, f"the shell ended at {line!r}")
            output += text
        check(text == f"={status}\n", f"{line!r} gave {text!r} after {output!r}")
        return output


def save_by_rename(box: Box, path: Path, text: str) -> None:
    draft = box.write(f"{path}.new", text)
    os.chown(draft, box.uid, box.gid)
    draft.rename(path)


@in_every_jail
def test_a_granted_file_follows_the_hosts_saves(box: Box) -> None:
    for path in box.home / "tool.json", box.work / "tool.json":
        for around in (), ("--ro", "."), ("--rw", "."):
            for kind in "--ro", "--cow", "--rw":
                box.write(path, "first\n")
                guest = Shell(box, *around, kind, path)
                guest.run(f"exec 3<{path}")
                for text in "the second\n", "3\n":
                    save_by_rename(box, path, text)
                    check_equal(guest.run(f"stat -c %s {path}; cat {path}"), f"{len(text)}\n{text}")
                check_equal(guest.run("cat <&3"), "first\n")
                guest.run(f"echo more >>{path}", status=int(kind == "--ro"))
                check_equal(path.read_text(), "3\nmore\n" if kind == "--rw" else "3\n")
                guest.process.finish().expect()


@in_both_tiers
def test_a_granted_file_that_the_host_moves_away_is_gone_until_it_is_made_again(box: Box) -> None:
    path = box.write(box.home / "notes", "old\n")
    writer, reader = Shell(box, "--rw", path), Shell(box, "--rw", box.home, "--ro", path)
    path.rename(box.home / "notes~")
    writer.run(f"test -e {path}", status=1)
    reader.run(f"echo no >{path}", status=1)
    check(not path.exists(), "a read-only grant was made anew")
    writer.run(f"echo made >{path}")
    check_equal((path.read_text(), (box.home / "notes~").read_text()), ("made\n", "old\n"))
    check_equal(reader.run(f"cat {path}"), "made\n")


@in_both_tiers
def test_following_a_granted_file_reaches_no_other(box: Box) -> None:
    path, sibling = box.write(box.home / "file", "granted\n"), box.write(box.home / "sibling", "private\n")
    guest = Shell(box, "--rw", path)
    path.unlink()
    path.symlink_to(sibling)
    check("private" not in guest.run(f"cat {path} {sibling}", status=1), "a sibling shows")
    guest.run(f"echo new >~/draft && mv ~/draft {path}")
    check_equal((path.read_text(), sibling.read_text()), ("new\n", "private\n"))


def test_a_copy_on_write_file_keeps_the_guests_version(box: Box) -> None:
    path = box.write(box.home / "file", "old\n")
    guest = Shell(box, "--cow", path)
    guest.run(f"sed -i s/old/guest/ {path}")
    check_equal(path.read_text(), "old\n")
    save_by_rename(box, path, "host\n")
    check_equal(guest.run(f"cat {path}"), "guest\n")


SAVES = {
    "sed -i s/old/new/ $F": "new\n",
    "sed -i.bak s/old/new/ $F && grep -q old $F.bak": "new\n",
    "perl -pi -e s/old/new/ $F": "new\n",
    "sed s/old/new/ $F >/tmp/draft && chmod 640 /tmp/draft && mv /tmp/draft $F && test ! -e /tmp/draft": "new\n",
    "mv $F $F~ && test ! -e $F && (set -C; echo new >$F) && chmod --reference $F~ $F && rm $F~": "new\n",
    "exec 3>$F.tmp && chmod 640 $F.tmp && mv $F.tmp $F && echo late >&3 && exec 3>&-": "late\n",
    "echo new >/tmp/x && install -m 640 /tmp/x $F": "new\n",
    "echo new >/tmp/x && chmod 640 /tmp/x && cp --remove-destination /tmp/x $F": "new\n",
    "(rm $F && test ! -e $F && umask 027 && sed s/old/new/ >$F) <$F": "new\n",
    "sed s/old/new/ $F >$F.tmp && chmod 640 $F.tmp && mv $F.tmp $F": "new\n",
    "python3 -c 'import fileinput\nfor _ in fileinput.input(inplace=True): print(\"new\")' $F": "new\n",
    "echo '[a]' >$F && git config -f $F a.b 1 && git config -f $F a.b 2": "[a]\n\tb = 2\n",
}


@in_every_jail
def test_a_granted_file_is_saved_as_editors_save(box: Box) -> None:
    box.need("git", "perl")
    places: list[tuple[Path, list[str]]] = [
        (box.home / ".config/tool/settings", []), (box.work / "file", []), (box.work / "file", ["--rw", "."]),
        (box.work / "file", ["--ro", "."])]
    for path, around in places:
        for script, wanted in SAVES.items():
            box.write(path, "old\n", 0o640)
            box.run("-q", *around, "--rw", path, "--", "sh", "-c", f"F={path}; {script} && cat $F").expect(wanted)
            check_equal((script, path.read_text(), path.stat().st_mode & 0o777), (script, wanted, 0o640))
            if not around:
                check_equal(os.listdir(path.parent), [path.name])


def test_a_copy_on_write_file_is_saved_in_the_same_ways(box: Box) -> None:
    box.need("git", "perl")
    path = box.write("file", "old\n", 0o640)
    for script, wanted in SAVES.items():
        box.run("--ro", ".", "--cow", path, "--", "sh", "-c", f"F={path}; {script} && cat $F").expect(wanted)
    check_equal((path.read_text(), os.listdir(box.work)), ("old\n", ["file"]))


def test_a_read_only_directory_takes_only_temporary_files(box: Box) -> None:
    box.need("patch")
    path, other = box.write("f", "old\n"), box.write("sub/other", "old\n")
    box.write("change", "--- f\n+++ f\n@@ -1 +1 @@\n-old\n+new\n")
    guest = Shell(box, "--ro", ".", "--rw", "f")
    for line in "touch fresh", "cp f g", "mv f g", "mkdir f.d", "rm change", "touch sub/f.tmp", "echo >>change":
        check("Read-only" in guest.run(line, status=1), line)
    guest.run("sed -i s/old/new/ sub/other", status=4)
    check_equal(guest.run("patch -s f change && ls"), "change\nf\nsub\n")
    check_equal((path.read_text(), other.read_text()), ("new\n", "old\n"))
    Shell(box, "--ro", ".", "--ro", "f").run("touch f.tmp", status=1)


@in_both_tiers
def test_only_a_writable_grant_lets_the_guest_remove_the_hosts_file(box: Box) -> None:
    path = box.write("f", "old\n")
    box.run("--ro", "f", "rm", "-f", "f").expect(status=1, stderr=None)
    box.run("--cow", "f", "sh", "-c", "rm f; ls").expect("")
    check(path.exists(), "the host's file is gone")
    box.run("--rw", "f", "sh", "-c", "rm f; ls").expect("")
    check(not path.exists(), "the host's file is still there")


def test_a_grant_that_adds_nothing_is_no_mount(box: Box) -> None:
    box.write("f", "text\n")
    box.write("sub/x")
    box.run("--rw", ".", "--rw", "f", "--rw", "sub", "sh", "-c", "mv f g && ln sub/x y && rm -r sub").expect()
    check_equal(sorted(os.listdir(box.work)), ["g", "y"])


def test_only_changes_that_are_left_count_as_discarded(box: Box) -> None:
    box.write("f", "old\n")
    box.write("sub/g")
    for script in "sed -i s/old/new/ f", "touch sub/t && rm sub/t", "mkdir -p a/b && rm -r a", "mv sub s; mv s sub":
        box.run("--rw", "f", "--tmpfs", box.work / "made/for/it", "sh", "-c", script).expect()
    for script in "sed -i.bak s/o/n/ f", "rm sub/g", "chmod 700 sub", "mv sub s", "echo >sub/g", "touch made/x":
        box.run("-u", "0", "--rw", "f", "--tmpfs", box.work / "made/for/it", "sh", "-c", script
                ).complains(0, "discarded")


@in_both_tiers
def test_the_host_sees_a_save_as_one_replacement(box: Box) -> None:
    path = box.write(box.home / "file", "old\n")
    with path.open() as before:
        box.run("--rw", path, "sed", "-i", "s/old/new/", path).expect()
        check_equal((before.read(), path.read_text()), ("old\n", "new\n"))


@in_every_jail
def test_a_granted_file_is_saved_in_a_directory_that_cannot_be_written(box: Box) -> None:
    path = box.write(box.home / "fixed/file", "a long old text\n")
    path.parent.chmod(0o555)
    box.run("--rw", path, "sed", "-i", "s/.*/new/", path).expect()
    check_equal(path.read_text(), "new\n")


def test_a_save_obeys_the_grant_and_the_disk_limit(box: Box) -> None:
    path = box.write(box.home / "file", "old\n")
    box.run("--ro", path, "sed", "-i", "s/old/new/", path).expect(status=4, stderr=None)
    box.run("-q", "--rw", path, "--disk", "4M", "sh", "-c", f"truncate -s 5M ~/big && mv ~/big {path}").expect(
        status=1, stderr=None)
    box.run("--rw", path, "mv", path, "/tmp/taken").expect()
    check_equal(path.read_text(), "old\n")
    script = f"for i in $(seq 12); do head -c 1M /dev/zero >~/next && mv ~/next {path} || exit; done"
    box.run("--rw", path, "--disk", "4M", "sh", "-c", script).expect()


def test_a_granted_file_is_seen_to_go_and_come_at_once(box: Box) -> None:
    code = """
import os, sys
for _ in range(300):
    assert os.path.exists(sys.argv[1])
    os.unlink(sys.argv[1])
    assert not os.path.exists(sys.argv[1])
    open(sys.argv[1], "w").close()
"""
    for kind in "--cow", "--rw":
        path = box.write(box.home / "file")
        box.run("-q", kind, path, "/usr/bin/python3", "-c", code, path).expect()


@in_both_tiers
@fallen
def test_the_launcher_reopens_and_replaces_only_what_was_granted_so(box: Box) -> None:
    path = box.write(box.home / "file")
    read, write, draft, commit = range(4)
    cases: list[tuple[list[Word], list[int]]] = [
        (["--rw", "."], []), (["--rw", ".", "--ro", path], [read]), (["--cow", path], [read]),
        (["--rw", path], [read, write, draft])]
    for grant, allowed in cases:
        for action in read, write, draft, commit, commit + 1:
            expect(box, DONE if action in allowed else DENIED, *grant, "ask_for_file", action)
    remove = commit + 2
    for grant, allowed in cases:
        expect(box, DONE if write in allowed else DENIED, *grant, "ask_for_file", remove)
        check_equal(path.exists(), write not in allowed)
