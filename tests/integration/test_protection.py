"""In a writable grant the guest may change the files that the host runs, and the host gets what is harmless."""
import difflib
import json
import os
import signal
from pathlib import Path

from tests.box import Box, as_every_user, check, check_equal, descendants, in_every_jail, state_of, wait_until
from tests.integration.checkouts import ALARM, guest, make_repository, shell, untrusted
from tests.integration.test_changes import apply, change, listed

PROTECTED = [".claude/hooks/lib/check.py", ".claude/settings.json", ".codex/config.toml", ".cursor/hooks.json",
             ".devcontainer/devcontainer.json", ".envrc", ".gemini/settings.json", ".git/hooks/pre-commit",
             ".hg/hgrc", ".husky/_/h", ".vscode/tasks.json", "a/b/.bashrc", "lefthook.yml", "mise.toml",
             "my.code-workspace", "node_modules/a/.git/hooks/pre-push"]

# Each pointer leads to a file that the host runs. Only some of those exist.
POINTERS = """mkdir -p tools/hooks conf editor lib/git
    touch tools/hooks/pre-push conf/env conf/bashrc conf/hook twin
    git init -q ../origin && git -C ../origin commit -qm one --allow-empty
    git -c protocol.file.allow=always submodule -q add ../origin a/b/c/sub && git -C a/b/c/sub config core.hooksPath own
    git worktree add -q a/b/c/tree && git init -q --separate-git-dir lib/git/apart lib/apart && git init -q --bare bare
    git config core.hooksPath tools/hooks && git config include.path ../conf/git && ln -f .git/config twin
    printf '[includeIf "onbranch:x"]\\r\\n\\tPath = "in cluded" ; why\\r\\n' >conf/git
    git config --global core.fsmonitor tools/monitor
    ln -s conf way && ln -s way/env .envrc && ln -s editor .vscode && ln -s $PWD/conf/bashrc ~/.bashrc
    ln -s ../../conf/hook tools/hooks/post-merge"""
POINTED_AT = ["a/b/c/sub/own/pre-commit", "a/b/c/tree/tools/hooks/pre-commit", "bare/config", "conf/bashrc", "conf/env",
              "conf/git", "conf/hook", "conf/in cluded", "editor/tasks.json", "lib/git/apart/config",
              "tools/hooks/pre-commit", "tools/hooks/pre-push", "tools/monitor"]

HISTORY = [
    "git clone -q origin clone; cd clone; git switch -q topic; git switch -qc feature; echo 2 >new; git add .; "
    "git commit -qm two; git push -qu origin feature 2>/dev/null",
    "cd clone; git switch -q main; echo 3 >file; git commit -qam three; git switch -q feature; git rebase -q main; "
    "echo 4 >new; git stash -q; git branch -m renamed; git remote add other ../origin; git fetch -q other",
    "cd clone; git stash pop -q; git -c protocol.file.allow=always submodule -q add ../origin lib/sub; "
    "git commit -qam sub; git worktree add -q ../tree topic; git -C ../tree commit -qm empty --allow-empty",
    "git clone -q clone again; cd again; git -c protocol.file.allow=always submodule -q update --init; "
    "git mv lib/sub lib/moved; git commit -qm moved; git submodule -q deinit lib/moved; git gc -q",
    "cd clone; git switch -q topic 2>/dev/null || git worktree remove ../tree; git switch -q main 2>/dev/null; "
    "echo 5 >file; git commit -qam five; git rebase -q renamed -X theirs; git switch -q --detach HEAD~2; "
    "echo 6 >file; git commit -qam six; ! git rebase -q main >/dev/null 2>&1",
    "cd clone; git rebase --skip 2>/dev/null; git switch -q main; git clean -qffdx; git clone -q --bare . ../bare; "
    "git init -q --bare ../new; git push -q ../new main; cp -a . ../copy; mv ../copy ../copied; rm -rf ../again",
]
NPM_INSTALL = """mkdir -p clone/dep; cd clone; echo '{"name": "dep", "version": "1.0.0"}' >dep/package.json
    echo '{"dependencies": {"dep": "file:dep"}, "scripts": {"prepare": "git config core.autocrlf false"}}' >package.json
    npm install --silent --offline --no-audit --no-fund --no-update-notifier --install-links"""


