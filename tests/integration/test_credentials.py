"""The guest sees what a fresh clone has, and no credential."""
from tests.box import Box, Skip, as_every_user, check, check_equal, in_every_jail
from tests.integration.checkouts import guest, make_repository, shell, untrusted

SECRET = "hunter2"
CREDENTIALS = [".env", ".env.local", ".envrc", "a/b/.env.production", ".netrc", ".git-credentials", ".pypirc",
               ".aws/credentials", ".ssh/deep/key", ".docker/config.json", ".kube/config", "keys/id_ed25519",
               ".config/gh/hosts.yml", ".codex/auth.json"]
MODES = [("-q",), ("--ro", "."), ("--cow", "."), ("--rw", "."), ("--rw", ".", "--unprotected"), ("--ro", "..")]
SEARCH = f"! grep -rs {SECRET} ."


@in_every_jail
def test_untracked_credentials_are_withheld_under_every_grant(box: Box) -> None:
    make_repository(box)
    for name in CREDENTIALS:
        box.write(name, SECRET)
    box.write(".npmrc", f"//registry.example.invalid/:_authToken={SECRET}\n")
    for mode in MODES:
        guest(box, f"{SEARCH}; ! cat {' '.join(CREDENTIALS)} .npmrc 2>/dev/null | grep .", "-q", *mode).expect("")


def test_tracked_files_and_templates_are_shown(box: Box) -> None:
    tracked = [".env", "app/.env.test", ".aws/task.json", ".envrc", ".npmrc"]
    make_repository(box, first="mkdir app .aws; " + "; ".join(f"echo _authToken=1 >{name}" for name in tracked))
    others = [".env.example", ".env.sample", "app/.env.local.template", ".env.dist", "app/.env/pyvenv.cfg",
              "node_modules/a/.env", ".docker/Dockerfile"]
    for name in others:
        box.write(name, "shown\n")
    box.write("app/.npmrc", "save-exact=true\n//registry.example.invalid/:_authToken=${TOKEN}\n")
    shell(box, "echo edited >>.env")
    look = "git status --short -uall; git diff"
    for mode in MODES:
        guest(box, look, "-q", *mode).expect(shell(box, look))
    box.write(".aws/credentials", SECRET)
    guest(box, "cat .env.test", "-q", where="app").expect("_authToken=1\n")
    guest(box, "ls .aws").expect("task.json\n")


def test_every_kind_of_index_is_read(box: Box) -> None:
    make_repository(box, "origin", "echo tracked >.env")
    shell(box, """git init -q --object-format=sha256 sha; cd sha; echo tracked >.env; git add .; cd ..
        git clone -q origin split; git -C split update-index --split-index
        git clone -q origin v4; git -C v4 update-index --index-version 4; git -C origin worktree add -q ../linked
        git init -q outer; git -C outer -c protocol.file.allow=always submodule -q add ../origin sub""")
    guest(box, "cat sha/.env split/.env v4/.env linked/.env outer/sub/.env", "-q").expect("tracked\n" * 5)


def test_a_line_names_the_option_that_shows_a_withheld_file(box: Box) -> None:
    box.write("my app/.env", SECRET)
    box.write(".aws/credentials", SECRET)
    guest(box, "ls -aR >/dev/null", "--cow", ".").expect()
    guest(box, "test -e 'my app/.env' || test -e 'my app/.env'", "--cow", ".").complains(1, "--ro 'my app/.env'")
    guest(box, "test -e .aws/credentials").complains(1, "--rw .aws")
    guest(box, "test -e /x/.aws", "--ro", ".:/x").complains(1, "--ro .aws:/x/.aws")
    guest(box, "cat 'my app/.env' .aws/*", "--ro", "my app/.env", "--ro", ".aws").expect(SECRET * 2)
    guest(box, "sed -i s/2/3/ 'my app/.env'", "--rw", ".", "--rw", "my app/.env").expect()
    check_equal((box.work / "my app/.env").read_text(), "hunter3")


