import os
from concurrent.futures import ThreadPoolExecutor

from sentry_sandbox import SandboxError

from .support import BoxTest, wait_until


class Commands(BoxTest):
    def test_a_result_has_both_streams_and_the_status(self) -> None:
        done = self.box.run("echo out; echo err >&2; exit 3")
        self.assertEqual((done.stdout, done.stderr, done.exit_code, done.timed_out), ("out\n", "err\n", 3, False))
        killed = self.box.commands.run("kill -USR1 $$")
        self.assertEqual((killed.exit_code, killed.signal), (138, 10))

    def test_words_reach_the_program_as_they_are(self) -> None:
        done = self.box.run(["printf", "%s|", "$HOME", "a b", "", b"\xff", os.fsdecode(b"\xfe")])
        self.assertEqual(done.stdout_bytes, b"$HOME|a b||\xff|\xfe|")

    def test_a_missing_program_is_a_result_and_a_missing_directory_is_an_error(self) -> None:
        done = self.box.run(["no-such-program"])
        self.assertEqual(done.exit_code, 127)
        self.assertIn("no-such-program", done.stderr)
        self.assertRaisesRegex(SandboxError, "nowhere", self.box.run, "true", cwd="/nowhere")

    def test_a_plain_command_acts_as_it_would_under_the_shell(self) -> None:
        self.box.files.write("script", "echo no first line", mode=0o755)
        for command in ("printenv PWD", "./script", "echo -e a", "umask", "A=1 printenv A", "missing a", "./"):
            self.assertEqual(self.box.run(command), self.box.run(["/bin/sh", "-c", command]))

    def test_directory_user_and_variables(self) -> None:
        done = self.box.run("pwd; id -u; echo $A $B", cwd="/tmp", user=0, env={"A": "1"}, envs={"B": "2"})
        self.assertEqual(done.stdout, "/tmp\n0\n1 2\n")

    def test_large_input_and_output_do_not_stall_each_other(self) -> None:
        data = os.urandom(3 << 20)
        self.assertEqual(self.box.run("cat", stdin=data).stdout_bytes, data)
        self.assertEqual(self.box.run("head -c 2", stdin=b"x" * (3 << 20)).stdout, "xx")
        self.assertEqual(self.box.run("cat").stdout, "")

    def test_a_timeout_ends_the_command_and_its_children_only(self) -> None:
        other = self.box.run("tail -f /dev/null", background=True)
        done = self.box.run("echo before; sleep 60 & wait", timeout=0.5)
        self.assertEqual((done.stdout, done.exit_code, done.timed_out), ("before\n", 124, True))
        wait_until(lambda: not self.running("sleep"))
        self.assertIsNone(other.poll())
        self.assertRaises(ValueError, self.box.run, "true", timeout=0)

    def test_output_streams_in_whole_characters_while_the_command_runs(self) -> None:
        pieces = []

        def take(text: str) -> None:
            pieces.append(text)
            self.box.files.write("/tmp/seen", "")
        self.box.run(r"printf 'a\303'; until [ -e /tmp/seen ]; do sleep 0.01; done; printf '\251'", on_stdout=take,
                     timeout=20)
        self.assertEqual(pieces, ["a", "é"])

    def test_an_exception_in_a_callback_kills_the_command(self) -> None:
        self.assertRaises(ZeroDivisionError, self.box.run, "echo; exec sleep 60", on_stdout=lambda text: 1 / 0)
        wait_until(lambda: not self.running("sleep"))
        self.assertEqual(self.box.run("echo fine").stdout, "fine\n")

    def test_a_background_command_takes_input_and_keeps_its_output(self) -> None:
        heard: list[str] = []
        handle = self.box.run("cat; exit 4", background=True, stdin=True, on_stdout=heard.append)
        handle.send_stdin("one\n")
        wait_until(lambda: heard)
        self.assertEqual(handle.logs(), ("one\n", ""))
        self.assertRaises(TimeoutError, handle.wait, 0.05)
        handle.close_stdin()
        done = self.box.commands.connect(handle.id).wait()
        self.assertEqual((done.stdout, done.exit_code, done.truncated), ("one\n", 4, False))
        self.assertEqual(self.box.run("cat", background=True, stdin="given").wait().stdout, "given")

    def test_a_background_command_can_be_killed(self) -> None:
        handle = self.box.run(["sleep", "60"], background=True)
        handle.kill()
        self.assertEqual(handle.wait().signal, 9)

    def test_lost_output_is_reported(self) -> None:
        handle = self.box.run("head -c 3000000 /dev/zero; echo end", background=True)
        wait_until(handle.poll)
        done = handle.wait()
        self.assertTrue(done.truncated and done.stdout.endswith("end\n"))

    def test_threads_share_a_box(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            outputs = list(pool.map(lambda number: self.box.run(f"echo {number}").stdout, range(40)))
        self.assertEqual(outputs, [f"{number}\n" for number in range(40)])
