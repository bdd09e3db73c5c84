"""The caller's proxies, --forward and --host-socket."""
import base64
import json
import socket
from pathlib import Path

from tests.box import TIMEOUT_SECONDS, Box, Result, Word, check, check_equal, descendants, in_every_jail, wait_until
from tests.integration.api_server import ALIAS, Api
from tests.integration.outside import GREETING_PORT, OTHER_PUBLIC, PRIVATE, PUBLIC
from tests.integration.test_egress import CANNOT_CONNECT, HANDSHAKE_FAILED, NO_SUCH_HOST, Outside
from tests.integration.test_secrets import memory_holds, name_of

PASSWORD = "pw-7Gx2Kq9Lm4Zt8Vb"
PROXY = f"http://me:%70{PASSWORD[1:]}@localhost:3128/"
CURL = ["curl", "-sf", "--max-time", "20"]
QUOTING_PROXY = r"""
import socket
server = socket.create_server(("127.0.0.1", 3128))
print("ready")
client = server.accept()[0]
client.sendall(b"HTTP/1.0 503 As an error page would\r\n\r\n" + client.recv(4096))
"""


class Company(Outside):
    """Only the proxy can resolve outside names. It makes tunnels to two ports."""

    def __init__(self, box: Box) -> None:
        box.need("tinyproxy")
        super().__init__(box)
        settings = box.write("proxy.conf", f'Port 3128\nListen 127.0.0.1\nBasicAuth me {PASSWORD}\nConnectPort 443\n'
                             f'ConnectPort {GREETING_PORT}\nLogFile "{box.work}/proxy.log"\nLogLevel Connect\n')
        box.start_native(*self.enter, "unshare", "-m", "tinyproxy", "-d", "-c", settings)
        wait_until(lambda: ":3128" in self.native("ss", "-ltn").stdout, "the proxy listens")
        hosts = box.write("few-hosts", f"{OTHER_PUBLIC} other.test\n{PRIVATE} inner.test\n")
        self.native("mount", "--bind", hosts, "/etc/hosts").expect()

    def behind(self, *arguments: Word, **variables: str) -> Result:
        variables = {"HTTPS_PROXY": PROXY, "http_proxy": PROXY, **variables}
        return self.box.native(*self.enter, self.box.sentry_run, "--jail", self.box.setting.jail,
                               "--ca-bundle=cert.pem", *arguments, env=variables)

    def asked(self) -> list[str]:
        lines = self.log("proxy.log").decode().splitlines()
        return [" ".join(line.split()[-3:-1]) for line in lines if "Request (" in line]


@in_every_jail
def test_allowed_connections_go_through_the_proxy(box: Box) -> None:
    world = Company(box)
    world.behind("--allow-net=good.test", *CURL, "https://good.test/page", "http://good.test/page").expect(
        "the page\n" * 2)
    greeting = ["bash", "-c", f"cat </dev/tcp/$0/{GREETING_PORT}"]
    world.behind(f"--allow-net=good.test:{GREETING_PORT}", *greeting, "good.test").expect("hello\n")
    world.behind(f"--allow-net={PUBLIC}", *greeting, PUBLIC).expect("hello\n")
    world.behind("--allow-net=public", *CURL, "good.test:8080/page").complains(0, "only plain HTTP")
    world.behind("--secret=KEY@good.test", *CURL, "https://good.test/page", KEY="a long key").expect("the page\n")
    check_equal(world.asked(), ["CONNECT good.test:443", "GET http://good.test/page",
                                f"CONNECT good.test:{GREETING_PORT}", f"CONNECT {PUBLIC}:{GREETING_PORT}",
                                "CONNECT good.test:8080", "GET http://good.test:8080/page", "CONNECT good.test:443"])


def test_the_rules_hold_behind_a_proxy(box: Box) -> None:
    world = Company(box)
    good = "--allow-net=good.test"
    world.behind(good, *CURL, "https://shared.test").complains(NO_SUCH_HOST, "--allow-net shared.test")
    world.behind(good, *CURL, "good.test:8080").complains(CANNOT_CONNECT, "--allow-net good.test:8080")
    world.behind(good, *CURL, "-H", "Host: shared.test", "good.test").complains(22, "another server")
    world.behind("--allow-http=GET good.test/page", *CURL, "good.test/hosts").complains(22, "--allow-http")
    world.behind("--allow-net=public", *CURL, "inner.test").complains(CANNOT_CONNECT, f"--allow-net {PRIVATE}")
    world.behind("--allow-net=public", "bash", "-c", "exec 2>/dev/null </dev/tcp/a.0x7f/80").complains(1, "a name")
    check_equal(world.asked(), [])
    world.behind(good, *CURL, "--connect-to", "::good.test:", "https://shared.test/page").complains(
        HANDSHAKE_FAILED, "--allow-net shared.test")
    check_equal(world.log("requests"), b"")