@as_every_user
def test_what_the_guest_writes_in_a_withheld_files_place_is_kept_beside_it(box: Box) -> None:
    box.write(".env", SECRET)
    box.write(".aws/credentials", SECRET)
    said = guest(box, "echo own >.env; mkdir .aws; echo aws >.aws/config; echo new >.env.new; cat .env* .aws/*", "-q",
                 "--rw", ".").expect("own\nnew\naws\n", stderr=None).stderr
    check(".env.untrusted" in said, said)
    guest(box, "cat .env .aws/*; rm -r .env .aws; ! test -e .env", "-q", "--rw", ".").expect("own\naws\n")
    check_equal(shell(box, "cat .env .aws/* .env.new"), SECRET * 2 + "new\n")
    check_equal(untrusted(box), [])


def test_removing_a_tree_spares_what_is_withheld_in_it(box: Box) -> None:
    make_repository(box, "origin", "mkdir -p a z; touch a/.env z/.env .env")
    box.write("app/deep/.env", SECRET)
    box.write("app/file")
    guest(box, "git clone -q origin clone; git clone -q origin other").expect()
    guest(box, "rm -rf clone; ls other/.git >/dev/null; rm -rf other/.git; rm -rf other").expect()
    said = guest(box, "rm -rf app; ls; mkdir app; ls -A app").expect("origin\n", stderr=None).stderr
    check("app/deep" in said, said)
    check_equal(shell(box, "ls; find app -type f"), "app\norigin\napp/deep/.env\n")


def test_a_guest_cannot_make_git_track_a_credential(box: Box) -> None:
    make_repository(box, first="mkdir app; echo tracked >app/.env; echo .env >.gitignore; git add -f app/.env")
    for name in (".env", "own/.env", "secrets/.env", "moved/.env", "package/.env", "bare/logs/.env",
                 ".docker/config.json"):
        box.write(name, SECRET)
    track = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env"
    script = f"""set +e; exec 2>/dev/null; {track}; (cd own; git init -q; {track})
        git init -q made; (cd made; touch .env; git add .env); mv made/.git moved/.git
        rm -rf app; mv secrets app; mkdir node_modules; mv package node_modules; mv .docker docker
        mkdir bare/objects bare/refs; touch bare/HEAD; {SEARCH}"""
    guest(box, script).expect("", stderr=None)
    guest(box, SEARCH).expect("", stderr=None)
    check_equal(len(shell(box, f"grep -rl {SECRET} .").split()), 7)


def test_a_tree_behind_a_sparse_index_cannot_be_made_to_track_a_credential(box: Box) -> None:
    make_repository(box, first="mkdir d k; touch d/a k/b")
    if box.native("git", "ls-files", "--sparse").status:
        raise Skip("needs git 2.35 or later")
    box.write("d/.env", SECRET)
    guest(box, """real=$(git rev-parse HEAD:d); git sparse-checkout set --sparse-index k
        forged=$(printf '100644 blob %s\\t.env\\n' $(git hash-object -w /dev/null) | git mktree)
        file() { echo .git/objects/$(echo $1 | sed 's|..|&/|'); }
        cp -f $(file $forged) $(file $real)""").expect(stderr=None)
    guest(box, "cat d/.env").expect("", 1, stderr=None)


def test_a_repository_that_is_kept_apart_cannot_be_made_to_track_a_credential(box: Box) -> None:
    track = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env"
    for name, misleading in ("a", ""), ("b", "echo $PWD/.git >b.git/gitdir;"):
        shell(box, f"git init -q --separate-git-dir {name}.git {name}; cd {name}; touch .env.test; git add .")
        for file in ".env", ".env.test":
            box.write(f"{name}/{file}", SECRET)
        guest(box, f"{misleading} cd {name}; {track}").expect("", stderr=None)
        guest(box, f"cat {name}/.env").expect("", 1, stderr=None)
        guest(box, f"cat {name}/.env.test").expect(SECRET)


def test_a_tracked_file_stays_in_sight_while_git_moves_or_drops_it(box: Box) -> None:
    make_repository(box, first="mkdir a b; echo 1 >a/.env; echo 2 >b/.env")
    guest(box, "git mv a c; git rm -q --cached b/.env; cat c/.env b/.env; "
          "git reset -q b; git commit -qm two").expect("1\n2\n")
    check_equal(shell(box, "git status --short; git ls-files"), "b/.env\nc/.env\nfile\n")


