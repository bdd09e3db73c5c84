"""How snapshot_1.gz was made: python3 -m tests.samples.snapshot_1 SENTRY_RUN >FILE.

Never make it again, since it stands for the snapshots that users have kept. A new format gets a sample of its own."""
import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz import snapshots as fuzz


def leave_out_the_host(file: bytes) -> bytes:
    """The guest uses neither the vDSO nor any optional feature of the processor."""
    records = fuzz.records_of(file)
    for _, field in fuzz.places(records):
        if field.name == b"cpu_features":
            field.value = b" \0"
        elif field.name == b"vdso":
            field.value = bytes(len(field.value))
        field.children = [child for child in field.children if child.name != b"xsave"]
    return fuzz.with_records(file, records)


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        subprocess.run(["cc", "-Os", "-s", "-static", "-nostdlib", "-fno-stack-protector", "-mgeneral-regs-only",
                        "-e", "start", "-o", f"{top}/guest", Path(__file__).with_suffix(".c")], check=True)
        subprocess.run([sys.argv[1], "--no-cwd", "-u", "1000:1000", "--ro", f"{top}/guest:/guest", "--snapshot",
                        f"{top}/saved", "-w", "/", "sh", "-c", "cp /guest /tmp/guest; exec env -i /tmp/guest"],
                       check=True, input=b"", env={"HOME": "/home/user", "PATH": "/usr/bin:/bin"})
        sys.stdout.buffer.write(gzip.compress(leave_out_the_host(Path(top, "saved/snapshot").read_bytes()), mtime=0))


if __name__ == "__main__":
    main()
