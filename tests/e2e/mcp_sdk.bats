#!/usr/bin/env bats
# The official SDK from npm drives the MCP server. mcp.mk installs it.

load common

teardown() {
    sandtape box ls --json | jq -r .name | xargs -rn1 "$SANDTAPE" box rm
}

NODE=$(command -v node)

drive() {
    local sdk=$ROOT/build/mcp-sdk
    [[ -e $sdk/installed ]] || skip "npm has not installed the SDK: make build/mcp-sdk/installed"
    SANDTAPE=$SANDTAPE TEST_SENSOR=$TEST_SENSOR timeout 200 "$NODE" "$ROOT/tests/e2e/mcp/sdk.mjs" "$sdk" "$1"
}

@test "@modelcontextprotocol/sdk uses every tool, with progress and cancellation" {
    drive legacy
}

@test "@modelcontextprotocol/client does the same in protocol 2026-07-28" {
    (($("$NODE" -p 'parseInt(process.versions.node)') >= 20)) || skip "this SDK needs Node.js 20"
    drive modern
}