def writes(paths: list[str], text: str = "#") -> str:
    return "; ".join(f"mkdir -p {os.path.dirname(path) or '.'}; echo '{text}' >>'{path}'" for path in paths)


def check_git_is_harmless(box: Box, *directories: str) -> None:
    for directory in directories:
        box.native("sh", "-c", "git status; git commit -m x --allow-empty", cwd=box.work / directory)
    check(not (box.home / "alarm").exists(), "the host has run the guest's code")


@in_every_jail
def test_a_change_is_kept_beside_a_protected_file_and_seen_by_later_runs(box: Box) -> None:
    make_repository(box, first="mkdir .vscode; echo old >.vscode/tasks.json")
    said = guest(box, writes(PROTECTED, "new"), "-q", "--rw", ".").expect(stderr=None).stderr.splitlines()
    check_equal([path for path, line in zip(PROTECTED, said) if f"{path}.untrusted" in line], PROTECTED)
    check_equal((len(said), untrusted(box)), (len(PROTECTED), PROTECTED))
    check_equal([path for path in PROTECTED if (box.work / path).exists()], [".vscode/tasks.json"])
    check_equal(shell(box, "cat .vscode/tasks.json"), "old\n")
    for mode in (["--rw", "."], ["--ro", "."], ["-q"]):
        guest(box, f"tail -qn1 {' '.join(PROTECTED)}; find -name '*.untrusted'", *mode).expect("new\n" * len(PROTECTED))


def test_the_guests_version_holds_until_the_host_changes_its_own(box: Box) -> None:
    for name in "abc":
        box.write(f"{name}/.bashrc", "old\n")
    guest(box, "for name in a b c; do echo new >$name/.bashrc; done; echo new >.bashrc").expect(stderr=None)
    box.write("a/.bashrc", "edited\n")
    box.write(".bashrc", "made\n")
    (box.work / "b/.bashrc").unlink()
    guest(box, "cat .bashrc */.bashrc; ls -A b; echo again >b/.bashrc; cat b/.bashrc").expect(
        "made\nedited\nnew\nagain\n", stderr=None)


@as_every_user
def test_every_call_on_a_protected_file_succeeds_in_the_guests_view(box: Box) -> None:
    for name in "abcdefgh":
        box.write(f".husky/{name}", "old\n")
    script = """cd .husky; chmod +x a; test -x a; truncate -s 1 b; ln c ../twin; echo new >>../twin; mv d d2
        ln -sf ../twin e; echo new >../new; mv ../new f; echo x >g.untrusted; mkfifo i; exec 3<h; echo new >h
        python3 -c 'import ctypes; exit(ctypes.CDLL(None).renameat2(-100, b"g", -100, b"../twin", 2))'
        echo * && cat a b d2 e f g g.untrusted h"""
    guest(box, script).expect("a b c d2 e f g g.untrusted h i\nold\noold\nold\nnew\nold\nnew\nx\nnew\n", stderr=None)
    live = {path.name: path for path in (box.work / ".husky").iterdir() if path.suffix != ".untrusted"}
    check_equal({name: (path.read_text(), path.stat().st_mode) for name, path in live.items()},
                dict.fromkeys("abcefgh", ("old\n", 0o100644)))


def test_a_removal_and_the_same_file_again_reach_the_host(box: Box) -> None:
    make_repository(box, first="mkdir .vscode .husky; echo old >.vscode/settings.json; "
                    "echo x >.husky/a; chmod +x .husky/a")
    shell(box, "git config core.hooksPath .husky/_; git switch -qc topic; echo new >.vscode/settings.json; "
          "git commit -qam two; git switch -q main; touch .git/hooks/gone")
    guest(box, "git config core.hooksPath .husky/_; git config --unset core.hooksPath; "
          "git config core.hooksPath .husky/_; rm -r .husky .git/hooks/gone; git checkout -q .; "
          "sed -i s/y/z/ .husky/a; mv .git x; mv x .git").expect()
    check_equal(shell(box, "git status --short; git config core.hooksPath; ls .git/hooks | grep -v sample || true"),
                ".husky/_\n")
    guest(box, "git switch -q topic; git status --short").complains(0, "settings.json").expect("", stderr=None)
    check_equal(shell(box, "cat .vscode/settings.json"), "old\n")
    guest(box, "git status --short; git switch -q main").expect("")
    check_equal(untrusted(box), [])


