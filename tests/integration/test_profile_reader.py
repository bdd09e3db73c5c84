"""What --check-seccomp reads in a profile, and how it names a mistake."""
import json
from typing import Any

from tests.box import Box, Result


def check_sync(box: Box, *rules: Any) -> Result:
    profile = box.write("profile", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}))
    return box.run("--check-seccomp", profile, "sync")


def test_dockers_own_fields_are_read(box: Box) -> None:
    check_sync(box, {"name": "sync", "action": "SCMP_ACT_NOTIFY", "args": None}).complains(1, "would block: sync")
    check_sync(box, {"name": "sync", "action": "SCMP_ACT_KILL", "includes": {"arches": ["arm64"]}}).expect()


def test_a_mistake_is_named_with_its_rule(box: Box) -> None:
    good = {"names": ["sync"], "action": "SCMP_ACT_ERRNO"}
    mistakes: list[tuple[Any, str]] = [
        ({"names": None}, '"names" is missing'), ({"action": "SCMP_ACT_ODD"}, "SCMP_ACT_ODD is not supported"),
        ({"errnoRet": "1"}, "whole number"), ({"args": {}}, "must be an array"),
        ({"args": [{"index": 6, "op": "SCMP_CMP_EQ"}]}, "from 0 to 5"), ({"args": [{}]}, '"op" is missing')]
    for change, message in mistakes:
        check_sync(box, good, {**good, **change}).complains(125, "not a seccomp profile: rule 2", message)
