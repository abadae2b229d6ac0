// usage: sdk.mjs SDK_FOLDER legacy|modern
// The official SDK uses every tool. It holds each result against the tool's output schema.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [folder, generation] = process.argv.slice(2);
const modern = generation === "modern";
const require = createRequire(`${folder}/`);
const { Client } = require(modern ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require(
    modern ? "@modelcontextprotocol/client/stdio" : "@modelcontextprotocol/sdk/client/stdio.js");

const client = new Client({ name: "sdk-test", version: "1" }, modern ? { versionNegotiation: { mode: "auto" } } : {});
await client.connect(new StdioClientTransport({
    command: process.env.SANDTAPE,
    args: ["mcp", "--no-workspace", "--sensor", process.env.TEST_SENSOR],
    env: process.env,
}));

function send(name, args, options) {
    const params = { name, arguments: args };
    return modern ? client.callTool(params, options) : client.callTool(params, undefined, options);
}

const used = new Set();
async function call(name, args) {
    const result = await send(name, args);
    assert.equal(result.isError, false, JSON.stringify(result));
    used.add(name);
    return result.structuredContent;
}

try {
    assert.equal(client.getServerVersion().name, "sandtape");
    assert.match(client.getInstructions(), /10m of wall time/);
    const { tools } = await client.listTools();

    const result = await call("run", {
        command: "sh sum.sh | tee total",
        files: [{ path: "sum.sh", content: "echo $((40 + 2))" }],
    });
    assert.deepEqual([result.exit_code, result.stdout], [0, "42\n"]);
    const run = result.citation;
    const summary = await call("inspect", { run });
    assert.equal(summary.start_details.mcp.protocol, modern ? "2026-07-28" : "2025-11-25");
    assert.equal((await call("read_file", { run, path: "total" })).content, "42\n");
    assert.equal((await call("read_output", { run, offset: 1 })).content, "2\n");
    const { events } = await call("search_events", { run, kind: "file.write" });
    assert.equal(events[0].sha256, result.changes[0].sha256);
    assert.equal((await call("verify", { citation: run })).ok, true);
    assert.equal((await call("verify", { citation: run.slice(0, -32) + "0".repeat(32) })).ok, false);
    assert.equal((await call("replay", { run })).verdict, "reproduced");
    await call("run", { box: "kept", command: "echo still here >note" });
    assert.equal((await call("run", { box: "kept", command: "cat note" })).stdout, "still here\n");
    await call("remove_box", { box: "kept" });
    assert.deepEqual(used, new Set(tools.map((tool) => tool.name)));

    assert.equal((await send("inspect", { run: "last" })).isError, true);
    await assert.rejects(send("nothing", {}), { code: -32602 });
    await assert.rejects(send("run", { command: "true", stdin: "x".repeat(17 << 20) }), /16 MiB/);

    const stop = new AbortController();
    let id;
    function onprogress({ message }) {
        if (!message.startsWith("running ")) return;
        id = message.split(" ")[1];
        stop.abort("enough");
    }
    await assert.rejects(send("run", { command: "sleep 600" }, { signal: stop.signal, onprogress }));
    let status;
    while ((status = (await call("inspect", { run: id })).status) === "running")
        await new Promise((resolve) => setTimeout(resolve, 50));
    assert.equal(status, "cancelled");
} finally {
    await client.close();
}
