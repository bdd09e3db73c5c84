"""What the guest has not written in an overlay follows the host, also next to what it has."""
from tests.box import Box, in_both_tiers


def interleave(box: Box, first: str, on_host: str, then: str, wanted: str) -> None:
    process = box.start("-q", "sh", "-ec", f"{first}; echo; read line; {then}")
    process.read_line()
    box.native("sh", "-ec", on_host).expect()
    process.finish("\n").expect(wanted)


@in_both_tiers
def test_a_recreated_directory_is_seen_whole(box: Box) -> None:
    for name in ("dist/a", "dist/gone", "dist/deep/b", "dist/old"):
        box.write(name, "old\n")
    interleave(box, "echo guest >dist/deep/log; rm dist/gone; cd dist/deep",
               "rm -r dist; mkdir -p dist/deep; echo new | tee dist/a dist/gone dist/deep/b >dist/deep/c",
               "cat b c log; cd ../..; ls dist; cat dist/a", "new\nnew\nguest\na\ndeep\ngone\nnew\n")


def test_a_directory_that_the_host_swaps_keeps_the_guests_files_at_its_path(box: Box) -> None:
    for name in ("dist/a", "next/b"):
        box.write(name)
    interleave(box, "touch dist/log next/own", "mv dist previous; mv next dist", "echo */*; touch previous/c; echo */*",
               "dist/b dist/log next/own previous/a\ndist/b dist/log next/own previous/a previous/c\n")


def test_a_directory_goes_with_the_hosts_unless_the_guest_has_files_in_it(box: Box) -> None:
    for name in ("used/a", "kept/a"):
        box.write(name)
    interleave(box, "touch used/tmp kept/log; rm used/tmp", "rm -r used kept", "echo * */*", "kept kept/log\n")


@in_both_tiers
def test_a_file_that_the_host_saves_anew_is_never_stale(box: Box) -> None:
    for name in ("touched", "chmoded", "renamed", "linked", "open", "removed"):
        box.write(name, "old\n")
    interleave(box, "touch touched open removed; chmod 700 chmoded; mv renamed moved; ln linked twin; exec 3<open",
               "sed -i s/old/newer/ *; rm removed",
               "echo *; stat -c '%a %s' chmoded; echo guest >>touched; "
               "cat touched chmoded moved linked twin open - <&3",
               "chmoded linked moved open touched twin\n700 6\nnewer\nguest\nnewer\nold\nnewer\nold\nnewer\nold\n")


def test_more_renamed_files_than_descriptors_stay_readable(box: Box) -> None:
    for i in range(300):
        box.write(f"from/{i}", "a\n")
    script = "mkdir to; mv from/* to; echo; read line; cat to/* | wc -l"
    process = box.start_native("sh", "-c", 'ulimit -n 256; exec "$@"', "-", box.sentry_run, "-q", "sh", "-ec", script)
    process.read_line()
    box.native("sh", "-c", "sed -i s/a/b/ from/*").expect()
    process.finish("\n").expect("300\n")
