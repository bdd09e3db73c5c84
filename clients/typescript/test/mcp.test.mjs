// `sentry-box mcp` under the official SDK's client, by each way in which that connects.
import assert from "node:assert/strict";
import process from "node:process";
import test from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const TOOLS = ["run_command", "run_python", "read_file", "write_file", "list_files", "show_changes",
  "checkpoint", "rollback"];
const MODES = [["legacy", "2025-11-25"], ["auto", "2026-07-28"], [{ pin: "2026-07-28" }, "2026-07-28"]];

for (const [mode, version] of MODES) {
  test(`a conversation in mode ${JSON.stringify(mode)}`, { timeout: 60_000 }, async (t) => {
    const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
    t.after(() => client.close());
    // With a name, the server that the client probes must be gone before the real one starts.
    const args = ["mcp", "--name", `mcp-test-${process.pid}`];
    await client.connect(new StdioClientTransport({ command: process.env.SENTRY_BOX, args, env: process.env }));
    assert.equal(client.getNegotiatedProtocolVersion(), version);
    assert.equal(client.getServerVersion().name, "sentry-box");
    assert.deepEqual((await client.listTools()).tools.slice(0, TOOLS.length).map(({ name }) => name), TOOLS);

    const call = (name, given, options) => client.callTool({ name, arguments: given }, options);
    const text = async (...given) => (await call(...given)).content[0].text;
    await call("write_file", { path: "notes/a.txt", content: "héllo\n" });
    assert.equal(await text("read_file", { path: "notes/a.txt" }), "héllo\n");
    assert.equal(await text("run_command", { command: "cat notes/*" }), "héllo\n[exit code 0]");
    assert.equal(await text("list_files", { path: "notes" }), "a.txt (7 bytes)\n");
    assert.match(await text("show_changes", {}), /^\+héllo$/m);
    assert.equal((await call("read_file", { path: "missing" })).isError, true);
    await assert.rejects(call("no_such_tool", {}), { code: -32602 });

    await call("run_python", { code: "x = 6" });
    await assert.rejects(call("run_python", { code: "while True: pass" }, { signal: AbortSignal.timeout(500) }));
    assert.equal(await text("run_python", { code: "x * 7" }), "42");
    const code = "class A: _repr_png_ = lambda a: b'\\x89PNG\\r\\n\\x1a\\n'\nA()";
    const { content } = await call("run_python", { code });
    assert.deepEqual(content[1], { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" });
  });
}
