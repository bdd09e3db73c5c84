"""Apply loses nothing of the host's or the guest's, whatever the host has done and wherever it is cut short."""
import itertools
import os
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

from tests.box import Box, Skip, Word, as_every_user, check, check_equal
from tests.integration.test_changes import apply, change, listed, show, tree


def interleave(box: Box, first: str, on_host: Callable[[], object], then: str = ":") -> str:
    """One run, in the middle of which the host does something. Returns what the second part prints."""
    process = box.start("--changes", box.top / "layer", "sh", "-ec", f"{first}; echo; read line; {then}")
    process.read_line()
    on_host()
    return process.finish("\n").expect().stdout


def conflicts(box: Box) -> list[str]:
    return [path for path, item in listed(box).items() if item["conflict"]]


def times(top: Path) -> dict[str, int]:
    return {str(path.relative_to(top)): path.lstat().st_mtime_ns for path in top.rglob("*")}


def links(top: Path) -> list[list[str]]:
    names: dict[int, list[str]] = {}
    for path in sorted(top.rglob("*")):
        names.setdefault(path.lstat().st_ino, []).append(str(path.relative_to(top)))
    return sorted(group for group in names.values() if len(group) > 1)


def test_an_edit_between_the_guests_read_and_its_write_is_a_conflict(box: Box) -> None:
    for name in ("in-place", "anew", "removed", "unread"):
        box.write(name, "old\n")

    def edit() -> None:
        box.write("in-place", "host\n")
        box.write("unread", "host\n")
        box.write("draft", "host\n").rename(box.work / "anew")
        box.write("removed", "host\n")

    interleave(box, "cat in-place anew removed >/dev/null", edit, "echo guest | tee in-place anew unread; rm removed")
    change(box, "true").expect()
    check_equal(conflicts(box), ["anew", "in-place", "removed"])
    apply(box, "--only", "unread").expect()
    check_equal((box.work / "unread").read_text(), "guest\n")


def test_old_files_that_the_host_moves_in_are_neither_deleted_nor_overwritten(box: Box) -> None:
    for name in ("remade/seen", "removed/seen", "swapped/same", "../a/unseen", "../a/clash", "../b", "../c/same",
                 "../d"):
        box.write(name, name)

    def move_in() -> None:
        (box.top / "a").rename(box.work / "remade/a")
        (box.top / "b").rename(box.work / "removed/b")
        (box.work / "swapped").rename(box.top / "away")
        (box.top / "c").rename(box.work / "swapped")
        (box.top / "d").rename(box.work / "own")

    interleave(box, "rm -r remade removed swapped; mkdir -p remade/a; echo guest | tee own >remade/a/clash", move_in,
               "rm own")
    change(box, "true").expect()
    check_equal(conflicts(box), ["remade/a/clash", "swapped/same"])
    apply(box, "--except", "remade/a/clash", "--except", "swapped").expect()
    check_equal({name: text for name, (_, text) in tree(box.work).items() if text},
                {"remade/a/unseen": b"../a/unseen", "remade/a/clash": b"../a/clash", "removed/b": b"../b",
                 "swapped/same": b"../c/same", "own": b"../d"})


def test_a_file_that_was_left_the_same_follows_the_host(box: Box) -> None:
    names = ["touched", "rewritten", "executable", "reverted", "back", "linked", "removed"]
    for name in names:
        box.write(name, "old\n")
    change(box, "touch touched removed; sed -i s/x/y/ rewritten; chmod +x executable; echo x >reverted; mv back b; "
           "ln linked twin").expect()
    change(box, "echo old >reverted; mv b back").expect()
    for name in names:
        box.write(name, "host\n")
    (box.work / "removed").unlink()
    check_equal(list(listed(box)), ["executable", "twin"])
    change(box, "test -x executable -a ! -e removed; cat *; echo guest >>touched").expect("host\n" * 6 + "old\n")
    apply(box).expect()
    check_equal(tree(box.work)["executable"], (0o100755, b"host\n"))
    check_equal((box.work / "touched").read_text(), "host\nguest\n")


