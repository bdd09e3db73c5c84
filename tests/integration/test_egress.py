"""--allow-net and -p. sentry-run runs inside the namespaces of outside.py, so no test can reach a real network."""
import hashlib
import re
import shutil
import zipfile
from pathlib import Path

from tests.box import Box, Process, Result, Skip, Word, check, check_equal, descendants, in_every_jail, state_of
from tests.box import wait_until
from tests.integration import outside
from tests.integration.outside import DIGEST_PORT, GREETING_PORT, OTHER_PUBLIC, PRIVATE, PUBLIC

CURL = ["curl", "-sf", "--max-time", "20", "--cacert", "cert.pem"]
NO_SUCH_HOST, CANNOT_CONNECT, HANDSHAKE_FAILED, CUT_OFF = 6, 7, 35, 56  # curl's statuses
PAIRING_NAME_SERVER = f"""
import socket, struct
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.2", 53))
print("ready")
addresses = {{1: socket.inet_aton("{PUBLIC}"), 28: socket.inet_pton(socket.AF_INET6, "{outside.PUBLIC_V6}")}}
while True:
    for query, client in [server.recvfrom(512), server.recvfrom(512)]:
        kind = query[-3]
        record = struct.pack(">HHHIH", 0xc00c, kind, 1, 60, len(addresses[kind])) + addresses[kind]
        server.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0) + query[12:] + record, client)
"""


class Outside:
    def __init__(self, box: Box) -> None:
        box.need("unshare", "nsenter", "ip", "openssl", "curl")
        self.box = box
        box.write("page", "the page\n")
        server = box.start_native("unshare", "-rnm", "python3", shutil.copy(outside.__file__, box.top))
        if server.read_line() != "ready\n":
            raise Skip(f"needs user namespaces: {server.finish().stderr}")
        self.enter: list[Word] = ["nsenter", "-t", str(server.pid), "--user", "--net", "--mount", "--wd",
                                  "--preserve-credentials"]

    def start(self, *arguments: Word) -> Process:
        return self.box.start_native(*self.enter, self.box.sentry_run, "--jail", self.box.setting.jail, *arguments)

    def run(self, rules: str, *command: Word) -> Result:
        return self.start(*(f"--allow-net={rule}" for rule in rules.split()), *command).finish()

    def native(self, *command: Word) -> Result:
        return self.box.native(*self.enter, *command)

    def log(self, name: str) -> bytes:
        path = self.box.work / name
        return path.read_bytes() if path.exists() else b""


def test_by_default_nothing_leaves_and_the_option_is_named(box: Box) -> None:
    world = Outside(box)
    world.run("", *CURL, "https://a.wild.test/page").complains(NO_SUCH_HOST, "--allow-net a.wild.test")
    world.run("", *CURL, f"{PUBLIC}:8080").complains(CANNOT_CONNECT, f"--allow-net {PUBLIC}:8080")
    world.run("", "-q", *CURL, "127.0.0.1:8080").expect(status=CANNOT_CONNECT)
    world.run("", "ls", "/sys/class/net").expect("lo\n")
    check_equal(world.log("queries") + world.log("requests"), b"")


@in_every_jail
def test_a_name_opens_its_own_addresses_and_ports(box: Box) -> None:
    world = Outside(box)
    world.run("good.test", *CURL, "https://good.test/page", "http://good.test/page").expect("the page\n" * 2)
    world.run("six.test:8080", *CURL, "six.test:8080/page").expect("the page\n")
    world.run("good.test", *CURL, "good.test:8080").complains(CANNOT_CONNECT, "--allow-net good.test:8080")
    world.run("good.test", *CURL, "--resolve", f"good.test:80:{OTHER_PUBLIC}", "good.test").complains(
        CANNOT_CONNECT, f"--allow-net {OTHER_PUBLIC}:80")


def test_only_allowed_names_reach_a_name_server(box: Box) -> None:
    world = Outside(box)
    world.run("*.wild.test", *CURL, "https://a.wild.test/page").expect("the page\n")
    world.run("*.wild.test", *CURL, "secret.test").complains(NO_SUCH_HOST, "--allow-net secret.test")
    world.run("missing.test", *CURL, "missing.test").expect(status=NO_SUCH_HOST)
    check(b"wild" in world.log("queries") and b"secret" not in world.log("queries"), world.log("queries"))
    world.run(PUBLIC, "bash", "-c", f"exec 2>&-; echo > /dev/udp/{PUBLIC}/53").complains(1, "only TCP")


