"""Saved changes and git: secrets stay out of patches, harmless changes are applied, and no hook goes live."""
import os

from tests.box import Box, as_every_user, check, check_equal
from tests.integration.test_changes import GIT, apply, change, listed, show

TOKEN = "s3cr3t"
URL = f"https://u:{TOKEN}@example.invalid/r"


def host(box: Box, script: str) -> str:
    return box.native("sh", "-ec", script).expect(stderr=None).stdout


def repository(box: Box, where: str = ".") -> None:
    box.need("git")
    host(box, f"git init -qb main {where}; cd {where}; echo a >a; echo r >r; git add .; {GIT} commit -qm one")


def check_no_token_is_shown(box: Box) -> None:
    output = show(box) + show(box, "--json")
    check(TOKEN not in output, output)


@as_every_user
def test_settings_are_merged_and_their_token_is_not_shown(box: Box) -> None:
    repository(box)
    host(box, f"git remote add origin {URL}")
    change(box, "git config user.name Z").expect()
    check_no_token_is_shown(box)
    check_equal([line for line in listed(box)[".git/config"]["diff"].splitlines() if line[0] in "+-"],
                ["+[user]", "+\tname = Z"])
    apply(box).expect()
    check_equal((host(box, "git config user.name; git remote get-url origin"), show(box)), (f"Z\n{URL}\n", ""))


def test_a_harmful_setting_waits_until_its_file_is_named(box: Box) -> None:
    repository(box)
    host(box, f"git remote add origin {URL}")
    change(box, "git config user.name Z; git config core.pager evil").expect()
    apply(box).complains(0, "skipped .git/config")
    check_equal(host(box, "git config user.name; ! git config core.pager"), "Z\n")
    check_no_token_is_shown(box)
    apply(box, "--only", ".git/config").expect()
    check_equal(host(box, "git config core.pager; git remote get-url origin"), f"evil\n{URL}\n")


def test_a_file_that_was_seen_as_an_untrusted_version_is_no_conflict(box: Box) -> None:
    repository(box)
    box.run("--rw", ".", "git", "config", "core.pager", "evil").expect(stderr=None)
    change(box, "git config user.name Z").expect()
    apply(box, "--only", ".git/config").expect()
    check_equal(host(box, "git config user.name; git config core.pager"), "Z\nevil\n")


def test_withheld_and_hidden_files_are_not_shown(box: Box) -> None:
    for name in (".env", "hidden", ".aws/credentials"):
        box.write(name, f"KEY={TOKEN}\n")
    change(box, "mkdir .aws; echo guest | tee .env hidden >.aws/credentials", "-q", "--hide", "hidden").expect()
    check_no_token_is_shown(box)
    check("+guest" in show(box), "the guest's version is not shown")
    apply(box).expect(status=125, stderr=None)
    check_equal((box.work / ".env").read_text(), f"KEY={TOKEN}\n")


@as_every_user
def test_everyday_git_work_is_applied_whole(box: Box) -> None:
    repository(box, "up")
    host(box, f"cd up; echo x >.env; mkdir .vscode; echo {{}} >.vscode/settings.json; git add .; {GIT} commit -qm two;"
         "git rm -qr .vscode; cd ..;"
         f"git clone -q up old; git clone -q up p; {GIT} -C up commit -qm three")
    change(box, f"rm -rf old; git clone -q up new; cd p; git rm -qr .vscode; {GIT} commit -qm tidy;"
           "git switch -qc t --track main; git push -qu origin t:u; git worktree add -q ../tree main;"
           f"git -c protocol.file.allow=always submodule -q add ../up sub; {GIT} commit -qm sub").expect(stderr=None)
    apply(box).expect()
    check_equal((sorted(os.listdir(box.work)), show(box)), (["new", "p", "tree", "up"], ""))
    check_equal(host(box, "for d in new p tree p/sub; do git -C $d status -sb; done; git -C p worktree list | wc -l"),
                "## main...origin/main\n## t...origin/u [ahead 1]\n## main...origin/main [ahead 1]\n"
                "## main...origin/main\n2\n")


