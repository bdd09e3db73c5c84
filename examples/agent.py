#!/usr/bin/env python3
"""agent.py TASK: a model works on a copy of the current directory, and its changes are printed as a patch.

The model is any that speaks the Chat Completions API: set MODEL_URL, MODEL and, if it needs one, MODEL_KEY.
This loop runs on the host, so the key never enters the box, and the box needs no network.
"""
import json
import os
import sys
import urllib.request
from typing import Any

from sentry_sandbox import Sandbox, SandboxError, SandboxNotFoundError

TURNS = 50
SECONDS = 120
CHARACTERS = 10_000
INSTRUCTIONS = "You work in a Linux sandbox with no network, in the project's directory. Do the task, then sum up."
TOOLS = {
    "run_command": ("command", "Runs a shell command"),
    "run_python": ("code", "Runs Python, and keeps its variables for the next call"),
}


def ask_model(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": {"name": name, "description": description, "parameters": {
        "type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}}}
        for name, (parameter, description) in TOOLS.items()]
    body = json.dumps({"model": os.environ["MODEL"], "messages": messages, "tools": tools}).encode()
    request = urllib.request.Request(os.environ["MODEL_URL"].rstrip("/") + "/chat/completions", body,
                                     {"Content-Type": "application/json"})
    if key := os.environ.get("MODEL_KEY", "").strip():
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    with urllib.request.urlopen(request, timeout=600) as response:
        return json.load(response)["choices"][0]["message"]


def use_tool(box: Sandbox, name: str, arguments: str) -> str:
    """A mistake of the model's goes back to it as text, so that it can try again."""
    try:
        text = str(json.loads(arguments)[TOOLS[name][0]])
        if name == "run_command":
            done = box.run(text, timeout=SECONDS)
            return "\n".join([done.stdout + done.stderr, *done.notes, f"[exit code {done.exit_code}]"])
        ran = box.run_code(text, timeout=SECONDS)
        error = f"{ran.error.traceback}{ran.error.value}" if ran.error else ""
        return ran.stdout + ran.stderr + (ran.text or "") + error
    except SandboxNotFoundError:
        raise
    except (KeyError, TypeError, ValueError, SandboxError) as mistake:
        return f"[a bad call: {mistake!r}]"


def shortened(text: str) -> str:
    half = CHARACTERS // 2
    return text if len(text) <= CHARACTERS else f"{text[:half]}\n[... cut ...]\n{text[-half:]}"


def work(box: Sandbox, task: str) -> bool:
    """Returns whether the model finished within its turns."""
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
    for _ in range(TURNS):
        reply = ask_model(messages)
        messages.append(reply)
        if not reply.get("tool_calls"):
            print(f"done: {reply['content']!r}", file=sys.stderr)  # repr, so that no escape reaches the terminal
            return True
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            print(f"{name!r}: {arguments!r}", file=sys.stderr)
            output = shortened(use_tool(box, name, arguments))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return False


def main() -> None:
    if len(sys.argv) != 2 or not {"MODEL_URL", "MODEL"} <= os.environ.keys():
        sys.exit(__doc__)
    with Sandbox(memory="1G") as box:
        finished = work(box, sys.argv[1])
        sys.stdout.buffer.write(box.diff(exclude=".git").encode(errors="surrogateescape"))
    sys.exit(None if finished else f"the model had not finished after {TURNS} turns")


if __name__ == "__main__":
    main()
