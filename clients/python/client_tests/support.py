"""What the tests share. They drive a real sentry-box, and $SENTRY_TEST_JAIL chooses its tier."""
import os
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sentry_sandbox import Sandbox

JAIL: dict[str, Any] = {"jail": os.environ.get("SENTRY_TEST_JAIL")}


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class BoxTest(unittest.TestCase):
    """Each test has a box of its own, over an empty project."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(dir=".")
        self.addCleanup(folder.cleanup)
        self.project = Path(folder.name).resolve()
        self.box = self.make()

    def make(self, **options: Any) -> Sandbox:
        box = Sandbox(cwd=self.project, **JAIL, **options)
        self.addCleanup(box.kill)
        return box

    def running(self, name: str) -> bool:
        return any(process["name"] == name and process["state"] != "Z" for process in self.box.ps())
