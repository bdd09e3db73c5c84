import importlib.util
import unittest

from sentry_sandbox import Execution, ExecutionError, Sandbox, SandboxError

from .support import JAIL, BoxTest


class Code(BoxTest):
    def error_of(self, ran: Execution) -> ExecutionError:
        assert ran.error, ran
        return ran.error

    def test_state_value_and_output(self) -> None:
        self.assertEqual(self.box.run_code("x = 6").results, [])
        ran = self.box.run_code("import os, sys\nprint('é', end='')\nos.system('echo child >&2')\n{'x': x * 7}")
        self.assertEqual((ran.text, ran.stdout, ran.stderr, ran.error, ran.execution_count),
                         ("{'x': 42}", "é", "child\n", None, 2))
        self.assertEqual(self.box.run_code("import asyncio\nawait asyncio.sleep(0, x)").text, "6")

    def test_copies_keep_the_state_and_draw_their_own_numbers(self) -> None:
        has_numpy = not self.box.run_code("import random; x = 6; import numpy.random").error
        self.box.snapshot(self.project / "saved")
        with self.box.fork() as forked, Sandbox.restore(self.project / "saved", cwd=self.project, **JAIL) as restored:
            boxes = self.box, forked, restored
            self.assertEqual([box.run_code("x += 1; x").text for box in boxes], ["7"] * 3)
            for draw in ["random.random()"] + ["numpy.random.random()"] * has_numpy:
                self.assertEqual(len({box.run_code(draw).text for box in boxes}), 3)

    def test_code_as_people_save_it(self) -> None:
        for code in ("\ufeffa = 1\r\na + 1\r\n", "if True:\n\ta = 2\n\na  # two", f"'{'x' * 300_000}'; 2"):
            self.assertEqual(self.box.run_code(code).text, "2")
        self.assertIsNone(self.box.run_code("").error)

    def test_an_error_is_structured_and_keeps_the_state(self) -> None:
        ran = self.box.run_code("def f():\n    return 1 / 0\nprint('before')\nf()")
        error = self.error_of(ran)
        self.assertEqual((error.name, error.value, ran.stdout), ("ZeroDivisionError", "division by zero", "before\n"))
        self.assertIn("return 1 / 0", error.traceback)
        self.assertNotIn("<stdin>", error.traceback)
        for code, name in [("f(", "SyntaxError"), ("exit(3)", "SystemExit"), ("raise OSError('\\udcff')", "OSError")]:
            self.assertEqual(self.error_of(self.box.run_code(code)).name, name)
        self.assertEqual(self.box.run_code("f.__name__").text, "'f'")

    def test_a_timeout_keeps_the_state(self) -> None:
        self.box.run_code("import asyncio, os, subprocess, time; server = subprocess.Popen(['sleep', '60'])")
        for code in ("while True: pass", "time.sleep(60)", "await asyncio.sleep(60)", "while True: display(1)"):
            ran = self.box.run_code(code, timeout=0.2)
            self.assertEqual((ran.timed_out, self.error_of(ran).name), (True, "TimeoutError"))
            self.assertEqual(self.box.run_code("server.poll() is None").text, "True")
        self.assertTrue(self.box.run_code("os.system('sleep 60')", timeout=0.1).timed_out)
        self.assertEqual(self.box.run_code("os.name").text, "'posix'")

    def test_code_that_resists_a_timeout_is_ended(self) -> None:
        self.box.run_code("import signal")
        ran = self.box.run_code("signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: signal.pause()", timeout=0.3)
        self.assertIn("state is lost", self.error_of(ran).value)
        self.assertEqual(self.box.run_code("'signal' in dir()").text, "False")

    def test_the_death_of_the_interpreter_is_reported(self) -> None:
        ran = self.box.run_code("import os; print('last'); os._exit(7)")
        self.assertEqual((self.error_of(ran).name, ran.stdout), ("InterpreterExit", "last\n"))
        self.assertIn("status 7", self.error_of(ran).value)
        self.assertEqual(self.error_of(self.box.run_code("import os; os.kill(os.getppid(), 9); os.abort()")).name,
                         "InterpreterExit")
        self.box.run("kill -9 -1")
        self.assertEqual(self.box.run_code("1 + 1").text, "2")

    def test_giving_up_interrupts_the_code(self) -> None:
        self.assertRaises(ZeroDivisionError, self.box.run_code, "x = 1; print()\nwhile True: pass",
                          on_stdout=lambda text: 1 / 0)
        self.assertEqual(self.box.run_code("x").text, "1")

    def test_contexts_are_apart_and_can_be_restarted(self) -> None:
        self.box.run_code("x = 1")
        self.assertEqual(self.error_of(self.box.run_code("x", context="other")).name, "NameError")
        self.box.restart_code_context()
        self.assertEqual(self.error_of(self.box.run_code("x")).name, "NameError")

    def test_the_projects_modules_are_importable_and_cannot_break_the_interpreter(self) -> None:
        self.box.files.write("select.py", "raise SystemExit")
        self.box.run_code("pass")
        self.box.files.write("mine.py", "value = 5")
        self.assertEqual(self.box.run_code("import mine; mine.value").text, "5")

    def test_other_processes(self) -> None:
        code = "import multiprocessing\ndef f(x): return -x\nwith multiprocessing.get_context('fork').Pool(2) as p:\n" \
               "    found = p.map(f, [1, 2])\nfound"
        self.assertEqual(self.box.run_code(code).text, "[-1, -2]")
        code = "import os, sys\nif not os.fork(): sys.exit(3)\nos.waitstatus_to_exitcode(os.wait()[1])"
        self.assertEqual(self.box.run_code(code).text, "3")

    def test_a_box_without_python_says_so(self) -> None:
        self.assertRaisesRegex(SandboxError, "needs python3", self.make(env={"PATH": "/nowhere"}).run_code, "1")

    @unittest.skipUnless(importlib.util.find_spec("matplotlib"), "needs matplotlib")
    def test_figures_come_as_png(self) -> None:
        ran = self.box.run_code("import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show(); plt.bar([1], [2]); 5")
        self.assertEqual(([image[:4] for image in ran.images], ran.text, ran.error), ([b"\x89PNG"] * 2, "5", None))
        self.assertEqual(len(self.box.run_code("figure, axes = plt.subplots(); figure").images), 1)
        self.assertEqual(self.box.run_code("1").images, [])
