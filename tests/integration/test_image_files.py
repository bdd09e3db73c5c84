"""What a guest sees of an image, and what it can do to it."""
import json
import os
import struct
import tarfile
from pathlib import Path

from tests.box import Box, Word, as_every_user, check, check_equal, descendants, in_every_jail, wait_until
from tests.images import (Entry, base_layer, directory, entry, file, hard_link, image_of, local_image, shell, store_of,
                          symlink, tar_of, tool, tool_of)
from tests.integration.boxes import Boxes
from tests.integration.test_disk import need_disk
from tests.registries import serving

LIST = "find /data | sort | while read -r path; do stat -c '%n %F %a %u:%g' $path; done"
LARGE = bytes(range(256)) * 1200
TREES = 25


@in_every_jail
def test_owners_modes_links_and_times_are_kept(box: Box) -> None:
    image = local_image(box, [
        directory("data", 0o2750, uid=70000, gid=77), file("data/program", "x", 0o4711, uid=5, gid=6),
        hard_link("data/same", "data/program"), symlink("data/link", "../etc/passwd"),
        entry("data/fifo", tarfile.FIFOTYPE, mode=0o600), file("data/large", LARGE, 0), file("data/empty"),
        entry("data/null", tarfile.CHRTYPE, mode=0o666, devmajor=1, devminor=3)])
    shell(box, image, LIST).expect(
        "/data directory 2750 70000:77\n/data/empty regular empty file 644 0:0\n/data/fifo fifo 600 0:0\n"
        "/data/large regular file 0 0:0\n/data/link symbolic link 777 0:0\n"
        "/data/null character special file 666 0:0\n/data/program regular file 4711 5:6\n"
        "/data/same regular file 4711 5:6\n")
    shell(box, image, "cd /data; stat -c '%h %Y' same; [ same -ef program ]; wc -c <large; head -c 5 link; "
          "cat null empty").expect(f"2 1600000000\n{len(LARGE)}\nroot:")
    shell(box, image, "cat /data/large", "-u", "app").expect(status=1, stderr=None)


def test_layers_hide_what_is_below_them(box: Box) -> None:
    lower = [file(f"data/{name}") for name in ("gone", "tree/a", "opaque/old", "kind/a", "real/a", "kept")]
    upper = [file("data/opaque/new"), file("data/opaque/.wh..wh..opq"), file("data/.wh.gone"), file("data/.wh.tree"),
             file("data/kind"), file("data/own"), file("data/.wh.own"), file("data/.wh.never"),
             directory("data/alias", 0o700), file("data/alias/.wh..wh..opq"), file("data/through/b")]
    image = local_image(box, [*lower, symlink("data/alias", "real"), symlink("data/through", "/data/real")], upper)
    shell(box, image, "cd /data; echo $(find . | sort)").expect(
        ". ./alias ./kept ./kind ./opaque ./opaque/new ./own ./real ./real/a ./real/b ./through\n")


def test_a_hard_link_keeps_its_bytes_when_the_other_name_is_replaced(box: Box) -> None:
    image = local_image(box, [file("a", "old\n"), hard_link("b", "a")], [file("a", "new\n"), hard_link("c", "b")])
    shell(box, image, "cat /a /b /c; stat -c %h /a /b").expect("new\nold\nold\n1\n2\n")


def test_names_keep_their_bytes(box: Box) -> None:
    names = ["cafe\u0301", "caf\u00e9", os.fsdecode(b"\xff\xfe"), "a b\\", "n" * 255]
    image = local_image(box, [file(f"./data//{name}", f"{i}\n") for i, name in enumerate(names)])
    box.run("--image", image, "cat", *(f"/data/{name}" for name in names)).expect("0\n1\n2\n3\n4\n")


def test_sparse_files_are_unpacked(box: Box) -> None:
    with (box.work / "sparse").open("wb") as out:
        out.seek(1 << 20)
        out.write(b"middle")
        out.truncate(3 << 20)
    box.native("truncate", "-s", "1M", "hole").expect()
    wanted = box.native("md5sum", "sparse", "hole").stdout
    for kind in "gnu", "pax":
        box.native("tar", "-Scf", "layer", "--format", kind, "sparse", "hole").expect()
        image = local_image(box, (box.work / "layer").read_bytes(), name=kind)
        shell(box, image, "md5sum sparse hole", "--no-cwd").expect(wanted)
        tool(box, "save", "-o", "saved", image).expect()


