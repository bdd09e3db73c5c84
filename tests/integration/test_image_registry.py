"""Pulling from registries, all of them on loopback."""
import base64
import json
import os
import pty
import random
import select
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tests.box import PLAIN_PATH, Box, as_every_user, check, check_equal, wait_until
from tests.images import OCI, Image, base_layer, file, image_of, shell, start_tool, store_of, stored, tool, tool_of
from tests.registries import Request, serving, start_debian_registry

BASIC = base64.b64encode(b"user:pass:word").decode()


def small_image(text: str = "") -> Image:
    return image_of([file("noise", random.Random(1).randbytes(400_000)), file("text", text)])


def layer_of(image: Image) -> str:
    return str(image.manifest["layers"][0]["digest"])


def log_in(box: Box, config: object) -> None:
    box.write(box.home / ".docker/config.json", "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n"))


def push(box: Box, image: Image, name: str, *options: str) -> None:
    box.native("skopeo", "copy", "-q", "--dest-tls-verify=false", *options, image.write(box.top / "layout"),
               f"docker://{name}").expect()


@as_every_user
def test_tags_digests_and_pull_policies(box: Box) -> None:
    tool_of(box)
    name = start_debian_registry(box) + "/team/app"
    push(box, image_of(base_layer(), [file("version", "1")]), name, "--format", "v2s2")
    shell(box, name, "cat /version").expect("1")
    digest = json.loads(tool(box, "ls", "--json").stdout)[0]["digest"]
    shell(box, f"{name}@{digest}", "cat /version", "--pull", "never").expect("1")
    push(box, image_of(base_layer(), [file("version", "2")]), name, "--dest-compress-format", "zstd")
    shell(box, name, "cat /version").expect("1")
    shell(box, name, "cat /version", "--pull", "always").expect("2")
    tool(box, "prune", "--all").expect()
    shell(box, f"{name}:ignored@{digest}", "cat /version").expect("1")
    shell(box, f"{name}:none", "true").complains(125, "no such image")


def test_basic_authentication_from_the_config_and_from_helpers(box: Box) -> None:
    box.need("htpasswd")
    box.native("htpasswd", "-Bbc", box.top / "users", "user", "pass:word").expect(stderr=None)
    address = start_debian_registry(box, auth={"htpasswd": {"realm": "test", "path": str(box.top / "users")}})
    name = f"{address}/app"
    push(box, small_image(), name, "--dest-creds", "user:pass:word")
    tool(box, "pull", name).complains(1, "without credentials", f"docker login {address}")
    log_in(box, {"auths": {address: {"auth": base64.b64encode(b"user:wrong").decode()}}})
    tool(box, "pull", name).complains(1, "with the saved credentials")
    box.write(box.top / "bin/docker-credential-test", f"""#!/bin/sh
        [ "$1 $(cat)" = "get {address}" ] && echo '{{"Username": "user", "Secret": "pass:word"}}'""", 0o755)
    box.environment["PATH"] = f"{box.top}/bin:{PLAIN_PATH}"
    for config in ({"auths": {f"http://{address}/v2/": {"auth": BASIC}}}, {"credsStore": "test"},
                   {"credsStore": "none", "credHelpers": {address: "test"}}):
        log_in(box, config)
        tool(box, "pull", name).expect()
    log_in(box, {"credsStore": "none", "auths": {address: {"auth": BASIC}}})
    tool(box, "pull", name).complains(0, "docker-credential-none")
    box.write(box.home / ".docker/config.json", '{"auths": secret')
    check("secret" not in tool(box, "pull", name).complains(1, "config.json:1").stderr, "it quotes the file")


