// These drive a real sentry-box through the installed package. $SENTRY_TEST_JAIL chooses its tier.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createReadStream, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import process from "node:process";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Sandbox, SandboxNotFoundError } from "sentry-sandbox";

const jail = process.env.SENTRY_TEST_JAIL;

function inBox(name, body, options = {}) {
  test(name, { timeout: 60_000 }, async () => {
    const project = resolve(mkdtempSync("project-"));
    const box = await Sandbox.create({ cwd: project, jail, ...options });
    try {
      await body(box, project);
    } finally {
      await box.kill();
    }
  });
}

async function waitUntil(condition) {
  while (!(await condition())) await sleep(10);
}

const living = async () => (await Sandbox.list()).filter((box) => box.state !== "dead").map((box) => box.name);
const sleeping = async (box) => (await box.ps()).some(({ name, state }) => name === "sleep" && state !== "Z");

inBox("a result has both streams and the status", async (box) => {
  const done = await box.run("echo out; echo $A >&2; pwd; exit 3", { env: { A: "err" }, cwd: "/tmp" });
  assert.deepEqual([done.stdout, done.stderr, done.exitCode, done.timedOut], ["out\n/tmp\n", "err\n", 3, false]);
  assert.equal((await box.commands.run(["printf", "%s|", "$HOME", "a b"])).stdout, "$HOME|a b|");
  assert.equal((await box.run(["no-such-program"])).exitCode, 127);
  await assert.rejects(box.run("true", { cwd: "/nowhere" }), { code: "NOT_STARTED" });
  await assert.rejects(box.run("true", { timeout: 1 }), /timeoutMs/);
});

inBox("a fork and a restored box keep the state", async (box, project) => {
  await box.runCode("x = 6");
  await box.snapshot(`${project}/saved`);
  for (const copy of [await box.fork(), await Sandbox.restore(`${project}/saved`, { cwd: project, jail }), box]) {
    assert.equal((await copy.runCode("x += 1; x")).text, "7");
    await copy.kill();
  }
});

inBox("a plain command acts as it would under the shell", async (box) => {
  await box.files.write("script", "echo no first line", { mode: 0o755 });
  for (const command of ["printenv PWD", "./script", "echo -e a", "umask", "A=1 printenv A", "missing a"]) {
    assert.deepEqual(await box.run(command), await box.run(["/bin/sh", "-c", command]));
  }
});

inBox("large input and output do not stall each other", async (box) => {
  const data = randomBytes(3 << 20);
  assert.ok(data.equals((await box.run("cat", { stdin: data })).stdoutBytes));
  assert.equal((await box.run("head -c 2", { stdin: "x".repeat(3 << 20) })).stdout, "xx");
});