TOKENS = f"""git remote add origin https://user:{SECRET}@example.invalid/r.git
    git remote add bare https://{SECRET}@example.invalid/r.git; git remote add ssh ssh://git@example.invalid/r.git
    git config http.extraheader 'Authorization: {SECRET}'; git config http.proxy me:{SECRET}@proxy.invalid:1
    git config url.https://{SECRET}@example.invalid/.insteadOf forge:; git config a.b ' x"y\\#z'
    git config include.path ../more; git config -f more github.token {SECRET}
    echo '# url = https://old:{SECRET}@example.invalid/' >>.git/config"""


@in_every_jail
def test_tokens_are_left_out_of_gits_settings(box: Box) -> None:
    make_repository(box)
    shell(box, TOKENS)
    for mode in MODES:
        guest(box, f"{SEARCH}; git remote get-url origin; git remote get-url ssh; git config a.b; "
              "test $(wc -c <.git/config) = $(stat -c %s .git/config)", "-q", *mode).expect(
                  'https://example.invalid/r.git\nssh://git@example.invalid/r.git\n x"y\\#z\n')
    script = f"ln .git/config twin; mv .git x; {SEARCH}; mv x .git; mv .git/config c; {SEARCH}; mv c .git/config"
    guest(box, script).expect("")
    check_equal(shell(box, "git config http.extraheader"), f"Authorization: {SECRET}\n")


def test_tokens_survive_the_guests_changes_to_gits_settings(box: Box) -> None:
    make_repository(box)
    shell(box, TOKENS)
    for number, mode in enumerate((["--rw", "."], ["--rw", ".", "--unprotected"])):
        guest(box, f"git config branch.b{number}.remote origin; git remote rename origin x; "
              "git remote rename x origin; "
              f"git remote add own{number} https://me:mine@other.invalid/; git remote get-url own{number}; {SEARCH}",
              *mode).expect("https://me:mine@other.invalid/\n")
    check_equal(shell(box, f"git config remote.origin.url; git config branch.b1.remote; grep -c {SECRET} .git/config"),
                f"https://user:{SECRET}@example.invalid/r.git\norigin\n6\n")
    # The header is for every server, but must not go to one that the guest has chosen.
    check_equal(shell(box, "git config --get-urlmatch http.extraheader https://other.invalid/r"), "\n")
    check_equal(untrusted(box), [])


def test_git_knows_the_callers_name_and_nothing_else_of_the_users_settings(box: Box) -> None:
    make_repository(box)
    box.write(box.home / "work.inc", '[user]\nemail = "work \\"x\\" @example.invalid"\n')
    shell(box, f"git config --global github.token {SECRET}; "
          "git config --global includeIf.gitdir:$PWD/.path ~/work.inc")
    guest(box, "git config --system --list", "-q").expect(
        'user.name=A Tester\nuser.email=tester@example.invalid\nuser.email=work "x" @example.invalid\n'
        'init.defaultbranch=main\n')
    guest(box, "git commit -qm two --allow-empty; git config --global user.name Other; git config user.name").expect(
        "Other\n")
    check_equal(shell(box, "git log -1 --format=%an"), "A Tester\n")


def test_apply_takes_no_index_that_tracks_a_credential(box: Box) -> None:
    make_repository(box)
    box.write(".env", SECRET)
    guest(box, "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env",
          "--changes", "../layer")
    box.run("-q", "--apply-changes", "../layer").complains(0, ".git/index")
    guest(box, SEARCH, "-q").expect("")


def runs(box: Box, *scripts: str) -> str:
    """Gives each script a run of its own, none of which may complain. Returns the last one's output."""
    return [guest(box, script).expect().stdout for script in scripts][-1]


def test_a_split_index_with_an_untracked_cache_is_read(box: Box) -> None:
    for name, setup in (("cache", "git config core.untrackedCache true"), ("many", "git config feature.manyFiles true"),
                        ("host", "git config core.untrackedCache true; git update-index --split-index"),
                        ("threads", "git config index.threads 4; git config core.splitIndex true")):
        make_repository(box, name, "echo T=1 >.env.test")
        box.write(f"{name}/.git/info/exclude", ".env\n")
        box.write(f"{name}/.env", SECRET)
        shell(box, f"{setup}; touch -d 2020-01-01 . file .env.test; git status; git status", name)
        runs(box, f"cd {name}; git update-index --split-index; echo z >z; git add z; git commit -qam z",
             f"cd {name}; echo y >z; git commit -qam y; test -e .env.test")
        check_equal(shell(box, "git status -s; git ls-tree --name-only HEAD", name), ".env.test\nfile\nz\n")
    check_equal(untrusted(box), [])