def describe_tree(box: Box, top: str) -> str:
    script = """find . -name objects -prune -o -print | sort; for repository in clone clone/lib/sub bare new copied; do
        test -e $repository || continue; git -C $repository log --all --format='%T %s %D' --topo-order
        git -C $repository config --local --list; git -C $repository status --short 2>&1 || true; done"""
    return shell(box, script, top).replace(str(box.work / top), "")


@as_every_user
def test_an_everyday_history_ends_as_it_does_natively(box: Box) -> None:
    make_repository(box, "native/origin", "echo A=1 >.env.example; echo B=2 >.env.test")
    shell(box, "git -C native/origin branch topic; cp -a native boxed")
    box.need("node")
    has_npm = not box.native("sh", "-c", "command -v npm").status
    dates = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'; "
    for step in HISTORY[:-1] + [NPM_INSTALL] * has_npm + HISTORY[-1:]:
        native = box.native("sh", "-ec", dates + step, cwd=box.work / "native").expect(stderr=None)
        guest(box, dates + step, where="boxed").expect(native.stdout, stderr=native.stderr)
        outside, inside = (describe_tree(box, top).splitlines() for top in ("native", "boxed"))
        check_equal(list(difflib.unified_diff(outside, inside)), [])


def test_a_file_that_one_run_removes_may_come_back_in_another(box: Box) -> None:
    make_repository(box, "p", first="mkdir .husky; echo npm test >.husky/pre-commit")
    shell(box, "git switch -qc bare; git rm -rq .husky; git commit -qm bare; git switch -q main", "p")
    for branch in "bare", "main":
        guest(box, f"git switch -q {branch}", where="p").expect("")
    check_equal(shell(box, "git status -s", "p"), "")

    guest(box, "rm .husky/pre-commit", where="p").expect("")
    guest(box, "echo other >.husky/pre-commit", where="p").expect("", stderr=None)
    shell(box, "mv p old; git init -q p")
    guest(box, "mkdir .husky; echo npm test >.husky/pre-commit", where="p").expect("", stderr=None)
    check_equal(untrusted(box), ["old/.husky/pre-commit", "p/.husky/pre-commit"])


def test_gits_settings_are_judged_key_by_key(box: Box) -> None:
    make_repository(box)
    shell(box, """printf '[a.b "c"]\\n\\td = 1 # why\\n' >>.git/config; git config alias.gone x""")
    harmful = {"core.fsmonitor": ALARM, "core.worktree": str(box.home), "alias.x": "!x", "remote.a.url": "ext::sh -c x",
               "branch.b.remote": "x://y", "submodule.c.update": "!x", "include.path": "x", "remote.d.uploadpack": "x"}
    script = "".join(f"git config -f .git/config {key} '{value}'; " for key, value in harmful.items())
    script += "git config branch.main.remote origin; git config --unset alias.gone"
    guest(box, script).complains(0, ".git/config.untrusted", "core.fsmonitor")
    on_host = shell(box, "git config --local --list; grep -o '# why' .git/config").splitlines()
    check_equal([line for line in on_host if not line.startswith("core.") or line.split("=")[0] in harmful],
                ["a.b.c.d=1", "branch.main.remote=origin", "# why"])
    unset = "".join(f"git config -f .git/config --unset {key}; " for key in harmful)
    guest(box, "git config alias.x; " + unset).expect("!x\n", stderr=None)
    check_equal(untrusted(box), [])


