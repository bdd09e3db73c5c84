"""sentry-image on local sources: formats, hostile images, and keeping the store whole."""
import gzip
import json
import random
import resource
import subprocess
import tarfile
from typing import Any

from tests.box import Box, Skip, as_every_user, check, check_equal, wait_until
from tests.images import (Entry, Image, base_layer, digest_of, directory, entry, file, hard_link, image_of, local_image,
                          shell, start_tool, store_of, stored, symlink, tar_of, tool)


def check_nothing_kept(box: Box) -> None:
    check_equal([stored(box, folder) for folder in ("images", "names", "drafts", "downloads")], [[]] * 4)


def refused(box: Box, image: Image, *words: str) -> None:
    tool(box, "pull", image.write(box.top / "bad")).complains(1, *words)
    check_nothing_kept(box)


@as_every_user
def test_images_by_umoci_and_skopeo_in_every_form(box: Box) -> None:
    box.need("umoci", "skopeo")
    local_image(box, [file("data/old"), file("data/dir/old")])
    box.native("sh", "-ec", """cd ..; umoci unpack --rootless --image layout:latest bundle 2>/dev/null
        cd bundle/rootfs/data; rm -r old dir; mkdir dir; echo new >dir/new; cd ../../..
        umoci repack --image layout:two bundle
        umoci config --image layout:two --config.cmd find --config.cmd /data
        skopeo copy -q oci:layout:two oci-archive:oci.tar
        skopeo copy -q oci:layout:two docker-archive:docker.tar:app:1
        skopeo copy -q --dest-compress-format zstd docker-archive:docker.tar oci:zstd:z
        gzip -1 <docker.tar >docker.tgz""").expect(stderr=None)
    for i, name in enumerate(["oci:../layout:two", "oci-archive:../oci.tar", "docker-archive:../docker.tar",
                              "docker-archive:../docker.tgz:app:1", "oci:../zstd", "docker-archive:../oci.tar"]):
        box.environment["XDG_DATA_HOME"] = f"{box.top}/store{i}"
        box.run("--image", name).expect("/data\n/data/dir\n/data/dir/new\n")
    box.run("--image", "oci:../layout:three").complains(125, "latest", "two")
    shell(box, "oci:../layout", "ls /data").expect("dir\nold\n")


def test_a_saved_image_keeps_its_id_and_other_tools_read_it(box: Box) -> None:
    box.need("umoci", "skopeo")
    twice = [file("large", random.Random(1).randbytes(300_001)), file("small", "small\n"), file("zero", bytes(600_000))]
    image = image_of(base_layer(), twice, b"", twice)
    tool(box, "pull", "-t", "app:1", image.write(box.top / "layout")).expect(image.id + "\n")
    tool(box, "save", "-o", "saved.tar", "app:1").expect()
    with tarfile.open(box.work / "saved.tar") as saved:
        saved.extractall(box.work / "saved")
    check_equal(json.loads((box.work / "saved/manifest.json").read_text())[0]["RepoTags"], ["app:1"])
    box.native("skopeo", "copy", "-q", "docker-archive:saved.tar:app:1", "oci:again:1").expect()
    box.native("umoci", "unpack", "--rootless", "--image", "saved:1", "bundle").expect(stderr=None)
    check_equal((box.work / "bundle/rootfs/large").read_bytes(), twice[0][1])
    box.native("sh", "-c", '"$0" save app:1 | XDG_DATA_HOME=$PWD/other "$0" pull -t b docker-archive:/dev/stdin',
               box.build / "sentry-image").expect(image.id + "\n")
    tool(box, "save", "-o", "/dev/full", "app:1").complains(1, "No space")


def test_ls_rm_and_prune(box: Box) -> None:
    one, two = (image_of(base_layer(), [file(name)]) for name in ("one", "two"))
    tool(box, "ls", "--json").expect("[]\n")
    for tag, image in ("a", one), ("b", one), ("c", one), ("c", two):
        tool(box, "pull", "--tag", tag, image.write(box.top / "layout")).expect(image.id + "\n")
    check_equal([line.split()[:2] for line in tool(box, "ls").stdout.splitlines()[1:]],
                [["a:latest", one.id[7:19]], ["b:latest", one.id[7:19]], ["c:latest", two.id[7:19]]])
    check_equal(len(stored(box, "layers")), 3)
    tool(box, "rm", "a").expect()
    shell(box, "b", "ls /one", "--pull", "never").expect("/one\n")
    tool(box, "rm", "a").complains(1, "not in the store")
    tool(box, "rm", one.id[7:19]).expect()
    check_equal(len(stored(box, "layers")), 2)

    guest = box.start("--image", two.id, "sh", "-c", "echo up; read line; ls /two; md5sum /bin/busybox >/dev/null")
    guest.read_line()
    check("in use: 1" in tool(box, "prune", "--all").stdout, "the image was not spared")
    tool(box, "rm", "c").complains(0, "a sandbox is using")
    tool(box, "prune", "-q").expect("")
    guest.finish("\n").expect("/two\n")
    check_equal([row["name"] for row in json.loads(tool(box, "ls", "--json").stdout)], [None])
    tool(box, "prune", "-q").expect()
    check_nothing_kept(box)
    check_equal(stored(box, "layers"), [])


