"""Boxes that start from an image, and the images that are made of them."""
import json
import random
import tarfile
from pathlib import Path

from tests.box import Box, as_every_user, check, check_equal
from tests.images import base_layer, directory, file, hard_link, image_of, local_image, shell, tar_of, tool, tool_of
from tests.integration.boxes import Boxes
from tests.engines import IMAGE, engines

STATE = """find /data /far /tmp/t | sort | while read -r path; do stat -c '%n %F %a %u:%g %h %Y' "$path"; done
           cd /data; cat edited twin /far/twin; md5sum moved/file big; readlink link; stat -c %a /tmp"""
CHANGE = """cd /data; echo two >>edited; rm -r gone redone; mv tree moved; mkdir redone; touch redone/new "caf\u00e9"
            echo 2 >>twin; ln twin third; chown 9:9 mode; chmod 4700 mode; ln -s x link; echo t >/tmp/t
            rm -r kind; echo file >kind; dd if=/bin/busybox of=big bs=1k count=300 2>/dev/null"""
DATA = [directory("data"), file("data/edited", "one\n"), file("data/gone/a/b"), file("data/mode"),
        file("data/tree/file", "x" * 99999), file("data/redone/old"), file("data/twin", "1"),
        directory("far", 0o711, uid=3), hard_link("far/twin", "data/twin"), file("data/kind/a"),
        hard_link("far/inner", "data/tree/file")]


def make_image(box: Box) -> str:
    return local_image(box, DATA, Env=["PATH=/bin", "A=1"], Cmd=["sh"])


def write_tree(box: Box) -> Path:
    (box.top / "tree.tar").write_bytes(tar_of([*base_layer(), *DATA]))
    return box.top / "tree.tar"


@as_every_user
def test_a_committed_box_is_an_image_that_other_tools_read(box: Box) -> None:
    box.need("umoci")
    with Boxes(box) as boxes:
        described = boxes.create("--image", make_image(box), "-e", "TOKEN=secret", "--allow-net", "127.0.0.1:9")
        check(described["image"].startswith("sha256:"), described)
        boxes("exec", "b", "-u", "app", "sh", "-c", "id -u; id -G; echo $A").expect("1234\n1235 77\n1\n")
        boxes.sh(f"touch in-project; {CHANGE}").expect()
        wanted = boxes.sh(STATE).expect().stdout
        made = boxes("commit", "b", "localhost/mine:1").expect().stdout
        boxes.sh("echo later >>/data/edited").expect()
        check("/data" not in boxes("diff", "b").expect().stdout, "the image's changes are in the patch")
    tool(box, "rm", described["image"]).expect()
    check_equal([row["id"] + "\n" for row in json.loads(tool(box, "ls", "--json").stdout)], [made])
    shell(box, "localhost/mine:1", STATE, "--pull", "never").expect(wanted)

    tool(box, "save", "-o", "saved.tar", "localhost/mine:1").expect()
    check(b"TOKEN=secret" not in (box.work / "saved.tar").read_bytes(), "a variable of the box is in the image")
    with tarfile.open(box.work / "saved.tar") as saved:
        saved.extractall(box.work / "saved")
    box.native("umoci", "unpack", "--rootless", "--image", "saved:1", "bundle").expect(stderr=None)
    root = box.work / "bundle/rootfs"
    check_equal(sorted(path.name for path in (root / "data").iterdir()),
                "big caf\u00e9 edited kind link mode moved redone third twin".split())
    check_equal([path.name for path in (*(root / "data/redone").iterdir(), *(root / "tmp").iterdir())], ["new", "t"])
    check_equal(sorted(path.name for path in (root / "etc").iterdir()), ["group", "passwd"])


def test_a_commit_has_the_changes_that_the_box_began_with(box: Box) -> None:
    image, saved = make_image(box), box.top / "saved"
    wanted = shell(box, image, f"{CHANGE}; {STATE}", "--changes", saved).expect().stdout
    with Boxes(box) as boxes:
        boxes.create("--image", image, "--changes", saved)
        boxes.sh(STATE).expect(wanted)
        boxes("commit", "b", "localhost/mine").expect()
    shell(box, "localhost/mine", STATE, "--pull", "never").expect(wanted)