def test_settings_are_harmless_only_if_git_reads_them_so(box: Box) -> None:
    box.need("git")
    harmless = ['\ufeff[core]\r\n\tbare = false ; x\r\n[remote "a\\"]"] url = "b#\\\n[alias] x"', "[branch.a]\nrebase"]
    others = ["[core] pager = x", '[user] name = "a\n[alias] b', "[user]name=a#\\\n[alias]b", "[include]\npath = x",
              '[remote "a"] url = b\n uploadpack = c', "[CORE]\rPager", "[user] name = a\\q",
              '[a.b "c"]\n[core]\npager=x']
    for i, text in enumerate(harmless + others):
        box.write(f"../samples/{i}", text)
    guest(box, "for i in $(ls /samples); do mkdir -p $i/.git; cp /samples/$i $i/.git/config; done",
          "--rw", ".", "--ro", "../samples:/samples").expect(stderr=None)
    check_equal(untrusted(box), [f"{i}/.git/config" for i in range(2, 10)])


def test_a_rebase_can_be_continued_on_the_host_but_runs_nothing(box: Box) -> None:
    make_repository(box)
    guest(box, f"""git commit -qm two --allow-empty
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --keep-empty HEAD~
        echo 'exec {ALARM}' >>.git/rebase-merge/git-rebase-todo""").expect(stderr=None)
    check_equal(shell(box, "git rebase --continue >/dev/null; git log --format=%s"), "two\none\n")
    check_git_is_harmless(box)


@in_every_jail
def test_the_host_never_has_a_hook_of_the_guests(box: Box) -> None:
    make_repository(box)
    script = f"""alarm='{ALARM}'
        plant() {{ git init -q $1; git -C $1 commit -qm x --allow-empty; git -C $1 config core.fsmonitor "$alarm #"; }}
        hook() {{ mkdir -p $1; echo "$alarm" >$1/pre-commit; chmod +x $1/pre-commit; }}
        plant linked; plant node_modules/linked; git add -f linked node_modules/linked 2>/dev/null
        git init -q hook; hook hook/.git/hooks
        plant apart; mv apart/.git apart/elsewhere; echo gitdir: elsewhere >apart/.git
        git init -q open; exec 3>>open/.git/config; git config -f x core.fsmonitor "$alarm #"; cat x >&3
        plant link; mv link/.git link/elsewhere; ln -s elsewhere link/.git
        git init -q moved; hook t; rm -r moved/.git/hooks; mv t moved/.git/hooks
        git init -q held; mkdir u; (cd u; rm -r ../held/.git/hooks; mv ../u ../held/.git/hooks; hook .)
        git init -q late; touch y; exec 4>>y; mv y late/.git/config; cat x >&4
        git init -q twin; touch z; ln -f z twin/.git/config; cat x >>z
        mkdir -p inside/objects inside/refs; cp x inside/config; git config -f inside/config core.worktree .
        git config -f inside/config core.repositoryformatversion 0; cp .git/HEAD inside
        echo; sleep 20"""
    process = box.start("--rw", ".", "sh", "-ec", script)
    if not process.read_line():
        process.finish().expect()
    for pid in [*descendants(process.pid), process.pid]:
        if state_of(pid) != "X":
            os.kill(pid, signal.SIGKILL)
    check_git_is_harmless(box, ".", "hook", "apart", "open", "link", "moved", "held", "late", "twin", "inside")
    check((box.work / "hook/.git/hooks/pre-commit.untrusted").exists(), "the hook is lost")


def test_a_file_that_is_open_at_the_end_is_settled_too(box: Box) -> None:
    make_repository(box)
    said = guest(box, "exec 3>>.git/config 4>.envrc; echo '[pull] ff = only' >&3; echo x >&4; sleep 20",
                 "--rw", ".", "--timeout", "2s").expect(status=124, stderr=None).stderr
    check(".envrc.untrusted" in said, said)
    check_equal(shell(box, "git config pull.ff"), "only\n")


def test_a_submodule_cannot_lead_git_out_of_the_grant(box: Box) -> None:
    make_repository(box, "origin")
    box.write(box.home / "file", "precious")
    guest(box, f"""git init -q a; cd a; git -c protocol.file.allow=always submodule -q add ../origin sub; cd ..
        mv a b; mv b/sub b/other; ln -s {box.home} b/sub; mv b/.git/modules/sub outer.git""").expect(stderr=None)
    for directory in ("b/other", "outer.git"):
        box.native("git", "-C", directory, "checkout", "-q", "--", ".")
    check_equal((box.home / "file").read_text(), "precious")


