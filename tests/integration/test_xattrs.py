"""Extended attributes, access control lists, O_TMPFILE and device nodes, between the guest and the host."""
import errno
import os
import stat
import struct
from pathlib import Path

from tests.box import Box, Skip, Word, as_every_user, check, check_equal, in_every_jail
from tests.bundle import runtime
from tests.integration.test_oci import bind, python as python_container

ACCESS = "system.posix_acl_access"


def acl_for(*users: int) -> bytes:
    entries = [(1, 6, -1), *((2, 4, user) for user in users), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)


def tagged(box: Box, name: str, **attributes: bytes) -> Path:
    path = box.write(name, "text")
    try:
        for key, value in attributes.items():
            os.setxattr(path, f"user.{key}", value)
    except OSError as error:
        raise Skip("needs extended attributes in /tmp") if error.errno == errno.EOPNOTSUPP else error
    return path


def attributes_of(path: Path) -> dict[str, bytes]:
    return {name: os.getxattr(path, name) for name in os.listxattr(path) if not name.startswith("security.")}


def python(box: Box, program: str, *options: Word) -> str:
    prelude = "import os\ndef show(path): print(*(f'{n}={os.getxattr(path, n).decode()}' for n in sorted(" \
              "os.listxattr(path))))\n"
    return box.run("-q", *options, "python3", "-c", prelude + program).expect().stdout


@in_every_jail
def test_a_writable_grant_shares_attributes_with_the_host(box: Box) -> None:
    path = tagged(box, "file", kept=b"1", gone=b"2")
    program = f"""show('file'); os.removexattr('file', 'user.gone'); os.setxattr('file', 'user.new', b'3')
os.setxattr('file', '{ACCESS}', {acl_for(77, 1234)!r})"""
    check_equal(python(box, program, "--rw", ".", "-u", "77"), "user.gone=2 user.kept=1\n")
    check_equal(attributes_of(path), {"user.kept": b"1", "user.new": b"3", ACCESS: acl_for(box.uid, 1234)})
    check_equal(python(box, f"print(os.getxattr('file', '{ACCESS}'))", "--ro", ".", "-u", "78"),
                f"{acl_for(78, 1234)!r}\n")


def test_the_hosts_changes_show_at_once(box: Box) -> None:
    path = tagged(box, "file", a=b"1")
    program = "import os\nwhile True: print(*sorted(os.listxattr('file')), flush=True); input()"
    for grant in "--ro", "--cow", "--rw":
        guest = box.start("-q", grant, ".", "python3", "-c", program)
        check_equal(guest.read_line(), "user.a\n")
        os.setxattr(path, "user.b", b"")
        assert guest.popen.stdin
        guest.popen.stdin.write(b"\n")
        check_equal(guest.read_line(), "user.a user.b\n")
        os.removexattr(path, "user.b")


@as_every_user
def test_attributes_show_through_an_overlay_and_are_saved_and_applied(box: Box) -> None:
    names = "written", "truncated", "renamed", "untouched"
    for name in names:
        tagged(box, name, kept=b"1", gone=b"2")
    changes: list[Word] = ["--changes", box.top / "changes"]
    change = """open('written', 'a').write('more'); open('truncated', 'w'); os.rename('renamed', 'moved')
for name in os.listdir(): os.removexattr(name, 'user.gone'); os.setxattr(name, 'user.new', b'3')\n"""
    look, wanted = "for name in os.listdir(): show(name)", "user.kept=1 user.new=3\n" * len(names)
    check_equal(python(box, change + look, *changes), wanted)
    check_equal(attributes_of(box.work / "written"), {"user.kept": b"1", "user.gone": b"2"})
    check_equal(python(box, look, *changes), wanted)
    box.run("--apply-changes", changes[1]).expect(stderr=None)
    for path in box.work.iterdir():
        check_equal((path.name, attributes_of(path)), (path.name, {"user.kept": b"1", "user.new": b"3"}))


def test_what_grants_power_never_reaches_the_host(box: Box) -> None:
    path = tagged(box, "file", a=b"1")
    capability = struct.pack("5I", 0x02000000, 1 << 10, 0, 0, 0)
    program = f"""os.setxattr('file', 'security.capability', {capability!r}); os.setxattr('file', 'trusted.a', b'')
os.mknod('null', 0o20666, os.makedev(1, 3)); open('null', 'w').write('x'); print(*sorted(os.listxattr('file')))"""
    check_equal(python(box, program, "--rw", ".", "-u", "0"), "security.capability trusted.a user.a\n")
    check("security.capability" not in os.listxattr(path) and "trusted.a" not in os.listxattr(path), path)
    check_equal(os.listdir(box.work), ["file"])


