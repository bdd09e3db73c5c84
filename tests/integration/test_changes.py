"""--changes keeps a layer, and --show-changes and --apply-changes review it."""
import itertools
import json
import os
import random
import shutil
from pathlib import Path
from typing import Any

from tests.box import Box, Result, Skip, Word, as_every_user, check, check_equal, in_every_jail

GIT = "git -c user.name=a -c user.email=a@b -c gc.auto=0"
DATES = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2020-01-01T00:00:00Z")


def tree(top: Path) -> dict[str, tuple[int, object]]:
    """Git's index holds inode numbers and times."""
    def content(path: Path) -> object:
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(path.relative_to(top)): (path.lstat().st_mode, content(path))
            for path in top.rglob("*") if path.name != "index"}


def change(box: Box, script: str, *options: Word) -> Result:
    return box.run("--changes", box.top / "layer", *options, "sh", "-ec", script)


def apply(box: Box, *options: Word) -> Result:
    return box.run("-q", "--apply-changes", box.top / "layer", *options)


def show(box: Box, *options: Word) -> str:
    return box.run("--show-changes", box.top / "layer", *options).expect().stdout


def listed(box: Box, *options: Word) -> dict[str, Any]:
    changes = json.loads(show(box, "--json", *options))["changes"]
    return {os.path.relpath(item["path"], box.work): item for item in changes}


def make_checkout(box: Box, where: str = ".") -> None:
    box.need("git")
    for name in ("edit", "gone", "old", "mode", "dir/a", "dir/deep/b", "doomed/c", "to-dir", "to-file/d"):
        box.write(f"{where}/{name}", f"{name}\n")
    box.native("sh", "-ec", f"cd {where}; git init -q; git add .; {GIT} commit -qm one", env=DATES).expect()


@in_every_jail
def test_saved_and_applied_is_the_same_as_native(box: Box) -> None:
    make_checkout(box)
    native = shutil.copytree(box.work, box.top / "native")
    before = tree(box.work)
    scripts = ["echo more >>edit; rm gone; git mv old new; chmod +x mode; mv dir moved; rm -r doomed; mkdir -m750 e",
               "rm to-dir; mkdir to-dir; ln -s ../edit to-dir/link; rm -r to-file; printf 'a\\0b' >to-file",
               f"echo x >>moved/deep/b; ln new twin; mkdir dir; echo >dir/other; git add -A; {GIT} commit -qm two"]
    for script in scripts:
        change(box, script, *(f"-e{name}={date}" for name, date in DATES.items())).expect()
        box.native("sh", "-ec", script, cwd=native, env=DATES).expect()
    check_equal(tree(box.work), before)
    apply(box).expect("")
    check_equal(tree(box.work), tree(native))
    check((box.work / "new").samefile(box.work / "twin"), "the hard link is lost")
    check_equal(show(box), "")
    change(box, "git status --short").expect("")


def test_home_and_tmp_last_but_are_not_applied(box: Box) -> None:
    change(box, "echo a >~/file; ln ~/file ~/twin; touch -d @1000 /tmp/old; truncate -s 9G /tmp/holes").expect()
    change(box, "echo b >here").expect()
    change(box, "echo c >>~/twin", "--no-cwd").expect()
    change(box, "cat ~/file here; stat -c %Y /tmp/old; stat -c %s /tmp/holes; rm ~/file").expect(
        f"a\nc\nb\n1000\n{9 << 30}\n")
    check_equal(list(listed(box)), ["here"])
    apply(box).expect()
    check_equal(list(box.home.iterdir()), [])
    change(box, "test ! -e ~/file; cat ~/twin").expect("a\nc\n")


def test_a_deep_tree_is_restored_in_good_time(box: Box) -> None:
    deep = "/tmp" + "/d" * 1000
    change(box, f"mkdir -p {deep}").expect()
    change(box, f"test -d {deep}", "--cpu-time", "10s").expect()


