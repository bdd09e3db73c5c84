"""--secret, --allow-http and --ca-bundle, against servers on the loopback."""
import base64
import contextlib
import hashlib
import json
import os
import re
import shutil
import ssl
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tests.box import ROOT, Box, Process, Result, Skip, Word, check, check_equal, descendants, heavy, in_both_tiers
from tests.box import in_every_jail, wait_until
from tests.images import file, local_image, symlink
from tests.integration.api_server import ALIAS, LARGE_BYTES, Api, make_certificate
from tests.integration.boxes import Boxes

SECRET = "sk-live/Qm7+vX2pLw9ZrT4bN8cY1hK6="
CURL = "curl -sS --max-time 20"
SEND = f'{CURL} -H "X-Key: $KEY"'
STATUS = f"{CURL} --path-as-is -o /dev/null -w '%{{http_code}} '"
RAW_CLIENT = """
import socket, ssl, sys
for request in sys.argv[2:]:
    with ssl.create_default_context().wrap_socket(socket.create_connection(("%s", int(sys.argv[1]))),
                                                  server_hostname="%s") as connection:
        connection.sendall(request.encode())
        print(*(line.split()[1].decode() for line in connection.makefile("rb") if line.startswith(b"HTTP/")))
""" % (ALIAS, ALIAS)
HTTP2_SERVER = """
const fs = require("fs"), [cert, key] = process.argv.slice(1).map(name => fs.readFileSync(name));
const server = require("http2").createSecureServer({cert, key, maxSessionMemory: 200}).on("sessionError", () => {});
server.on("stream", (stream, headers) => {
  const secret = headers["x-key"] ?? "";
  fs.appendFileSync("seen", `${headers[":method"]} ${headers[":path"]} ${secret}\\n`);
  stream.on("error", () => {});
  stream.respond({"content-type": "application/grpc", "x-key": secret}, {waitForTrailers: true});
  stream.on("wantTrailers", () => stream.sendTrailers({"grpc-status": "0", "grpc-message": secret}));
  if (headers[":path"] == "/key") stream.write(secret.slice(0, 9), () => stream.end(secret.slice(9)));
  else stream.pipe(stream);
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
"""
HTTP2_CLIENT = """
const session = require("http2").connect(process.argv[1], {maxSessionMemory: 200}), key = process.env.KEY;
const call = (path, talk) => new Promise(done => {
  const stream = session.request({":method": "POST", ":path": path, "x-key": key, te: "trailers"}), got = {size: 0};
  stream.on("response", head => Object.assign(got, {status: head[":status"], head: head["x-key"] == key}));
  stream.on("trailers", trailer => got.trailer = trailer["grpc-message"] == key);
  stream.on("data", data => { got.size += data.length; got.text = ((got.text ?? "") + data).slice(-99); });
  stream.on("close", () => done(got));
  talk(stream);
});
(async () => {
  const echo = await call("/key", stream => stream.end());
  console.log(echo.status, echo.head, echo.text == key, echo.trailer);
  const ping = "\\0\\0\\0\\0\\x01s";
  let turns = 0; // each message ends as the secret begins, and the next waits for its echo
  await call("/talk", stream => stream.on("data", () => ++turns < 5 ? stream.write(ping) : stream.end()).write(ping));
  const many = await Promise.all([...Array(150)].map(() => call("/talk", stream => stream.end("x".repeat(300000)))));
  console.log(turns, many.every(got => got.size == 300000 && got.trailer));
  console.log((await call("/closed", stream => stream.end("x".repeat(1 << 20)))).status);
  session.close();
})();
"""


class World:
    def __init__(self, box: Box, api: Api, authority: Path) -> None:
        self.box, self.api, self.authority = box, api, authority
        self.secret = f"--secret=KEY@{api.host}"

    def start(self, *arguments: Word, **options: Any) -> Process:
        return self.box.start("--ca-bundle", self.authority, "-e", f"URL={self.api.url}", *arguments,
                              env={"KEY": SECRET}, **options)

    def run(self, *arguments: Word) -> Result:
        return self.start(*arguments).finish(timeout=120)

    def shell(self, script: str, *options: Word) -> Result:
        return self.run(*(options or [self.secret]), "sh", "-ec", script)

    def keys(self) -> list[str | None]:
        return [request.headers.get("x-key") for request in self.api.requests]