@as_every_user
def test_times_are_kept(box: Box) -> None:
    for name in ("touched", "edited", "dir/old", "moved/file", "quiet/edited"):
        os.utime(box.write(name), (500, 500))
    for name in ("moved", "quiet"):
        os.utime(box.work / name, (600, 600))
    change(box, "mkdir -p new/deep; echo a | tee edited new/deep/file quiet/edited >dir/new; ln -s x link; mv moved m; "
           "touch -hd @1000.5 touched edited dir/new link new/deep/file; touch -d @2000 new/deep new dir").expect()
    inside = change(box, "find * -printf '%p %T@\\n' | sort").expect().stdout
    apply(box).expect()
    box.native("sh", "-c", "find * -printf '%p %T@\\n' | sort").expect(inside)
    check_equal([times(box.work)[name] // 10**8 for name in ("touched", "m/file", "m", "quiet", "new", "dir")],
                [10005, 5000, 6000, 6000, 20000, 20000])


@as_every_user
def test_extended_attributes_are_kept(box: Box) -> None:
    try:
        for name in ("edited", "rewritten", "renamed", "dir/file", "marked"):
            os.setxattr(box.write(name, "old\n"), "user.host", name.encode())
        os.setxattr(box.work / "dir", "user.host", b"dir")
    except OSError as error:
        raise Skip(f"needs extended attributes: {error}") from None
    mark = "python3 -c \"import os, sys; [os.setxattr(p, 'user.guest', b'\\\\0g') for p in sys.argv[1:]]\""
    change(box, f"echo a >>edited; sed -i s/o/n/ rewritten; mv renamed r; mv dir d; touch new; {mark} new marked d; "
           "chmod a-w new marked").expect()
    change(box, "python3 -c \"import os; print(os.getxattr('new', 'user.guest'))\"; mv r r2").expect("b'\\x00g'\n")
    apply(box).expect()
    found = {name: {key[5:]: os.getxattr(box.work / name, key) for key in os.listxattr(box.work / name)
                    if not key.startswith("security.")} for name in tree(box.work)}
    check_equal(found, {"edited": {"host": b"edited"}, "rewritten": {"host": b"rewritten"}, "r2": {"host": b"renamed"},
                        "d": {"host": b"dir", "guest": b"\0g"}, "d/file": {"host": b"dir/file"},
                        "new": {"guest": b"\0g"}, "marked": {"host": b"marked", "guest": b"\0g"}})


@as_every_user
def test_hard_links_stay_linked(box: Box) -> None:
    setup = ("mkdir far; for n in host edit move same1 mode; do echo $n >$n; done; cp same1 same2; "
             "ln edit far/edit; ln move far/move; ln mode far/mode")
    scripts = ["ln host a-host; echo more >>edit; mv move moved; ln -f same1 same2; chmod +x mode; : >empty; "
               "ln empty empty2; ln -s x link; ln link link2; mkfifo fifo; ln fifo fifo2; : >alone",
               "echo again >>far/edit; cat edit; stat -c '%n %h %a' *[!r] far/*"]
    (box.top / "native").mkdir()
    for place in (box.work, box.top / "native"):
        box.native("sh", "-ec", setup, cwd=place).expect()
    inode = (box.work / "host").stat().st_ino
    for script in scripts:
        change(box, script).expect(box.native("sh", "-ec", script, cwd=box.top / "native").expect().stdout)
    apply(box, "--only", "empty").expect()
    apply(box).expect()
    check_equal((tree(box.work), links(box.work)), (tree(box.top / "native"), links(box.top / "native")))
    check_equal(((box.work / "host").stat().st_ino, show(box)), (inode, ""))


@as_every_user
def test_read_only_directories_are_written_and_stay_so(box: Box) -> None:
    box.native("sh", "-ec", "mkdir -p gone/deep kept opened; touch gone/deep/a kept/edit kept/old; "
               "chmod a-w . * */deep").expect()
    change(box, "chmod -R u+w .; rm -r gone kept/old; echo a >kept/edit; mkdir -p kept/new/deep; "
           "touch kept/new/deep/b opened/c; chmod -R a-w kept .; chmod u+w opened").expect()
    apply(box).expect()
    check_equal({name: mode & 0o777 for name, (mode, _) in tree(box.work).items()},
                {"kept": 0o555, "kept/edit": 0o444, "kept/new": 0o555, "kept/new/deep": 0o555, "kept/new/deep/b": 0o444,
                 "opened": 0o755, "opened/c": 0o444})
    check_equal(box.work.stat().st_mode & 0o777, 0o555)


def test_no_name_is_taken_by_apply(box: Box) -> None:
    box.write("dir/.sentry-apply.tmp", "host\n")
    change(box, "echo guest | tee .sentry-apply.tmp .sentry-apply-0 0 z >dir/new").expect()
    apply(box).expect()
    check_equal(sorted(tree(box.work)),
                [".sentry-apply-0", ".sentry-apply.tmp", "0", "dir", "dir/.sentry-apply.tmp", "dir/new", "z"])


@as_every_user
def test_a_kill_at_any_step_is_made_good_by_the_next_apply(box: Box) -> None:
    box.need("strace")
    setup = "mkdir ro to-file; echo a | tee edit to-dir to-file/a ro/gone >old; chmod a-w ro"
    script = ("echo b >>edit; mv old new; ln new twin; rm -r to-dir to-file; mkdir to-dir; "
              "echo c | tee to-dir/c >to-file; chmod u+w ro; mv ro/gone ro/come; chmod a-w ro; "
              "touch -d @1000 edit to-dir")
    box.native("sh", "-ec", f"mkdir ../native; cd ../native; {setup}; {script}").expect()
    wanted = tree(box.top / "native"), links(box.top / "native")
    for call in ("mkdirat", "renameat2", "unlinkat", "fchmod", "syncfs", "pwritev2"):
        for nth in itertools.count(1):
            box.native("sh", "-ec", f"chmod -R u+w .; rm -rf ./* ../layer; {setup}").expect()
            change(box, script).expect()
            no_flush = [] if call == "syncfs" else ["--inject=syncfs:retval=0"]  # it would only take time
            killed = box.native("strace", "-o", os.devnull, f"--inject={call}:signal=KILL:when={nth}", *no_flush,
                                box.sentry_run, "--apply-changes", "../layer")
            if killed.status:
                apply(box).expect()
            check_equal((call, nth, tree(box.work), links(box.work)), (call, nth, *wanted))
            check_equal((times(box.work)["edit"], times(box.work)["to-dir"], show(box)), (10**12, 10**12, ""))
            if not killed.status:
                break
        check(nth > 1, f"{call} was never interrupted")


def test_a_signal_leaves_no_draft_behind(box: Box) -> None:
    box.need("strace")
    change(box, "echo a | tee a >b").expect()
    ended = box.native("strace", "-o", os.devnull, "--inject=pwritev2:signal=TERM", box.sentry_run, "--apply-changes",
                       "../layer")
    check_equal((ended.status, tree(box.work)), (-signal.SIGTERM, {}))
    apply(box).expect()
    check_equal(sorted(tree(box.work)), ["a", "b"])


def test_files_are_flushed_before_they_replace_others_and_before_they_are_struck(box: Box) -> None:
    box.need("strace")
    box.write("edit", "old\n")
    change(box, "echo new >edit").expect()
    box.native("strace", "-o", "../calls", "-e", "trace=pwritev2,syncfs,renameat2,fsync", box.sentry_run, "-q",
               "--apply-changes", "../layer").expect()
    calls = [line.split("(")[0] for line in (box.top / "calls").read_text().splitlines() if "(" in line]
    check_equal(calls[calls.index("pwritev2"):], ["pwritev2", "syncfs", "renameat2", "syncfs", "pwritev2", "fsync"])


def test_a_renamed_directory_larger_than_the_limits_loads(box: Box) -> None:
    box.write("data/large", "x" * (40 << 20))
    limits: list[Word] = ["--memory", "32M", "--disk", "8M"]
    change(box, "mv data moved", *limits).expect()
    for _ in range(2):
        change(box, "wc -c <moved/large; seq 1000 >>new", *limits).expect(f"{40 << 20}\n")
    apply(box).expect()
    check_equal(sorted(tree(box.work)), ["moved", "moved/large", "new"])


def test_a_renamed_directory_with_more_names_than_fit_in_memory_loads(box: Box) -> None:
    box.native("sh", "-ec", "mkdir data; cd data; seq 40000 | xargs touch").expect()
    change(box, "mv data moved", "--memory", "24M").expect()
    for _ in range(2):
        change(box, "test -e moved/40000; echo a >>new", "--memory", "24M").expect()


def test_a_layer_loads_under_a_smaller_disk_and_still_counts(box: Box) -> None:
    change(box, "head -c 4M /dev/urandom >big").expect()
    change(box, "! head -c 1 big 2>&- >more; rm big; echo a >more; cat more", "--disk", "1M").expect("a\n", stderr=None)


def test_a_layer_loads_whatever_the_host_has_put_in_its_way(box: Box) -> None:
    for name in ("to-file/old", "to-link/old", "to-dir", "emptied/old"):
        box.write(name)
    change(box, "rm -r emptied; echo guest | tee to-file/new to-link/new to-dir emptied >new").expect()
    box.native("sh", "-ec", "rm -r to-*; echo host >to-file; ln -s .. to-link; mkdir to-dir new; "
               "echo host | tee to-dir/a new/a >emptied/a").expect()
    before = tree(box.work)
    for _ in range(2):
        change(box, "cat to-file/new to-link/new to-dir emptied new").expect("guest\n" * 5)
    check(set(conflicts(box)) >= {"emptied", "new", "to-dir", "to-file", "to-link"}, conflicts(box))
    apply(box).expect(status=125, stderr=None)
    check_equal(tree(box.work), before)


def test_each_of_many_files_may_replace_a_directory(box: Box) -> None:
    box.write("7/inner")
    change(box, "rm -r 7; seq 50 | xargs touch").expect()
    change(box, "test -f 7").expect()
    apply(box).expect()
    check_equal(len(tree(box.work)), 50)


def test_a_run_that_changes_nothing_writes_nothing_to_the_layer(box: Box) -> None:
    box.write("dir/old")
    for script in ("mkdir new; echo a | tee new/a /tmp/b >dir/c; ln -s x link; ln new/a twin; mv dir/old .", ":"):
        change(box, script).expect()
    before = tree(box.top / "layer")
    change(box, "cat twin").expect("a\n")
    check_equal(tree(box.top / "layer"), before)
    change(box, "ln -sf y link").expect()
    change(box, "readlink link").expect("y\n")


def test_a_layer_follows_its_project(box: Box) -> None:
    moves = {"mv a/p a/q": ("a/q", "../layer"), "mv a/p q": ("q", "../a/layer"), "mv a b": ("b/p", "../layer"),
             "mv a/layer l": ("a/p", "../../l"), "cp -a a b": ("b/p", "../layer"),
             "cp -a a/p q; rm -r a/p": ("q", "../a/layer")}
    for (move, (project, layer)), resumes in itertools.product(moves.items(), (False, True)):
        box.write("a/p/edit", "old\n")
        box.run("--changes", "../layer", "sh", "-c", "echo new | tee -a edit >added", cwd=box.work / "a/p").expect()
        box.native("sh", "-ec", move).expect()
        there = box.work / project
        if resumes:
            box.run("--changes", layer, "cat", "edit", "added", cwd=there).expect("old\nnew\nnew\n")
        box.run("--apply-changes", layer, cwd=there).expect("applied 2 changes\n")
        check_equal((move, list(box.work.rglob("added"))), (move, [there / "added"]))
        box.native("sh", "-c", "rm -r ./*").expect()


def test_a_layer_does_not_take_another_directory_for_its_project(box: Box) -> None:
    box.write("p/edit", "old\n")
    other = box.write("other/edit", "different\n").parent
    box.run("--changes", "../../layer", "sh", "-c", "echo new | tee -a edit >added", cwd=box.work / "p").expect()
    shutil.rmtree(box.work / "p")
    box.run("--changes", "../../layer", "ls", cwd=other).complains(0, "is gone").expect("edit\n", stderr=None)


def test_random_changes_over_several_runs_end_as_they_do_natively(box: Box) -> None:
    script = box.write("../random_files.py", Path(__file__).with_name("random_files.py").read_text())
    native = box.top / "native"
    native.mkdir()
    for seed in range(12):
        command: list[Word] = ["python3", script, str(seed), "300"]
        outside = box.native(*command, cwd=native).expect().stdout
        box.run("--changes", box.top / "layer", "--ro", script, *command).expect(outside)
        if seed % 3 == 2 or not seed:
            apply(box).expect()
            check_equal((tree(box.work), links(box.work)), (tree(native), links(native)))