def test_paths_longer_than_path_max_last_and_are_applied(box: Box) -> None:
    descend = "import os, sys\nfor _ in range(30): os.makedirs('d' * 200, exist_ok=True); os.chdir('d' * 200)\n"
    options: list[Word] = ["--changes", box.top / "layer", "python3", "-c"]
    box.run(*options, descend + "print('deep', file=open('file', 'w'))").expect()
    box.run(*options, descend + "print(open('file').read(), end='')").expect("deep\n")
    apply(box).expect()
    box.native("python3", "-c", descend + "print(open('file').read(), end='')").expect("deep\n")
    change(box, "rm -r d*").expect()
    apply(box).expect()
    check_equal(os.listdir(box.work), [])


def test_a_path_too_long_to_save_costs_no_other_change(box: Box) -> None:
    script = "import os\nopen('z', 'w')\nfor _ in range(200): os.mkdir('d' * 200); os.chdir('d' * 200)"
    box.run("--changes", box.top / "layer", "python3", "-c", script).complains(125, "too deep")
    change(box, "test -e z").expect()


def test_a_file_too_large_to_save_costs_no_other_change(box: Box) -> None:
    change(box, "echo a >a; truncate -s 7E b c; ln b d; echo z >z").complains(125, "too large")
    change(box, "cat *").expect("a\nz\n")


def test_what_the_host_takes_away_during_the_run_costs_no_other_change(box: Box) -> None:
    for name in ("removed/old", "replaced/old", "touched", "../other/unseen"):
        box.write(name, "old\n")
    script = "echo a >removed/new; echo b >replaced/new; touch touched; echo c >z; echo; read line"
    process = box.start("--changes", box.top / "layer", "sh", "-ec", script)
    process.read_line()
    shutil.rmtree(box.work / "removed")
    (box.work / "replaced").rename(box.top / "replaced")
    (box.top / "other").rename(box.work / "replaced")
    box.write("draft", "host\n").rename(box.work / "touched")
    process.finish("\n").expect()
    check_equal(list(listed(box)), ["removed", "removed/new", "replaced/new", "z"])
    change(box, "cat removed/* replaced/* touched z").expect("a\nb\nold\nhost\nc\n")


@as_every_user
def test_an_unreadable_file_costs_no_other_change_and_is_not_lost(box: Box) -> None:
    box.write("dir/secret", "s\n", mode=0)
    box.write("dir/plain", "p\n")
    if not box.native("cat", "dir/secret").status:
        raise Skip("root can read every file")
    change(box, "mv dir moved").complains(125, "other changes")
    change(box, "cat moved/*").expect("p\n")
    apply(box).complains(125, "dir/secret")


def test_changes_last_under_a_later_mount(box: Box) -> None:
    change(box, "mkdir build; echo a >build/out; echo b >file").expect()
    other = box.write("../other", "other\n")
    change(box, "ls build; cat file", "--tmpfs", box.work / "build", "--ro", f"{other}:{box.work}/file",
           "--tmpfs", box.work / "spare").expect("other\n")
    change(box, "ls; cat build/out file").expect("build\nfile\na\nb\n")


def test_moving_the_parent_of_a_grant_removes_nothing_in_it(box: Box) -> None:
    for name in ("parent/file", "parent/fixed/file", "parent/covered/file"):
        box.write(name, "host\n")
    grants: list[Word] = ["--ro", "parent/fixed", "--tmpfs", box.work / "parent/covered"]
    change(box, "mv parent moved", *grants).expect()
    change(box, "find moved parent -type f; ! touch parent/fixed/file 2>&-", *grants).expect(
        "moved/file\nparent/fixed/file\n")
    check_equal(list(listed(box)), ["moved", "moved/file", "parent/file"])


def hog_descriptors(box: Box, script: str, *options: Word) -> Result:
    """After the script, a process takes every host descriptor, and outlives the command."""
    for i in range(240):
        box.write(f"../many/{i}")
    hog = ("import contextlib, os, signal\nif os.fork(): signal.pause()\nwith contextlib.suppress(OSError):\n"
           "    for i in range(240): os.open(f'/many/{i}', os.O_WRONLY)\nprint(i < 239, flush=True)\n"
           "os.kill(os.getppid(), signal.SIGKILL); signal.pause()")
    return box.native("sh", "-c", 'ulimit -n 256; exec "$@"', "-", box.sentry_run, "--rw", "../many:/many", *options,
                      "sh", "-ec", f'{script}; exec python3 -c "$0"', hog).expect("True\n", 137, None)


