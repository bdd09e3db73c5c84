"""Runs sentry-box, for what needs the caller's rights on the host."""
import os
import shutil
import subprocess
from collections.abc import Mapping

from ._errors import SandboxError

HostPath = str | os.PathLike[str]


class Program:
    def __init__(self, path: HostPath | None, cwd: HostPath | None = None) -> None:
        wanted = os.fspath(path or os.environ.get("SENTRY_BOX") or "sentry-box")
        found = shutil.which(wanted)
        if not found:
            raise SandboxError(f'cannot find "{wanted}"; put sentry-box on the PATH, or its path in SENTRY_BOX')
        self.path = os.path.abspath(found)
        self.cwd = os.path.abspath(cwd or ".")

    def run(self, *arguments: str, variables: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[bytes]:
        environment = {**os.environ, **variables} if variables else None
        done = subprocess.run([self.path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, cwd=self.cwd,
                              env=environment)
        if done.returncode:
            message = done.stderr.decode(errors="replace").strip()
            raise SandboxError(message or f"sentry-box {arguments[0]} ended with status {done.returncode}")
        return done

    @staticmethod
    def host_operand(path: HostPath) -> str:
        """An absolute path cannot be taken for an option, or for NAME:PATH."""
        return os.path.join(os.getcwd(), path)
