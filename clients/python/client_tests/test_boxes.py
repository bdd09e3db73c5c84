import os
import subprocess
import sys
import urllib.request
from pathlib import Path

from sentry_sandbox import Sandbox, SandboxError, SandboxNotFoundError
from sentry_sandbox._options import CommandLine

from .support import JAIL, BoxTest, wait_until


def living() -> list[str]:
    return [box["name"] for box in Sandbox.list() if box["state"] != "dead"]


class Boxes(BoxTest):
    def test_a_box_ends_with_its_block(self) -> None:
        with self.make() as box:
            self.assertIn(box.name, living())
        self.assertNotIn(box.name, living())
        self.assertFalse(box.is_running())
        self.assertRaises(SandboxNotFoundError, box.run, "true")
        self.assertRaisesRegex(SandboxNotFoundError, box.name, Sandbox.connect, box.name)

    def test_a_box_ends_with_its_process(self) -> None:
        script = f"import os, sentry_sandbox as s; print(s.Sandbox(**{JAIL}).name, flush=True); os.kill(os.getpid(), 9)"
        name = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True).stdout.strip()
        self.assertTrue(name)
        wait_until(lambda: name not in living())

    def test_a_kept_box_is_found_again_with_its_state(self) -> None:
        with self.make(keep=True) as first:
            first.run_code("x = 6")
        with Sandbox.connect(first.name) as second:
            self.assertEqual(second.run_code("x * 7").text, "42")
        first.kill()
        self.assertNotIn(first.name, living())

    def test_a_forked_child_neither_shares_a_connection_nor_ends_the_box(self) -> None:
        self.box.run_code("x = 1")
        if (child := os.fork()) == 0:
            with self.box:
                status = self.box.run("exit 5").exit_code + int(self.box.run_code("x += 1; x").text or 0)
            os._exit(status)
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 7)
        self.assertEqual(self.box.run_code("x").text, "2")

    def test_keywords_are_options(self) -> None:
        (self.project / "data").write_text("granted")
        box = self.make(ro={self.project / "data": "/data"}, tmpfs=["/one", "/two"], no_cwd=True, memory="256M",
                        pids=50, user=0, workdir=Path("/one"), repo=False)
        self.assertEqual(box.run("cat /data; pwd; id -u; ls -d /two").stdout, "granted/one\n0\n/two\n")
        self.assertEqual(box.get_info()["limits"]["memory_bytes"], 256 << 20)
        self.assertRaisesRegex(SandboxError, "--no-such", self.make, no_such=1)
        self.assertRaisesRegex(SandboxError, "lots", self.make, memory="lots")
        self.assertRaisesRegex(SandboxError, "SENTRY_BOX", self.make, program="/nowhere")

    def test_values_of_variables_are_on_no_command_line(self) -> None:
        variables = {"TOKEN": "hunter2 'a'\n=b", "HOME": "/tmp", "EMPTY": ""}
        box = self.make(env=variables, envs=["OTHER=hunter3"])
        seen = dict(line.split("=", 1) for line in box.run(["env", "-0"]).stdout.split("\0") if line)
        self.assertEqual({name: seen[name] for name in [*variables, "OTHER"]}, {**variables, "OTHER": "hunter3"})
        self.assertNotIn(b"hunter", Path(f"/proc/{box.get_info()['pid']}/cmdline").read_bytes())

    def test_values_of_secrets_are_on_no_command_line(self) -> None:
        line = CommandLine({"secret": {"KEY@a.example": "hunter2", "KEY@b.example": "hunter2"}})
        self.assertEqual((line.arguments, line.variables),
                         (["--secret=KEY@a.example", "--secret=KEY@b.example"], {"KEY": "hunter2"}))
        for wrong in ("KEY=hunter2@a.example", "hunter2", {"KEY": "hunter2"}, {"K@a": "hunter2", "K@b": "other"}):
            with self.assertRaises(ValueError) as caught:
                self.make(secret=wrong)
            self.assertNotIn("hunter2", str(caught.exception))
        self.assertRaises(TypeError, self.make, misspelt={"KEY@a.example": "hunter2"})

    def test_changes_reach_the_host_only_when_applied(self) -> None:
        self.box.run("echo one >a; echo two >b")
        self.assertIn("+one", self.box.diff())
        self.assertEqual([Path(change["path"]).name for change in self.box.changes(exclude="a")], ["b"])
        self.assertEqual(self.box.apply(only="a")["applied"], 1)
        self.assertEqual([path.name for path in self.project.iterdir()], ["a"])

    def test_a_server_is_reached_from_the_host(self) -> None:
        self.box.files.write("page", "served")
        server = self.box.run("python3 -u -m http.server -b 127.0.0.1 8000", background=True)
        wait_until(lambda: server.logs()[0])
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.box.get_host(8000)}/page", timeout=10) as response:
            self.assertEqual(response.read(), b"served")

    def test_a_paused_box_refuses_work(self) -> None:
        self.box.run_code("x = 1")
        self.box.pause()
        self.assertFalse(self.box.is_running())
        self.assertRaisesRegex(SandboxError, "paused", self.box.run, "true")
        self.assertRaisesRegex(SandboxError, "paused", self.box.run_code, "x")
        self.box.resume()
        self.assertEqual(self.box.run_code("x").text, "1")
