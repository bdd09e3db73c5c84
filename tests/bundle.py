"""OCI bundles around BusyBox, and sentry-oci with a state directory of a test's own."""
import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tests.box import Box, Process, Result, Skip, Word, wait_until

BUSYBOX = Path("/bin/busybox")
FIRST_SUBORDINATE_ID = 200000  # as tests/engines.sh has it
Config = dict[str, Any]


def need_runtime(box: Box) -> Path:
    if os.geteuid() != 0:
        raise Skip("needs root")
    if not (box.build / "sentry-oci").exists():
        raise Skip("needs sentry-oci, which needs Jansson 2.14")
    if not BUSYBOX.exists() or b"ld-linux" in BUSYBOX.read_bytes()[:4096]:
        raise Skip("needs busybox-static")
    if box.native("unshare", "--user", "true").status or box.native("unshare", "--mount", "--net", "true").status:
        raise Skip("needs namespaces")
    return box.build / "sentry-oci"


def make_root(root: Path) -> Path:
    for folder in "bin", "etc", "tmp", "root", "home/user":
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    shutil.copy(BUSYBOX, root / "bin")
    for name in set(subprocess.check_output([BUSYBOX, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    return root


def merge(into: Config, changes: Config) -> Config:
    for key, value in changes.items():
        into[key] = merge(into.get(key, {}), value) if isinstance(value, dict) else value
    return into


def grant(*capabilities: str) -> Config:
    names = [f"CAP_{name}" for name in capabilities]
    return dict.fromkeys(["bounding", "effective", "permitted"], names)


class Runtime:
    """Ids are also the names of cgroups, so each starts with the test's own `prefix`."""

    def __init__(self, box: Box) -> None:
        self.box, self.program = box, need_runtime(box)
        self.state, self.prefix = box.top / "state", box.top.name
        self.root = make_root(box.top / "rootfs")
        self.call("spec").expect()
        self.example = (box.work / "config.json").read_text()

    def start(self, *arguments: Word, **options: Any) -> Process:
        return self.box.start_native(self.program, "--root", self.state, *arguments, **options)

    def call(self, *arguments: Word, text: str = "") -> Result:
        return self.start(*arguments).finish(text)

    def bundle(self, script: str, name: str = "c", mounts: list[Config] = [], **changes: Any) -> list[Word]:
        """Writes a bundle that runs a shell script, and returns the arguments that name it and its container."""
        config = merge(json.loads(self.example), {
            "root": {"path": str(self.root), "readonly": False},
            "process": {"terminal": False, "args": ["sh", "-c", script]},
        })
        config["mounts"] += mounts
        path = self.box.write(f"{name}/config.json", json.dumps(merge(config, changes)))
        return ["--bundle", path.parent, f"{self.prefix}-{name}"]

    def run(self, script: str, **changes: Any) -> Result:
        return self.call("run", *self.bundle(script, **changes))

    def create(self, script: str, name: str = "c", **changes: Any) -> tuple[str, Process]:
        """Returns the id, and `create` itself, whose streams are the container's."""
        *arguments, container = self.bundle(script, name, **changes)
        process = self.start("create", *arguments, container)
        if process.popen.wait():
            process.finish().expect()
        return str(container), process

    def launch(self, script: str, name: str = "c", **changes: Any) -> tuple[str, Process]:
        container, process = self.create(script, name, **changes)
        self.call("start", container).expect("")
        return container, process

    def state_of(self, container: str) -> Any:
        return json.loads(self.call("state", container).expect().stdout)

    def wait_for(self, container: str, status: str) -> None:
        wait_until(lambda: self.state_of(container)["status"] == status, f"{container} is {status}")

    def need_controller(self, name: str) -> None:
        unified = Path("/sys/fs/cgroup/cgroup.controllers")
        offered = unified.exists() and name in unified.read_text()
        if not os.access(unified.parent if offered else unified.parent / name, os.W_OK):
            raise Skip(f"needs the {name} cgroup")

    def leftovers(self) -> list[Path]:
        """Its processes are all in its cgroups, which cannot go before they have."""
        own = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
        places = [Path(f"/sys/fs/cgroup/{names.removeprefix('name=')}{path}") for _, names, path in own]
        return [*self.state.glob("*"),
                *(found for place in places for at in (place, place.parent) for found in at.glob(f"{self.prefix}*"))]


@contextlib.contextmanager
def runtime(box: Box, make: Callable[[Box], Runtime] = Runtime) -> Iterator[Runtime]:
    oci = make(box)
    try:
        yield oci
    finally:
        for container in oci.state.glob("*"):
            oci.call("delete", "--force", container.name).expect("")
    assert not oci.leftovers(), oci.leftovers()
