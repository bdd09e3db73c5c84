"""The clients' own tests, run on the packages as a user installs them, outside the checkout. Also the agent example."""
import functools
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from tests.box import ROOT, TIERS, Box, Setting, Skip, Test, check, check_equal
from tests.images import local_image
from tests.integration.test_mcp import Server
from tests.integration.test_secrets import SECRET, SEND, served

PYTHON, TYPESCRIPT = ROOT / "clients/python", ROOT / "clients/typescript"
LEFTOVERS = shutil.ignore_patterns("build", "dist", "node_modules", "*.egg-info", "__pycache__")


def as_an_ordinary_user(test: Test) -> Test:
    """In both tiers."""
    setattr(test, "settings", [Setting(jail, os.geteuid() == 0) for jail in TIERS])
    return test


def use_sentry_box(box: Box) -> None:
    box.environment.update(SENTRY_BOX=str(box.reachable(box.build / "sentry-box")), SENTRY_TEST_JAIL=box.setting.jail,
                           XDG_RUNTIME_DIR=str(box.top))


def install_python(box: Box) -> None:
    if box.native("python3", "-c", "import setuptools, wheel, pip").status:
        raise Skip("needs python3-pip, python3-setuptools and python3-wheel")
    source = shutil.copytree(PYTHON, box.top / "source", ignore=LEFTOVERS)
    box.native("python3", "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target",
               box.top / "site", source, timeout=120).expect(stderr=None)
    shutil.rmtree(source)
    box.environment["PYTHONPATH"] = str(box.top / "site")
    use_sentry_box(box)


def need_node_modules(box: Box) -> Path:
    box.need("node", "npm")
    if not (TYPESCRIPT / "node_modules").exists():
        raise Skip("needs `npm ci` in clients/typescript")
    return TYPESCRIPT / "node_modules"


@functools.cache
def typescript_package(build: Path) -> bytes:
    """The caller packs it, since a test's user may be shut out of the checkout."""
    with Box(build, Setting()) as box:
        source = shutil.copytree(TYPESCRIPT, box.top / "source", ignore=LEFTOVERS)
        (source / "node_modules").symlink_to(need_node_modules(box))
        name = box.native("npm", "pack", "--offline", "--silent", cwd=source, timeout=120).expect().stdout
        return Path(source, name.strip()).read_bytes()


def install_typescript(box: Box) -> None:
    (box.top / "package.tgz").write_bytes(typescript_package(box.build))
    box.write("package.json", '{"type": "module"}')
    box.native("npm", "install", "--offline", "--silent", "--no-audit", box.top / "package.tgz", timeout=120).expect()
    use_sentry_box(box)


@as_an_ordinary_user
def test_python(box: Box) -> None:
    install_python(box)
    check((box.top / "site/sentry_sandbox/py.typed").exists(), "the package is not marked as typed")
    shutil.copytree(PYTHON / "client_tests", box.work / "client_tests", ignore=LEFTOVERS)
    box.native("python3", "-W", "error", "-m", "unittest", timeout=300).expect(stderr=None)


@as_an_ordinary_user
def test_typescript(box: Box) -> None:
    install_typescript(box)
    shutil.copy(TYPESCRIPT / "test/client.test.mjs", box.work)
    box.native("node", "client.test.mjs", timeout=300).expect(stderr=None)


def test_the_typescript_package_carries_its_types(box: Box) -> None:
    install_typescript(box)
    box.write("use.ts", """import { Sandbox } from "sentry-sandbox";
        await using box = await Sandbox.create({ allowNet: [], memory: "1G" });
        const text: string = (await box.run("echo typed")).stdout;
        // @ts-expect-error
        const wrong: number = await box.files.read("/etc/passwd");
        console.log(text.trim());""")
    box.native(need_node_modules(box) / ".bin/tsc", "--strict", "--module", "nodenext", "--target", "es2022", "use.ts",
               timeout=120).expect("")
    box.native("node", "use.js").expect("typed\n")