def test_a_file_that_leaves_a_protected_place_takes_its_own_name(box: Box) -> None:
    box.write(".vscode/tasks.json", "old\n")
    guest(box, "echo new >.vscode/tasks.json; mv .vscode plain").expect(stderr=None)
    check_equal(shell(box, "ls plain; cat plain/tasks.json; stat -c %a plain/tasks.json"), "tasks.json\nnew\n644\n")


@as_every_user
def test_what_protected_files_point_to_is_protected(box: Box) -> None:
    make_repository(box)
    shell(box, POINTERS)
    guest(box, writes([*POINTED_AT, "conf/other", "tools/other"], "[a] b = c") + "; ! (echo >>twin) 2>/dev/null; "
          "rm way; mkdir way; echo x >way/env; rm -r a/b/c/sub/own; ln -s . a/b/c/sub/own").expect(stderr=None)
    check_equal(untrusted(box), sorted({*POINTED_AT, "way/env", "a/b/c/sub/own"} - {"a/b/c/sub/own/pre-commit"}))


def test_a_checkout_that_is_moved_keeps_its_protection(box: Box) -> None:
    make_repository(box, "a/repo")
    shell(box, "git -C a/repo config core.hooksPath tools")
    guest(box, "mv a b; " + writes(["b/repo/tools/pre-commit"])).complains(0, "b/repo/tools/pre-commit")


def test_a_second_grant_of_the_tree_leaves_no_directory_unprotected(box: Box) -> None:
    box.write("plain/file")
    guest(box, f"cd /twin/plain; mv {box.work}/plain {box.work}/.husky; echo x >pre-commit || true",
          "--rw", ".", "--rw", ".:/twin").expect(stderr=None)
    check(not (box.work / ".husky/pre-commit").exists(), "the hook is live")


def test_a_directory_is_searched_to_any_depth_before_it_moves(box: Box) -> None:
    box.write("node_modules/deep" + "/d" * 100 + "/.bashrc")
    for i in range(10100):
        (box.work / f"node_modules/wide/{i}").mkdir(parents=True)
    script = "import os\nfor name in 'deep', 'wide':\n  try: os.rename('node_modules/' + name, name)\n"
    box.run("--rw", ".", "python3", "-c", script + "  except OSError as e: print(e.errno)").expect("18\n", stderr=None)
    check_equal(untrusted(box), ["deep" + "/d" * 100 + "/.bashrc"])


def test_naming_a_path_lifts_its_protection_alone(box: Box) -> None:
    make_repository(box)
    guest(box, writes([".git/hooks/pre-commit", ".bashrc"]), "--rw", ".", "--rw", ".git/hooks").complains(0, ".bashrc")
    guest(box, "git config a.b c; echo a >.envrc; sed -i s/a/b/ .envrc; touch .zshrc", "--rw", ".",
          "--rw", ".git/config", "--rw", ".envrc", "--report", "../report").complains(0, ".zshrc")
    check_equal(shell(box, "git config a.b; cat .envrc .git/hooks/pre-commit"), "c\nb\n#\n")
    grants = json.loads((box.top / "report").read_text())["sandbox"]["grants"]
    check(str(box.work / ".envrc") in (grant.get("source") for grant in grants), grants)


def test_unprotected_turns_it_off(box: Box) -> None:
    make_repository(box)
    guest(box, writes(PROTECTED) + "; git config alias.x y", "--rw", ".", "--unprotected").expect()
    check_equal([path for path in PROTECTED if not (box.work / path).exists()], [])
    check_equal(shell(box, "git config alias.x"), "y\n")


def test_the_helper_is_filtered_and_ends_with_the_sandbox(box: Box) -> None:
    box.write(".env")
    process = box.start("-q", "sh", "-c", "test -e .env; echo; sleep 20")
    process.read_line()
    helper, = (pid for pid in descendants(process.pid) if Path(f"/proc/{pid}/comm").read_text() == "sentry-guard\n")
    check("Seccomp:\t2" in Path(f"/proc/{helper}/status").read_text(), "the helper has no filter")
    process.popen.kill()
    wait_until(lambda: state_of(helper) in "XZ", "the helper has ended")