def test_no_proxy_and_the_hosts_loopback_are_direct(box: Box) -> None:
    world = Company(box)
    for exceptions in "*", "a.test, .other.test", "TEST", "other.test:8080,192.0.2.0/24":
        world.behind("--allow-net=other.test:8080", *CURL, "other.test:8080/page", NO_PROXY=exceptions).expect(
            "the page\n")
    world.behind(f"--allow-net={PUBLIC}", *CURL, f"{PUBLIC}/page", no_proxy="192.0.2.0/24").expect("the page\n")
    world.behind("--allow-net=public", f"--allow-net={ALIAS}", *CURL, f"{ALIAS}/page").expect("the page\n")
    check_equal(world.asked(), [])
    world.behind("--allow-net=other.test", *CURL, "other.test/page", NO_PROXY="her.test,other.test:1").expect()
    check_equal(world.asked(), ["GET http://other.test/page"])


def test_a_proxys_failures_are_explained(box: Box) -> None:
    world = Company(box)
    fetch = ["--allow-net=good.test", *CURL, "https://good.test/page"]
    for url, status, cause in (("me:mistaken@127.0.0.1:3128", CANNOT_CONNECT, "USER:PASSWORD@ in HTTPS_PROXY"),
                               ("me:mistaken@127.0.0.1:1", CANNOT_CONNECT, "cannot reach the proxy"),
                               ("http://me:mistaken@missing.test", CANNOT_CONNECT, "cannot find the proxy"),
                               ("socks4://me:mistaken@127.0.0.1:1", 125, "only http://"),
                               ("http://me:mistaken@127.0.0.1:port", 125, "not a proxy's URL")):
        check("mistaken" not in world.behind(*fetch, HTTPS_PROXY=url).complains(status, cause).stderr, url)
    box.run("true", env={"HTTPS_PROXY": "socks4://127.0.0.1:1"}).expect()


def test_a_socks_proxy_serves_every_port(box: Box) -> None:
    box.need("microsocks")
    world = Company(box)
    for options in ["-p", "1080"], ["-p", "1081", "-u", "me", "-P", PASSWORD]:
        box.start_native(*world.enter, "microsocks", "-i", "127.0.0.1", *options)
        wait_until(lambda: f":{options[1]}" in world.native("ss", "-ltn").stdout, "the proxy listens")
    fetch = ["--allow-net=other.test", "--allow-net=good.test", *CURL]
    hosts = box.write("all-hosts", f"{PUBLIC} good.test\n")
    world.native("mount", "--bind", hosts, "/etc/hosts").expect()
    for url in "socks5://127.0.0.1", f"socks5h://me:%70{PASSWORD[1:]}@localhost:1081":
        world.behind(*fetch, "https://good.test/page", "http://good.test/page", HTTPS_PROXY=url,
                     http_proxy=url).expect("the page\n" * 2)
        world.behind(f"--allow-net={PUBLIC}", "bash", "-c", f"cat </dev/tcp/{PUBLIC}/{GREETING_PORT}",
                     HTTPS_PROXY=url).expect("hello\n")
    for url, host, cause in (("me:mistaken@127.0.0.1:1081", "good", "USER:PASSWORD@"),
                             ("127.0.0.1:1081", "good", "USER:PASSWORD@"),
                             ("127.0.0.1", "other", "refused a tunnel")):
        world.behind(*fetch, f"https://{host}.test", HTTPS_PROXY=f"socks5://{url}").complains(CANNOT_CONNECT, cause)
    check_equal(world.asked(), [])


def test_the_guest_never_sees_the_proxys_password(box: Box) -> None:
    world = Outside(box)
    token = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    check_equal(box.start_native(*world.enter, "python3", "-uc", QUOTING_PROXY).read_line(), "ready\n")
    run = box.start_native(*world.enter, box.sentry_run, f"--allow-net={PUBLIC}", "sh", "-c",
                           f"curl -s {PUBLIC} | grep -i proxy-auth; env; cat", env={"HTTP_PROXY": PROXY})
    check_equal(run.read_line(), f"Proxy-Authorization: Basic {'x' * len(token)}\r\n")
    for pid in descendants(run.pid):
        if name_of(pid) == "sentry" and box.uid == 0:
            check(not memory_holds(pid, PASSWORD) and not memory_holds(pid, token), "the sentry has it")
    check("proxy" not in run.finish().expect().stdout.lower(), "the guest has a proxy variable")