def test_a_token_is_fetched_renewed_and_kept_from_other_hosts(box: Box) -> None:
    image = small_image()
    with serving(image) as registry, serving(image) as storage:
        tokens: list[str] = []

        def intercept(request: Request) -> bool:
            if request.path.startswith("/token"):
                form = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
                check("scope=repository%3Ateam%2Fapp%3Apull&service=a%2Cb" in request.path + form, request.path)
                if request.headers["Authorization"] != f"Basic {BASIC}" and "refresh_token=re%26fresh" not in form:
                    return request.answer(401)
                tokens.append(f"token{len(tokens)}")
                return request.answer(200, json.dumps({"access_token": tokens[-1]}).encode())
            if not tokens or request.headers["Authorization"] != f"Bearer {tokens[-1]}":
                challenge = f'Bearer service="a,b", realm="http://{registry.address}/token"'
                return request.answer(401, WWW_Authenticate=challenge)
            if request.path.endswith(image.id):
                tokens.append("expired")
            return "/blobs/" in request.path and request.answer(307, Location=f"http://{storage.address}{request.path}")

        registry.intercept = intercept
        tool(box, "pull", registry.name).complains(1, "denied")
        for saved in {"auth": BASIC}, {"identitytoken": "re&fresh"}:
            log_in(box, {"auths": {registry.address: saved}})
            tool(box, "pull", registry.name).expect(image.id + "\n")
            tool(box, "prune", "--all").expect()
        storage.intercept = lambda request: request.answer(
            401, WWW_Authenticate=f'Bearer realm="http://{storage.address}/steal"')
        tool(box, "pull", registry.name).complains(1, "denied")
        check(all("Authorization" not in headers and "steal" not in path for path, headers in storage.log), storage.log)
        registry.intercept = lambda request: request.answer(302, Location="file:///etc/passwd")
        tool(box, "pull", registry.name).complains(1, "file")


def test_an_index_gives_the_image_for_this_platform(box: Box) -> None:
    with serving(small_image()) as registry:
        def publish(*platforms: str) -> None:
            listed = []
            for platform in platforms:
                image = small_image(platform)
                registry.publish(image)
                listed.append({**image.descriptor(),
                               "platform": dict(zip(("os", "architecture", "variant"), platform.split("/")))})
            registry.content["latest"] = json.dumps(
                {"schemaVersion": 2, "mediaType": OCI + "index.v1+json", "manifests": listed}).encode()

        publish("linux/arm64", "windows/amd64", "linux/amd64/v3", "linux/amd64", "unknown/unknown")
        tool(box, "pull", registry.name).expect(small_image("linux/amd64").id + "\n")
        publish("linux/arm64", "unknown/unknown")
        tool(box, "pull", registry.name).complains(1, "only for linux/arm64\n")


def test_passing_failures_are_retried_and_downloads_resumed(box: Box) -> None:
    image = small_image()
    with serving(image) as registry:
        faults: dict[str, list[Callable[[Request], bool]]] = {
            "latest": [lambda r: r.answer(429, Retry_After="1"), lambda r: r.answer(200, r.content(), 9)],
            layer_of(image): [lambda r: r.answer(503), lambda r: r.answer(200, r.content(), 100_000),
                              lambda r: r.answer(200, r.content(), 200_000)]}
        registry.intercept = lambda r: (left := faults.get(r.path.rpartition("/")[2])) and left.pop(0)(r)
        began = time.monotonic()
        tool(box, "pull", registry.name).expect(image.id + "\n")
        check(time.monotonic() - began >= 1, "Retry-After was ignored")
        check_equal([headers.get("Range") for headers in registry.headers_for(layer_of(image))],
                    [None, None, "bytes=100000-", "bytes=200000-"])
        registry.intercept = lambda request: request.answer(429, Retry_After="3600")
        tool(box, "pull", registry.name).complains(1, "429")


def test_a_killed_download_is_resumed_or_done_again_if_it_is_damaged(box: Box) -> None:
    image = small_image()
    partial = store_of(box) / "downloads" / layer_of(image)[7:]
    for damaged in False, True:
        with serving(image) as registry:
            done = threading.Event()
            registry.intercept = lambda r: partial.name in r.path and r.answer(200, r.content(), 9000) and done.wait()
            pull = start_tool(box, "pull", registry.name)
            wait_until(lambda: partial.exists() and partial.stat().st_size == 9000, "a part has come")
            pull.popen.kill()
            done.set()
            if damaged:
                partial.write_bytes(bytes(9000))
            registry.intercept = lambda request: False
            tool(box, "pull", registry.name).expect(image.id + "\n")
            check_equal([headers.get("Range") for headers in registry.headers_for(layer_of(image))],
                        [None, "bytes=9000-", *[None] * damaged])
            tool(box, "prune", "--all").expect()