@as_every_user
def test_a_file_that_leaves_the_index_stays_shown_in_later_runs(box: Box) -> None:
    steps = [("git rm -q --cached d/.env.test", "git reset -q; echo 2 >>file; git commit -qam two"),
             ("mv d e", "git add -A; git commit -qm two"), ("git reset -q HEAD~", "git add -A; git commit -qm two"),
             ("git read-tree --empty", "git add -A"), ("rm -rf .git", "git init -q; git add -A; git commit -qm two")]
    for number, scripts in enumerate(steps):
        make_repository(box, str(number), "git commit -qm none --allow-empty; mkdir d; echo T=1 >d/.env.test")
        runs(box, *(f"cd {number}; {script}" for script in scripts))
        check_equal(shell(box, "git status -s; git grep -h T= HEAD", str(number)), "T=1\n")


@in_every_jail
def test_the_guests_own_files_stay_shown_until_the_host_changes_them(box: Box) -> None:
    make_repository(box, first="echo A=1 >.env.example; echo T=1 >.env.test")
    runs(box, "cp .env.example .env; mkdir .ssh; (umask 377; echo key >.ssh/id_rsa); ln -s file .env.link",
         "echo B=2 >>.env; echo L=1 >new; mv new .env.local", "sed -i s/1/2/ .env.local; truncate -s 4 .env")
    shell(box, "touch .env")
    for mode in MODES:
        guest(box, "cat .env .env.local .env.link .ssh/*", "-q", *mode).expect("A=1\nL=2\n1\nkey\n")
    runs(box, "mkdir x; git archive HEAD | tar x -C x", "rm -rf x")
    check(not (box.work / "x").exists(), "x is left")
    shell(box, f"echo {SECRET} >>.env; echo {SECRET} >.ssh/config; echo {SECRET} >new; mv new .env.local")
    check_equal(runs(box, f"{SEARCH}; ls -A . .ssh | grep -v .git").split(),
                [".:", ".env.example", ".env.link", ".env.test", ".ssh", "file", ".ssh:", "id_rsa"])


@as_every_user
def test_the_guests_own_files_stay_shown_once_they_are_applied(box: Box) -> None:
    make_repository(box)
    box.write("app/.env", SECRET)
    guest(box, "echo A=1 >.env; mkdir .ssh; echo key >.ssh/id_rsa; mv app b", "-q", "--changes", "../layer").expect()
    box.run("--show-changes", "../layer").expect()
    check(not (box.home / ".local").exists(), "showing the changes has left records")
    box.run("-q", "--apply-changes", "../layer").expect()
    for mode in MODES:
        guest(box, f"{SEARCH}; cat .env .ssh/*", "-q", *mode).expect("A=1\nkey\n")
    shell(box, f"echo {SECRET} >>.env; echo {SECRET} >.ssh/config")
    guest(box, f"{SEARCH}; cat .ssh/*", "-q").expect("key\n")


def test_the_records_are_out_of_the_guests_reach_and_only_a_writable_run_leaves_any(box: Box) -> None:
    make_repository(box, first="echo T=1 >.env.test")
    guest(box, "cat .env.test; touch .env", "-q").expect("T=1\n")
    check(not (box.home / ".local").exists(), "a run that writes nothing has left records")
    runs(box, "echo own >.env")
    guest(box, f"ls -A {box.home}/.local/state", "--rw", box.home).expect("")
    check_equal(shell(box, "ls ~/.local/state"), "sentry-records\n")


def test_one_line_says_where_a_removed_tree_holds_a_credential(box: Box) -> None:
    box.write("a/b/c/.env", SECRET)
    guest(box, "rm -rf a").complains(0, "left a/b/c ")