def test_a_commit_keeps_the_tmp_that_its_image_lacks(box: Box) -> None:
    image = image_of([member for member in base_layer() if member[0].name != "tmp"]).write(box.top / "layout")
    with Boxes(box) as boxes:
        boxes.create("--image", image, "-u", "app", "--hide", "/var/tmp")
        boxes.sh("echo one >/tmp/a; echo two >/var/tmp/b; echo three >~/c").expect()
        boxes("commit", "b", "localhost/mine").expect()
    shell(box, "localhost/mine", "cat /tmp/a /var/tmp/b /home/app/c; stat -c '%a %u' /tmp /var/tmp /tmp/a").expect(
        "one\ntwo\nthree\n1777 0\n1777 0\n644 1234\n")


@as_every_user
def test_a_box_with_no_image_is_committed_whole(box: Box) -> None:
    tool_of(box)
    (box.top / "tree").mkdir()
    box.write(box.top / "other/granted", "granted\n")
    box.native("tar", "-xC", box.top / "tree", "-f", write_tree(box)).expect()
    box.write(box.top / "tree/etc/hidden", "hidden\n")
    with Boxes(box) as boxes:
        boxes.create("--rootfs", box.top / "tree", "-u", "0", "--hide", "/etc/hidden", "--tmpfs", "/private",
                     "--ro", f"{box.top}/other:/other", "-e", "PATH=/bin")
        boxes.sh(f"touch in-project /private/x /dev/shm/x; truncate -s 9M /far/holes; {CHANGE}").expect()
        wanted = boxes.sh(STATE).expect().stdout
        boxes("commit", "b", "localhost/mine").expect(stderr=None)
    shell(box, "localhost/mine", STATE, "--pull", "never").expect(wanted)
    shell(box, "localhost/mine", "find / -xdev -name in-project -o -name x -o -name hidden -o -name granted",
          "--no-cwd").expect("")


def test_a_commit_of_the_default_view_has_what_the_guest_sees(box: Box) -> None:
    large = [path for top in ("/usr", "/usr/lib", "/usr/lib64") if Path(top).is_dir() for path in Path(top).iterdir()
             if path.is_dir() and not path.is_symlink() and str(path) not in ("/usr/lib", "/usr/lib64")]
    program = box.write("busybox", "", 0o755)
    program.write_bytes(base_layer()[1][1])
    with Boxes(box) as boxes:
        boxes.create("-u", "1234:1235", *(f"--hide={path}" for path in large))
        boxes("exec", "b", "./busybox", "sh", "-c", "cat busybox >/tmp/sh; echo mine >~/note").expect()
        boxes("exec", "b", "./busybox", "chmod", "755", "/tmp/sh").expect()
        boxes("commit", "b", "localhost/mine").complains(0, "copied whole")
    box.run("--image", "localhost/mine", "--no-cwd", "/tmp/sh", "-c",
            "read note <~/note; echo $note; [ ! -e /etc/gitconfig -a ! -e /etc/shadow ] && echo new >>~/note"
            ).expect("mine\n")


def test_what_cannot_be_committed_is_explained(box: Box) -> None:
    with Boxes(box) as boxes:
        boxes.create("--image", local_image(box))
        boxes("commit", "b", "oci:dir").complains(125, "NAME:TAG")
        boxes.sh("touch /.wh.bin").expect()
        boxes("commit", "b", "mine").complains(125, ".wh.bin", "rename")
        boxes.sh("rm /.wh.bin; truncate -s 100G /huge").expect()
        boxes("commit", "b", "mine").complains(125, "64G")


