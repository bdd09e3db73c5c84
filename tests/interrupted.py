"""Runs a command in a chain of sandboxes: each is saved at a random moment, and the next is restored from that."""
import random
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.box import Result, Word, run_process

FIRST_DELAY_US = 600
GROWTH = 1.5
ENDED = re.compile(r"sentry-run: no snapshot was saved: the command ended with status (\d+) .*\n")
REFUSED = re.compile(r"sentry-run: cannot save the sandbox: (a snapshot cannot hold .*|.* does not stop|.* is gone)\n")


def run_interrupted(sentry_run: Sequence[Word], command: Sequence[Word], seed: str,
                    first_delay_us: float = FIRST_DELAY_US) -> tuple[Result, int]:
    """Returns what the chain has written, and the number of restores. The moments get further apart, so a long
    command ends too. A sandbox that refuses to be saved runs on to the end, and says so on stderr."""
    chance = random.Random(seed)
    whole = Result([*sentry_run, *command], 0, "", "")
    start, restores = ["--", *command], 0
    with tempfile.TemporaryDirectory(prefix="sentry-test-") as top:
        while True:
            directory = Path(top, str(restores % 2))
            (directory / "snapshot").unlink(missing_ok=True)
            delay_us = 1 + chance.uniform(0, 2 * first_delay_us * GROWTH ** restores)
            part = run_process([*sentry_run, "--snapshot", directory, "--snapshot-after", f"{delay_us / 1000:.3f}ms",
                                *start])
            ended = ENDED.search(part.stderr)
            whole.status = int(ended[1]) if ended else part.status
            whole.stdout += part.stdout
            whole.stderr += ENDED.sub("", part.stderr)
            if not (directory / "snapshot").exists():
                return whole, restores
            start, restores = ["--restore", directory], restores + 1