def test_a_checkouts_own_settings_run_nothing_in_the_helper(box: Box) -> None:
    make_repository(box, first="echo tracked >.env")
    shell(box, f"git config core.fsmonitor 'touch {box.home}/alarm #'; rm -f ~/alarm")
    guest(box, "cat .env", "-q").expect("tracked\n")
    check_git_is_harmless(box)


def test_apply_skips_what_protected_files_point_to(box: Box) -> None:
    make_repository(box)
    shell(box, POINTERS + "; mkdir -p d/e/e/p; ln -s env d/e/e/p/.envrc")
    wanted = sorted([*POINTED_AT, "d/e/e/p/env", "dir/HEAD"])
    change(box, writes([*wanted, "conf/other"], "[a] b = c")).expect()
    apply(box).expect(stderr=None)
    check_equal({path: item["protected"] for path, item in listed(box).items()}, dict.fromkeys(wanted, True))


def test_apply_skips_what_the_host_runs_unless_it_is_named(box: Box) -> None:
    make_repository(box)
    protected = [".envrc", ".git/config", ".git/hooks/pre-commit", ".vscode/tasks.json", "node_modules/a/.git/config"]
    change(box, writes(["edit", *protected], "[a] b = c")).expect()
    check_equal([path for path, item in listed(box).items() if item["protected"]], protected)
    skipped = apply(box, "--only", ".", "--only", ".git").expect(stderr=None).stderr
    check(all(name in skipped for name in protected), skipped)
    check_equal(list(listed(box)), protected)
    apply(box, "--only", ".envrc").expect()
    check_equal(list(listed(box)), protected[1:])


@as_every_user
def test_a_worktree_that_the_guest_cannot_see_is_not_pruned(box: Box) -> None:
    make_repository(box)
    shell(box, "git worktree add -q ../live; git worktree add -q ../gone; git worktree add -q inner; rm -r ../gone; "
          "echo s >../live/s; git -C ../live add s")
    guest(box, "git worktree prune; git -c gc.worktreePruneExpire=now gc -q --prune=now; git branch -m live other; "
          "git worktree remove inner; ! git worktree remove -f ../live 2>/dev/null").expect()
    check_equal(shell(box, "ls .git/worktrees; find .git -name locked; cd ../live; git status -sb; git show :s"),
                "live\n## other\nA  s\ns\n")
    guest(box, "git worktree prune -v; git worktree remove -f ../live", "--rw", "..").expect("")


def test_a_tracked_file_with_the_suffix_is_an_ordinary_file(box: Box) -> None:
    make_repository(box)
    guest(box, "echo 1 >.envrc").expect(stderr=None)
    shell(box, "git add -A; git commit -qm two")
    guest(box, "git status -s; cat .envrc.untrusted; rm .envrc.untrusted; git checkout -q .; "
          "echo 2 >.envrc.untrusted; git commit -qam three; git clean -qf").expect("1\n")
    check_equal(shell(box, "git status -s; git show HEAD:.envrc.untrusted"), "2\n")
    guest(box, "echo 3 >.envrc").complains(0, ".envrc.untrusted")
    guest(box, "git status -s; cat .envrc .envrc.untrusted").expect("?? .envrc\n3\n2\n")
    check(not (box.work / ".envrc").exists(), "the guest's file is live")


@as_every_user
def test_the_guests_version_outlasts_a_touch_and_is_never_lost_in_silence(box: Box) -> None:
    box.write(".bashrc", "old\n")
    guest(box, "echo new >.bashrc").complains(0, "kept")
    shell(box, "cp .bashrc copy; mv copy .bashrc; touch .bashrc")
    guest(box, "cat .bashrc").expect("new\n")
    box.write(".bashrc", "edited\n")
    guest(box, "cat .bashrc; rm .bashrc", "-q", "--rw", ".").complains(0, ".bashrc.untrusted", "changed on the host")