def test_both_families_are_asked_for_at_once(box: Box) -> None:
    """This name server answers only when it has both questions, and the resolver does not ask twice."""
    world = Outside(box)
    server = box.start_native(*world.enter, "python3", "-uc", PAIRING_NAME_SERVER)
    check_equal(server.read_line(), "ready\n")
    settings = box.write("pairing.conf", "nameserver 127.0.0.2\noptions timeout:10 attempts:1\n")
    world.native("mount", "--bind", settings, "/etc/resolv.conf").expect()
    script = "import socket; print(*sorted({found[4][0] for found in socket.getaddrinfo('pair.test', 80)}))"
    for options in "", "single-request":  # a guest's second question may come after the answer to its first
        world.run("pair.test", "-e", f"RES_OPTIONS={options}", "python3", "-c", script).expect(
            f"{PUBLIC} {outside.PUBLIC_V6}\n")


def test_a_shared_address_serves_only_the_allowed_name(box: Box) -> None:
    world = Outside(box)
    world.run("good.test", *CURL, "--connect-to", "::good.test:", "https://shared.test/page").complains(
        HANDSHAKE_FAILED, "--allow-net shared.test")
    world.run("good.test", *CURL, "good.test/page", "--next", "-s", "-H", "Host: shared.test", "good.test").complains(
        CUT_OFF, "--allow-net shared.test")
    check_equal(world.log("requests"), b"good.test\n")
    world.run(PUBLIC, *CURL, "-H", "Host: shared.test", f"{PUBLIC}/page").expect("the page\n")


def test_a_private_address_needs_a_rule_of_its_own(box: Box) -> None:
    world = Outside(box)
    world.run("public", *CURL, "other.test:8080/page").expect("the page\n")
    world.run("inner.test", *CURL, "inner.test").complains(NO_SUCH_HOST, f"--allow-net {PRIVATE}")
    for spelling in PRIVATE, f"[::ffff:{PRIVATE}]":
        world.run("public 0.0.0.0/0", *CURL, spelling).complains(CANNOT_CONNECT, f"--allow-net {PRIVATE}:80")
    world.run("inner.test 10.0.0.0/8", *CURL, "inner.test/page").expect("the page\n")


def test_the_hosts_loopback_has_a_name(box: Box) -> None:
    world = Outside(box)
    alias = "host.sentry.internal"
    world.run(f"{alias}:8080", *CURL, f"{alias}:8080/page").expect("the page\n")
    world.run(f"{alias}:8080", *CURL, "localhost:8080").expect(status=CANNOT_CONNECT)
    world.run(f"{alias}:8080", *CURL, f"{alias}:7000").complains(CANNOT_CONNECT, f"--allow-net {alias}:7000")
    world.run(f"{alias}:1", *CURL, f"{alias}:1").expect(status=CANNOT_CONNECT)
    world.run("127.0.0.1:8080", *CURL, f"{alias}:8080/page").expect("the page\n")
    world.run("127.0.0.1:8080", *CURL, "localhost:8080").complains(CANNOT_CONNECT, alias)
    world.run("public", *CURL, f"{alias}:8080").complains(NO_SUCH_HOST, f"--allow-net {alias}:PORT")


def test_a_connection_that_the_peer_refuses_says_so(box: Box) -> None:
    script = f"import errno, socket; print(errno.errorcode[socket.socket().connect_ex(('{PUBLIC}', 1))])"
    Outside(box).run(f"{PUBLIC}:1", "python3", "-c", script).expect("ECONNREFUSED\n")


def test_git_clones_and_pip_installs(box: Box) -> None:
    box.need("git", "pip3")
    world = Outside(box)
    box.native("sh", "-c", "git init -q repo && cd repo && cp ../page . && git add . && git -c user.name=A "
               "-c user.email=a@test commit -qm page && git update-server-info").expect()
    box.write("index/tiny/index.html", '<a href="/tiny-1-py3-none-any.whl">tiny</a>')
    with zipfile.ZipFile(box.work / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "installed\n")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    clone = "git -c http.sslCAInfo=cert.pem clone -q https://good.test/repo/.git /tmp/r && cat /tmp/r/page"
    install = ("pip3 install -qq --retries 0 --disable-pip-version-check --cert cert.pem -i https://good.test/index"
               " -t /tmp/t tiny && cat /tmp/t/tiny.py")
    for script, output in (clone, "the page\n"), (install, "installed\n"):
        world.run("good.test", "sh", "-c", script).expect(output)
        refused = world.run("", "sh", "-c", script)
        check(refused.status and "--allow-net good.test" in refused.stderr, refused)


