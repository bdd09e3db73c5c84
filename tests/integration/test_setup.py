"""--tool, --config and --doctor, and what is shipped beside the program."""
import json
import re
import shlex
import shutil
from pathlib import Path

from tests.box import PLAIN_PATH, ROOT, Box, Skip, as_every_user, check, check_equal


def on_path(directory: Path) -> dict[str, str]:
    return {"PATH": f"{directory}:{PLAIN_PATH}"}


def test_a_tool_brings_its_installation_and_interpreter(box: Box) -> None:
    prefix = box.home / ".nvm/versions/node/v1"
    box.write(prefix / "bin/runner", '#!/bin/sh\ncat "${0%/*}/../lib/data"; touch "$0" 2>/dev/null || ls -A ~\n', 0o755)
    box.write(prefix / "lib/data", "installed\n")
    box.write(prefix / "lib/script", "#!/usr/bin/env runner\n", 0o755)
    box.write(box.home / "secret")
    (prefix / "bin/tool").symlink_to("../lib/script")
    box.run("--tool", "tool", "tool", env=on_path(prefix / "bin")).expect("installed\n.nvm\n")
    box.run("--tool", "tool", "true").complains(125, '"tool"', "PATH")


def test_a_tool_never_brings_the_home_directory(box: Box) -> None:
    for directory in ("bin", ".local/bin", ".cargo/bin"):
        program = box.write(box.home / directory / "tool", "#!/bin/sh\nfind ~ -type f\n", 0o755)
        box.write(program.parent.parent / "credentials")
        box.run("--tool", "tool", "tool", env=on_path(program.parent)).expect(f"{program}\n")
    box.run("--tool", box.home, "true").complains(125, box.home)


def test_rustup_brings_its_toolchains(box: Box) -> None:
    cargo = box.write(box.home / ".cargo/bin/cargo", "#!/bin/sh\ncat $RUSTUP_HOME/settings; ls ~/.cargo\n", 0o755)
    shutil.copy(cargo, cargo.with_name("rustup"))
    box.write(box.home / ".cargo/credentials.toml")
    box.write(box.home / ".rustup/settings", "stable\n")
    box.run("--tool", "cargo", "cargo", env=on_path(cargo.parent)).expect("stable\nbin\n")


def test_pyenv_and_uv_bring_their_pythons(box: Box) -> None:
    shim = box.write(box.home / ".pyenv/shims/snake", '#!/bin/sh\nexec "$PYENV_ROOT/versions/3/bin/snake"\n', 0o755)
    box.write(box.home / ".pyenv/versions/3/bin/snake", "#!/bin/sh\necho pyenv\n", 0o755)
    box.run("--tool", "snake", "snake", env=on_path(shim.parent)).expect("pyenv\n")
    uv = box.write(box.home / ".local/bin/uv", "#!/bin/sh\ncd ~/.local/share; find -type f\n", 0o755)
    for name in ("uv/python/3", "keyrings/login"):
        box.write(box.home / ".local/share" / name)
    box.run("--tool", "uv", "uv", env=on_path(uv.parent)).expect("./uv/python/3\n")


def test_a_virtualenv_is_a_tool(box: Box) -> None:
    venv = make_virtualenv(box, box.home / "venv")
    for name in (venv, venv / "bin/python"):
        box.run("--tool", name, "python", "-c", "import sys; print(sys.prefix)").expect(f"{venv}\n")


def test_a_virtualenv_takes_installs_that_do_not_last(box: Box) -> None:
    venv = make_virtualenv(box, box.work / ".venv")
    install = "import site; open(site.getsitepackages()[0] + '/added.py', 'w').write('print(1)')"
    script = f'python -c "{install}" && python -m added'
    for option in "--cow=.", "--ro=.", "--no-cwd":
        box.run("-q", option, "--tool", ".venv", "sh", "-c", script).expect("1\n")
    check_equal(list(venv.rglob("added*")), [])


def make_virtualenv(box: Box, path: Path) -> Path:
    if box.native("python3", "-m", "venv", "--without-pip", path).status:
        raise Skip("needs python3-venv")
    return path


def test_an_explicit_rw_wins_over_a_tool(box: Box) -> None:
    venv = make_virtualenv(box, box.work / ".venv")
    for number, grant in enumerate([".", ".venv", "../work", ".:/src", ".venv:/env"]):
        write = ["python", "-c", f"import sys; open(sys.prefix + '/added{number}', 'a').write('x')"]
        box.run("--rw", grant, "--tool", ".venv", *write).expect()
        box.run("--tool", ".venv/bin/python", "--rw", grant, *write).expect()
        check_equal((venv / f"added{number}").read_text(), "xx")
    box.run("--ro", ".venv", "--tool", ".venv", "touch", ".venv/refused").complains(1, "Read-only")
    box.write("prefix/bin/program", "#!/bin/sh\ntouch made && mv made prefix/made\n", 0o755)
    box.run("--rw", ".", "--tool", "prefix", "program").expect()
    check((box.work / "prefix/made").exists(), "the write was lost")


def test_discarded_installs_are_told_with_a_grant_that_keeps_them(box: Box) -> None:
    for venv in make_virtualenv(box, box.work / ".venv"), make_virtualenv(box, box.home / "an env"):
        for files in [venv / "alone"], [venv / "both", box.work / f"with {venv.name}"]:
            hint = box.run("--tool", venv, "touch", *files).complains(0, "discarded").stderr.split("add ")[-1]
            check(not any(file.exists() for file in files), "a write reached the host")
            box.run("--tool", venv, *shlex.split(hint), "touch", *files).expect()
            check(all(file.exists() for file in files), f"{hint} did not keep the writes")
        box.run("--tool", venv, "--changes", box.top / f"layer {venv.name}", "touch", venv / "saved").expect()


