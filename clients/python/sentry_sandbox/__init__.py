"""Runs untrusted commands and code in a local sandbox, by way of sentry-box.

    with Sandbox() as box:
        box.files.write("/tmp/a", "hi")
        print(box.run("cat /tmp/a").stdout)
        print(box.run_code("6 * 7").text)
"""
from ._blocking import CommandHandle, Commands, Files, Sandbox
from ._code import Execution, ExecutionError, Logs, Result
from ._commands import AsyncCommandHandle, AsyncCommands, CommandResult
from ._errors import SandboxError, SandboxNotFoundError
from ._files import AsyncFiles, EntryInfo
from ._sandbox import AsyncSandbox

__all__ = [
    "AsyncCommandHandle", "AsyncCommands", "AsyncFiles", "AsyncSandbox", "CommandHandle", "CommandResult", "Commands",
    "EntryInfo", "Execution", "ExecutionError", "Files", "Logs", "Result", "Sandbox", "SandboxError",
    "SandboxNotFoundError",
]
