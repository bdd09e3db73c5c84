"""More closed files in memory than the sentry has host descriptors, each of a kind that needs a memfd."""
from tests.box import Box, Result, Word

COUNT = 400

PROGRAM = f"""import mmap, os, sys
def name(i): return f"{{sys.argv[1]}}/{{i}}"
def each(mode):
    for i in range({COUNT}):
        with open(name(i), mode, buffering=0) as file:
            yield b"%03d" % i, file
for tag, file in each("wb"):
    file.write(tag)
    file.truncate(1 << 20)
for tag, file in each("ab"):
    file.write(tag)
for tag, file in each("r+b"):
    assert file.seek(0, os.SEEK_HOLE) < 1 << 20 and os.fstat(file.fileno()).st_blocks < 64
    with mmap.mmap(file.fileno(), 0) as memory:
        memory[500_000:500_003] = tag
for tag, file in each("rb"):
    assert file.read() == tag + bytes(499_997) + tag + bytes((1 << 20) - 500_003) + tag
for i in range({COUNT}):
    os.truncate(name(i), 2)
for tag, file in each("rb"):
    assert file.read() == tag[:2]
    os.unlink(file.name)
"""


def run_short_of_descriptors(box: Box, *arguments: Word) -> Result:
    return box.native("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", box.sentry_run, "-q", *arguments)


def test_closed_files_keep_their_bytes_and_holes(box: Box) -> None:
    for directory in "/tmp", ".":
        run_short_of_descriptors(box, "python3", "-c", PROGRAM, directory).expect()


def test_copies_of_sparse_host_files_are_saved_with_the_changes(box: Box) -> None:
    for i in range(COUNT):
        with box.write(f"d/{i}").open("wb") as file:
            file.truncate(300 << 10)
    changes = "--changes", box.top / "changes"
    run_short_of_descriptors(box, *changes, "sh", "-ec", "for f in d/*; do echo $f >>$f; done; cp -r d /tmp/e").expect()
    check = "for f in d/* ; do test $(tail -c +307201 $f) = $f; cmp $f /tmp/e/${f#d/}; done"
    run_short_of_descriptors(box, *changes, "sh", "-ec", check).expect()