def test_a_read_only_grant_and_a_protected_file_keep_their_attributes(box: Box) -> None:
    path = tagged(box, "file", a=b"1")
    hook = box.write(".git/hooks/pre-commit", "text")
    attempt = "try: os.setxattr('{}', '{}', {!r})\nexcept OSError as error: print(error.errno)"
    for options in ["--ro", "."], ["--rw", ".", "--ro", "file"]:
        check_equal(python(box, attempt.format("file", "user.a", b"2"), *options), f"{errno.EROFS}\n")
    check_equal(python(box, attempt.format(hook, ACCESS, acl_for(1)), "--rw", "."), f"{errno.EOPNOTSUPP}\n")
    check_equal((attributes_of(path), attributes_of(hook)), ({"user.a": b"1"}, {}))


LINKER = """import ctypes
def publish(name):
    fd = os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o755)
    os.write(fd, b'one ')
    assert not ctypes.CDLL(None).linkat(-100, b'/proc/self/fd/%d' % fd, -100, name, 0x400)
    os.write(fd, b'two')
"""


@in_every_jail
def test_an_unnamed_file_reaches_the_host_only_when_it_is_linked(box: Box) -> None:
    box.write(".git/hooks/other")
    program = LINKER + "os.open('.', os.O_TMPFILE | os.O_RDWR); publish(b'file'); publish(b'.git/hooks/pre-commit')"
    box.run("-q", "--rw", ".", "python3", "-c", "import os\n" + program).expect(stderr=None)
    check_equal(sorted(os.listdir(box.work)), [".git", "file"])
    check_equal((box.work / "file").read_text(), "one two")
    check_equal(sorted(os.listdir(box.work / ".git/hooks")), ["other", "pre-commit.untrusted"])


def test_unnamed_files_count_against_the_disk_until_they_are_closed(box: Box) -> None:
    program = """def fill():
    fd = os.open('.', os.O_TMPFILE | os.O_WRONLY)
    return fd, os.write(fd, bytes(3 << 20))
for _ in range(3):
    fd, size = fill()
    assert size == 3 << 20
    os.close(fd)
print(fill()[1] >> 20, fill()[1] >> 20)"""
    result = box.run("--rw", ".", "--disk", "4M", "python3", "-c", "import os\n" + program)
    result.expect("3 1\n", stderr=None).complains(0, "--disk")


@in_every_jail
def test_a_whiteout_reaches_the_host(box: Box) -> None:
    if box.native("mknod", "probe", "c", "0", "0").status:
        raise Skip("needs a file system that takes whiteouts")
    box.run("--rw", ".", "sh", "-ec", "mknod gone c 0 0; mv gone moved").expect()
    check(stat.S_ISCHR((box.work / "moved").stat().st_mode), "it is no device")


def test_a_container_keeps_attributes_lists_and_capabilities_on_its_root_and_volumes(box: Box) -> None:
    volume = tagged(box, "volume/file", a=b"1").parent
    capability = struct.pack("5I", 0x02000001, 1 << 10, 0, 0, 0)
    script = f"""import os, shutil, subprocess
for top in '', '/m':
    shutil.copy('/usr/bin/grep', top + '/grep')
    os.close(os.open(top + '/', os.O_TMPFILE | os.O_RDWR))
    os.setxattr(top + '/grep', 'user.b', os.getxattr('/m/file', 'user.a'))
    os.setxattr(top + '/grep', 'security.capability', {capability!r})
    subprocess.run([top + '/grep', 'CapEff', '/proc/self/status'], user=1234)
os.setxattr('/m/file', '{ACCESS}', {acl_for(1234)!r})
for user in 1234, 1235:
    print(subprocess.run(['/grep', '-qs', 'text', '/m/file'], user=user, group=user).returncode)"""
    config = python_container(script, bind(volume))
    granted = ["CAP_SETFCAP", "CAP_SETUID", "CAP_SETGID", "CAP_NET_BIND_SERVICE", "CAP_FOWNER"]
    config["process"].update(noNewPrivileges=False,
                             capabilities=dict.fromkeys(["bounding", "effective", "permitted"], granted))
    with runtime(box) as oci:
        oci.run("", **config).expect("CapEff:\t0000000000000400\n" * 2 + "0\n2\n")
    check_equal(os.getxattr(volume / "grep", "security.capability"), capability)
    check_equal(attributes_of(volume / "file")[ACCESS], acl_for(1234))
