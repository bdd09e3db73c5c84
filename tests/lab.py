"""Networks for tests and benchmarks. Their hosts are nameless namespaces, linked only to each other, that end with
the processes that hold them."""
import os
import shutil
from pathlib import Path

from tests.box import PLAIN_PATH, Failure, Process, Skip, Word, wait_until

GUEST4, PEER4, GUEST6, PEER6 = "192.0.2.2", "192.0.2.1", "2001:db8::2", "2001:db8::1"
GUEST_MAC, PEER_MAC = "02:00:00:00:00:02", "02:00:00:00:00:01"


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program, path=PLAIN_PATH):
            raise Skip(f"needs {program}")


class Host:
    def __init__(self, lab: "Lab") -> None:
        self.lab = lab
        holder = lab.start("unshare", "--net", "sh", "-c", "echo ready; exec cat")
        if not holder.read_line():
            raise Skip("cannot make a network namespace")
        self.pid = holder.pid
        self.path = f"/proc/{self.pid}/ns/net"
        self.enter = ["nsenter", f"--net={self.path}"]

    def start(self, *command: Word) -> Process:
        return self.lab.start(*self.enter, *command)

    def run(self, *command: Word, text: str = "") -> str:
        result = self.start(*command).finish(text)
        if result.status:
            raise Failure(result)
        return result.stdout

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", text="\n".join(commands) + "\n")

    def link(self, name: str, other: "Host", other_name: str) -> None:
        self.ip(f"link add {name} type veth peer name {other_name} netns {other.pid}")

    def configure(self, name: str, v4: str, v6: str, *settings: str) -> None:
        self.ip(f"address add {v4}/24 dev {name}", f"address add {v6}/64 dev {name} nodad",
                " ".join(["link set", name, "up", *settings]), "link set lo up")

    def bridge(self, name: str, *ports: str) -> None:
        self.ip(f"link add {name} up type bridge mcast_snooping 0",
                *(f"link set {port} up master {name}" for port in ports))

    def await_links(self) -> None:
        """The kernel starts a link a moment after its far end comes up."""
        wait_until(lambda: all(line.split()[1] in ("UP", "UNKNOWN")
                               for line in self.run("ip", "-brief", "link", "show", "up").splitlines()), "links are up")


class Lab:
    """`guest` is for the sandbox to take over, and Linux runs `peer`. One of the connect_ methods joins them."""

    def __init__(self) -> None:
        if os.geteuid():
            raise Skip("needs root, to make network namespaces")
        need("ip", "unshare", "nsenter")
        self.processes: list[Process] = []
        self.guest, self.peer = Host(self), Host(self)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *error: object) -> None:
        for process in self.processes:
            process.kill()

    def start(self, *command: Word) -> Process:
        self.processes.append(Process(command, env={"PATH": PLAIN_PATH}))
        return self.processes[-1]

    def configure_ends(self, *settings: str) -> None:
        self.guest.configure("eth0", GUEST4, GUEST6, "address", GUEST_MAC, *settings)
        self.peer.configure("eth0", PEER4, PEER6, "address", PEER_MAC, *settings)
        self.guest.await_links()
        self.peer.await_links()

    def connect_directly(self) -> None:
        self.guest.link("eth0", self.peer, "eth0")
        self.configure_ends()

    def put_between(self) -> Host:
        middle = Host(self)
        middle.link("near", self.guest, "eth0")
        middle.link("far", self.peer, "eth0")
        return middle

    def connect_with_loss(self, percent: int) -> Host:
        """Returns the bridge, whose rule counts what it drops. Frames are cut to size before they reach it."""
        need("nft")
        middle = self.put_between()
        middle.bridge("lossy", "near", "far")
        middle.run("nft", "-f", "-", text=f"""table bridge faults {{ chain loss {{
            type filter hook forward priority 0; meta l4proto tcp numgen random mod 100 < {percent} counter drop; }}
            }}""")
        self.configure_ends("gso_max_segs", "1")
        middle.await_links()
        return middle

    def connect_with_delay(self, delay_ms: int, jitter_ms: int, folder: Path) -> None:
        """Frames pass each other, and have real checksums, as they go through two taps and wirefilter."""
        need("vde_switch", "wirefilter")
        middle = self.put_between()
        middle.ip("tuntap add A mode tap", "tuntap add B mode tap")
        middle.bridge("first", "near", "A")
        middle.bridge("second", "far", "B")
        middle.start("vde_switch", "--nostdin", "--hub", "--tap", "A", "--sock", folder)
        wait_until((folder / "ctl").exists, "vde_switch listens")
        middle.start("wirefilter", "-v", f"{folder}:tap://B", "--nofifo", "-d", f"{delay_ms}+{jitter_ms}")
        self.configure_ends()
        middle.await_links()

    def connect_through_router(self, far_mtu: int) -> tuple[str, str]:
        """Returns the peer's addresses. Only the router knows that the far link is narrow."""
        far4, far6 = "198.51.100.", "2001:db8:1::"
        router = self.put_between()
        router.run("sh", "-c", "cd /proc/sys/net; echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding;"
                   "echo 0 | tee ipv6/conf/*/accept_dad")
        router.configure("near", PEER4, PEER6)
        router.configure("far", far4 + "1", far6 + "1")
        router.ip(f"route replace {far4}0/24 dev far mtu lock {far_mtu}",
                  f"route add {far6}/64 dev far metric 1 mtu lock {far_mtu}")
        self.guest.configure("eth0", GUEST4, GUEST6)
        self.guest.ip(f"route add default via {PEER4}", f"route add default via {PEER6}")
        self.peer.configure("eth0", far4 + "2", far6 + "2")
        self.peer.ip(f"route add default via {far4}1", f"route add default via {far6}1")
        for host in (router, self.guest, self.peer):
            host.await_links()
        return far4 + "2", far6 + "2"