def test_a_tool_may_shadow_the_hosts_program(box: Box) -> None:
    box.write("prefix/bin/ls", "#!/bin/sh\necho own\n", 0o755)
    box.run("--tool", "prefix", "ls").expect("own\n")


def test_a_boolean_in_a_config_takes_any_case(box: Box) -> None:
    box.write("file")
    for word, listing in [("True", ""), ("TRUE", ""), ("False", "file\n"), ("FALSE", "file\n")]:
        box.run("--config", box.write("../config", f"no-cwd = {word}\ntrace = fAlSe\n"), "ls").expect(listing)


def test_a_config_holds_options_as_people_save_them(box: Box) -> None:
    box.write("my data/file", "text\n")
    config = box.write("config", '\ufeff# limits\r\npids\xa0=\xa07\xa0# few\r\n--ro "my data:/data"\r\n\r\n'
                       "env = A=1\r\nno-cwd\r\nsummary = false\r\n")
    script = "cat /data/file /sys/fs/cgroup/pids.max; echo $A; ls"
    box.run("--config", config, "sh", "-c", script).expect("text\n7\n1\n")
    box.run("--config", config, "--pids", "9", "cat", "/sys/fs/cgroup/pids.max").expect("9\n")


def test_the_guest_cannot_change_the_files_that_options_name(box: Box) -> None:
    names = [box.write(name).name for name in ("first", "second", "variables", "trace")]
    box.run("--config", "first", "--config", "second", "--env-file", "variables", "--trace=trace", "--rw", ".",
            "rm", "-f", *names).expect(status=1, stderr=None)
    check_equal(sorted(path.name for path in box.work.iterdir()), sorted(names))


def test_a_mistake_in_a_config_is_named_by_line(box: Box) -> None:
    for text, *words in [("quiet\r\nmemory = lots\r\n", ":2:", "lots"), ("\n\nnope = 1", ":3:", "nope"),
                         ("ro", ":1:", "SRC"), ("quiet = maybe", ":1:", "true"), ("config = config", ":1:", "another"),
                         ("help", ":1:", "command line"), ("ro = 'open", ":1:", "never closed")]:
        box.run("--config", box.write("config", text), "true").complains(125, "config", *words)


@as_every_user
def test_the_doctor_agrees_with_a_run(box: Box) -> None:
    findings = dict(re.findall(r"^(\S[^:]*): +(\w+)", box.run("--doctor").expect().stdout, re.MULTILINE))
    sandbox = json.loads(box.run("--memory", "64M", "--report", "/dev/stdout", "true").stdout)["sandbox"]
    check_equal((findings["platform"], findings["jail"], findings["cgroup (memory)"] == "yes"),
                (sandbox["platform"], sandbox["jail"], sandbox["limits"]["memory_enforcement"] == "cgroup"))
    check(findings["io_uring"] in ("yes", "no"), findings)


def test_bash_completes(box: Box) -> None:
    script = f'. {ROOT}/completion/sentry-run.bash; COMP_WORDS=("$0" "$@") COMP_CWORD=$#; '
    script += '_sentry_run "$0"; echo $COMPREPLY'
    box.write("file")
    for words, wanted in [("--mem", "--memory"), ("--pids 5 -q --jail la", "landlock"), ("--ro fi", "file"),
                          ("--ro a : /b --summary sha224", "sha224sum"), ("-- cat fi", "file")]:
        box.native("bash", "-c", script, box.sentry_run, *words.split()).expect(wanted + "\n")


def test_zsh_knows_every_option(box: Box) -> None:
    box.need("zsh")
    script = '_call_program() { "${@:2}" }; _arguments() { print -rl -- $@ }; words=($0); . $1'
    specs = box.native("zsh", "-fc", script, box.sentry_run, ROOT / "completion/_sentry-run").expect().stdout
    check_equal(re.findall(r"^\*(--[a-z-]+)\[", specs, re.MULTILINE),
                re.findall(r"^ +(?:-., +)?(--[a-z-]+)", box.run("--help").stdout, re.MULTILINE))


def test_the_manual_is_well_formed(box: Box) -> None:
    box.need("mandoc")
    box.native("mandoc", "-Tlint", "-Werror", *(ROOT / "docs/man").iterdir()).expect("")


def test_the_run_code_example(box: Box) -> None:
    for code, reason, stdout in [("open('/tmp/a', 'w'); print(6 * 7)", "exited", "42\n"),
                                 ("print('x' * 99999)", "output", "x" * 65536)]:
        result = box.native(ROOT / "examples/run_code.py", text=code, env={"SENTRY_RUN": str(box.sentry_run)})
        answer = json.loads(result.expect().stdout)
        check_equal((answer["reason"], answer["stdout"]), (reason, stdout))


def test_the_worktree_example(box: Box) -> None:
    box.need("git")
    box.native("sh", "-c", "git init -q && git -c user.name=a -c user.email=a@b commit -qm one --allow-empty").expect()
    script = f"echo >new && git add new && git commit -qm two && touch {box.work}/.git/hooks/pre-commit"
    box.native(ROOT / "examples/agent-worktree", "fix", "--", "sh", "-c", script,
               env={"SENTRY_RUN": str(box.sentry_run)}).complains(0, "pre-commit.untrusted")
    box.native("git", "log", "--format=%s", "fix").expect("two\none\n")