def test_a_guest_that_holds_every_descriptor_is_saved(box: Box) -> None:
    box.write("dir/deep/file", "a\n")
    hog_descriptors(box, "mv dir moved", "--changes", box.top / "layer")
    change(box, "cat moved/deep/file").expect("a\n")


def test_a_run_writes_only_what_it_changed_and_waste_is_bounded(box: Box) -> None:
    def layer() -> Path:
        return box.top / f"layer/layer.{(box.top / 'layer/current').read_text().strip()}"

    wanted = change(box, "seq 500000 >big; ln big twin; cksum big").expect().stdout
    first, size = layer(), layer().stat().st_size
    change(box, "echo a >small; chmod +x big").expect()
    check(layer() == first and layer().stat().st_size < size + 4096, "it was written anew")
    for i in range(8):
        change(box, f"seq {i} 200000 >/tmp/other", *["--no-cwd"] * (i % 2)).expect()
        check(sum(path.stat().st_size for path in first.parent.iterdir()) < 3 * size, "the waste grows")
    change(box, "cksum big; test big -ef twin -a -x big; head -1 /tmp/other").expect(wanted + "7\n")


def test_every_way_to_change_a_restored_file_lasts(box: Box) -> None:
    edits = ["os.pwrite(fd, b'x', 5)", "os.ftruncate(fd, 9)", "os.ftruncate(fd, 900000)", "mmap.mmap(fd, 0)[7] = 1",
             "os.posix_fallocate(fd, 0, 800000)", "mmap.mmap(fd, 0, mmap.MAP_PRIVATE)[7] = 1", "os.ftruncate(fd, 0)"]
    opening = "".join(f"fd = os.open('{i}-{lines}', os.O_RDWR); {edit}\n"
                      for i, edit in enumerate(edits) for lines in (100, 100000))
    native = shutil.copytree(box.work, box.top / "native")
    for script in (f"for i in $(seq 0 {len(edits) - 1}); do seq 100 >$i-100; seq 100000 >$i-100000; done",
                   f'cp /bin/echo .; python3 -c "import mmap, os\n{opening}"', "./echo ran; cksum *"):
        change(box, script).expect(box.native("sh", "-ec", script, cwd=native).expect().stdout)


def test_a_layer_of_the_first_release_still_opens(box: Box) -> None:
    for name in ("edit", "gone"):
        box.write(name, "old\n")
    roots = [{"path": path, "source": None} for path in ("/home/user", "/tmp", "/var/tmp")]
    manifest = {"format": "sentry-changes", "version": 1, "roots": [*roots, {"path": "/work", "source": str(box.work)}]}
    box.write("../layer/manifest.json", json.dumps(manifest))
    box.write("../layer/current", "0\n")
    shutil.copy(Path(__file__).with_name("fixtures") / "layer-0.1.0", box.top / "layer/layer.0")
    script = "cat edit link /tmp/t; ls; stat -c %Y /tmp/t; stat -c %a dir; test dir/a -ef dir/b"
    change(box, script, "--no-cwd", "--cow", ".:/work", "-w", "/work").expect(
        "old\nnew\na\nt\ndir\nedit\nlink\n1000\n750\n")
    apply(box).expect()
    check_equal(sorted(tree(box.work)), ["dir", "dir/a", "dir/b", "edit", "link"])