def test_a_box_of_an_image_with_neither_bash_nor_python(box: Box) -> None:
    install_python(box)
    image = local_image(box)
    script = f"import sentry_sandbox as s; print(s.Sandbox(image={image!r}).run('ls /bin/busybox /bin/bash').stdout)"
    box.native("python3", "-c", script).expect("/bin/busybox\n\n")
    server = Server(box, "--image", image)
    check_equal(server.text("run_command", command="echo $0"), "/bin/sh\n[exit code 0]")
    check("needs python3" in server.text("run_python", True, code="1"), "no reason")


def test_a_secret_is_used_and_not_seen(box: Box) -> None:
    install_python(box)
    install_typescript(box)
    with served(box) as world:
        rule, authority = f"KEY@{world.api.host}", str(world.authority)
        command = f"echo $KEY; {SEND} {world.api.url}/echo"
        python = box.native("python3", "-c", f"""if True:
            import sentry_sandbox
            box = sentry_sandbox.Sandbox(secret={{{rule!r}: {SECRET!r}}}, ca_bundle={authority!r})
            print(box.run({command!r}).stdout, open(f"/proc/{{box.get_info()['pid']}}/cmdline").read())""")
        typescript = box.native("node", "--input-type=module", "-e", f"""import {{ Sandbox }} from "sentry-sandbox";
            const box = await Sandbox.create({{ secret: {{ {rule!r}: {SECRET!r} }}, caBundle: {authority!r} }});
            console.log((await box.run({command!r})).stdout);""")
        box.environment["KEY"] = SECRET
        mcp = Server(box, "--secret", rule, "--ca-bundle", authority).text("run_command", command=command)
        check_equal(world.keys(), [SECRET] * 3)
        check(SECRET not in python.expect().stdout + typescript.expect().stdout + mcp, "the value was shown")


def test_mcp_under_the_official_client(box: Box) -> None:
    need_node_modules(box)
    use_sentry_box(box)
    box.native("node", TYPESCRIPT / "test/mcp.test.mjs", timeout=120).expect(stderr=None)


def scripted_model(calls: list[tuple[str, str]], requests: list[Any]) -> HTTPServer:
    """On loopback. It makes those calls of tools, one in each turn."""
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message = {"role": "assistant", "content": "finished", "tool_calls": [
                {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
                for name, arguments in calls[len(requests) - 1:len(requests)]]}
            self.send_response(200 if self.headers["Authorization"] == "Bearer hunter2" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

        def log_message(self, format: str, *arguments: Any) -> None:
            pass
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def test_the_agent_example_as_the_job_runs_it(box: Box) -> None:
    box.need("git")
    install_python(box)
    box.write("origin/a", "wrong\n")
    box.native("sh", "-ec", "git init -q; git add a; git -c user.name=a -c user.email=a@b commit -qm a",
               cwd=box.work / "origin").expect()
    job = (ROOT / "deploy/agent-jobs/job.yaml").read_text()
    script = job.partition("- |\n")[2].partition("workingDir:")[0]
    requests: list[Any] = []
    with scripted_model([("run_command", '{"command": "echo right >a; echo key=$MODEL_KEY; git add a"}'),
                         ("run_python", '{"code": "6 * 7"}'), ("run_python", "{")], requests) as model:
        result = box.native("sh", "-ec", script, env={
            "PATH": f"{ROOT}/examples:{box.environment['PATH']}", "REPOSITORY": f"file://{box.work}/origin",
            "TASKS": str(box.write("tasks/2", "Fix a.").parent), "JOB_COMPLETION_INDEX": "2", "MODEL": "scripted",
            "MODEL_URL": f"http://127.0.0.1:{model.server_port}/v1", "MODEL_KEY": "hunter2"})
        model.shutdown()
    check(result.expect(stderr=None).stdout.endswith("-wrong\n+right\n") and ".git/" not in result.stdout, result)
    told = [message["content"] for message in requests[-1]["messages"] if message["role"] in ("user", "tool")]
    check_equal(told[:3], ["Fix a.", "key=\n\n[exit code 0]", "42"])
    check("a bad call" in told[3], told)
    check_equal((box.work / "project/a").read_text(), "wrong\n")
