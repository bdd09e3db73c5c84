"""The limits of the caller's cgroup. Each test lays out cgroup files of its own, in a mount namespace."""
import os

from tests.box import Box, Result, Skip, Word, check_equal

ENTER = 'mount --bind tree /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup && exec "$@"'
NO_LIMITS = {"memory.max": "max", "memory.high": "max", "memory.swap.max": "max", "pids.max": "max", "io.max": "",
             "cpu.max": "max 100000", "cpu.weight": "100", "cpuset.cpus": "", "cpuset.mems": "", "memory.current": "7",
             "hugetlb.2MB.max": "9223372036854771712", "io.weight": "default 100", "cgroup.subtree_control": ""}


def run_in(box: Box, membership: str, files: dict[str, str], *arguments: Word) -> Result:
    box.need("unshare", "mount")
    box.write("membership", membership + "\n")
    for name, text in files.items():
        box.write(f"tree/{name}", text + "\n")
    enter = ["unshare", "-rm", "sh", "-c", ENTER, "sh"]
    if box.native(*enter, "true").status:
        raise Skip("needs user namespaces")
    return box.native(*enter, box.sentry_run, "-q", *arguments)


def test_the_guest_sees_the_tightest_cpu_quota(box: Box) -> None:
    show = ["cat", "/sys/fs/cgroup/cpu.max"]
    for outer, inner, options, wanted in [
        ((0, 100000), (0, 100000), "", "max"),
        ((0, 100000), (250000, 100000), "", "250000"),
        ((30000, 50000), (70000, 100000), "", "60000"),
        ((80000, 100000), (0, 100000), "--cpus 1", "80000"),
        ((150000, 100000), (0, 100000), "--cpus 1", "100000"),
    ]:
        v1, v2 = {}, {}
        for group, (quota, period) in ("a", outer), ("a/b", inner):
            v1[f"cpu/{group}/cpu.cfs_quota_us"] = str(quota or -1)
            v1[f"cpu/{group}/cpu.cfs_period_us"] = str(period)
            v2[f"{group}/cpu.max"] = f"{quota or 'max'} {period}"
        run_in(box, "3:cpuset:/\n2:cpu,cpuacct:/a/b\n0::/", v1, *options.split(), *show).expect(f"{wanted} 100000\n")
        run_in(box, "0::/a/b", v2, *options.split(), *show).expect(f"{wanted} 100000\n")


def test_a_sibling_cgroup_is_made_only_if_it_sheds_no_limit(box: Box) -> None:
    parent = {"slice/cgroup.procs": "", "slice/cgroup.subtree_control": "cpu memory pids"}

    def makes_sibling(**limits: str) -> bool:
        files = {**parent, **{f"slice/scope/{name}": text for name, text in {**NO_LIMITS, **limits}.items()}}
        run_in(box, "0::/slice/scope", files, "true").expect()
        os.utime(box.work / "tree/slice", (0, 0))
        run_in(box, "0::/slice/scope", files, "--memory", "64M", "true").expect()
        return (box.work / "tree/slice").stat().st_mtime != 0

    check_equal(makes_sibling(), True)
    for name, text in [
        ("memory.max", "1000000000"), ("memory.high", "1000000000"), ("memory.swap.max", "0"), ("pids.max", "100"),
        ("cpu.max", "50000 100000"), ("cpu.weight", "10"), ("cpuset.cpus", "0"), ("cpuset.mems", "0"),
        ("io.max", "8:0 rbps=max wbps=1000 riops=max wiops=max"), ("io.weight", "default 100\n8:0 50"),
        ("hugetlb.2MB.max", "0"),
    ]:
        check_equal((name, makes_sibling(**{name: text})), (name, False))