@as_every_user
def test_set_id_bits_and_file_capabilities_take_effect(box: Box) -> None:
    net_raw, program = 1 << 13, Path("/bin/busybox").read_bytes()
    versions = [struct.pack("<5I", 0x02000001, net_raw, 0, 0, 0), struct.pack("<6I", 0x03000001, net_raw, 0, 0, 0, 9)]
    image = local_image(box, [file(f"v{i}/grep", program, 0o755,
                                   pax_headers={"SCHILY.xattr.security.capability": value.decode()})
                              for i, value in enumerate(versions)] + [file("su/grep", program, 0o4755, uid=55)])
    shell(box, image, "for dir in bin v0 v1; do /$dir/grep CapEff /proc/self/status; done", "-u", "app").expect(
        "".join(f"CapEff:\t{caps:016x}\n" for caps in (0, net_raw, net_raw)))
    trace = box.run("--image", image, "-u", "app", "--trace", "/su/grep", "x", "/dev/null").stderr
    check("setuid(1234)" in trace or "setresuid" in trace, trace)  # busybox sheds what the bit has given it


@as_every_user
def test_file_capabilities_outlast_all_but_a_write_or_a_new_owner(box: Box) -> None:
    net_raw, program = 1 << 13, Path("/bin/busybox").read_bytes()
    marked = {"SCHILY.xattr.security.capability": struct.pack("<5I", 0x02000001, net_raw, 0, 0, 0).decode()}
    changes = {"chmod 711 grep": net_raw, "touch grep": net_raw, "mv grep x; ln x grep": net_raw,
               "mv $PWD $PWD.old; mkdir /new; mv grep /new; ln -s new $PWD": net_raw, ": >>grep": net_raw,
               "echo >>grep": 0, "chown 5 grep": 0, "truncate -s 9M grep": 0}
    image = local_image(box, [file(f"{i}/grep", program, 0o755, pax_headers=marked) for i in range(len(changes))])
    report = "".join(f"/{i}/grep CapEff /proc/self/status;" for i in range(len(changes)))
    wanted = "".join(f"CapEff:\t{caps:016x}\n" for caps in changes.values())
    script = "".join(f"cd /{i}; {change};" for i, change in enumerate(changes)) + f"cd /; su app -c '{report}'"
    shell(box, image, script, "--changes", box.top / "saved").expect(wanted)
    shell(box, image, report, "--changes", box.top / "saved", "-u", "app").expect(wanted)
    with Boxes(box) as boxes:
        boxes.create("--image", image, "--changes", box.top / "saved")
        boxes("commit", "b", "localhost/mine").expect()
    shell(box, "localhost/mine", report, "-u", "app").expect(wanted)


def test_an_image_and_an_overlay_change_as_a_tmpfs_does(box: Box) -> None:
    def tree(top: str) -> list[Entry]:
        return [directory(top), directory(f"{top}/d"), directory(f"{top}/d/e"), directory(f"{top}/void"),
                file(f"{top}/small", "small"), file(f"{top}/large", LARGE), file(f"{top}/empty"),
                file(f"{top}/d/small", "inner"), file(f"{top}/d/e/large", LARGE[7:]), symlink(f"{top}/link", "d/small"),
                hard_link(f"{top}/d/twin", f"{top}/large"), hard_link(f"{top}/twin", f"{top}/d/small")]

    box.need("python3")
    program, tops = Path(__file__).with_name("mirror_files.py"), [f"tree{number}" for number in range(TREES)]
    layer = tar_of([member for top in tops for member in tree(top)])
    links = [symlink(name, f"usr/{name}") for name in ("bin", "lib", "lib64")]
    tool_of(box)
    box.run("--image", image_of(layer, links).write(box.top / "layout"), "--ro", "/usr", "--ro", program, "-w", "/",
            "python3", program, *tops).expect()
    (box.top / "layer").write_bytes(layer)
    box.native("tar", "-xf", box.top / "layer").expect()
    box.run("-q", "--ro", program, "python3", program, *tops).expect()


