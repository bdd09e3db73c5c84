"""The group that measures the HTTP helper, against nginx on the loopback."""
import os
import socket

from tests.bench.commands import timed
from tests.bench.site import Runner, Site, ending
from tests.bench.table import Case, Figure, Table, digits
from tests.box import wait_until
from tests.integration.api_server import ALIAS, make_certificate
from tests.lab import need

DOWNLOAD_BYTES = 256 << 20
NGINX_CONFIG = """
daemon off; master_process off; pid pid; worker_rlimit_nofile 4096;
events {{ worker_connections 2048; }}
http {{
    access_log off; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    ssl_protocols TLSv1.3; ssl_certificate server-cert.pem; ssl_certificate_key server-key.pem;
    server {{ listen 127.0.0.1:{port} ssl http2 backlog=2048; root .; }}
}}
"""
CROWD = """
import http.client, os, resource, ssl, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
context, start = ssl.create_default_context(), time.perf_counter()
connections = [http.client.HTTPSConnection(sys.argv[1], context=context) for _ in range(1000)]
for connection in connections:
    connection.connect()
for connection in connections:
    connection.request("GET", "/page", headers={"X-Key": os.getenv("KEY", "")})
assert all(connection.getresponse().status == 200 for connection in connections)
print(time.perf_counter() - start)
"""


def prepare_server(site: Site) -> int:
    """Returns its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    make_certificate(site.state)
    (site.state / "page").write_bytes(b"x" * 1024)
    with open(site.state / "large", "wb") as large:
        large.writelines([os.urandom(1 << 20)] * (DOWNLOAD_BYTES >> 20))
    (site.state / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))
    return port


def run_against_server(site: Site, port: int, runner: Runner, *command: str) -> list[float]:
    def listens() -> bool:
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", port))

    with ending([site.start(["nginx", "-e", "stderr", "-p", str(site.state), "-c", "nginx.conf"])]):
        wait_until(listens, "nginx listens")
        return list(map(float, site.run(runner, command).split()))


def secrets(site: Site) -> Table:
    """TLS through the HTTP helper, over a direct connection from the sandbox"""
    need("nginx", "curl", "openssl")
    port = prepare_server(site)
    host = f"{ALIAS}:{port}"
    site.environment["KEY"] = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJ"
    authority = f"{site.state}/server-ca.pem"
    direct = site.sentry("--allow-net", host, "--ro", authority, "-e", f"SSL_CERT_FILE={authority}")
    helped = site.sentry("--secret", f"KEY@{host}", "--ca-bundle", authority)

    def curl(runner: Runner, version: str, path: str, figure: str) -> list[float]:
        script = f'curl -sf --http{version} -H "X-Key: $KEY" -w "%{{{figure}}} " -o /dev/null "https://{host}/{path}"'
        return run_against_server(site, port, runner, "sh", "-c", script)

    def download(version: str) -> Case:
        name = f"download, HTTP/{version}"
        return Case(name, lambda runner: [Figure(name, curl(runner, version, "large", "speed_download")[0],
                                                 lambda value: f"{digits(value / 1e6)} MB/s")], 5)

    def request(version: str) -> Case:
        def take(runner: Runner) -> list[Figure]:
            times = curl(runner, version, "page?[0-2000]", "time_total")[1:]
            return [Figure(f"request, HTTP/{version}", sum(times) / len(times))]
        return Case(f"request, HTTP/{version}", take, 5)

    def crowd(runner: Runner) -> list[Figure]:
        return [Figure("1,000 connections", run_against_server(site, port, runner, "python3", "-c", CROWD, host)[0])]

    return Table([Runner("direct", direct.wrap), Runner("secret", helped.wrap)],
                 [download("1.1"), download("2"), request("1.1"), request("2"), Case("1,000 connections", crowd, 3)])


def secret_start(site: Site) -> Table:
    """start to exit with --secret, over a plain start"""
    site.environment["KEY"] = "sk-bench-0123456789"
    runners = [Runner("plain", site.sentry().wrap), Runner("secret", site.sentry("--secret", "KEY@api.test").wrap)]
    return Table(runners, [timed(site, "/bin/true", 100, ["/bin/true"]),
                           timed(site, "python3 -c pass", 40, ["python3", "-c", "pass"])])