def test_docker_loads_a_commit_and_its_own_images_run(box: Box) -> None:
    with engines(box) as e, Boxes(box) as boxes:
        box.write("context/Dockerfile", f"""FROM {IMAGE}
            RUN mkdir -p /data/dir /data/opaque && cd /data && touch gone dir/a opaque/old && chown 7:8 dir/a
            RUN cd /data && rm -r gone opaque && mkdir opaque && touch opaque/new && ln dir/a b && chmod 4755 b
            WORKDIR /data
            CMD ["sh", "-c", "find . | sort | xargs stat -c '%n %a %u:%g'"]""")
        e.docker("build", "-q", "--network=none", "-t", "localhost/built", "context").expect(stderr=None)
        e.docker("save", "-o", "built.tar", "localhost/built").expect()
        wanted = e.docker("run", "--rm", "--network=none", "localhost/built").expect().stdout
        box.run("--image", "docker-archive:built.tar", "--no-cwd").expect(wanted)

        boxes.create("--image", "docker-archive:built.tar", "--no-cwd")
        boxes.sh("rm -r opaque; mv dir moved; echo new >new; chown 3:4 new").expect()
        wanted = boxes.sh("find . | sort | xargs stat -c '%n %a %u:%g'").expect().stdout
        made = boxes("commit", "b", "localhost/mine").expect().stdout
        tool(box, "save", "-o", "mine.tar", "localhost/mine").expect()
        e.docker("load", "-i", "mine.tar").expect("Loaded image: localhost/mine:latest\n")
        check_equal(e.inspect("localhost/mine", ".Id") + "\n", made)
        e.docker("run", "--rm", "--network=none", "localhost/mine").expect(wanted)

        box.native("sh", "-ec", 'mkdir tree; tar -xC tree -f "$0"', write_tree(box)).expect()
        boxes.create("--rootfs", "tree", "-u", "app", name="whole")
        boxes.sh("echo whole >/tmp/note", name="whole").expect()
        boxes("commit", "whole", "localhost/whole").expect(stderr=None)
        tool(box, "save", "-o", "whole.tar", "localhost/whole").expect()
        e.docker("load", "-i", "whole.tar").expect()
        e.docker("run", "--rm", "--network=none", "localhost/whole", "sh", "-c", "id -u; cat /tmp/note").expect(
            "1234\nwhole\n")


def random_steps(rng: random.Random, count: int) -> str:
    forms = ["rm -rf {0}", "mv -T {0} {1}", "mv -T {0} {1}", "mkdir -p {0}", "echo {2} >>{0}", "ln -T {0} {1}",
             "chmod 7{2}0 {0}", "truncate -s {2} {0}", "chown {2} {0}", "touch {0}"]

    def path() -> str:
        return "/".join(rng.choices("abc", k=rng.choice([1, 2, 2, 3, 3])))

    return "".join(f"{rng.choice(forms).format(path(), path(), rng.randrange(8))} || true\n" for _ in range(count))


def test_random_changes_survive_saving_and_committing(box: Box) -> None:
    """The same steps on a copy in a tmpfs are the judge."""
    leaves = [f"data/{x}/{y}/{z}" for x in "ab" for y in "ab" for z in "ab"]
    image = local_image(box, [*(file(leaf, leaf) for leaf in leaves), hard_link("data/c", leaves[0]),
                              hard_link("data/b/c", leaves[0]), hard_link("data/a/c", leaves[-1])])
    state = "find . | sort | xargs stat -c '%n %F %a %u %h'; find . -type f | sort | xargs md5sum /dev/null"
    with Boxes(box) as boxes:
        for seed in range(5):
            rng, saved = random.Random(seed), box.top / f"saved{seed}"
            first, second = (f"{{ {random_steps(rng, 8)} }} 2>/dev/null" for _ in range(2))
            wanted = shell(box, image, f"cp -a /data /copy; cd /copy/data; {first}; {second}; {state}",
                           "--tmpfs", "/copy").expect().stdout
            shell(box, image, f"cd /data; {first}", "--changes", saved).expect()
            boxes.create("--image", image, "--changes", saved)
            boxes.sh(f"cd /data; {second}; {state}").expect(wanted)
            boxes("commit", "b", "localhost/mine").expect()
            boxes("rm", "b").expect()
            shell(box, "localhost/mine", f"cd /data; {state}", "--pull", "never").expect(wanted)
            shell(box, image, f"cd /data; {state}", "--changes", saved).expect(wanted)