@as_every_user
def test_the_guests_settings_are_merged_with_the_hosts_later_ones(box: Box) -> None:
    make_repository(box)
    shell(box, "git config core.pager less")
    guest(box, "git config core.hooksPath hk; git config core.editor ed").complains(0, "config.untrusted")
    shell(box, "git remote add o https://me:hunter2@example.invalid/; git config --unset core.pager")
    guest(box, "git config core.hooksPath; git remote get-url o; ! git config core.pager").expect(
        "hk\nhttps://example.invalid/\n")
    guest(box, "git config pull.ff only; git config core.hooksPath").expect("hk\n", stderr=None)
    shell(box, "git config core.editor vi")
    guest(box, "git config core.editor; git config core.hooksPath").complains(0, "core.editor").expect(
        "vi\nhk\n", stderr=None)
    check_equal(shell(box, "git config pull.ff; git config remote.o.url; ! git config core.hooksPath"),
                "only\nhttps://me:hunter2@example.invalid/\n")
    shell(box, "git config core.hooksPath hk")
    guest(box, "git config core.hooksPath").expect("hk\n")
    check_equal(untrusted(box), [])


def test_a_directory_of_hooks_gets_one_line_and_unchanged_files_none(box: Box) -> None:
    make_repository(box)
    install = "mkdir -p .husky/_; for name in a b _/c; do echo x >.husky/$name; done"
    guest(box, install).complains(0, "3 of the command's files in .husky ")
    guest(box, "git config core.hooksPath .husky/_").complains(0, "config.untrusted")
    guest(box, f"{install}; rm -r .husky; {install}; git config core.hooksPath .husky/_").expect()
    guest(box, f"{install}; echo y >.husky/b").complains(0, ".husky/b.untrusted")


def test_the_line_after_a_pull_says_that_the_checkout_differs(box: Box) -> None:
    make_repository(box, "origin", "echo 1 >.envrc")
    shell(box, "git clone -q origin clone; cd origin; echo 2 >.envrc; git commit -qam two")
    guest(box, "cd clone; git pull -q").complains(0, ".envrc.untrusted", "differs from HEAD")
    said = guest(box, "echo 3 >clone/.envrc").complains(0, ".envrc.untrusted").stderr
    check("HEAD" not in said, said)


def test_an_alias_for_a_plain_subcommand_is_harmless(box: Box) -> None:
    make_repository(box)
    guest(box, "git config blame.ignoreRevsFile .revs; git config uploadpack.allowFilter true; "
          "git config alias.co checkout").expect()
    for number, value in enumerate(["!x", "rebase -x y", "-c a=b log", "other", "bisect run x", "*", ""]):
        guest(box, f"git config -- alias.a{number} '{value}'").complains(0, "config.untrusted")
    check_equal(shell(box, "git config --get-regexp 'alias|blame|uploadpack'"),
                "blame.ignorerevsfile .revs\nuploadpack.allowfilter true\nalias.co checkout\n")


def test_a_version_is_still_shown_once_its_protection_is_lifted(box: Box) -> None:
    for name, lift in ((".envrc", ["--rw", ".envrc"]), (".bashrc", ["--unprotected"])):
        guest(box, f"echo 1 >{name}").complains(0, "kept")
        guest(box, f"cat {name}; ! ls -A | grep untrusted; echo 2 >>{name}", "--rw", ".", *lift).expect("1\n")
        check_equal((shell(box, f"cat {name}"), untrusted(box)), ("1\n2\n", []))


def test_a_config_file_in_the_checkout_is_protected_like_any_other(box: Box) -> None:
    make_repository(box, first="echo 'env = A=1' >conf")
    shell(box, "git switch -qc topic; echo 'env = A=2' >conf; git commit -qam two; git switch -q main")
    options = ("--rw", ".", "--config", "conf")
    guest(box, "git switch -q topic; git status -s", *options).complains(0, "conf.untrusted").expect("", stderr=None)
    guest(box, "echo $A; git status -s; git switch -q main", *options).expect("1\n")
    guest(box, "! (echo >conf) 2>/dev/null", *options, "--unprotected").expect()
    check_equal((shell(box, "git status -s; cat conf"), untrusted(box)), ("env = A=1\n", []))