def test_files_written_over_an_image_outgrow_memory(box: Box) -> None:
    need_disk(box)
    script = "dd if=/dev/zero bs=1M count=64 2>/dev/null >>/large; cp /large /copy; cat /large /copy | wc -c"
    shell(box, local_image(box, [file("large", LARGE)]), script, "--memory", "48M").expect(
        f"{2 * (len(LARGE) + (64 << 20))}\n")


@in_every_jail
def test_the_guest_changes_its_own_copy(box: Box) -> None:
    image = local_image(box, [file("data/small", "one\n"), file("data/large", LARGE), file("data/cut", "abcdef"),
                              hard_link("data/twin", "data/small"), file("data/tree/deep/file", "deep\n")])
    script = """cd /data; echo two >>small; cat twin; rm small; stat -c %h twin; echo x >>large; wc -c <large
                truncate -s 2 cut; cat cut; mv tree moved; cat moved/deep/file; ls tree 2>/dev/null || echo none
                rm -r moved; mkdir tree; ls tree; chown 3:4 large; stat -c %u large; echo $(ls)"""
    for _ in range(2):
        shell(box, image, script).expect(f"one\ntwo\n1\n{len(LARGE) + 2}\nabdeep\nnone\n3\ncut large tree twin\n")


@as_every_user
def test_changes_to_an_image_are_saved_and_resumed(box: Box) -> None:
    image = local_image(box, [file("data/edited", "one\n"), file("data/gone/a/b"), file("data/tree/file", LARGE),
                              file("data/redone/old"), file("data/twin", "1"), hard_link("far/away/twin", "data/twin"),
                              file("data/mode", "m")])
    state = f"{LIST}; cd /data; cat edited /far/away/twin mode /tmp/t; md5sum <moved/file; stat -c %h twin"
    change = """cd /data; echo two >>edited; rm -r gone redone; mv tree moved; mkdir redone; touch redone/new
                echo 2 >>twin; chown 9:9 mode; chmod 4700 mode; ln -s x link; echo t >/tmp/t; """
    saved: list[Word] = ["--changes", box.top / "saved"]
    wanted = shell(box, image, change + state, *saved).expect().stdout
    check("gone" not in wanted and "old" not in wanted and "12\n" in wanted, wanted)
    for _ in range(2):
        shell(box, image, state, *saved).expect(wanted)
    box.run("--show-changes", box.top / "saved").expect("", stderr=None)


@as_every_user
def test_the_configuration_applies_and_options_override_it(box: Box) -> None:
    script = 'echo "$0 $A $B $SECRET $HOME $(pwd) $(id -u) $(id -G)"; touch ~/file'
    image = local_image(box, Entrypoint=["sh", "-c", script], Cmd=["word"], User="app", WorkingDir="/srv/new",
                        Env=["PATH=/bin", "A=0", "A=1", "B=2", "SECRET"])
    box.environment["SECRET"] = "leaked"
    box.run("--image", image).expect(f"word 1 2  /home/app {box.work} 1234 1235 77\n")
    box.run("--image", image, "--no-cwd", "-e", "B=3", "-u", "0").expect("word 1 3  /root /srv/new 0 0\n")
    box.run("--image", image, "-w", "/etc", "--", "pwd").expect("/etc\n")
    shell(box, image, "touch file; pwd", "-w", "/new/place").expect("/new/place\n")
    shell(box, image, "echo kept >out", "--rw", ".").expect()
    check_equal((box.work / "out").stat().st_uid, box.uid)
    shell(box, local_image(box, name="numeric", User="4321"), "id -u; id -g").expect("4321\n0\n")
    box.run("--image", local_image(box, name="stranger", User="guest"), "id").complains(125, "guest", "-u")


def test_an_image_has_its_own_tmp_and_the_sandboxs_names(box: Box) -> None:
    image = local_image(box, [file("tmp/left", "left\n"), file("etc/hosts"), symlink("etc/resolv.conf", "/nowhere")])
    shell(box, image, "cat /tmp/left /etc/resolv.conf; grep -c 127.0.0.1 /etc/hosts; ls /usr 2>/dev/null || true",
          "--allow-net", "127.0.0.1:9").expect("left\nnameserver 127.0.0.53\n1\n")