UPLOAD = f"""
import socket, sys
with socket.create_connection(("good.test", {DIGEST_PORT})) as s:
    s.sendall(bytes(range(256)) * 100_000)
    if sys.argv[1] == "wait":
        s.shutdown(socket.SHUT_WR)
        print(s.makefile().read())
"""


def test_large_streams_arrive_whole_even_after_an_exit(box: Box) -> None:
    world = Outside(box)
    data = bytes(range(256)) * 100_000
    digest = hashlib.sha256(data).hexdigest()
    world.run(f"good.test:{DIGEST_PORT}", "python3", "-c", UPLOAD, "leave").expect()
    wait_until(lambda: world.log("digest"), "the server has read it all")
    check_equal(world.log("digest").decode(), digest)
    world.run(f"good.test:{DIGEST_PORT}", "python3", "-c", UPLOAD, "wait").expect(f"{digest}\n")
    (box.work / "large").write_bytes(data)
    world.run("good.test", "sh", "-c", "curl -s good.test/large | sha256sum").expect(f"{digest}  -\n")


def test_many_connections_start_at_once(box: Box) -> None:
    script = f"""
import socket
clients = [socket.socket() for _ in range(500)]
for client in clients:
    client.setblocking(False)
    client.connect_ex(("{PUBLIC}", {GREETING_PORT}))
for client in clients:
    client.setblocking(True)
print(sum(client.recv(9) == b"hello\\n" for client in clients))
"""
    Outside(box).run(PUBLIC, "python3", "-c", script).expect("500\n")


SERVER = """
import http.server, socket, sys
http.server.HTTPServer.address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = http.server.HTTPServer((sys.argv[1], 8000), http.server.SimpleHTTPRequestHandler)
print("ready", flush=True)
server.handle_request()
"""


@in_every_jail
def test_a_published_port_reaches_a_server_at_any_address(box: Box) -> None:
    world = Outside(box)
    for address in "127.0.0.1", "::1", "0.0.0.0":
        guest = world.start("-p", "0:8000", "python3", "-c", SERVER, address)
        check_equal(guest.read_line(), "ready\n")
        assert guest.popen.stderr
        port = re.findall(r"127\.0\.0\.1:(\d+)", guest.popen.stderr.readline().decode())[0]
        world.native(*CURL, f"{PUBLIC}:{port}").expect(status=CANNOT_CONNECT)
        world.native(*CURL, f"127.0.0.1:{port}/page").expect("the page\n")
        guest.finish().expect(stderr=None)
    world.run("", "-p", "8080", "true").complains(125, "127.0.0.1:8080", "-p 0:8080")


def test_keep_alives_and_resets_reach_the_peer(box: Box) -> None:
    world = Outside(box)
    guest = world.start("--allow-net", PUBLIC, "python3", "-uc", f"""
import socket, struct
s = socket.create_connection(("{PUBLIC}", {DIGEST_PORT}))
s.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
input()""")
    wait_until(lambda: "keepalive" in world.native("ss", "-to").stdout, "the host's socket sends keep-alives")
    guest.finish("\n").expect()
    wait_until(lambda: not world.native("ss", "-Hta", "state", "connected").stdout, "the connection is gone")
    check_equal(world.log("digest"), b"")


def test_the_resolver_is_filtered_and_ends_with_the_launcher(box: Box) -> None:
    guest = Outside(box).start("--allow-net", "good.test", "sh", "-c", "getent hosts good.test; read line")
    check(PUBLIC in guest.read_line(), "the name did not resolve")
    resolver, = (pid for pid in descendants(guest.pid) if "resolver" in Path(f"/proc/{pid}/comm").read_text())
    check("Seccomp:\t2" in Path(f"/proc/{resolver}/status").read_text(), "the resolver has no filter")
    guest.popen.kill()
    wait_until(lambda: state_of(resolver) in "XZ", "the resolver has ended")


def test_mistaken_options_name_the_cure(box: Box) -> None:
    box.run("--allow-net", "https://good.test", "true").complains(125, "no URL")
    box.run("--allow-net", "localhost:80", "true").complains(125, "host.sentry.internal")
    box.run("-p", "80/udp", "true").complains(125, "[[ADDR:]HOSTPORT:]PORT")
