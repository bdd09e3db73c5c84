"""Granted files behave as Linux's do, while the guest and the host both change them."""
import itertools
import os
import resource
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

from tests.box import ROOT, Box, Process, Skip, Word, check, check_equal, copy_program, in_every_jail

PRELUDE = """
import ctypes, errno, mmap, os, struct, sys
def pause():
    print("paused", flush=True)
    sys.stdin.readline()
def read(name):
    with open(name) as file:
        return file.read()
def watch(name, mask):
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init()
    assert libc.inotify_add_watch(queue, name.encode(), mask) > 0
    return os.fdopen(queue, "rb")
def event(queue):
    _, mask, _, size = struct.unpack("iIII", queue.read(16))
    return mask, queue.read(size).rstrip(b"\\0").decode()
MODIFY, CREATE, DELETE_SELF = 0x2, 0x100, 0x400
"""


def python(code: str) -> list[Word]:
    return ["-q", "--", "/usr/bin/python3", "-c", PRELUDE + textwrap.dedent(code)]


def paused(box: Box, *arguments: Word) -> Process:
    guest = box.start(*arguments)
    if guest.read_line() != "paused\n":
        guest.finish().expect("paused\n")
    return guest


def test_the_guest_tests_pass_in_each_kind_of_grant(box: Box) -> None:
    for kind in "--rw", "--cow":
        for family in "paths", "directories", "attributes", "inotify", "xattrs":
            program = box.build / "tests" / "guest" / family
            box.run("-u", "0", kind, ".", "--ro", program, "-e", f"TMPDIR={box.work}", program).expect()


def test_a_removed_file_of_an_overlay_can_be_sought_by_its_full_name_and_remade(box: Box) -> None:
    box.write("file")
    box.run(*python("""
        path = os.path.abspath("file")
        os.remove(path)
        assert not any(os.path.exists(path) for _ in range(500))
        open(path, "w").close()
        assert os.path.exists(path)
    """)).expect()


def test_an_overlay_moves_removes_and_remakes_the_hosts_files(box: Box) -> None:
    box.write("dir/sub/file", "lower")
    box.write("gone/file")
    box.write("one", "linked")
    os.link(box.work / "one", box.work / "two")
    box.run(*python("""
        number = os.stat("dir/sub/file").st_ino
        os.rename("dir", "moved")
        assert read("moved/sub/file") == "lower" and not os.path.exists("dir")
        with open("moved/sub/file", "a") as file:
            file.write(", upper")
        assert read("moved/sub/file") == "lower, upper" and os.stat("moved/sub/file").st_ino == number
        try:
            os.rmdir("gone")
        except OSError as error:
            assert error.errno == errno.ENOTEMPTY
        os.remove("gone/file")
        os.rmdir("gone")
        os.mkdir("gone")
        assert os.listdir("gone") == []
        os.truncate("one", 4)
        os.remove("one")
        assert read("two") == "link" and os.stat("two").st_nlink == 1
        assert sorted(os.listdir()) == ["gone", "moved", "two"]
    """)).expect()
    check_equal(sorted(os.listdir(box.work)), ["dir", "gone", "one", "two"])
    check_equal((box.work / "dir/sub/file").read_text(), "lower")


def test_readers_and_mappings_follow_a_copy_up_that_keeps_holes(box: Box) -> None:
    os.truncate(box.write("file", "lower"), 1 << 40)
    box.run(*python("""
        reader = os.open("file", os.O_RDONLY)
        mapping = mmap.mmap(reader, 5, prot=mmap.PROT_READ)
        os.write(os.open("file", os.O_WRONLY), b"upp")
        assert mapping[:] == os.read(reader, 5) == b"upper"
        assert os.stat("file").st_size == 1 << 40
    """)).expect()


def test_what_the_host_changes_shows_at_once(box: Box) -> None:
    for kind in "--ro", "--rw", "--cow":
        top = box.write(f"{kind}/dir/file", "first").parent.parent
        guest = paused(box, kind, top, "-w", top, *python("""
            held = open("dir/file")
            assert os.listdir("dir") == ["file"] and not os.path.exists("new")
            pause()
            assert (read("dir/file"), read("new"), held.read()) == ("second", "new", "first")
        """))
        shutil.rmtree(top / "dir")
        box.write(top / "dir/file", "second")
        box.write(top / "new", "new")
        guest.finish("\n").expect()