inBox("a timeout or a signal ends a command", async (box) => {
  const done = await box.run("echo before; sleep 60", { timeoutMs: 500 });
  assert.deepEqual([done.stdout, done.exitCode, done.timedOut], ["before\n", 124, true]);
  await assert.rejects(box.run("sleep 60", { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
  await waitUntil(async () => !(await sleeping(box)));
});

inBox("output streams in whole characters while the command runs", async (box) => {
  const pieces = [];
  await box.run(String.raw`printf 'a\303'; until [ -e /tmp/seen ]; do sleep 0.01; done; printf '\251'`, {
    onStdout: (text) => pieces.push(text) && box.files.write("/tmp/seen", ""),
  });
  assert.deepEqual(pieces, ["a", "é"]);
});

inBox("commands run side by side", async (box) => {
  const numbers = [...Array(50).keys()];
  const results = await Promise.all(numbers.map((number) => box.run(`echo ${number}`)));
  assert.deepEqual(results.map(({ stdout }) => Number(stdout)), numbers);
});

inBox("a background command takes input and keeps its output", async (box) => {
  const heard = [];
  const handle = await box.run("cat; exit 4", { background: true, stdin: true, onStdout: (text) => heard.push(text) });
  await handle.sendStdin("one\n");
  await waitUntil(() => heard.length);
  assert.deepEqual(await handle.logs(), { stdout: "one\n", stderr: "" });
  await assert.rejects(handle.wait({ timeoutMs: 50 }), { code: "TIMEOUT" });
  await handle.closeStdin();
  const done = await (await box.commands.connect(handle.id)).wait();
  assert.deepEqual([done.stdout, done.exitCode], ["one\n", 4]);
  const other = await box.run(["sleep", "60"], { background: true });
  await other.kill();
  assert.equal((await other.wait()).signal, 9);
});

inBox("files come back unchanged", async ({ files }, project) => {
  for (const text of ["", "\ufeffa\r\né\0"]) {
    await files.write("/tmp/deep/a", text);
    assert.equal(await files.read("/tmp/deep/a"), text);
  }
  const data = randomBytes((2 << 20) + 1);
  await files.write("big", data, { mode: 0o400 });
  assert.ok(data.equals(await files.read("big", { format: "bytes" })));
  await files.download("big", `${project}/copy`);
  await files.write("d/streamed", createReadStream(`${project}/copy`));
  await files.upload(`${project}/copy`, "d/uploaded");
  await files.makeDir("d/e");
  await files.rename("big", "d/big");
  assert.deepEqual((await files.list("d")).map(({ path, type, size }) => [path, type === "dir" || size]),
    [["d/big", data.length], ["d/e", true], ["d/streamed", data.length], ["d/uploaded", data.length]]);
  assert.equal((await files.getInfo("d/big")).mode, 0o400);
  await files.remove("d");
  assert.equal(await files.exists("d"), false);
  await assert.rejects(files.read("d"), { code: "ENOENT" });
});

inBox("code keeps its state through errors, timeouts and signals", async (box) => {
  const [, ran] = await Promise.all([box.runCode("x = 6"), box.runCode("print('é'); x * 7")]);
  assert.deepEqual([ran.text, ran.stdout, ran.error], ["42", "é\n", undefined]);
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  assert.ok((await box.runCode("while True: pass", { timeoutMs: 200 })).timedOut);
  await assert.rejects(box.runCode("while True: pass", { signal: AbortSignal.timeout(200) }));
  assert.equal((await box.runCode(`'${"y".repeat(200_000)}'; x`)).text, "6");
  const image = await box.runCode("class A: _repr_png_ = lambda self: b'\\x89PNG'\nA()");
  assert.deepEqual(image.images, [Buffer.from("\x89PNG", "latin1")]);
  await box.restartCodeContext();
  assert.equal((await box.runCode("x")).error.name, "NameError");
  await box.run("kill -9 -1");
  assert.equal((await box.runCode("2")).text, "2");
});

inBox("properties are options, and values of variables are on no command line", async (box) => {
  assert.equal((await box.run("id -u; ls -d /one /two; echo \"$TOKEN\"")).stdout, "0\n/one\n/two\nhunter2\n=\n");
  const info = await box.getInfo();
  assert.deepEqual([info.limits.memory_bytes, info.idle_timeout_ms], [256 << 20, 90_000]);
  assert.doesNotMatch(readFileSync(`/proc/${info.pid}/cmdline`, "latin1"), /hunter2/);
  await assert.rejects(Sandbox.create({ noSuch: 1 }), /--no-such/);
  await assert.rejects(Sandbox.create({ program: "/nowhere" }), /SENTRY_BOX/);
  for (const wrong of [{ secret: "KEY=hunter2@a.example" }, { misspelt: { "KEY@a.example": "hunter2" } }]) {
    await assert.rejects(Sandbox.create(wrong), (error) => error instanceof TypeError && !/hunter/.test(error.message));
  }
}, { user: 0, tmpfs: ["/one", "/two"], memory: "256M", idleTimeoutMs: 90_000, env: { TOKEN: "hunter2\n=" } });

inBox("changes reach the host only when applied", async (box, project) => {
  await box.run("echo one >a; echo two >b");
  assert.match(await box.diff(), /^\+one$/m);
  assert.equal((await box.changes({ exclude: "a" })).length, 1);
  assert.equal((await box.apply({ only: "a" })).applied, 1);
  assert.deepEqual(readdirSync(project), ["a"]);
});

inBox("a box is found again, paused and ended", async (box) => {
  await box.runCode("x = 1");
  const other = await Sandbox.connect(box.name);
  await other.pause();
  await assert.rejects(other.runCode("x"), { code: "PAUSED" });
  await other.resume();
  assert.equal((await other.runCode("x")).text, "1");
  assert.match(await other.getHost(8000), /^127\.0\.0\.1:\d+$/);
  await other.close();
  assert.ok(await box.isRunning());
  await box[Symbol.asyncDispose]();
  assert.equal(await box.isRunning(), false);
  await assert.rejects(Sandbox.connect(box.name), SandboxNotFoundError);
});

test("a box that is never closed holds no process open, and ends with it", { timeout: 60_000 }, async () => {
  writeFileSync("forgetful.mjs", `import { Sandbox } from "sentry-sandbox";
    const box = await Sandbox.create(${JSON.stringify({ jail, noCwd: true })});
    await box.runCode("1");
    console.log(box.name);`);
  const name = execFileSync(process.execPath, ["forgetful.mjs"], { encoding: "utf8", timeout: 30_000 }).trim();
  await waitUntil(async () => !(await living()).includes(name));
});