def test_a_renamed_repository_keeps_what_was_the_hosts_and_gains_no_hook(box: Box) -> None:
    repository(box, "v")
    host(box, f"cd v; git remote add origin {URL}; git config core.hooksPath mine; mkdir mine; echo own >mine/pre-push")
    change(box, "mv v w; cd w; git config user.name Z; echo evil | tee mine/pre-commit >.git/hooks/pre-commit").expect()
    check_no_token_is_shown(box)
    apply(box).expect(stderr=None)
    check_equal(host(box, "ls; cd w; git remote get-url origin; git config core.hooksPath; git config user.name;"
                     "cat mine/*; test ! -e .git/hooks/pre-commit"), f"w\n{URL}\nmine\nZ\nown\n")
    check_equal(list(listed(box)), ["w/.git/hooks/pre-commit", "w/mine/pre-commit"])


def test_renamed_settings_do_not_make_a_hook_of_a_file_that_was_there(box: Box) -> None:
    repository(box, "v")
    host(box, "git -C v config core.hooksPath mine; mkdir -p w/mine; echo evil >w/mine/pre-commit")
    change(box, "mv w aside; mv v w; mv aside/mine w").expect()
    apply(box).expect(stderr=None)
    host(box, "! git -C w config core.hooksPath")


def test_a_token_that_cannot_move_along_stays_where_it_was(box: Box) -> None:
    repository(box, "v")
    host(box, f"git -C v remote add origin {URL}; mkdir w")
    change(box, "mv v/.git w").expect()
    apply(box).expect(stderr=None)
    check(TOKEN in (box.work / "v/.git/config").read_text(), "the token is lost")
    apply(box, "--only", "w/.git/config").expect()
    apply(box).expect()
    check_equal(host(box, "git -C w remote get-url origin; test ! -e v/.git"), f"{URL}\n")


def test_a_new_repository_brings_no_command(box: Box) -> None:
    repository(box, "up")
    change(box, "git clone -q up new; cd new; git config core.fsmonitor evil; echo x >.git/hooks/post-merge").expect()
    apply(box).expect(stderr=None)
    check_equal(host(box, "cd new; git remote; ! git config core.fsmonitor; test ! -e .git/hooks/post-merge"),
                "origin\n")


def test_an_index_that_was_only_refreshed_follows_the_host(box: Box) -> None:
    repository(box)
    host(box, "touch -d @1000 r")
    change(box, "git status -s").expect("")
    host(box, f"echo b >b; git add b; {GIT} commit -qm b")
    check_equal(show(box), "")
    change(box, f"git status -s; echo x >>a; {GIT} commit -qam edit; git ls-tree --name-only HEAD").expect("a\nb\nr\n")


def test_only_an_index_with_other_entries_is_a_conflict(box: Box) -> None:
    repository(box)
    change(box, f"echo x >>a; {GIT} commit -qam edit").expect()
    for _ in range(2):
        host(box, "touch -r r -d '-1 day' r; git status")
        check(not listed(box)[".git/index"]["conflict"], "a refresh is taken for a change")
        change(box, "git status -s").expect("")
    host(box, "echo b >b; git add b")
    check(listed(box)[".git/index"]["conflict"], "the host's staged file would be lost")
    host(box, "git rm -qf b")
    apply(box).expect()
    check_equal(host(box, "git status -s; git log --format=%s"), "edit\none\n")


def test_git_applies_a_patch_with_changes_outside_the_checkout(box: Box) -> None:
    repository(box)
    outside = box.write("../o/f", "old\n")
    change(box, "echo new | tee a >../o/f", "--cow", "../o").expect()
    patch = show(box)
    box.native("git", "apply", text=patch).expect()
    check_equal(((box.work / "a").read_text(), outside.read_text()), ("new\n", "old\n"))
    check(f"# +++ b{outside}\n" in patch, patch)


def test_a_directory_that_was_applied_in_part_can_be_removed_or_moved_back(box: Box) -> None:
    for script, left in (("rm -r b", []), ("mv b node_modules", ["node_modules"])):
        box.write("node_modules/a/.vscode/settings.json", "{}\n")
        change(box, "mv node_modules b").expect()
        check("skipped b/a/.vscode/settings.json" in apply(box).expect(stderr=None).stderr, "it was applied")
        change(box, script).expect()
        apply(box).expect()
        check_equal((os.listdir(box.work), show(box)), (left, ""))