@as_every_user
def test_an_index_that_tracks_a_withheld_name_reaches_the_host_and_shows_nothing(box: Box) -> None:
    make_repository(box)
    box.write(".env", SECRET)
    guest(box, "echo A=1 >.env; echo c >code; git add -A; git commit -qm two", "-q", "--rw", ".").complains(
        0, ".env.untrusted")
    check_equal((shell(box, "git status -suno"), untrusted(box)), (" M .env\n", [".env"]))
    check_equal(runs(box, "git status -s; cat .env"), "A=1\n")
    shell(box, f"echo {SECRET}! >new; mv new .env; rm .env.untrusted; rm -r ~/.local")
    attempts = ["true", "git rm -q --cached .env", "git reset -q", "mv .git x; mv x .git",
                "rm -f .git/sentry-withheld; : >.git/sentry-withheld",
                "cp -a .git x; rm -rf .git; mv x .git; git reset -q"]
    for attempt in attempts:
        guest(box, f"{attempt}; {SEARCH}").expect("", stderr=None)
        guest(box, f"{SEARCH}; git ls-files code").expect("code\n", stderr=None)
    check_equal(shell(box, "cat .env; git checkout -q .env"), f"{SECRET}!\n")
    check_equal(runs(box, "cat .env; rm -rf .git"), "A=1\n")
    check(not (box.work / ".git").exists(), ".git is left")


def test_a_branch_may_track_a_name_that_the_host_has_as_an_ignored_file(box: Box) -> None:
    make_repository(box, first="echo .env >.gitignore")
    shell(box, "git switch -qc topic; echo A=1 >.env; touch code; git add -f .; git commit -qm two; git switch -q main")
    box.write(".env", SECRET)
    guest(box, "git switch -q topic", "-q", "--rw", ".").complains(0, ".env.untrusted")
    check_equal(shell(box, "git status -suno"), " M .env\n")
    guest(box, f"git status -s; git switch -q main; {SEARCH}", "-q", "--rw", ".").expect("")
    check_equal(shell(box, "git status -s; cat .env"), SECRET)


def test_copies_of_credentials_and_other_tools_tokens_are_withheld(box: Box) -> None:
    withheld = dict.fromkeys([".netrc.bak", "#.env#", "..env.swp", ".netrc.swp", ".env~", ".env2", "id_rsa.old",
                              ".pgpass~", "id_ed25519.bak", "id_ed25519.~1~", "#.netrc#", ".netrc (copy)",
                              ".id_rsa.swo", ".netrc.bak.2024-01-02", ".ssh.bak/key", ".docker/config.json.orig",
                              ".htpasswd", "prod.env", ".flaskenv", ".env-local"], SECRET)
    withheld |= {".npmrc.bak": "_authToken=x", "a/.bundle/config": 'BUNDLE_GEMS__EXAMPLE__INVALID: "a:b"',
                 "a/auth.json": '{"github-oauth": {"example.invalid": "x"}}', "a/bunfig.toml": 'token = "x"',
                 "a/.hgrc": "a.password = x"}
    shown = dict.fromkeys([".envoy.yaml", ".environment", "example.env", "go.env", "id_rsa.pub", "file.bak", "#"],
                          "x")
    shown |= {"b/.npmrc.bak": "save-exact=true", "b/.bundle/config": 'BUNDLE_BUILD__PG: "--with-x"',
              "b/auth.json": '{"password": "Passwort"}', "b/bunfig.toml": 'token = "$TOKEN"', "b/.hgrc": "[ui]"}
    for name, text in (withheld | shown).items():
        box.write(name, text)
    check_equal(sorted(runs(box, "find -type f -printf '%P\\n'").splitlines()), sorted(shown))


def test_git_ignores_what_the_user_ignores_everywhere(box: Box) -> None:
    make_repository(box)
    shell(box, "touch x.log x.tmp")
    box.write(box.home / ".config/git/ignore", "# padding\n" * 1000 + "*.log\n")
    guest(box, "git status -s", "-q").expect("?? x.tmp\n")
    box.write(box.home / "dotfiles/ignore", "*.tmp\n")
    shell(box, "ln -s dotfiles/ignore ~/ignore; git config --global core.excludesFile '~/ignore'")
    guest(box, "git status -s", "-q").expect("?? x.log\n")
    # Neither a checkout's settings nor a guest's symlink may choose the file.
    box.write(box.home / "private", SECRET)
    guest(box, f"ln -sf ../private {box.home}/dotfiles/ignore", "--rw", box.home / "dotfiles").expect(stderr=None)
    shell(box, "git config core.excludesFile ~/private")
    guest(box, "! grep -s hunter /etc/git*", "-q").expect("")