def test_no_name_leads_outside_the_store(box: Box) -> None:
    victim = box.write(box.top / "outside/victim", "safe")
    outside = str(victim.parent)
    image = local_image(box, [symlink("out", outside), file("out/victim", "a"), file(f"{outside}/new", "b"),
                              symlink("up", "../" * 30 + outside), file("up/other", "c")], [file("out/.wh.victim")])
    shell(box, image, f"cd {outside}; cat victim new other", "--no-cwd").expect("abc")
    check_equal(([path.name for path in victim.parent.iterdir()], victim.read_text()), (["victim"], "safe"))
    tool(box, "prune", "--all").expect()
    bad: list[tuple[Entry, str]] = [
        (file("../../x"), "leads out"), (file("a/../../x"), "leads out"), (hard_link("x", "../x"), "leads out"),
        (hard_link("x", str(victim)), "no file of the image"), (hard_link("x", "."), "no file of the image"),
        (file("n" * 256), "too long"), (file("d/" * 3000 + "x"), "too long"), (file("."), "not a directory"),
        (symlink("x", ""), "symlink"), (file("x", uid=1 << 32), "out of range"),
        (file("x", pax_headers={"SCHILY.xattr.user.a": "v" * 70000}), "too large")]
    for member, message in bad:
        refused(box, image_of([member]), message)
    refused(box, image_of([symlink("a", "b"), symlink("b", "a"), file("a/x")]), "loop")


def test_every_digest_is_checked(box: Box) -> None:
    def fresh() -> Image:
        return image_of([file("x", "x")])

    image = fresh()
    image.blobs[image.manifest["layers"][0]["digest"]] = gzip.compress(tar_of([file("x", "x")]), 1, mtime=1)
    refused(box, image, "layer", "should have")
    image = fresh()
    image.config["rootfs"]["diff_ids"] = [digest_of(b"other")]
    refused(box, image, "should have", digest_of(b"other"))
    for name in fresh().id, fresh().descriptor()["digest"]:
        reference = fresh().write(box.top / "bad")
        path = box.top / "bad/blobs" / name.replace(":", "/")
        path.write_bytes(path.read_bytes().replace(b"application", b"Application").replace(b"amd64", b"AMD64"))
        tool(box, "pull", reference).complains(1, name)
    refused(box, image_of(tar_of([file("x", bytes(5000))])[:2000]), "damaged")
    refused(box, image_of(b"no archive" * 100), "damaged")


def test_layers_of_several_frames_are_read_whole(box: Box) -> None:
    box.need("zstd")
    tar = tar_of([*base_layer(), file("last", "last\n")])
    parts = [tar[:1000], b"", tar[1000:]]
    skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    frames = [subprocess.run(["zstd", "-1"], input=part, capture_output=True, check=True).stdout for part in parts]
    members = b"".join(gzip.compress(part, 1) for part in parts)
    for number, (blob, padding) in enumerate([(members, bytes(9)), (skippable + b"".join(frames), skippable)]):
        image = image_of(tar, Env=[f"N={number}"])
        image.manifest["layers"] = [image.add("layer.v1.tar", blob[:-1])]
        refused(box, image, "ends too soon")
        image.manifest["layers"] = [image.add("layer.v1.tar", blob + padding)]
        shell(box, image.write(box.top / f"layout{number}"), "cat /last").expect("last\n")
        tool(box, "prune", "--all").expect()


def test_malformed_descriptions_are_refused(box: Box) -> None:
    changes: list[tuple[str, dict[str, Any], str]] = [
        ("config", {"architecture": "arm64"}, "linux/arm64"), ("config", {"config": {"Env": "A=1"}}, "Env"),
        ("config", {"rootfs": {"diff_ids": []}}, "number of layers"), ("config", {"rootfs": None}, "not a container"),
        ("config", {"rootfs": {"diff_ids": ["sha256:../../x"]}}, "not a sha256 digest"),
        ("manifest", {"schemaVersion": 1}, "version 2"), ("manifest", {"layers": [{}] * 300}, "256 layers"),
        ("manifest", {"layers": [{"digest": "sha256:../../../etc/passwd", "size": 1}]}, "not a sha256 digest")]
    for part, change, message in changes:
        image = image_of([file("x")])
        getattr(image, part).update(change)
        refused(box, image, message)
    tool(box, "pull", f"docker-archive:{box.write('text', 'text')}").complains(1, "not a tar archive")


