"""Real servers and their clients, inside one sandbox."""
import os
from pathlib import Path

from tests.box import Box, Skip, check, heavy

NGINX_CONFIG = """
pid /tmp/nginx.pid;
worker_processes 2;
events {}
http {
    access_log off;
    sendfile on;
    tcp_nopush on;
    client_body_temp_path /tmp/body; proxy_temp_path /tmp/proxy; fastcgi_temp_path /tmp/fastcgi;
    uwsgi_temp_path /tmp/uwsgi; scgi_temp_path /tmp/scgi;
    server { listen unix:/tmp/files; root /tmp; }
    server { listen 8080 reuseport; listen [::1]:8080; location / { proxy_pass http://unix:/tmp/files; } }
}
"""

ASYNCIO = """
import asyncio
async def shout(reader, writer):
    writer.write((await reader.read()).upper())
    writer.close()
async def ask(address):
    reader, writer = await asyncio.open_connection(*address)
    writer.write(b"abc" * 20000)
    writer.write_eof()
    reply = await reader.read()
    writer.close()
    return reply.count(b"ABC")
async def main():
    server = await asyncio.start_server(shout, "127.0.0.1", 0, backlog=300)
    print(sum(await asyncio.gather(*(ask(server.sockets[0].getsockname()) for _ in range(300)))))
asyncio.run(main())
"""

NODE = """
const cluster = require("cluster"), http = require("http");
if (cluster.isWorker) {
    http.createServer((request, response) => request.pipe(response)).listen(0, "127.0.0.1");
} else {
    cluster.fork().on("listening", async ({ port }) => {
        const ask = () => fetch(`http://127.0.0.1:${port}`, { method: "POST", body: "x".repeat(100000) });
        const replies = await Promise.all(Array.from({ length: 50 }, async () => (await ask()).text()));
        console.log(replies.join("").length, require("os").networkInterfaces().lo[0].address);
        process.exit();
    });
}
"""

UNPRIVILEGED = ["-u", str(os.geteuid() or 1000)]


def test_nginx_answers_curl(box: Box) -> None:
    box.need("nginx", "curl")
    box.write("nginx.conf", NGINX_CONFIG)
    box.work.chmod(0o755)
    box.run(*UNPRIVILEGED, "sh", "-ec", """
        head -c 8M /dev/urandom > /tmp/large
        nginx -e stderr -c "$PWD/nginx.conf"
        for host in 127.0.0.1 [::1]; do curl -sf $host:8080/large | cmp - /tmp/large; done
        curl -sfI -o /dev/null -w '%{http_code}\\n' "localhost:8080/large?[1-200]" | grep -c ^200""").expect("200\n")


def test_redis_answers_its_benchmark(box: Box) -> None:
    box.need("redis-server", "redis-benchmark")
    box.run("sh", "-ec", """
        cd /tmp
        redis-server --unixsocket redis.sock > /dev/null &
        until redis-cli -s redis.sock ping > /dev/null 2>&1; do sleep 0.01; done
        redis-benchmark -n 5000 -c 50 -t incr > /dev/null
        redis-cli -s redis.sock get counter:__rand_int__""").expect("5000\n")


@heavy
def test_postgresql_answers_pgbench(box: Box) -> None:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not programs:
        raise Skip("needs PostgreSQL")
    box.run(*UNPRIVILEGED, "--no-cwd", "-e", "PGHOST=localhost", "-e", "PGDATABASE=postgres", "sh", "-ec", f"""
        PATH={programs.parent}:$PATH
        (initdb -A trust /tmp/db && pg_ctl -D /tmp/db -o '-k /tmp' start && pgbench -i && pgbench -c 8 -t 100) >&2
        psql -h /tmp -Atc 'select count(*) from pgbench_history'""", timeout=180).expect("800\n", stderr=None)


def test_asyncio_serves_hundreds_of_clients(box: Box) -> None:
    box.same_as_native("python3", "-c", ASYNCIO)


def test_a_node_cluster_serves_fetch(box: Box) -> None:
    box.need("node")
    box.same_as_native("node", "--no-warnings", box.write("cluster.js", NODE))


def test_ip_and_ss_show_the_sandboxs_own_network(box: Box) -> None:
    box.need("ip", "ss")
    listen = "import os, socket; s = socket.create_server(('127.0.0.1', 8000), backlog=7); os.system('ss -Hltnp')"
    words = box.run("python3", "-c", listen).expect().stdout.split()
    check(words[:4] == ["LISTEN", "0", "7", "127.0.0.1:8000"] and "python3" in words[5], words)
    words = box.run("ip", "-brief", "address").expect().stdout.split()
    check(words == ["lo", "UNKNOWN", "127.0.0.1/8", "127.0.1.1/32", "::1/128", "fe80::1/64"], words)
