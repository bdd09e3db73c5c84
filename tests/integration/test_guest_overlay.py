"""An overlay that the guest mounts, over each kind of file system that it has."""
import os
from pathlib import Path

from tests.box import Box, Skip, check_equal

PLAYER = Path(__file__).with_name("random_overlay.py")
SEEDS = 12
MOUNT = "mkdir low upper work merged; mount -t overlay -o lowerdir=low,upperdir=upper,workdir=work none merged"


def test_random_calls_give_what_they_give_on_linux(box: Box) -> None:
    script = f'for seed in $(seq {SEEDS}); do mkdir -p $0/$seed; (cd $0/$seed; python3 {PLAYER} $seed); done'
    native = box.native("unshare", "-m", "sh", "-ec", script, "native") if os.geteuid() == 0 else None
    if not native or native.status:
        raise Skip("needs root, and a /tmp that overlayfs can write to")
    for grant, directory in ("--cow", "/tmp/own"), ("--cow", "cow"), ("--rw", "rw"):
        inside = box.run(grant, ".", "--ro", PLAYER, "sh", "-ec", script, directory).expect()
        for got, wanted in zip(inside.stdout.splitlines(), native.stdout.splitlines(), strict=True):
            check_equal((directory, got), (directory, wanted))


def test_the_guest_tests_pass_in_it(box: Box) -> None:
    for family in "paths", "attributes", "xattrs", "locks":
        program = box.build / "tests" / "guest" / family
        script = f"cd /var/tmp; {MOUNT}; TMPDIR=$PWD/merged {program}"
        box.run("-u", "0", "--ro", program, "sh", "-ec", script).expect()


def test_a_system_directory_can_be_its_lower_layer(box: Box) -> None:
    script = """cd /tmp; mkdir upper work; mount -t overlay -o lowerdir=/usr/bin,upperdir=upper,workdir=work x /usr/bin
        rm /usr/bin/yes; cp /usr/bin/echo /usr/bin/say; chmod 700 /usr/bin/env; env say ran; ls upper"""
    box.run("-u", "0", "sh", "-ec", script).expect("ran\nenv\nsay\nyes\n")


def test_it_uncovers_nothing_and_makes_no_file_of_roots_for_a_user(box: Box) -> None:
    covered = box.write("dir/covered/secret").parent
    mount = "mkdir /tmp/u /tmp/w /tmp/m; mount -t overlay -o lowerdir={},upperdir=/tmp/u,workdir=/tmp/w x /tmp/m"
    box.run("-u", "0", "--tmpfs", covered, "sh", "-ec", mount.format("dir")).expect(status=32, stderr=None)
    script = mount.format("/usr/bin") + "; ! ln /tmp/m/env /tmp/m/mine; ! mv /tmp/m/env /tmp/m/mine; ls /tmp/u"
    box.run("-u", "1000", "unshare", "-rm", "sh", "-ec", script).expect("", stderr=None)


def test_it_is_saved_in_a_snapshot_with_its_open_files(box: Box) -> None:
    script = f"""mkdir -p $0; cd $0; {MOUNT}; mkdir -p low/d/e; for f in a b c d/f; do echo $f >low/$f; done
        cd merged/d/e; exec 3>>../../a 4<../../b 5<../../c; rm ../../b ../f; echo more >&3
        read -r line; echo $line >&3; echo new >>../../c; touch g; cat ../../a - <&4; cat <&5; ls ..; ls $0/upper/d/e"""
    saved = box.top / "saved"
    for directory in "/tmp/own", f"{box.work}/own":
        box.run("-q", "-u", "0", "--snapshot", saved, "sh", "-ec", script, directory).expect()
        box.run("-q", "-u", "0", "--restore", saved, text="late\n").expect("a\nmore\nlate\nb\nc\nnew\ne\ng\n")
