"""For the tests of images: making them, and running sentry-image."""
import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.box import Box, Process, Result, Skip, Word

OCI = "application/vnd.oci.image."
APPLETS = "sh cat ls stat echo env id pwd rm mv ln mkdir chmod chown touch find sort grep head wc sleep true cp " \
          "md5sum readlink truncate su dd"
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1234:1235::/home/app:/bin/sh\n"
GROUP = "root:x:0:\napp:x:1235:\nmedia:x:77:app\n"

Entry = tuple[tarfile.TarInfo, bytes]


def entry(name: str, kind: bytes, data: bytes = b"", **attributes: Any) -> Entry:
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(data), 1_600_000_000
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, data


def file(name: str, data: str | bytes = b"", mode: int = 0o644, **attributes: Any) -> Entry:
    return entry(name, tarfile.REGTYPE, data.encode() if isinstance(data, str) else data, mode=mode, **attributes)


def directory(name: str, mode: int = 0o755, **attributes: Any) -> Entry:
    return entry(name, tarfile.DIRTYPE, mode=mode, **attributes)


def symlink(name: str, target: str) -> Entry:
    return entry(name, tarfile.SYMTYPE, linkname=target)


def hard_link(name: str, target: str) -> Entry:
    return entry(name, tarfile.LNKTYPE, linkname=target)


def tar_of(entries: Sequence[Entry]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for info, data in entries:
            tar.addfile(info, io.BytesIO(data) if len(data) == info.size else None)
    return out.getvalue()


def base_layer() -> list[Entry]:
    if not Path("/usr/share/doc/busybox-static").exists():
        raise Skip("needs busybox-static")
    return [directory("bin"), file("bin/busybox", Path("/bin/busybox").read_bytes(), 0o755),
            *(symlink(f"bin/{name}", "busybox") for name in APPLETS.split()),
            directory("etc"), file("etc/passwd", PASSWD), file("etc/group", GROUP),
            directory("root", 0o700), directory("tmp", 0o1777)]


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


@dataclass
class Image:
    """`manifest` and `config` may be changed until `descriptor` is called."""
    manifest: dict[str, Any]
    config: dict[str, Any]
    blobs: dict[str, bytes] = field(default_factory=dict)

    def add(self, media_type: str, data: bytes) -> dict[str, Any]:
        self.blobs[digest_of(data)] = data
        return {"mediaType": OCI + media_type, "digest": digest_of(data), "size": len(data)}

    @property
    def id(self) -> str:
        return digest_of(json.dumps(self.config).encode())

    def descriptor(self) -> dict[str, Any]:
        self.manifest["config"] = self.add("config.v1+json", json.dumps(self.config).encode())
        return self.add("manifest.v1+json", json.dumps(self.manifest).encode())

    def write(self, path: Path, tag: str = "latest") -> str:
        """As an OCI layout. Returns its reference."""
        named = {**self.descriptor(), "annotations": {"org.opencontainers.image.ref.name": tag}}
        (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        for digest, data in self.blobs.items():
            (path / "blobs" / digest.replace(":", "/")).write_bytes(data)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [named]}))
        return f"oci:{path}"


def image_of(*layers: Sequence[Entry] | bytes, **settings: Any) -> Image:
    tars = [layer if isinstance(layer, bytes) else tar_of(layer) for layer in layers]
    image = Image({"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json"},
                  {"architecture": "amd64", "os": "linux", "config": settings,
                   "rootfs": {"type": "layers", "diff_ids": [digest_of(tar) for tar in tars]}})
    image.manifest["layers"] = [image.add("layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in tars]
    return image


def local_image(box: Box, *layers: Sequence[Entry] | bytes, name: str = "layout", **settings: Any) -> str:
    """The reference of an image of busybox and these layers."""
    tool_of(box)
    return image_of(base_layer(), *layers, **settings).write(box.top / name)


def tool_of(box: Box) -> Path:
    """Where this test's user can run it, and sentry-run finds it."""
    path = box.sentry_run.with_name("sentry-image")
    return path if path.exists() else box.reachable(box.build / "sentry-image")


def start_tool(box: Box, *arguments: Word, **options: Any) -> Process:
    return box.start_native(tool_of(box), *arguments, **options)


def tool(box: Box, *arguments: Word, **options: Any) -> Result:
    return start_tool(box, *arguments, **options).finish()


def store_of(box: Box) -> Path:
    return box.home / ".local/share/sentry/images"


def stored(box: Box, folder: str) -> list[str]:
    return sorted(path.name for path in (store_of(box) / folder).iterdir())


def shell(box: Box, image: str, script: str, *options: Word) -> Result:
    return box.run("-q", "--image", image, *options, "--", "sh", "-ec", script)
