#!/usr/bin/env python3
"""A run_code tool for a language model: runs untrusted Python, and says what came of it."""
import json
import os
import subprocess
import sys
import tempfile

SENTRY_RUN = os.environ.get("SENTRY_RUN", "sentry-run")
LIMITS = ["--memory", "512M", "--pids", "64", "--disk", "100M", "--max-output", "64K"]


def run_code(code: str, seconds: float = 10) -> dict[str, object]:
    """The code sees the system's Python and an empty home: no file of yours, no variable, no network."""
    with tempfile.TemporaryFile() as report:
        done = subprocess.run(
            [SENTRY_RUN, "--no-cwd", "--quiet", *LIMITS, "--timeout", f"{seconds}s",
             "--report", f"/dev/fd/{report.fileno()}", "--", "python3", "-u", "-"],
            input=code.encode(), capture_output=True, pass_fds=[report.fileno()])
        report.seek(0)
        facts = json.load(report)
    return {
        "stdout": done.stdout.decode(errors="replace"),
        "stderr": done.stderr.decode(errors="replace"),
        "exit_code": facts["exit"]["code"],
        "reason": facts["exit"]["reason"],
        "files_written": facts["files"]["written"],
    }


if __name__ == "__main__":
    print(json.dumps(run_code(sys.stdin.read()), indent=2))