def test_a_ruled_host_is_not_reached_by_way_of_a_neighbour(box: Box) -> None:
    world = Outside(box)
    options = ["--ca-bundle=cert.pem", "--allow-net=shared.test", "--allow-http=GET good.test/page", *CURL]
    world.start(*options, "https://good.test/page", "https://shared.test/page").finish().expect("the page\n" * 2)
    world.start(*options, "--connect-to", "::shared.test:", "https://good.test/hosts").finish().complains(
        HANDSHAKE_FAILED, "only at the address of its name")
    world.start("--ca-bundle=cert.pem", "--allow-http=GET *.wild.test/page", *CURL,
                "https://a.wild.test/page").finish().expect("the page\n")
    box.environment["KEY"] = "a long key"
    world.start("--ca-bundle=cert.pem", "--secret=KEY@good.test", "--allow-http=GET good.test:443/page", *CURL,
                "http://good.test/hosts").finish().complains(22, "--allow-http")


def test_a_private_server_must_prove_its_name(box: Box) -> None:
    world = Outside(box)
    world.native("mount", "--bind", box.write("moved", f"{PRIVATE} good.test a.wild.test\n"), "/etc/hosts").expect()
    options = ["--ca-bundle=cert.pem", "--allow-http=GET good.test/*", "--allow-http=GET *.wild.test/*", *CURL]
    world.start(*options, "https://good.test/page").finish().expect("the page\n")
    world.start(*options, "http://good.test/page").finish().complains(22, "not a public one")
    world.start(*options, "https://a.wild.test/page").finish().complains(22, f"--allow-net {PRIVATE}")
    check_equal(world.log("requests"), b"good.test\n")


@in_every_jail
def test_forward_puts_a_host_port_on_the_guests_loopback(box: Box) -> None:
    box.need("curl")
    with Api() as api, Api() as other:
        box.run(f"--forward={api.port}", *CURL, f"localhost:{api.port}").expect("ok\n")
        box.run(f"--forward=80:{api.port}", *CURL, "localhost", "127.0.0.1").expect("ok\n" * 2)
        box.run("-q", f"--forward={api.port}", *CURL, f"localhost:{other.port}").expect(status=CANNOT_CONNECT)
        own = ("import socket; server = socket.create_server(('127.0.0.1', 5432)); "
               "socket.create_connection(('127.0.0.1', 5432)); print(server.accept()[1][0])")
        box.run(f"--forward=5432:{api.port}", "python3", "-c", own).expect("127.0.0.1\n")
        check_equal((len(api.requests), other.requests), (3, []))
    box.run("-q", f"--forward={api.port}", *CURL, f"localhost:{api.port}").expect(status=CANNOT_CONNECT)
    box.run("--forward=0", "true").complains(125, "[GUESTPORT:]PORT")
    box.run("--forward=1:2", "--forward=1:3", "true").complains(125, "twice")


def listening(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    path.chmod(0o666)
    server.settimeout(TIMEOUT_SECONDS)
    server.listen()
    return server


@in_every_jail
def test_host_socket_opens_one_socket(box: Box) -> None:
    client = """if True:
        import socket, sys
        for path in sys.stdin:
            with socket.socket(socket.AF_UNIX) as connection:
                failed = connection.connect_ex(path.strip())
                print("closed" if failed else connection.send(b"you") and connection.recv(99).decode(), flush=True)"""
    far, near, other = box.top / "far.sock", box.work / "near.sock", box.work / "other.sock"

    def converse(path: Word, server: socket.socket) -> None:
        assert run.popen.stdin
        run.popen.stdin.write(f"{path}\n".encode())
        with server.accept()[0] as connection:
            connection.sendall(b"hello " + connection.recv(9))
        check_equal(run.read_line(), "hello you\n")

    with listening(far) as far_server, listening(near), listening(other):
        run = box.start("--host-socket", far, "--host-socket=near.sock", "--report=../report.json", "python3", "-c",
                        client)
        converse(far, far_server)
        with listening(near) as restarted:
            converse("near.sock", restarted)
            restarted.shutdown(socket.SHUT_RDWR)  # another test's fork may hold a copy for a moment
        run.finish("other.sock\nnear.sock\n").expect("closed\nclosed\n")
    grants = json.loads((box.top / "report.json").read_text())["sandbox"]["grants"]
    check({"kind": "host-socket", "rule": str(far)} in grants, grants)
    box.run("--host-socket=missing", "true").complains(125, "start its server")
    box.run("--host-socket=.", "true").complains(125, "not a socket")