def test_a_repository_that_was_moved_back_has_not_moved(box: Box) -> None:
    repository(box, "r")
    host(box, f"git -C r remote add origin {URL}")
    for script in ("mv r r2", "mv r2 r", "git -C r config pull.rebase true"):
        change(box, script).expect()
    apply(box).expect()
    check_equal(host(box, "ls; cd r; git config pull.rebase; git remote get-url origin"), f"r\ntrue\n{URL}\n")


def test_a_refreshed_index_lasts_for_later_runs(box: Box) -> None:
    repository(box)
    host(box, "touch -d @1000 a")
    change(box, "git update-index --refresh").expect()
    for _ in range(2):
        change(box, "git diff-index --quiet HEAD").expect()
        check_equal(show(box), "")
        apply(box).expect()
    host(box, "! git diff-index --quiet HEAD")


def test_git_finds_resumed_files_as_it_left_them(box: Box) -> None:
    repository(box)
    host(box, f"echo 1 | tee same mode >replaced; git add .; {GIT} commit -qm two")
    times = "stat -c '%n %z' *"
    before = change(box, "echo b >a; git mv r moved; rm same replaced; echo 1 >same; echo 2 | tee new >replaced;"
                    f"chmod +x mode; ln new link; ln -s a sym; mkdir d; echo >d/f; git add .; {GIT} commit -qm three;"
                    f"{times}").expect().stdout
    for name in ("x", "y"):
        change(box, f"git diff-index --quiet HEAD; {times}; touch .{name}").expect(before)
    change(box, "touch .z; stat -c %i .[xyz] * d/f | sort | uniq -d | wc -l").expect("1\n")


def test_a_renamed_repository_stays_whole(box: Box) -> None:
    repository(box)
    host(box, f"echo A=1 >test.env; git add .; {GIT} commit -qm two; git clone -q --bare . o.git")
    change(box, "echo b >a; git add a; mv .git .git.off; mv o.git r.git").expect()
    apply(box).expect()
    check_equal(host(box, "test ! -e .git; test ! -e o.git; test -e .git.off/logs/HEAD; git -C r.git log --format=%s;"
                     "git --git-dir .git.off ls-files"), "two\none\na\nr\ntest.env\n")
    change(box, "mv .git.off .git").expect()
    apply(box).expect()
    check_equal(host(box, "test ! -e .git.off; git status -suno"), "M  a\n")


def test_a_renamed_git_directory_gains_no_command(box: Box) -> None:
    repository(box)
    host(box, "git clone -q --bare . o.git")
    change(box, "mv .git off; mv o.git r.git; for d in off r.git; do git config -f $d/config core.pager evil;"
           "echo evil >$d/hooks/update; done").expect()
    apply(box).expect(stderr=None)
    host(box, "for d in off r.git; do test -e $d/HEAD; test ! -e $d/hooks/update; done; ! grep evil */config")


def test_a_repository_whose_head_cannot_move_stays_where_it_was(box: Box) -> None:
    repository(box)
    host(box, "git clone -q --bare . o.git; mkdir taken")
    change(box, "mv -T o.git taken").expect()
    apply(box).expect(stderr=None)
    check_equal(host(box, "git --git-dir o.git log --format=%s"), "one\n")
    apply(box, "--only", "taken/HEAD").expect()
    apply(box).expect()
    check_equal(host(box, "test ! -e o.git; git --git-dir taken log --format=%s"), "one\n")


def test_a_repository_whose_index_would_uncover_a_file_stays_where_it_was(box: Box) -> None:
    repository(box, "v")
    host(box, f"cd v; echo A=1 >.env; git add .; {GIT} commit -qm two; mkdir ../w; echo KEY={TOKEN} >../w/.env")
    change(box, "mv v/.git w", "-q").expect()
    check("skipped w/.git/index" in apply(box).expect(stderr=None).stderr, "the index was applied")
    check_equal(host(box, "git -C v status -s; git -C v log --format=%s"), "two\none\n")