def test_an_image_past_a_limit_is_refused_at_once(box: Box) -> None:
    refused(box, image_of([entry("huge", tarfile.REGTYPE, size=1 << 40)]), "64G", "--max-size")
    many = image_of([file(f"f{i}", bytes(9000)) for i in range(200)]).write(box.top / "many")
    tool(box, "pull", "--max-size", "1M", many).complains(1, "1M")
    tool(box, "pull", "--max-entries", "199", many).complains(1, "199 entries")
    deep = image_of([file("d/" * 100 + "x")]).write(box.top / "deep")
    tool(box, "pull", "--max-entries", "99", deep).complains(1, "99 entries")
    maze = image_of([symlink("s", "./" * 2000), *(file(f"s/s/s/{i}") for i in range(9))]).write(box.top / "maze")
    tool(box, "pull", "--max-entries", "99", maze).complains(1, "too many directories")
    padded = image_of(tar_of([directory("d")]) + bytes(4 << 20)).write(box.top / "padded")
    tool(box, "pull", "--max-size", "1M", padded).complains(1, "1M")
    check_nothing_kept(box)


def slow_image(box: Box) -> str:
    return local_image(box, [file(f"data/{i}", b"%d" % i * 20000) for i in range(300)])


def test_pulls_at_once_and_killed_pulls_leave_the_store_whole(box: Box) -> None:
    image = slow_image(box)
    for folder in "drafts", "layers":
        pull = start_tool(box, "pull", image)
        wait_until(lambda: list(store_of(box).glob(f"{folder}/*")) or pull.popen.poll() is not None, "it has begun")
        pull.kill()
    for guest in [box.start("--image", image, "sh", "-c", "cat /data/* | wc -c") for _ in range(4)]:
        guest.finish().expect("15800000\n")
    tool(box, "prune").expect()
    check_equal([len(stored(box, folder)) for folder in ("drafts", "downloads", "layers", "images")], [0, 0, 2, 1])


def test_a_failed_write_leaves_the_store_whole(box: Box) -> None:
    image = slow_image(box)
    tool(box, "pull", image, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))).complains(
        1, "cannot write to the image store")
    check_nothing_kept(box)
    shell(box, image, "true").expect()


def test_a_full_disk_leaves_the_store_whole(box: Box) -> None:
    if box.native("unshare", "-rm", "true").status:
        raise Skip("needs user namespaces")
    (box.work / "disk").mkdir()
    script = """mount -t tmpfs -o size=5m none disk; export XDG_DATA_HOME=$PWD/disk
                ! "$0" pull "$1"; (cd disk/sentry/images; ls drafts images)
                mount -o remount,size=50m none disk; "$0" pull "$1" """
    result = box.native("unshare", "-rm", "sh", "-ec", script, box.build / "sentry-image", slow_image(box))
    result.complains(0, "No space left", "prune")
    check(result.stdout.startswith("drafts:\n\nimages:\nsha256:"), result)


def test_what_a_crash_may_have_cut_short_is_unpacked_again(box: Box) -> None:
    image = local_image(box)
    shell(box, image, "true").expect()
    box.native("sync", "-f", store_of(box), timeout=120).expect()
    wait_until(lambda: not any(path.is_symlink() for path in store_of(box).glob("*/*/*")), "it is flushed")
    for path in store_of(box).glob("layers/*/1"):
        path.chmod(0o600)
        path.write_bytes(b"")
    for path in [*store_of(box).glob("layers/*"), *store_of(box).glob("images/*")]:
        (path / "unflushed").symlink_to("boot-earlier")
    shell(box, image, "true").expect()


def test_a_store_of_another_format_is_left_alone(box: Box) -> None:
    image = local_image(box)
    shell(box, image, "true").expect()
    (store_of(box) / "format").unlink()
    tool(box, "prune", "--all").complains(1, "not an image store")
    (store_of(box) / "format").symlink_to("sentry-images 2")
    tool(box, "prune", "--all").complains(1, "version 2")
    box.run("--image", image, "true").complains(125, "version 2")
    check_equal(len(stored(box, "images")), 1)
