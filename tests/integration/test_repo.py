"""--repo grants the checkout and its repository, and nothing that a forged pointer names."""
import shlex
from pathlib import Path

from tests.box import Box, as_every_user, check, check_equal

GIT = "git -c user.name=a -c user.email=a@b -c protocol.file.allow=always"


def shell(box: Box, script: str) -> None:
    box.need("git")
    box.native("sh", "-ec", script).expect(stderr=None)


def checkouts(box: Box) -> list[Path]:
    """A subdirectory of a checkout, of a linked worktree, and of a submodule."""
    shell(box, f"""git init -q library; cd library; mkdir sub; echo >sub/file; git add .; {GIT} commit -qm first; cd ..
        git clone -q library main; cd main; git worktree add -q ../linked; cd ..
        git init -q outer; cd outer; {GIT} submodule -q add ../library inner""")
    return [box.work / name / "sub" for name in ("main", "linked", "outer/inner")]


@as_every_user
def test_the_checkout_is_granted_as_the_current_directory_is(box: Box) -> None:
    commit = ["sh", "-c", f"git mv file ../moved && {GIT} commit -qm second && git log --format=%s"]
    for cwd in checkouts(box):
        box.run("--ro", ".", "--repo", "git", "log", "--format=%s", cwd=cwd).expect("first\n")
        box.run("--ro", ".", "--repo", *commit, cwd=cwd).complains(128, "Read-only")
        box.run("--repo", *commit, cwd=cwd).complains(0, "discarded").expect("second\nfirst\n", stderr=None)
        box.native("git", "log", "--format=%s", cwd=cwd).expect("first\n")
        box.run("--repo", "--rw", ".", *commit, cwd=cwd).expect("second\nfirst\n")
        box.native("git", "log", "--format=%s", cwd=cwd).expect("second\nfirst\n")


def test_saved_changes_cover_the_repository(box: Box) -> None:
    cwd, layer = checkouts(box)[1], box.top / "layer"
    box.run("--repo", "--changes", layer, "sh", "-c", f"{GIT} commit -qm second --allow-empty", cwd=cwd).expect()
    box.run("--repo", "--changes", layer, "git", "log", "--format=%s", cwd=cwd).expect("second\nfirst\n")
    box.native("git", "log", "--format=%s", cwd=cwd).expect("first\n")


def test_a_worktree_brings_no_other_checkout_and_no_live_hook(box: Box) -> None:
    main = box.work / "main"
    script = f"ls -A {main}; echo true 2>/dev/null >{main}/.git/hooks/pre-commit; true"
    box.run("--repo", "--rw", ".", "sh", "-c", script, cwd=checkouts(box)[1]).expect(".git\n", stderr=None)
    check(not (main / ".git/hooks/pre-commit").exists(), "the hook is live")


def test_a_grant_of_the_users_wins(box: Box) -> None:
    script = "touch here && ! touch ../there 2>/dev/null"
    cwd = checkouts(box)[0]
    box.run("--ro", "..", "--rw", ".", "--repo", "sh", "-c", script, cwd=cwd).expect()
    check((cwd / "here").exists(), "the write was lost")


def test_a_pointer_that_is_not_returned_grants_nothing(box: Box) -> None:
    checkouts(box)
    main = box.work / "main/.git"
    forgeries = [{".git": f"gitdir: {target}\n"} for target in
                 (main, main / "worktrees/linked", box.work / "outer/.git/modules/inner", box.home, "/")]
    forgeries.append({".git/HEAD": "", ".git/commondir": str(main), ".git/gitdir": "."})
    forgeries.append({".git": "gitdir: worktrees/own", "worktrees/own/commondir": str(main),
                      "worktrees/own/gitdir": "../../.git"})
    for number, files in enumerate(forgeries):
        for name, text in files.items():
            box.write(f"forged{number}/{name}", text)
        box.run("--repo", "true", cwd=box.work / f"forged{number}").complains(125, "--repo", ".git")
    (box.work / "link").mkdir()
    (box.work / "link/.git").symlink_to(main)
    box.run("--repo", "true", cwd=box.work / "link").complains(125, "point back")
    box.run("--repo", "--ro", main, "git", "log", "--format=%s", cwd=box.work / "link").expect("first\n")


def test_the_home_directory_is_never_the_checkout(box: Box) -> None:
    cwd = box.write(box.home / "project/file").parent
    box.run("--repo", "true", cwd=cwd).complains(125, "no git checkout")
    shell(box, "git init -q ~")
    box.run("--repo", "true", cwd=cwd).complains(125, "home directory")
    check("--repo" not in box.run("git", "log", cwd=cwd).stderr, "the hint would not work")


def test_git_that_finds_no_repository_is_told_of_the_option(box: Box) -> None:
    for cwd in checkouts(box):
        for script in "git status", "git diff; true":
            check_equal(box.run("sh", "-c", f"exec 2>/dev/null; {script}", cwd=cwd).stderr[-11:], "add --repo\n")
        box.run("sh", "-c", "exit 128", cwd=cwd).expect(status=128)
    check("--repo" in box.run("git", "status", cwd=box.work / "linked").stderr, "no hint at a worktree's top")
    check("--repo" not in box.run("git", "show", "nothing", cwd=box.work / "main").stderr, "a needless hint")


@as_every_user
def test_the_options_that_a_hint_names_make_git_work(box: Box) -> None:
    places = checkouts(box)
    shell(box, """git clone -q --separate-git-dir "it's apart" library separate
        git clone -q --shared library shared; git clone -q --shared shared twice""")
    places += [box.work / name / "sub" for name in ("separate", "shared", "twice")]
    log = ["git", "log", "--format=%s"]
    starts: list[list[str]] = [[], ["--ro", ".:/src", "-w", "/src"], ["--rw", "."],
                               ["--ro", "..", "--rw", "."], ["--repo"]]
    for cwd in places + [place.parent for place in places]:
        for options in starts:
            result = box.run(*options, *log, cwd=cwd)
            if options == ["--repo"] and "separate" in cwd.parts:
                result.complains(125, "point back")
            elif result.status:
                check("; add " in result.stderr, f"no hint from {result}")
                hint = shlex.split(result.stderr.split("; add ")[-1])
                box.run(*options, *hint, *log, cwd=cwd).expect("first\n")
