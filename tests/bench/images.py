"""The groups for images: starting from one, unpacking one, and working in one."""
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.bench.commands import JOBS, shell, timed
from tests.bench.fleet import sleepers
from tests.bench.inputs import write_job_inputs
from tests.bench.site import Runner, Site, find, prefixed
from tests.bench.table import Case, Figure, Table, mebibytes
from tests.images import Image, directory, file

MANY_FILES = 300_000
SMALL_SYSTEM = ["dash", "coreutils"]
JOB_SYSTEM = [*SMALL_SYSTEM, "python3", "cmake", "make", "gcc", "libc6-dev", "libc-bin", "git", "grep"]
COMPRESSORS = {"gzip": ["gzip", "-1"], "zstd": ["zstd", "-q"], "plain": ["cat"]}


def files_of(packages: list[str]) -> list[str]:
    """Those of the host's packages and of all that they need, as paths from /."""
    depends = subprocess.check_output([find("apt-cache"), "depends", "--recurse", "--installed", "--important",
                                       *packages], text=True)
    names = {line for line in depends.splitlines() if line[0].isalnum()}
    listed = subprocess.run([find("dpkg-query"), "-L", *names], capture_output=True, text=True).stdout.splitlines()
    paths = {os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
             for path in listed if path.startswith("/") and not path.startswith("/usr/share/doc/")}
    paths |= {str(path) for source in paths if source.endswith(".py")
              for path in Path(source).parent.glob(f"__pycache__/{Path(source).stem}.*")}
    paths |= {"/bin", "/lib", "/lib64", "/usr/bin/sh", "/usr/bin/cc", "/etc/alternatives/cc", "/etc/ld.so.cache"}
    return sorted(path[1:] for path in paths if os.path.islink(path) or os.access(path, os.R_OK))


def system_layer(site: Site, packages: list[str]) -> Path:
    layer = site.state / f"system{len(packages)}.tar"
    if not layer.exists():
        subprocess.run(["tar", "-C/", "--no-recursion", "--null", "-T-", "-cf", layer], check=True,
                       input="\0".join(files_of(packages)).encode())
    return layer


def crowded_layer(site: Site) -> Path:
    layer = site.state / "crowded.tar"
    with tarfile.open(layer, "w") as tar:
        for number in range(MANY_FILES):
            if not number % 100:
                tar.addfile(directory(f"many/package{number // 100}")[0])
            info, data = file(f"many/package{number // 100}/module{number}.js", f"exports.n = {number};\n" * 10)
            tar.addfile(info, io.BytesIO(data))
    return layer


def digest_of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as source:
        while block := source.read(1 << 20):
            digest.update(block)
    return f"sha256:{digest.hexdigest()}"


def write_layout(path: Path, layers: list[Path], compressor: str = "plain") -> None:
    (path / "blobs/sha256").mkdir(parents=True)
    blobs = []
    for layer in layers:
        with (path / "draft").open("wb") as output, layer.open("rb") as source:
            subprocess.check_call([find(COMPRESSORS[compressor][0]), *COMPRESSORS[compressor][1:]], stdin=source,
                                  stdout=output)
        blobs.append((path / "draft").rename(path / "blobs" / digest_of_file(path / "draft").replace(":", "/")))
    listed = [{"digest": f"sha256:{blob.name}", "size": blob.stat().st_size} for blob in blobs]
    config = {"rootfs": {"diff_ids": list(map(digest_of_file, layers))}}
    Image({"schemaVersion": 2, "layers": listed}, config).write(path)


def in_image(site: Site, name: str, *layers: Path) -> Runner:
    layout = site.state / f"layout{next(site.numbers)}"
    write_layout(layout, list(layers))
    site.environment["XDG_DATA_HOME"] = str(site.state)
    tag = f"localhost/{layout.name}"
    site.finish(site.start([f"{site.build}/sentry-image", "pull", "--tag", tag, f"oci:{layout}"]))
    shutil.rmtree(layout)
    return Runner(name, site.sentry("--image", tag, "--pull", "never").wrap)


def image_start(site: Site) -> Table:
    """start to exit in a cached image, over a plain start"""
    system = system_layer(site, SMALL_SYSTEM)
    return Table([site.sentry(), in_image(site, "small image", system),
                  in_image(site, f"{MANY_FILES:,} files", system, crowded_layer(site))],
                 [timed(site, "/bin/true", 100, ["/bin/true"])])


def image_jobs(site: Site) -> Table:
    """real jobs in an image of the host's packages, over the same on the host's /usr"""
    write_job_inputs(site.work)
    plain = {name: job.replace("python3 ", "python3 -S ") for name, job in JOBS.items()}  # no site packages
    return Table([site.sentry(), in_image(site, "image", system_layer(site, JOB_SYSTEM))],
                 [timed(site, name, 5, shell(plain[name])) for name in JOBS], mean=True)


def image_idle(site: Site) -> Table:
    """the memory of 100 sandboxes of one image, beside that of plain ones"""
    return Table([site.sentry(), in_image(site, "image", system_layer(site, SMALL_SYSTEM))], [sleepers(site, 100)])


def image_unpack(site: Site) -> Table:
    """sentry-image pull of a local layout, over tar -x of its layer"""
    def case(name: str, layer: Path, compressor: str) -> Case:
        layout = site.state / f"layout{next(site.numbers)}"

        def take(runner: Runner) -> list[Figure]:
            if not layout.exists():
                write_layout(layout, [layer], compressor)
            blob = max((layout / "blobs/sha256").iterdir(), key=lambda path: path.stat().st_size)
            words = ["-xf", str(blob), "-C", "out0"] if runner.name == "tar" else ["pull", f"oci:{layout}"]
            outcome = site.time(runner, words)
            peak = int((site.state / "peak").read_text()) * 1024
            return [Figure(name, outcome.wall, cpu=outcome.cpu), Figure("  largest process", peak, mebibytes, None)]
        return Case(name, take, 3)

    site.environment["XDG_DATA_HOME"] = str(site.work / "out0")
    measured = [find("time"), "-f%M", f"-o{site.state}/peak"]
    layers = {"toolchain": system_layer(site, JOB_SYSTEM), f"{MANY_FILES:,} files": crowded_layer(site)}
    return Table([prefixed("tar", *measured, "tar"), prefixed("sentry", *measured, f"{site.build}/sentry-image")],
                 [case(f"{name}, {compressor}", layer, compressor)
                  for name, layer in layers.items() for compressor in COMPRESSORS])
