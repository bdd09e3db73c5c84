"""What is installed or packaged works outside the checkout, is hardened, and runs in a default container."""
import json
import os
import re
import shutil
from pathlib import Path

from tests.box import ROOT, Box, Skip, Word, check, check_equal, heavy
from tests.engines import IMAGE, engines

BUILD_SECONDS = 1800
COMPLETED = ["sentry-run", "sentry-box", "sentry-image"]
SHIPPED = [*(f"bin/{program}" for program in [*COMPLETED, "sentry-oci"]),
           *(f"share/bash-completion/completions/{program}" for program in COMPLETED),
           *(f"share/zsh/site-functions/_{program}" for program in COMPLETED), "share/sentry/report.schema.json"]
HARDENING = {"-fstack-protector-strong", "-fstack-clash-protection", "-ftrivial-auto-var-init=zero"}
TEST_SYMBOLS = re.compile(r"__(?:[a-z]+san|sanitizer|gcov|llvm)_\w+|\w*(?:fuzz|test_hook|inject)\w*", re.IGNORECASE)


def need_release_build(box: Box) -> None:
    listed = json.loads((box.build / "meson-info/intro-buildoptions.json").read_text())
    options = {option["name"]: option["value"] for option in listed}
    if options["b_sanitize"] not in ("none", []) or options["coverage"] or options["optimization"] == "0":
        raise Skip("needs a release build")


def output(box: Box, *command: Word) -> str:
    return box.native(*command, timeout=BUILD_SECONDS).expect(stderr=None).stdout


def check_linking(box: Box, program: Path) -> None:
    """What can be told of a program even once it has been stripped."""
    headers = output(box, "readelf", "--wide", "--file-header", "--program-headers", "--dynamic", program)
    for wanted in (r"Type: +DYN", r"Flags:.* PIE", r"GNU_RELRO", r"BIND_NOW", r"GNU_STACK.* RW "):
        check(re.search(wanted, headers), f"{program} lacks {wanted}")
    check(not re.search(r"INTERP|NEEDED|TEXTREL| RWE ", headers), headers)
    check_equal(re.findall(rb"(?<=\0)SENTRY_[A-Z_]+(?=\0)", program.read_bytes()), [])  # no variable is a switch


def check_installation(box: Box, prefix: Path) -> None:
    check_equal([name for name in SHIPPED if not (prefix / name).is_file()], [])
    check_equal(sorted(page.name.split(".")[0] for page in prefix.glob("share/man/*/*")),
                sorted(program.name for program in (prefix / "bin").iterdir()))
    box.native("bash", "-c", ". $0 && type -t _sentry_read_options",
               prefix / "share/bash-completion/completions/sentry-box").expect("function\n")
    check("sentry-image" in output(box, prefix / "bin/sentry-image", "--version"), prefix)  # which is dynamic
    for program in set((prefix / "bin").iterdir()) - {prefix / "bin/sentry-image"}:
        check(program.name in ("sentry-run", "sentry-box", "sentry-oci"), f"{program} is not for users")
        check_linking(box, program)
        check(program.name in output(box, program, "--version"), program)
    box.native(prefix / "bin/sentry-run", "sh", "-c", "uname -r | grep -o sentry").expect("sentry\n")


def fresh_clone(box: Box) -> Path:
    box.need("git")
    if not (ROOT / ".git").exists():
        raise Skip("needs a git checkout")
    output(box, "git", "clone", ROOT, box.top / "clone")
    return box.top / "clone"


def test_the_programs_are_hardened_and_hold_no_test_hook(box: Box) -> None:
    need_release_build(box)
    for program in filter(Path.exists, (box.build / "sentry-run", box.build / "sentry-box", box.build / "sentry-oci")):
        check_linking(box, program)
        # The compiler notes its options, and the path of each source, in the debugging information.
        compilers = re.findall(r"GNU C17 .*", output(box, "readelf", "--string-dump=.debug_str", program))
        check(compilers and all(HARDENING <= set(options.split()) for options in compilers), compilers)
        sources = output(box, "readelf", "--string-dump=.debug_line_str", program)
        check("/cmd" in sources and not re.search(r"\btests/", sources), "a test's source is linked in")
        check_equal(TEST_SYMBOLS.findall(output(box, "nm", program)), [])
        code = output(box, "objdump", "--disassemble=text_of", program)
        check("vasprintf_chk" in code and "__stack_chk_fail" in code, code)


def test_meson_installs_working_programs(box: Box) -> None:
    need_release_build(box)
    box.native("meson", "install", "-C", box.build, "--no-rebuild", "--destdir", box.top / "to",
               env=dict(os.environ)).expect(stderr=None)  # the meson that made the build
    check_installation(box, next((box.top / "to").rglob("bin")).parent)


@heavy
def test_a_fresh_clone_installs(box: Box) -> None:
    clone = fresh_clone(box)
    output(box, "meson", "setup", "--prefix", box.top / "prefix", clone / "build", clone)
    output(box, "meson", "install", "-C", clone / "build")
    shutil.rmtree(clone)
    check_installation(box, box.top / "prefix")


@heavy
def test_a_fresh_clone_makes_a_debian_package(box: Box) -> None:
    box.need("dpkg-buildpackage", "dh")
    clone = fresh_clone(box)
    box.native("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=clone, timeout=BUILD_SECONDS).expect(stderr=None)
    check_equal(output(box, "git", "-C", clone, "status", "--short"), "")
    shutil.rmtree(clone)
    package, = box.top.glob("sentry-sandbox_*.deb")
    output(box, "dpkg-deb", "--extract", package, box.top / "root")
    check_installation(box, box.top / "root/usr")


def test_the_package_has_the_programs_version(box: Box) -> None:
    version = box.run("--version").expect().stdout.split()[1]
    check((ROOT / "debian/changelog").read_text().startswith(f"sentry-sandbox ({version}) "), version)


def test_an_ordinary_user_runs_it_in_a_default_docker_container(box: Box) -> None:
    need_release_build(box)
    if not re.search(r"landlock: +yes", box.run("--doctor").stdout):
        raise Skip("needs Landlock")
    script = """grep -E '^(Seccomp|CapEff):' /proc/self/status; ! unshare -U true 2>/dev/null; mkdir /tmp/w; cd /tmp/w
        echo secret >../secret
        /sentry-run --rw . --report /tmp/report sh -c 'uname -r | grep -o sentry; id -u >made; ! test -e ../secret'
        cat made; grep -Eo '"(jail|platform)": "[a-z]+"' /tmp/report"""
    with engines(box) as e:
        e.docker("run", "--rm", "--runtime=runc", "--user=1000:1000", "-v", f"{box.sentry_run}:/sentry-run:ro", IMAGE,
                 "sh", "-ec", script).expect(
            'CapEff:\t0000000000000000\nSeccomp:\t2\nsentry\n1000\n"platform": "seccomp"\n"jail": "landlock"\n')