def test_layers_come_in_parallel_and_only_once(box: Box) -> None:
    image = image_of(*([file(name)] for name in "abc"))
    layers = [layer["digest"] for layer in image.manifest["layers"]]
    together = threading.Barrier(len(layers), timeout=10)
    with serving(image) as registry:
        registry.intercept = lambda request: request.path.rpartition("/")[2] in layers and together.wait() < 0
        for pull in [start_tool(box, "pull", registry.name) for _ in range(2)]:
            pull.finish().expect(image.id + "\n")
        check_equal([len(registry.headers_for(layer)) for layer in layers], [1, 1, 1])


def test_a_registry_that_lies_is_found_out(box: Box) -> None:
    image = small_image()
    with serving(image) as registry:
        digest, layer = registry.publish(image), image.blobs[layer_of(image)]
        for name, lie, message in [(digest, image.blobs[digest] + b" ", digest), (image.id, b"{}", image.id),
                                   (layer_of(image), layer[:-1] + b"x", "should have"),
                                   (layer_of(image), layer * 2, "more than"), (layer_of(image), layer[:99], "99 bytes"),
                                   (digest, bytes(5 << 20), "more than")]:
            registry.content.update({**image.blobs, name: lie})
            tool(box, "pull", f"{registry.name}@{digest}").complains(1, message)
            check_equal(stored(box, "images") + stored(box, "layers"), [])
        registry.intercept = lambda r: r.answer(404, json.dumps({"errors": [{"message": "\x1b]0;x\x07\n"}]}).encode())
        check("\x1b" not in tool(box, "pull", registry.name).complains(1, "404").stderr, "an escape got through")


def make_certificate(box: Box) -> Path:
    box.need("openssl")
    script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out ca " \
             "-subj /CN=test -addext subjectAltName=DNS:registry.test,DNS:localhost; cat key ca >both"
    box.native("sh", "-ec", script).expect(stderr=None)
    return box.work / "both"


def test_tls_is_verified_and_a_proxy_is_used(box: Box) -> None:
    image = small_image()
    with serving(image, make_certificate(box)) as registry, serving(image) as proxy:
        def tunnel(request: Request) -> bool:
            with socket.create_connection(("127.0.0.1", registry.server_port)) as far:
                request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                ends = {far: request.connection, request.connection: far}
                while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                    ends[ready].sendall(data)
            request.close_connection = True
            return True

        proxy.intercept = tunnel
        box.environment["HTTPS_PROXY"] = f"http://{proxy.address}"
        local = f"localhost:{registry.server_port}/app"
        tool(box, "pull", local).complains(1, "certificate", "SSL_CERT_FILE")
        tool(box, "pull", local, env={"SSL_CERT_FILE": "ca"}).expect(image.id + "\n")
        check_equal(proxy.log, [])
        tool(box, "pull", "registry.test/app", env={"SSL_CERT_FILE": "ca"}).expect(image.id + "\n")
        check_equal(proxy.log[0][0], "registry.test:443")
        registry.intercept = lambda request: request.answer(307, Location=f"http://{proxy.address}/plain")
        tool(box, "pull", local, env={"SSL_CERT_FILE": "ca"}).complains(1, "http")


def test_plain_http_beyond_loopback_must_be_asked_for(box: Box) -> None:
    with serving(small_image()) as proxy:
        proxy.intercept = lambda r: r.command == "CONNECT" and r.answer(200, cut_at=0)
        box.environment.update(dict.fromkeys(["https_proxy", "http_proxy"], f"http://{proxy.address}"))
        tool(box, "pull", "registry.test/app").complains(1, "--plain-http")
        check_equal([path for path, _ in proxy.log], ["registry.test:443"])
        tool(box, "pull", "--plain-http", "registry.test/app").expect(small_image().id + "\n")


def test_progress_is_shown_only_on_a_terminal(box: Box) -> None:
    with serving(small_image()) as registry:
        ours, theirs = pty.openpty()
        tool(box, "pull", registry.name, stderr=theirs, env={"TERM": "xterm"}).expect()
        shown = os.read(ours, 65536)
        os.close(ours)
        os.close(theirs)
        check(b"% downloaded" in shown, shown)
