"""The one option parser, in the spelling of sentry-run and in that of runc."""
from tests.box import Box, Result, Word, check


def test_sentry_run_takes_joined_values_and_no_abbreviation(box: Box) -> None:
    box.run("-eA=1", "--env=B=2", "-e", "C=3", "sh", "-c", "echo $A$B$C").expect("123\n")
    for words, message in [(["--qui"], 'unknown option "--qui"'), (["--q"], "unknown option"),
                           (["-quiet"], "--quiet takes no value"), (["--ro="], "--ro= needs a value: SRC[:DST]"),
                           (["-w", "--"], "-w needs a value: DIR"), (["--trace="], "needs a value")]:
        box.run(*words, "true").complains(125, message)


def test_sentry_oci_takes_flags_as_runc_does(box: Box) -> None:
    def call(*words: Word) -> Result:
        return box.native(box.build / "sentry-oci", "-root", box.top / "state", *words)

    for words in ["list", "--q"], ["list", "-quiet=true"], ["--debug", "--rootless", "true", "list", "-q", "--"]:
        call(*words).expect("")
    check(call("list", "-q=false").expect().stdout.startswith("ID"), "no table")
    check("--force" in call("delete", "-h").expect().stdout, "no help without an operand")
    call("list", "--force").complains(1, 'unknown flag "--force"')
    call("list", "-f").complains(1, "--format needs a value")
    call("state", "one", "--", "--help").complains(1, "usage: sentry-oci state [FLAGS] ID")
