"""The "cgroup" object of a container's record, which other versions of sentry-oci must be able to read."""
import json
from pathlib import Path

from tests.box import Box, check, check_equal
from tests.bundle import runtime


def test_the_record_names_each_directory_that_was_made(box: Box) -> None:
    with runtime(box) as oci:
        oci.need_controller("memory")
        container, _ = oci.create("true")
        cgroup = json.loads((oci.state / container / "sentry.json").read_text())["cgroup"]
        check_equal(sorted(cgroup), ["directories", "unified"])
        check_equal(cgroup["unified"], Path("/sys/fs/cgroup/cgroup.controllers").exists())
        check(cgroup["directories"], "no directories")
        for directory in cgroup["directories"]:
            check_equal(sorted(directory), ["controllers", "mount", "path"])
            path = Path(directory["path"])
            check(path.is_relative_to(directory["mount"]), directory)
            check(str(oci.state_of(container)["pid"]) in (path / "cgroup.procs").read_text().split(), directory)


def test_a_stored_record_says_which_directories_to_remove(box: Box) -> None:
    """Plain directories stand for a systemd scope, the container's cgroup in it, and a neighbour."""
    scope, neighbour = box.work / "tree/a.slice/c.scope", box.work / "tree/a.slice/other.scope"
    (scope / "container").mkdir(parents=True)
    neighbour.mkdir()
    cgroup = {"unified": True, "scope": {"slice": "a.slice", "unit": "c.scope", "path": "/a.slice/c.scope"},
              "directories": [{"controllers": "", "mount": str(box.work / "tree"), "path": str(scope / "container")}]}
    nobody = {"pid": 0, "start": 0}
    with runtime(box) as oci:
        (oci.state / "c").mkdir(parents=True)
        (oci.state / "c/sentry.json").write_text(json.dumps({
            "format": 1, "bundle": "/", "rootfs": "/", "created": "2024-01-01T00:00:00Z", "sandbox": "c",
            "config": {}, "cgroup": cgroup, "creator": nobody, "standIn": nobody, "sentry": nobody}))
        oci.call("delete", "c").expect("")
    check_equal(list(neighbour.parent.iterdir()), [neighbour])