def test_a_symlink_of_the_image_cannot_fetch_a_withheld_file(box: Box) -> None:
    box.write(".env", "TOKEN=secret\n")
    image = local_image(box, [symlink("etc/hosts", "/project/.env")])
    shell(box, image, "cd /etc; grep -c secret hosts || grep -c localhost hosts", "--ro", ".:/project").expect("0\n2\n")


def test_the_command_of_an_image_cannot_ask_for_a_descriptor(box: Box) -> None:
    with box.write(box.top / "secret", "secret\n").open() as secret:
        command = ["cat", f"/dev/fd/{secret.fileno()}"]
        image = local_image(box, Cmd=command)
        box.run("--image", image, pass_fds=[secret.fileno()]).expect("", 1, None)
        box.run("--image", image, *command, pass_fds=[secret.fileno()]).expect("secret\n")


def test_extended_attributes_and_access_lists_are_served(box: Box) -> None:
    box.need("cc")
    box.write("get.c", """#include <stdio.h>
        #include <sys/xattr.h>
        int main(int count, char **words) { char v[99] = ""; getxattr(words[1], words[2], v, 98); puts(v); }""")
    box.native("cc", "-static", "-o", "get", "get.c").expect()
    rights = [(1, 6, 0), (2, 4, 1234), (4, 0, 0), (16, 4, 0), (32, 0, 0)]  # the owner's, and app's
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *right) for right in rights)
    attributes = {"user.note": "kept", "trusted.overlay.opaque": "y",
                  "system.posix_acl_access": acl.decode(errors="surrogateescape")}
    image = local_image(box, [file("f", "text\n", 0o640,
                                   pax_headers={f"SCHILY.xattr.{name}": value for name, value in attributes.items()})])
    shell(box, image, "./get /f user.note; ./get /f trusted.overlay.opaque; echo >>/f; ./get /f user.note").expect(
        "kept\n\nkept\n")
    shell(box, image, "cat /f", "-u", "app").expect("text\n")
    shell(box, image, "cat /f", "-u", "99").expect("", 1, None)


def test_mistakes_are_explained(box: Box) -> None:
    image = local_image(box)
    box.run("--image", image).complains(125, "no command")
    box.run("--image", image, "python3").complains(127, "python3", "image")
    box.run("--image", image, "/usr/bin/env").complains(127, "not in the image")
    box.run("--image", image, "--rootfs", box.top, "true").complains(125, "--image", "drop")
    box.run("--image", image, "--hide", "/bin/busybox/../su", "true").complains(125, "part of the image")
    box.run("--image", "oci:missing", "true").complains(125, "oci:missing", "No such file")
    box.run("--pull", "sometimes", "true").complains(125, "never, missing or always")


def test_nothing_is_downloaded_unasked(box: Box) -> None:
    with serving(image_of(base_layer())) as registry:
        box.environment["HTTPS_PROXY"] = f"http://{registry.address}"
        box.run("--image", "Upper", "true").complains(125, "lower-case")
        box.run("--image", box.top, "true").complains(125, "oci:")
        box.run("--image", registry.name, "--pull", "never", "true").complains(125, "not in the store")
        config = box.write("sandbox.conf", f"image = {registry.name}\npull = always\n")
        box.run("--config", config, "true").complains(125, "cannot start a download")
        check_equal(registry.log, [])
        box.run("--config", config, "--pull", "missing", "true").expect()


def test_a_cached_image_needs_no_tool_and_a_changed_source_is_read_again(box: Box) -> None:
    alone = box.top / "alone"
    alone.mkdir()
    box.native("cp", box.sentry_run, alone).expect()
    image = local_image(box, [file("version", "1")])
    command: list[Word] = [alone / "sentry-run", "--image", image, "cat", "/version"]
    box.native(*command, env={"PATH": "/nonexistent"}).complains(125, "sentry-image", "PATH")
    box.native(*command, env={"PATH": str(box.build)}).expect("1")
    box.native(*command, env={"PATH": "/nonexistent"}).expect("1")
    local_image(box, [file("version", "2")])
    box.run("--pull", "never", *command[1:]).expect("2")