def test_a_replaced_directory_shows_as_soon_as_the_guest_is_told(box: Box) -> None:
    """The guest never sleeps, so it is told well within the time for which it trusts a directory."""
    rounds = 30
    for kind, told in itertools.product(["--ro", "--cow"], ["os.path.exists(f'go{n}')", "has_input()"]):
        top = Path(tempfile.mkdtemp(dir=box.work))
        for n in range(rounds + 1):
            box.write(top / f"dir{n or ''}/file", str(n))
        guest = box.start(kind, top, "-w", top, *python(f"""
            def has_input():
                try:
                    return os.read(0, 1)
                except BlockingIOError:
                    return False
            os.set_blocking(0, False)
            for n in range(1, {rounds + 1}):
                print(read("dir/file"), flush=True)
                while not {told}:
                    os.path.exists("dir/absent")
        """))
        assert guest.popen.stdin
        for n in range(1, rounds + 1):
            check_equal(guest.read_line(), f"{n - 1}\n")
            (top / "dir").rename(top / f"old{n}")
            (top / f"dir{n}").rename(top / "dir")
            if "input" in told:
                guest.popen.stdin.write(b"x")
            else:
                (top / f"go{n}").touch()
        guest.finish().expect("")


def test_two_grants_of_one_directory_agree_at_once(box: Box) -> None:
    box.write("dir/file")
    box.run("--rw", ".", "--ro", f"{box.work}:/alias", *python("""
        for _ in range(100):
            assert os.path.exists("/alias/dir/file")
            os.rename("dir", "moved")
            assert not os.path.exists("/alias/dir/file")
            os.rename("moved", "dir")
    """)).expect()


def test_the_guests_version_of_a_file_outlasts_the_hosts(box: Box) -> None:
    box.write("dir/file", "first")
    guest = paused(box, *python("""
        with open("dir/file", "w") as file:
            file.write("guest")
        pause()
        assert read("dir/file") == "guest" and os.listdir("dir") == ["file"]
    """))
    shutil.rmtree(box.work / "dir")
    guest.finish("\n").expect()


@in_every_jail
def test_inotify_tells_of_the_hosts_changes(box: Box) -> None:
    for kind in "--ro", "--rw", "--cow":
        top = box.write(f"{kind}/file").parent
        (top / "idle").mkdir()
        guest = paused(box, kind, top, "-w", top, *python("""
            entries, file, idle = watch(".", CREATE), watch("file", MODIFY), watch("idle", DELETE_SELF)
            os.listdir("idle")
            pause()
            assert [event(entries), event(file), event(idle)] == [(CREATE, "new"), (MODIFY, ""), (DELETE_SELF, "")]
        """))
        box.write(top / "new")
        box.write(top / "file", "changed")
        (top / "idle").rmdir()
        guest.finish("\n").expect()


def test_inotify_does_not_name_a_hidden_file(box: Box) -> None:
    guest = paused(box, *python("""
        entries = watch(".", CREATE)
        pause()
        assert event(entries) == (CREATE, "shown")
    """))
    box.write(".env.secret")
    box.write("shown")
    guest.finish("\n").expect()


@in_every_jail
def test_a_hidden_name_is_neither_taken_nor_shown_once_replaced(box: Box) -> None:
    secret = box.write("secret", "first")
    guest = paused(box, "--rw", ".", "--hide", "secret", *python("""
        pause()
        assert os.listdir() == [] and not os.path.exists("secret")
        open("own", "w").close()
        try:
            os.rename("own", "secret")
        except PermissionError:
            print("refused")
    """))
    box.write("replacement", "second").rename(secret)
    guest.finish("\n").expect("refused\n")
    check_equal(secret.read_text(), "second")