def test_a_layer_of_format_1_is_shown_resumed_and_applied(box: Box) -> None:
    """The fixture is two runs' work: see the changes that are expected."""
    for resumes in (False, True):
        for name in ("edit", "gone", "touched", "linked", "dir/a"):
            box.write(name, "old\n")
        roots = [{"path": path, "source": None} for path in ("/home/user", "/tmp", "/var/tmp")]
        manifest = {"format": "sentry-changes", "version": 1,
                    "roots": [*roots, {"path": "/work", "source": str(box.work)}]}
        box.write("../layer/manifest.json", json.dumps(manifest))
        box.write("../layer/current", "0\n")
        shutil.copy(Path(__file__).with_name("fixtures") / "layer-format-1", box.top / "layer/layer.0")
        box.write("touched", "host\n")
        if resumes:
            script = "cat link touched moved/a /tmp/t; wc -l <big; test twin -ef linked -a second -ef second-twin"
            change(box, script, "--no-cwd", "--cow", ".:/work", "-w", "/work").expect(
                "old\nnew\nhost\nold\nt\n2000\n")
        check_equal(list(listed(box)), ["big", "dir", "dir/a", "edit", "gone", "link", "moved", "moved/a", "second",
                                        "second-twin", "twin"])
        apply(box).expect()
        check_equal((tree(box.work)["edit"], tree(box.work)["touched"][1]), ((0o100755, b"old\nnew\n"), b"host\n"))
        check((box.work / "twin").samefile(box.work / "linked"), "the hard link is lost")
        box.native("sh", "-c", "rm -r ./* ../layer").expect()


def test_a_change_outlives_its_directory_on_the_host(box: Box) -> None:
    box.write("dir/inner/old")
    change(box, "echo a >dir/inner/new").expect()
    shutil.rmtree(box.work / "dir")
    check(listed(box)["dir/inner/new"]["conflict"], "it has nowhere to go")
    change(box, "cat dir/inner/new").expect("a\n")


def test_a_layer_in_the_current_directory_is_hidden(box: Box) -> None:
    box.run("--changes", "layer", "sh", "-c", "touch new; ls").expect("new\n")
    check("layer" not in box.run("--show-changes", "layer").expect().stdout, "it shows itself")


def test_a_single_file_grant_lasts(box: Box) -> None:
    file = box.write("../file", "a\n")
    for _ in range(2):
        change(box, "echo b >>/file", "--cow", f"{file}:/file").expect()
    apply(box).expect()
    check_equal(file.read_text(), "a\nb\nb\n")


def test_the_layer_is_locked_and_survives_a_timeout_and_a_kill(box: Box) -> None:
    change(box, "echo first >file; sleep 20", "--timeout", "1s").complains(124)
    process = box.start("--changes", box.top / "layer", "sh", "-c", "cat file; echo second >file; read line")
    check_equal(process.read_line(), "first\n")
    change(box, "true").complains(125, "in use")
    apply(box).complains(125, "in use")
    process.kill()
    change(box, "cat file").expect("first\n")


def test_a_kill_at_any_write_leaves_the_old_layer_or_the_new(box: Box) -> None:
    box.need("strace")
    for lines in (10, 100000):  # the second is worth appending to
        change(box, f"seq {lines} >kept; echo 0 >a; echo 0 >b").expect()
        for call in ("pwritev2", "fsync", "ftruncate"):
            for nth in itertools.count(1):
                killed = box.native("strace", "-o", os.devnull, f"--inject={call}:signal=KILL:when={nth}",
                                    box.sentry_run, "--changes", "../layer", "sh", "-c", "echo x | tee -a a >>b")
                change(box, "cmp a b; wc -l <kept").expect(f"{lines}\n")
                if not killed.status:
                    break
            check(nth > 1, f"{call} was never interrupted")


def test_what_is_not_a_layer_is_refused(box: Box) -> None:
    box.run("--changes", box.write("other/file").parent, "true").complains(125, "no saved changes")
    box.run("--show-changes", "absent").complains(125, "absent")
    box.run("--only", "file", "true").complains(125, "--apply-changes")
    change(box, "echo >abcd").expect()
    layer, manifest = box.top / "layer/layer.0", box.top / "layer/manifest.json"
    whole = layer.read_bytes()
    for damaged in (whole[:-9], whole.replace(b"abcd", b"../x"), whole.replace(b"abcd", b"/abc")):
        layer.write_bytes(damaged)
        apply(box).complains(125, "damaged")
    manifest.write_text(manifest.read_text().replace('"version": 2', '"version": 3'))
    change(box, "true").complains(125, "version 3")


