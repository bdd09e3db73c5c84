"""How the HTTP helper carries unusual messages, gRPC, and many streams, against servers on the loopback."""
import contextlib
import gzip
import socket
from collections.abc import Iterator
from urllib.parse import quote

from tests.box import Box, check, check_equal
from tests.integration.api_server import ALIAS
from tests.integration.test_secrets import CURL, RAW_CLIENT, SECRET, World, served

GRPC = """
const zlib = require("zlib");
const message = (flags, data) => {
  const prefix = Buffer.from([flags, 0, 0, 0, 0]);
  prefix.writeUInt32BE(data.length, 1);
  return Buffer.concat([prefix, data]);
};
"""
SERVER = GRPC + """
const [cert, key] = process.argv.slice(1).map(name => require("fs").readFileSync(name));
const server = require("http2").createSecureServer({cert, key, maxSessionMemory: 500}).on("sessionError", () => {});
server.on("stream", (stream, headers) => {
  const [, name, argument] = headers[":path"].split("/"), secret = Buffer.from(headers["x-key"] ?? "");
  stream.on("error", () => {});
  if (name == "grpc") {
    stream.respond({"content-type": "application/grpc", "grpc-encoding": argument});
    stream.write(message(1, zlib.gzipSync(secret)));
    stream.on("data", () => stream.write(message(0, secret.subarray(0, 8)))).on("end", () => stream.end());
  } else if (name == "gzip") {
    stream.respond({"content-encoding": "gzip"});
    stream.end(Buffer.concat(Array(+argument).fill(zlib.gzipSync(Buffer.alloc(1 << 20)))));
  } else {
    stream.respond();
    stream.end(Buffer.alloc(+argument << 20));
  }
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
"""
CLIENT = GRPC + """
const {once} = require("events"), key = process.env.KEY;
const session = require("http2").connect(process.argv[1], {maxSessionMemory: 500});
const call = (path, method = "GET") => session.request({":method": method, ":path": path, "x-key": key});
const size = async stream => { let total = 0; for await (const data of stream) total += data.length; return total; };
(async () => { %s })().then(() => session.close());
"""


@contextlib.contextmanager
def http2_served(box: Box) -> Iterator[tuple[World, str]]:
    box.need("node")
    with served(box) as world:
        server = box.start_native("node", "-e", SERVER, box.top / "server-cert.pem", box.top / "server-key.pem")
        yield world, f"{ALIAS}:{server.read_line().strip()}"


def run_client(world: World, host: str, script: str) -> str:
    return world.run("-q", "--timeout=60s", f"--secret=KEY@{host}", "node", "-e", CLIENT % script,
                     f"https://{host}").expect().stdout


def test_grpc_messages_are_unpacked_and_never_wait_for_the_next(box: Box) -> None:
    script = f"""
        const stream = call("/grpc/gzip", "POST"), [head] = await once(stream, "response");
        const next = async length => {{
          for (let data; ; await once(stream, "readable")) if (data = stream.read(5 + length)) return data;
        }};
        console.log(head["grpc-encoding"], (await next(key.length)).equals(message(0, Buffer.from(key))));
        stream.write(message(0, Buffer.from("more")));
        console.log((await next(8)).equals(message(0, Buffer.from("{SECRET[:8]}"))));
        await size(stream.end());
        console.log((await once(call("/grpc/snappy").resume(), "response"))[0][":status"]);"""
    with http2_served(box) as (world, host):
        check_equal(run_client(world, host, script), "undefined true\ntrue\n502\n")


def test_a_compressed_response_is_unpacked_at_its_readers_pace(box: Box) -> None:
    with http2_served(box) as (world, host):
        check_equal(run_client(world, host, 'console.log(await size(call("/gzip/100")) >> 20);'), "100\n")


def test_unread_streams_do_not_stall_the_others(box: Box) -> None:
    script = """
        const unread = [...Array(20)].map(() => call("/plain/3"));
        await Promise.all(unread.map(stream => once(stream, "readable")));
        console.log(await size(call("/plain/8")) >> 20);
        unread.forEach(stream => stream.destroy());"""
    with http2_served(box) as (world, host):
        check_equal(run_client(world, host, script), "8\n")


def test_a_client_of_http2_is_sent_away_from_a_connection_with_no_server(box: Box) -> None:
    script = """
        const left = once(session, "goaway"), [head] = await once(call("/").resume(), "response");
        await left;
        console.log(head[":status"]);"""
    box.need("node")
    with served(box) as world, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        check_equal(run_client(world, f"{ALIAS}:{closed.getsockname()[1]}", script), "502\n")


def test_any_method_passes(box: Box) -> None:
    with served(box) as world:
        world.shell(f"{CURL} -X LIST $URL; {CURL} -X QUERY -d x $URL", f"--allow-http=LIST,QUERY {world.api.host}")\
            .expect("ok\nok\n")
        check_equal([(request.method, request.body) for request in world.api.requests],
                    [("LIST", b""), ("QUERY", b"x")])


def test_a_body_is_not_taken_for_a_request_nor_a_request_for_a_body(box: Box) -> None:
    with served(box) as world:
        host = f"Host: {ALIAS}\r\n"
        world.run(world.secret, "python3", "-c", RAW_CLIENT, str(world.api.port),
                  f"\r\nGET /é HTTP/1.1\r\n{host}Content-Length: 1\r\n\r\nx",
                  f"PUT /early HTTP/1.1\r\n{host}Expect: 100-continue\r\nContent-Length: 9\r\n\r\n").expect(
                      "200\n401\n")
        check_equal(world.api.requests[0].headers["connection"], "close")


def test_a_compressed_response_that_is_cut_short_looks_so(box: Box) -> None:
    with served(box) as world:
        response = b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b"text")
        world.shell(f"curl -s $URL/raw/{quote(response, safe='')}").expect("text")
        check(world.shell(f"curl -s $URL/raw/{quote(response[:-4], safe='')}").status, "it passed for whole")