def test_a_lookup_that_the_host_refuses_for_a_while_removes_no_mount(box: Box) -> None:
    box.write("top/middle/covered/file")
    box.run("--rw", ".", "--tmpfs", box.work / "top/middle/covered", *python("""
        held = []
        os.chdir("top/middle")
        for number in range(200):
            os.makedirs(f"{number}/inner")
            os.stat(f"{number}/inner")
        place = os.getcwd()
        try:
            while True:
                held.append(os.open(f"{len(held)}/file", os.O_CREAT | os.O_WRONLY))
        except OSError as error:
            assert error.errno == errno.ENFILE
        os.path.exists(place)
        for fd in held:
            os.close(fd)
        assert os.listdir(f"{place}/covered") == [] and os.getcwd() == place
    """), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))).expect()


def test_a_tree_larger_than_the_caches_is_walked_with_few_descriptors(box: Box) -> None:
    for outer in range(40):
        for inner in range(20):
            box.write(f"{outer}/{inner}/file", "x")
    box.run("--rw", ".", *python("""
        kept = os.open("0/0/file", os.O_RDONLY)
        os.remove("0/0/file")
        os.chdir("0/1")
        for _ in range(2):
            assert sum(len(read(f"{top}/file")) for top, _, files in os.walk("../..") if files) == 799
        assert not any(os.path.exists(f"/usr/{number}") for number in range(40000))
        assert read("file") == "x" and os.read(kept, 1) == b"x"
    """), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))).expect()


def test_each_call_asks_the_host_once_about_a_name(box: Box) -> None:
    box.need("strace")
    if box.native("strace", "-o", "/dev/null", "true").status:
        raise Skip("strace cannot trace here")
    box.write("probed")
    (box.work / "pointer").symlink_to("nowhere")
    for kind in "--ro", "--rw", "--cow":
        trace = box.top / "trace"
        box.native("strace", "-f", "-o", trace, "-e", "trace=statx", box.sentry_run, kind, ".", *python("""
            os.stat("probed"), os.lstat("probed"), os.readlink("pointer")
        """)).expect()
        check_equal([trace.read_text().count(f'"{name}"') for name in ("probed", "pointer")], [2, 1])


def test_a_written_program_is_not_left_busy_on_the_host(box: Box) -> None:
    guest = paused(box, "--rw", ".", *python("""
        assert os.system("cp /bin/true program") == 0
        pause()
    """))
    box.native("./program").expect()
    guest.finish("\n").expect()


def test_a_supplementary_group_opens_what_it_opens_on_the_host(box: Box) -> None:
    if os.geteuid():
        raise Skip("needs root")
    for name, group in ("ours", 4300), ("theirs", 4301):
        for path in box.write(f"{name}/file", "text", 0o640), box.work / name:
            os.chown(path, 0, group)
        (box.work / name).chmod(0o750)
    box.top.chmod(0o755)
    program = copy_program(box.sentry_run, box.top / "sentry-run")
    result = subprocess.run([program, "cat", "ours/file", "theirs/file"], cwd=box.work,
                            env=box.environment, user=4242, group=4242, extra_groups=[4300], text=True,
                            stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    check(result.stdout == "text" and "theirs/file: Permission denied" in result.stderr, result)


def test_random_operations_end_as_they_do_on_the_host(box: Box) -> None:
    script = ROOT / "tests" / "integration" / "random_files.py"
    for seed in range(4):
        trees = [box.top / f"{seed}-{name}" for name in ("native", "rw", "cow")]
        for tree in trees:
            for name in "a/a/a", "a/b", "b/c/a", "c":
                box.write(tree / name, name)
            os.link(tree / "c", tree / "a/c")
        command: list[Word] = ["/usr/bin/python3", script, str(seed)]
        wanted = box.native(*command, cwd=trees[0]).expect().stdout.splitlines()
        for kind, tree in zip(("--rw", "--cow"), trees[1:]):
            lines = box.run("--ro", script, kind, ".", *command, cwd=tree).expect().stdout.splitlines()
            for line, wanted_line in itertools.zip_longest(lines, wanted):
                check(line == wanted_line, f"seed {seed}, {kind}: {line}; on the host: {wanted_line}")
