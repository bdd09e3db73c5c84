"""--show-changes prints a patch that git applies, and that cannot harm a terminal."""
import os
import pty
import random
import shutil

from tests.box import Box, check, check_equal
from tests.integration.test_changes import GIT, change, make_checkout, show, tree

SAVE = '"$0" --show-changes "$1" >"$1.patch"'


def git_applies(box: Box, script: str, cwd: str = ".") -> bytes:
    """The patch makes of the project what the script does. Returns the patch."""
    box.need("git")
    native = shutil.copytree(box.work, box.top / "native", symlinks=True)
    box.native("sh", "-ec", script, cwd=native / cwd).expect()
    box.run("--changes", box.top / "layer", "sh", "-ec", script, cwd=box.work / cwd).expect()
    box.native("sh", "-ec", f'{SAVE}; git apply --whitespace=nowarn "$1.patch"', box.sentry_run, box.top / "layer",
               cwd=box.work / cwd).expect()
    ours, theirs = ({name: file for name, file in tree(top).items() if not name.startswith(".git/")}
                    for top in (box.work, native))
    check_equal([name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)], [])
    return (box.top / "layer.patch").read_bytes()


def test_git_applies_every_kind_of_content(box: Box) -> None:
    contents = [b"", b"one\n", b"no end", b"dos\r\nlines\r\n", b"caf\xe9\n", b"\x93quoted\x94\n", b"\0\1",
                b"mac\rline\r", b"\033]52;c;eA==\a\n", b"-- a\n++ b\n\\ c\n", random.Random(1).randbytes(70000)]
    for i, old in enumerate(contents):
        box.write(f"samples/{i}").write_bytes(old)
        for j in [*range(len(contents)), "gone"]:
            box.write(f"{i}-{j}").write_bytes(old)
    patch = git_applies(box, "rm *-gone; for j in $(ls samples); do "
                        "for f in *-$j new-$j; do cp samples/$j $f; done; done")
    check(not set(patch) & {0, 7, 0o33, 0x93}, "a terminal would act on it")
    check(b"+caf\xe9\n" in patch and b"+dos\r\n" in patch and b"# +\\x1b]52" in patch, "text is not shown as text")


def test_git_applies_large_files(box: Box) -> None:
    box.write("text", "a line\n" * (3 << 20))
    box.write("shrinks", "x" * (17 << 20))
    git_applies(box, "echo more >>text; echo small >shrinks; truncate -s 20M holes; echo end >>holes")


def test_git_applies_odd_names(box: Box) -> None:
    names = ["a b", " lead", "trail ", 'q"uote', "back\\slash", "new\nline", "t\tab", "é", "\udcff",
             "\033[2J", "-", "a b/c"]
    for i, name in enumerate(names):
        for kind in ("edit", "gone", "mode", "binary"):
            box.write(f"{kind}{i}/{name}", "old\n")
    script = ("cp -r edit7 edit9 edit4 gone0 binary5 mode1; find edit* -type f -exec sed -i s/old/new/ {} +; "
              "rm -r gone*; find mode* -type f -exec chmod +x {} +; "
              "find binary* -type f -exec truncate -s 9 {} +; : >'em pty'")
    check(b"\033" not in git_applies(box, script), "a terminal would act on it")


def test_git_applies_changes_of_type_and_mode(box: Box) -> None:
    box.native("sh", "-ec", "for to in file link dir; do echo f >file-$to; ln -s x link-$to; mkdir dir-$to; "
               "echo d >dir-$to/a; done; echo m | tee both >plain; chmod +x plain").expect()
    git_applies(box, "rm -r *-*; for from in file link dir; do printf 'n\\0' >$from-file; ln -s y $from-link; "
                "mkdir $from-dir; echo n >$from-dir/b; done; chmod -x plain; chmod +x both; echo n >>both")


def test_git_applies_it_after_a_commit_in_the_sandbox(box: Box) -> None:
    make_checkout(box)
    git_applies(box, f"echo more >>edit; git mv old new; {GIT} commit -qam two")


def test_git_applies_it_in_a_subdirectory(box: Box) -> None:
    make_checkout(box)
    git_applies(box, "echo more >>a; rm deep/b; echo c >deep/c", cwd="dir")


def test_what_git_cannot_say_is_in_comments(box: Box) -> None:
    box.write("private")
    (box.work / "gone").mkdir()
    change(box, "chmod 600 private; rmdir gone; mkdir -m700 new; mkfifo pipe").expect()
    check_equal(show(box), "# deleted directory: gone\n# new directory, mode 700: new\n# new FIFO, mode 644: pipe\n"
                "# mode 600: private\n")


def test_a_terminal_gets_escaped_text_and_no_binary_data(box: Box) -> None:
    change(box, r"printf '\033[2J\351\r\n' >text; printf '\0' >bin").expect()
    master, terminal = pty.openpty()
    try:
        box.run("--show-changes", box.top / "layer", stdout=terminal).expect()
        shown = b""
        while not shown.endswith(b"x0d\r\n"):
            shown += os.read(master, 4096)
    finally:
        os.close(master)
        os.close(terminal)
    check(b"Binary files /dev/null and b/bin differ" in shown and b"\n+\\x1b[2J\\xe9\\x0d" in shown, shown)