@contextlib.contextmanager
def served(box: Box) -> Iterator[World]:
    box.need("curl", "openssl")
    authority, certificate, key = make_certificate(box.top)
    with Api(certificate, key) as api:
        yield World(box, api, authority)


def helper_of(run: Process) -> int | None:
    return next((pid for pid in descendants(run.pid) if name_of(pid) == "sentry-http"), None)


def name_of(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return ""


def memory_holds(pid: int, text: str) -> bool:
    """Whether any twelve bytes of the text are in the process's writable memory."""
    pieces = re.compile(b"|".join(re.escape(text[at:at + 12].encode()) for at in range(len(text) - 11)))
    with contextlib.suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if "w" in line.split()[1] and end - start <= 64 << 20:
                with contextlib.suppress(OSError):
                    if pieces.search(os.pread(memory.fileno(), end - start, start).replace(bytes(4096), b"\0")):
                        return True
    return False


@in_every_jail
def test_the_value_goes_only_into_headers(box: Box) -> None:
    with served(box) as world:
        result = world.shell(f'echo "$KEY"; {SEND} -u "me:$KEY" -d "$KEY" "$URL/path?é=$KEY"').expect()
        placeholder, request = result.stdout.split()[0], world.api.requests[0]
        check(placeholder != SECRET and placeholder != world.shell('echo "$KEY"').stdout.strip(), placeholder)
        check_equal(request.headers["x-key"], SECRET)
        check_equal(base64.b64decode(request.headers["authorization"].split()[1]).decode(), f"me:{SECRET}")
        check_equal((request.target, request.body.decode()), (f"/path?%C3%A9={placeholder}", placeholder))


def test_no_echo_shows_the_value(box: Box) -> None:
    with served(box) as world:
        result = world.shell(f'echo "$KEY"; {SEND} -i -u "me:$KEY" --compressed $URL/echo $URL/drip $URL/encoded/gzip')
        placeholder, rest = result.expect().stdout.split("\n", 1)
        check(rest.count(placeholder) >= 8 and rest.endswith("." + placeholder), result)
        check(f"\r\n\r\n{placeholder}X-Last: {placeholder}\r\n" in rest, result)
        for form in SECRET, quote(SECRET), base64.b64encode(f"me:{SECRET}".encode()).decode():
            check(not any(form[at:at + 8] in rest for at in range(2, len(form) - 8)), result)
        check_equal(world.api.requests[0].headers["accept-encoding"], "identity")
        world.shell(f"{STATUS} $URL/encoded/br").complains(0, "compression").expect("502 ", stderr=None)


@in_both_tiers
def test_the_value_is_in_no_jailed_process_and_no_file(box: Box) -> None:
    with served(box) as world:
        other = "file-4Hq8Zx1Vb7Nm3Lk9Pw2Rt"
        box.write("key.txt", other)
        run = world.start(world.secret, f"--secret-file=OTHER@{world.api.host}=key.txt", "--report=../report.json",
                          "--trace=../trace", "--changes=../layer", "sh", "-c",
                          f'{SEND} -H "X-Other: $OTHER" $URL/echo >echo; cat key.txt /proc/*/environ >>echo 2>&1;'
                          "echo ready; read -r line || true")
        check_equal(run.read_line(), "ready\n")
        check_equal(world.api.requests[0].headers["x-other"], other)
        jailed = [pid for pid in descendants(run.pid) if name_of(pid) in ("sentry", "sentry-stub")]
        try:
            check(any(memory_holds(pid, world.api.host) for pid in jailed), "the search finds nothing at all")
            for pid in jailed:
                check(not memory_holds(pid, SECRET) and not memory_holds(pid, other), f"{name_of(pid)} has it")
        except PermissionError:
            raise Skip("needs to read the memory of the sandbox") from None
        run.finish().expect(stderr=None)
        for path in box.top / "report.json", box.top / "trace", *(box.top / "layer").rglob("*"):
            check(path.is_dir() or not re.search(b"Qm7.vX2pLw|4Hq8Zx1Vb7|BEGIN CERTIFICATE-----\n", path.read_bytes()),
                  path)


def test_other_places_get_only_the_placeholder(box: Box) -> None:
    with served(box) as world, Api(box.top / "server-cert.pem", box.top / "server-key.pem") as other, Api() as plain:
        script = f'echo "$KEY"; {SEND} -L $URL/redirect/{quote(other.url)}/ {plain.url}'
        for opening in f"--allow-net={other.host}", f"--allow-http=* {other.host}/*":
            result = world.shell(script, world.secret, opening, f"--secret=KEY@{plain.host}").complains(0, "https://")
            for api in other, plain:
                check_equal(api.requests[-1].headers["x-key"], result.stdout.split()[0])
        check_equal(world.keys(), [SECRET] * 2)
        for forgery in "-H 'Host: other.test'", f"-H 'Host: {other.host}'", "--request-target https://other.test/":
            world.shell(f"{STATUS} {forgery} $URL").complains(0, "another server").expect("403 ", stderr=None)
        check_equal(len(world.api.requests), 2)


def test_only_named_hosts_are_decrypted_and_only_then_is_there_a_helper(box: Box) -> None:
    with served(box) as world, Api(*make_certificate(box.top, "other")[1:]) as other:
        world.shell(f"{CURL} --cacert other-ca.pem {other.url}", world.secret, f"--allow-net={other.host}",
                    "--ro", f"{box.top}/other-ca.pem:{box.work}/other-ca.pem").expect("ok\n")
        text = world.shell("openssl x509 -noout -ext nameConstraints -in $NODE_EXTRA_CA_CERTS").expect().stdout
        check(re.search(rf"critical\s+Permitted:\s+DNS:{ALIAS}\s+Excluded:\s+IP:", text), text)
        run = box.start(f"--allow-net={other.host}", "sh", "-c", 'echo "ready$SSL_CERT_FILE"; cat')
        check_equal((run.read_line(), helper_of(run)), ("ready\n", None))


def test_a_bad_certificate_fails_the_request_and_says_why(box: Box) -> None:
    with served(box) as world:
        script = f'{STATUS} -H "X-Key: $KEY" -k'
        box.run(world.secret, "sh", "-c", f"{script} {world.api.url}", env={"KEY": SECRET}).complains(
            0, "certificate", world.api.host, "--ca-bundle").expect("502 ", stderr=None)
        authority, certificate, key = make_certificate(box.top, "misnamed", "other.test")
        with Api(certificate, key) as misnamed:
            world.shell(f"{script} {misnamed.url}", f"--secret=KEY@{misnamed.host}", "--ca-bundle",
                        authority).complains(0, "hostname mismatch").expect("502 ", stderr=None)
            check_equal(world.api.requests + misnamed.requests, [])
        world.shell(f"{script} {misnamed.url}", f"--secret=KEY@{misnamed.host}").complains(0, "Connection refused")


def test_files_are_read_as_people_save_them(box: Box) -> None:
    with served(box) as world:
        option = f"--secret-file=KEY@{world.api.host}="
        world.authority.write_bytes(b"\xef\xbb\xbf" + world.authority.read_bytes().replace(b"\n", b"\r\n"))
        for text in f"{SECRET}\n", f"\ufeff{SECRET}\r\n\r\n":
            world.shell(f"{SEND} $URL; ! cat a=b 2>/dev/null", option + str(box.write("a=b", text))).expect("ok\n")
        world.start(option + "/dev/stdin", "sh", "-c", f"{SEND} $URL").finish(SECRET).expect("ok\n")
        check_equal(world.keys(), [SECRET] * 3)
        for text, cause in ("", "empty"), ("one line\nand another", "several lines"), ("k\0e\0y\0", "UTF-16"):
            box.run(option + str(box.write("key", text)), "true").complains(125, "KEY", cause)
        damaged = box.write("damaged.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
        world.shell(f"{SEND} $URL", world.secret, "--ca-bundle", damaged).complains(0, "damaged")
        box.run(option + "missing", "true").complains(125, "missing", "No such file")


def test_mistakes_are_named_and_no_value_is_repeated(box: Box) -> None:
    box.write("project.conf", "secret = KEY@api.test\n")
    for arguments, cause in ((["--secret=UNSET@api.test"], "UNSET: there is no such variable"),
                             ([f"--secret=KEY={SECRET}@api.test"], "never from the command line"),
                             (["--secret=KEY"], "NAME@HOST"),
                             (["--secret=KEY@192.0.2.1"], "name"),
                             (["--secret=KEY@https://api.test"], "no URL"),
                             (["--secret=KEY@api.test", "-e", "KEY"], "-e"),
                             (["--secret=KEY@api.test", "-e", f"COPY=Bearer {SECRET}"], "COPY"),
                             (["--secret=KEY@api.test", "echo", f"Bearer {SECRET}"], "single quotes"),
                             (["--config=project.conf"], "came with the code"),
                             (["--ca-bundle=project.conf"], "no certificate"),
                             (["--allow-http=api.test/*"], "METHODS HOST/PATH"),
                             (["--allow-http=GET api.test/a?b"], "query"),
                             (["--allow-http=GET api.test/a/../b"], "dot segments"),
                             (["--allow-http=GET api.test/*", "--allow-net=public"], "by its address")):
        check(SECRET not in box.run(*arguments, "true", env={"KEY": SECRET}).complains(125, cause).stderr, arguments)


@in_both_tiers
def test_rules_open_only_their_requests(box: Box) -> None:
    with served(box) as world:
        host = world.api.host
        rules = [f"--allow-http=get, HEAD {host}/simple/*", f"--allow-http=POST {host}/repos/*/issues", world.secret,
                 f"--allow-net={host}"]
        allowed = ["$URL/simple/", "-I $URL/simple/a/b?c=/../d", "$URL/%73imple/@a%2fb", "$URL/x/%2e./simple/./a",
                   "-d x $URL/repos/a/issues"]
        refused = ["$URL/simple", "$URL/simplest", "$URL/simple/../admin", "$URL/simple/%2e%2E/admin",
                   "$URL/simple/..%2fadmin", "$URL/simple/%252e%252e/admin", "'$URL/simple/..;/admin'",
                   r"$URL/simple/..\\admin", "$URL/simple%2fa", "$URL/simple/%c0%ae%c0%ae/admin", "$URL/simple/a%00",
                   "$URL/admin?/simple/", "-X DELETE $URL/simple/a", "-H 'X-HTTP-Method-Override: PUT' $URL/simple/a",
                   "-d x $URL/repos/a/b/issues", "-d x $URL/repos/a%2Fb/issues", "-d x $URL/repos/a/issues/1"]
        script = "; ".join(f"{STATUS} {words}".replace("'$URL", "$URL'") for words in allowed + refused)
        world.shell(script, "-q", *rules).expect("200 " * len(allowed) + "403 " * len(refused))
        check_equal([request.target for request in world.api.requests],
                    ["/simple/", "/simple/a/b?c=/../d", "/%73imple/@a%2fb", "/simple/a", "/repos/a/issues"])

        push = f"{STATUS} -d x \"$URL/it's*?token=1\""
        hint = world.shell(push, *rules).complains(0, f"--allow-http 'POST {host}/it%27s%2A'").stderr
        world.shell(push, "--allow-http", hint.split("'")[1]).expect("200 ")


def test_the_report_lists_the_requests(box: Box) -> None:
    with served(box) as world:
        rule = f"POST {world.api.host}/digest"
        world.shell(f"{CURL} -d abc $URL/digest?private $URL/digest $URL/closed", "-q", "--report=../report.json",
                    "--allow-http", rule, world.secret).expect()
        report = json.loads((box.top / "report.json").read_text())
        common = {"method": "POST", "host": ALIAS, "port": world.api.port, "request_bytes": 3}
        check_equal(report["network"]["requests"],
                    [{**common, "path": "/digest", "status": 200, "response_bytes": 64, "count": 2},
                     {**common, "path": "/closed", "status": 403, "response_bytes": 0, "count": 1}])
        for grant in {"kind": "allow-http", "rule": rule}, {"kind": "secret", "rule": f"KEY@{world.api.host}"}:
            check(grant in report["sandbox"]["grants"], report["sandbox"])
        if Path("/usr/lib/python3/dist-packages/jsonschema").exists():
            box.native("/usr/bin/python3", "-Wignore", "-m", "jsonschema", "-i", box.top / "report.json",
                       ROOT / "docs/report.schema.json").expect()


def test_ambiguous_framing_is_refused_and_pipelining_works(box: Box) -> None:
    with served(box) as world:
        start = f"POST /digest HTTP/1.1\r\nHost: {ALIAS}\r\n"
        bad = ["Content-Length: 5\r\nTransfer-Encoding: chunked", "Content-Length: 0\r\nContent-Length: 5",
               "Transfer-Encoding: gzip, chunked", "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
               "Content-Length : 5", "Content-Length: +5", "Transfer-Encoding: \x0bchunked",
               "A: b\rContent-Length: 5", f"Host: {ALIAS}", "Content-Length: 99999999999999999999999"]
        requests = [f"{start}{headers}\r\n\r\n0\r\n\r\n" for headers in bad]
        world.run("-q", world.secret, "python3", "-c", RAW_CLIENT, str(world.api.port), *requests).expect(
            "400\n" * len(bad))
        check_equal(world.api.requests, [])

        pipeline = (f"{start}Content-Length: 1\r\n\r\na{start.replace('digest', 'closed')}Content-Length: 1\r\n\r\nb"
                    f"{start}Transfer-Encoding: chunked\r\n\r\n1;x=y\r\nc\r\n0\r\nLast: 1\r\n\r\n"
                    f"{start}Upgrade: h2c\r\nConnection: upgrade, close\r\n\r\n").replace("digest", "open")
        world.run("-q", f"--allow-http=POST {world.api.host}/open", "python3", "-c", RAW_CLIENT, str(world.api.port),
                  pipeline).expect("200 403 200 200\n")
        check_equal([(request.body, request.headers.get("last"), request.headers.get("upgrade"))
                     for request in world.api.requests], [(b"a", None, None), (b"c", "1", None), (b"", None, None)])


def test_a_response_ends_as_the_servers_does(box: Box) -> None:
    with served(box) as world:
        def fetch(response: str) -> Result:
            return world.shell(f"curl -s -w '%{{http_code}}' $URL/raw/{quote(response, safe='')}", "-q", world.secret)
        fetch("HTTP/1.0 200 OK\r\n\r\nto the end s").expect("to the end s200")
        fetch("HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 204\r\n\r\n").expect("204")
        fetch("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut").expect("cut200", status=18)
        fetch("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ncut\r\n").expect("cut200", status=18)
        check(fetch("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab").stdout.endswith("502"), "")


def test_large_bodies_and_events_stream_in_bounded_memory(box: Box) -> None:
    with served(box) as world:
        upload = f"head -c {LARGE_BYTES} /dev/zero | {CURL} -T - $URL/digest; echo"
        run = world.start(world.secret, "sh", "-c",
                          f"{CURL} $URL/large | {{ sleep 0.5; wc -c; }}; {upload}; {CURL} -N $URL/events")
        check_equal(run.read_line(), f"{LARGE_BYTES}\n")
        check_equal(run.read_line(), hashlib.sha256(bytes(LARGE_BYTES)).hexdigest() + "\n")
        check_equal(run.read_line(), "data: first\n")
        status = Path(f"/proc/{helper_of(run)}/status").read_text()
        check(int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) < 24 << 10 and "Seccomp:\t2" in status, status)
        world.api.go_on.set()
        run.finish().expect("\ndata: second\n\n")


def test_a_request_that_nobody_waits_for_still_arrives(box: Box) -> None:
    with served(box) as world, Api() as plain:
        request = f"POST / HTTP/1.1\r\nHost: {ALIAS}\r\nContent-Length: 4\r\n\r\nlast"
        world.run(f"--allow-http=POST {plain.host}/", "bash", "-c", f'printf "$0" >/dev/tcp/{ALIAS}/{plain.port}',
                  request).expect()
        wait_until(lambda: [request.body for request in plain.requests] == [b"last"], "the request has arrived")


def test_websockets_pass_and_are_scrubbed(box: Box) -> None:
    script = """if True:
        import asyncio, os, websockets
        async def main():
            key = os.environ["KEY"]
            async with websockets.connect("wss" + os.environ["URL"][5:] + "/websocket",
                                          extra_headers={"X-Key": key}) as socket:
                print(await socket.recv() == key, await socket.recv() == key)
                await socket.send("ends like sk-")
                print(await socket.recv())
        asyncio.run(main())"""
    if not Path("/usr/lib/python3/dist-packages/websockets").exists():
        raise Skip("needs python3-websockets")
    with served(box) as world:
        world.run(world.secret, "/usr/bin/python3", "-c", script).expect("True True\nends like sk-\n")
        check_equal(world.keys(), [SECRET])
        check("sec-websocket-extensions" not in world.api.requests[0].headers, world.api.requests)


def test_http2_has_streams_trailers_and_rules(box: Box) -> None:
    box.need("node")
    with served(box) as world:
        server = box.start_native("node", "-e", HTTP2_SERVER, box.top / "server-cert.pem", box.top / "server-key.pem")
        host = f"{ALIAS}:{server.read_line().strip()}"
        world.run(f"--secret=KEY@{host}", f"--allow-http=POST {host}/key", f"--allow-http=POST {host}/talk", "node",
                  "-e", HTTP2_CLIENT, f"https://{host}").complains(0, "/closed").expect(
                      "200 true true true\n5 true\n403\n", stderr=None)
        check_equal(set((box.work / "seen").read_text().splitlines()), {f"POST /key {SECRET}", f"POST /talk {SECRET}"})


def test_a_thousand_connections_hold(box: Box) -> None:
    script = """if True:
        import asyncio, os, resource, ssl, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
        context = ssl.create_default_context(cafile=os.environ["NODE_EXTRA_CA_CERTS"])
        async def ask(reader, writer):
            writer.write(f"GET / HTTP/1.0\\r\\nX-Key: {os.environ['KEY']}\\r\\n\\r\\n".encode())
            return await reader.readuntil(b"ok\\n")
        async def main():
            streams = await asyncio.gather(*(asyncio.open_connection(*sys.argv[1:], ssl=context) for _ in range(1000)))
            print(len(await asyncio.gather(*(ask(*stream) for stream in streams))), flush=True)
            os._exit(0)
        asyncio.run(main())"""
    if os.sysconf("SC_OPEN_MAX") < 2048:
        raise Skip("needs ulimit -n 2048")
    with served(box) as world:
        world.run(world.secret, "python3", "-c", script, ALIAS, str(world.api.port)).expect("1000\n")
        check_equal(world.keys(), [SECRET] * 1000)


def test_common_clients_need_no_set_up(box: Box) -> None:
    box.need("git", "pip3", "node")
    with served(box) as world:
        box.native("sh", "-c", "git init -q repo && cd repo && echo cloned >page && git add . && git -c user.name=A "
                   "-c user.email=a@test commit -qm page && git update-server-info").expect()
        with zipfile.ZipFile(box.work / "tiny-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny.py", "installed\n")
            wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
            wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr("tiny-1.dist-info/RECORD", "")
        world.api.files = {f"/{path.relative_to(box.work)}": path.read_bytes()
                           for path in box.work.rglob("*") if path.is_file()}
        world.api.files.update({"/index/tiny/": b'<a href="/tiny-1-py3-none-any.whl">tiny</a>', "/page": b"fetched"})
        strict = ("import os, ssl, urllib.request as u; c = ssl.create_default_context(); "
                  "c.verify_flags |= ssl.VERIFY_X509_STRICT; print(u.urlopen(os.environ['URL'] + '/page', "
                  "context=c).read().decode())")
        world.shell(f"""git clone -q $URL/repo/.git /tmp/repo; cat /tmp/repo/page
            pip3 install -qq --disable-pip-version-check -i $URL/index -t /tmp/site tiny; cat /tmp/site/tiny.py
            node -e 'fetch(process.env.URL + "/page").then(got => got.text()).then(console.log)'
            python3 -c "{strict}"
            env -i {CURL} $URL/page""").expect("cloned\ninstalled\nfetched\nfetched\nfetched")


@heavy
def test_java_and_go_need_no_set_up(box: Box) -> None:
    box.need("java", "go")
    box.write("Get.java", "class Get { public static void main(String[] a) throws Exception { System.out.write("
              "new java.net.URL(a[0]).openStream().readAllBytes()); System.out.flush(); } }")
    box.write("get.go", 'package main\nimport ("io"; "net/http"; "os")\nfunc main() {\n'
              "r, err := http.Get(os.Args[1]); if err != nil { panic(err) }; io.Copy(os.Stdout, r.Body) }\n")
    with served(box) as world:
        world.shell("java Get.java $URL; go run get.go $URL").expect("ok\nok\n")


def test_a_root_tree_keeps_its_own_authorities_and_saves_none_of_ours(box: Box) -> None:
    box.need("busybox")
    with served(box) as world:
        root, path = box.top / "root", "/etc/ssl/certs/ca-certificates.crt"
        own = make_certificate(box.top, "own")[0].read_text()
        box.write(f"{root}{path}", own)
        box.write(f"{root}/run/.keep")
        box.native("cp", shutil.which("busybox") or "", root).expect()
        options: list[Word] = [world.secret, "--rootfs", root, "-u0", "--no-cwd", "--changes", box.top / "layer",
                               "/busybox", "sh", "-c"]
        for name in path, "$SSL_CERT_FILE":
            text = world.run(*options, f"/busybox cat {name}").expect().stdout
            check(text.startswith(own), text)
            check_equal(ssl.create_default_context(cadata=text).cert_store_stats()["x509_ca"], 3)
        check("CERTIFICATE" not in box.run("--show-changes", box.top / "layer").stdout, "an authority was saved")
        world.run(*options, f"echo new >{path}.new && /busybox mv {path}.new {path} && /busybox cat {path}").expect(
            "new\n")
        check(world.run(*options, f"/busybox cat {path}").stdout.startswith("new\n"), "the guest's list was lost")


def test_an_image_trusts_the_authority_whatever_lists_it_has(box: Box) -> None:
    with served(box) as world:
        own = make_certificate(box.top, "own")[0].read_text()
        alpine = local_image(box, [file("etc/ssl/certs/ca-certificates.crt", own), symlink("run", "tmp"),
                                   symlink("etc/ssl/cert.pem", "certs/ca-certificates.crt"),
                                   file("opt/jdk/lib/security/cacerts", "theirs"), file("company.pem", own)],
                             name="lists", Env=["KEY=", "NODE_EXTRA_CA_CERTS=/company.pem"])
        options: list[Word] = [world.secret, "-q", "-e", "JAVA_HOME=/opt/jdk", "--image"]
        added, *lists, store = world.shell(
            "for list in $DENO_CERT /etc/ssl/cert.pem $SSL_CERT_FILE /company.pem; do cat $list; echo @; done; "
            "head -c 200 $JAVA_HOME/lib/security/cacerts", *options, alpine).expect().stdout.split("@\n", 4)
        check_equal((added.count("BEGIN"), lists), (2, [f"{own}\n{added}"] * 3))
        check("X.509" in store, store)
        # This one has no list at all. It borrows the host's curl.
        grants = [word for path in ("/usr", "/lib", "/lib64") if Path(path).exists() for word in ("--ro", path)]
        world.shell(f"/usr/bin/{SEND} $URL", *grants, *options, local_image(box)).expect("ok\n")
        check_equal(world.keys(), [SECRET])


@in_every_jail
def test_a_box_has_secrets_and_rules(box: Box) -> None:
    with served(box) as world, Boxes(box) as boxes:
        box.environment["KEY"] = SECRET
        boxes.create(world.secret, "--ca-bundle", world.authority, f"--allow-http=GET {world.api.host}/echo")
        del box.environment["KEY"]
        result = boxes.sh(f"{SEND} {world.api.url}/echo; env").expect()
        check_equal(world.keys(), [SECRET])
        check(SECRET not in result.stdout + boxes("inspect", "--json", "b").stdout, result)
        for path in boxes.state.rglob("*"):
            check(not path.is_file() or SECRET.encode() not in path.read_bytes(), path)
        boxes.sh(f"{STATUS} {world.api.url}/closed").complains(0, "--allow-http").expect("403 ", stderr=None)


def test_a_forked_process_goes_on_with_its_placeholder_and_authority(box: Box) -> None:
    script = """if True:
        import os, ssl, sys, time, urllib.request as u
        context, request = ssl.create_default_context(), u.Request(sys.argv[1], headers={"X-Key": os.environ["KEY"]})
        open("/tmp/loaded", "w")
        while not os.path.exists("/tmp/go"):
            time.sleep(0.02)
        try:
            u.urlopen(request, context=context)
        finally:
            open("/tmp/done", "w")"""
    with served(box) as world, Boxes(box) as boxes:
        box.environment["KEY"] = SECRET
        for name in "b", "unrelated":
            boxes.create(world.secret, "--ca-bundle", world.authority, name=name)
        boxes("exec", "--detach", "b", "--", "python3", "-c", script, world.api.url).expect()
        boxes.sh("until [ -e /tmp/loaded ]; do sleep 0.02; done").expect()
        boxes("snapshot", "b", box.top / "saved").expect()
        check(SECRET.encode() not in (box.top / "saved/snapshot").read_bytes(), "the snapshot has the value")
        boxes("fork", "--name", "copy", "b").expect()
        boxes("fork", "--name", "second", "copy").expect()
        boxes.sh(f"touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.02; done; {SEND} {world.api.url}",
                 name="second").expect("ok\n")
        check_equal(world.keys(), [SECRET] * 2)
        check(boxes.sh("echo $KEY").stdout != boxes.sh("echo $KEY", name="unrelated").stdout, "it is not random")
