"""Git checkouts for the tests of what is withheld and what is protected."""
from tests.box import Box, Result, Word

ALARM = "touch $HOME/alarm"


def shell(box: Box, script: str, where: str = ".") -> str:
    """Runs a script on the host, which must succeed, and returns its output."""
    return box.native("sh", "-ec", script, cwd=box.work / where).expect(stderr=None).stdout


def guest(box: Box, script: str, *options: Word, where: str = ".") -> Result:
    """Runs a script in the sandbox, with the current directory writable unless `options` say otherwise."""
    return box.run(*(options or ("--rw", ".")), "--", "sh", "-ec", script, cwd=box.work / where)


def make_repository(box: Box, where: str = ".", first: str = "true") -> None:
    """A checkout with one commit, of `file` and of whatever the script `first` makes."""
    box.need("git")
    box.write(box.home / ".gitconfig", "[user]\nname = A Tester\nemail = tester@example.invalid\n"
              "[init]\ndefaultBranch = main\n")
    shell(box, f"git init -q {where}; cd {where}; echo 1 >file; {first}; git add .; git commit -qm one")


def untrusted(box: Box) -> list[str]:
    """The files of which the guest's version was kept."""
    return sorted(str(path.relative_to(box.work)).removesuffix(".untrusted") for path in box.work.rglob("*.untrusted"))