def test_the_diff_shows_every_kind_of_change(box: Box) -> None:
    for name in ("edit", "gone", "mode", "touched"):
        box.write(name, "one\ntwo\n")
    change(box, r"printf 'one\nthree' >edit; rm gone; chmod 4755 mode; touch touched").expect()
    change(box, r"ln -s edit link; printf '\0' >bin").expect()
    check_equal(show(box, "--except", "bin"),
                "diff --git a/edit b/edit\n--- a/edit\n+++ b/edit\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n"
                "\\ No newline at end of file\n"
                "diff --git a/gone b/gone\ndeleted file mode 100644\n--- a/gone\n+++ /dev/null\n"
                "@@ -1,2 +0,0 @@\n-one\n-two\n"
                "diff --git a/link b/link\nnew file mode 120000\n--- /dev/null\n+++ b/link\n@@ -0,0 +1 @@\n+edit\n"
                "\\ No newline at end of file\n"
                "diff --git a/mode b/mode\nold mode 100644\nnew mode 100755\n")
    check_equal({path: item["change"] for path, item in listed(box, "--except", "bin", "--except", "mode").items()},
                {"edit": "modified", "gone": "deleted", "link": "added"})
    apply(box).expect()
    check_equal((box.work / "mode").stat().st_mode, 0o100755)


def test_git_can_apply_the_diff_of_random_edits(box: Box) -> None:
    box.need("git")
    chance = random.Random(1)
    for i in range(60):
        lines = [f"{chance.randrange(4)}\n" for _ in range(chance.randrange(1, 60))]
        box.write(str(i), "".join(lines))
        edited = (chance.choices([line, "", line + "new\n"], [12, 1, 1])[0] for line in lines)
        box.write(f"../edited/{i}", "".join(edited))
    change(box, "cp /edited/* .", "--ro", f"{box.top}/edited:/edited").expect()
    box.native("git", "apply", text=show(box)).expect()
    check_equal(tree(box.work), tree(box.top / "edited"))


def test_apply_changes_nothing_if_the_host_has_changed(box: Box) -> None:
    for name in ("edit", "gone", "dir/file", ".env"):
        box.write(name, "old\n")
    change(box, "for name in edit new dir/file fine .env; do echo guest >$name; done; rm gone", "-q").expect()
    change(box, "true").expect()
    for name in ("edit", "gone", "new"):
        box.write(name, "hos\n")
    (box.work / "dir").rename(box.top / "outside")
    (box.work / "dir").symlink_to(box.top / "outside")
    before = tree(box.work)
    conflicts = [path for path, item in listed(box).items() if item["conflict"]]
    check_equal(conflicts, [".env", "dir/file", "edit", "gone", "new"])
    check("nothing was applied" in apply(box).expect(status=125, stderr=None).stderr, "no explanation")
    check_equal((tree(box.work), (box.top / "outside/file").read_text()), (before, "old\n"))
    apply(box, "--only", "fine").expect()
    check_equal(set(tree(box.work)) - set(before), {"fine"})


def test_an_edit_on_the_host_during_the_run_is_a_conflict(box: Box) -> None:
    box.write("file", "old\n")
    process = box.start("--changes", box.top / "layer", "sh", "-c", "echo guest >>file; echo; read line")
    process.read_line()
    box.write("file", "host\n")
    process.finish("\n").expect()
    check(listed(box)["file"]["conflict"], "the host's edit would be lost")


def test_an_interrupted_apply_can_be_run_again(box: Box) -> None:
    box.write("to-dir")
    change(box, "echo a >a; mkdir -p new/deep; echo b >new/deep/b; rm to-dir; mkdir to-dir; seq 200000 >z").expect()
    cut_short = box.native("sh", "-c", 'ulimit -f 500; exec "$0" --apply-changes ../layer', box.sentry_run)
    check(cut_short.status and not (box.work / "z").exists(), cut_short)
    apply(box).expect()
    check_equal(sorted(tree(box.work)), ["a", "new", "new/deep", "new/deep/b", "to-dir", "z"])
    check_equal((box.work / "new").stat().st_mode, 0o40755)


def test_apply_leaves_hidden_files_and_their_directory(box: Box) -> None:
    box.write("dir/.env")
    box.write("dir/file")
    change(box, "rm -r dir").expect()
    apply(box).expect()
    check_equal(sorted(tree(box.work)), ["dir", "dir/.env"])