def test_programs_are_mapped_from_the_store(box: Box) -> None:
    guest = box.start("--image", local_image(box), "sh", "-c", "echo up; read line")
    guest.read_line()
    program = next(path for path in store_of(box).glob("images/*/0.1"))
    maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in descendants(guest.pid))
    check(any(f" {program.stat().st_ino} " in line and "r-xp" in line for line in maps.splitlines()), maps)


@in_every_jail
def test_a_writable_grant_cannot_change_the_store(box: Box) -> None:
    image = local_image(box)
    shell(box, image, "true").expect()
    script = f"cd {store_of(box)}; ! touch names/x && ! rm -r images && ! mv ../images ../x && touch ../beside"
    box.run("-q", "--rw", box.home, "sh", "-c", script).expect(stderr=None)
    shell(box, image, "true").expect()


@in_every_jail
def test_a_writable_grant_cannot_plant_a_store(box: Box) -> None:
    script = f"""cd {box.home}; ! mkdir -p .local/share/sentry/images/names && ! mkdir -p data/sentry/images/names &&
                 ! mv .local old && ! rm data && ! mv real old && touch .local/share/beside"""
    box.run("-q", "--rw", ".", "true").expect()
    check(not (box.home / ".local/share").exists(), "a grant that cannot reach the store has made it")
    box.native("ln", "-s", "real/data", box.home / "data").expect()
    box.environment["XDG_DATA_HOME"] = str(box.home / "data")
    box.run("-q", "--rw", box.home, "sh", "-c", script).expect(stderr=None)
    shell(box, local_image(box), "true").expect()


@as_every_user
def test_applied_changes_cannot_plant_a_store(box: Box) -> None:
    scripts = ["mkdir -p .local/share/sentry/images/names; echo x >.local/share/sentry/images/names/x",
               "rm -r .local/share/sentry; mkdir -p planted/images; ln -s ../../planted .local/share/sentry"]
    for number, script in enumerate(scripts):
        saved = box.top / f"saved{number}"
        box.run("-q", "--cow", box.home, "-w", box.home, "--changes", saved, "sh", "-ec",
                f"{script}; touch beside{number}").expect(stderr=None)
        box.run("--apply-changes", saved)
        check((box.home / f"beside{number}").exists(), "the other changes were not applied")
        check(not store_of(box).exists(), "a store was planted")


@as_every_user
def test_no_file_of_the_store_gets_another_mode_or_name(box: Box) -> None:
    shell(box, local_image(box), "true").expect()
    image = next(store_of(box).glob("images/*"))
    wait_until(lambda: not (image / "unflushed").is_symlink(), "the image is on the disk")

    def state() -> list[tuple[int, ...]]:
        return [(s.st_ino, s.st_mode, s.st_nlink, s.st_mtime_ns) for s in map(Path.stat, sorted(image.iterdir()))]

    before = state()
    scripts = ["chmod 666 $0/index", "ln $0/index linked", "touch $0/index",
               "cp -p $0/index copy; ln -f copy $0/index", "ln $0/index changed; chmod 666 changed"]
    for number, script in enumerate(scripts):
        saved = box.top / f"saved{number}"
        box.run("-q", "--cow", box.home, "-w", box.home, "--changes", saved, "sh", "-ec", script, image).expect()
        box.run("--apply-changes", saved)
        check_equal((script, state()), (script, before))
        box.run("-q", "--rw", box.home, "-w", box.home, "sh", "-c", f"mkdir {number}; cd {number}; {script}", image)
        check_equal((script, state()), (script, before))
    check_equal((box.home / "linked").read_bytes(), (image / "index").read_bytes())


def test_the_report_names_the_image(box: Box) -> None:
    image = image_of(base_layer())
    box.run("--image", image.write(box.top / "layout"), "--report", box.top / "report", "true").expect()
    check(f'"{image.id}"' in json.dumps(json.loads((box.top / "report").read_text())), "no image in the report")
