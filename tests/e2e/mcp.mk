# The official MCP SDK, which drives the server in mcp_sdk.bats: one package for each generation.
# Where npm cannot fetch it, those tests are skipped, and say why.

MCP_SDK := @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0

test-build: $(BUILD)/mcp-sdk/installed

$(BUILD)/mcp-sdk/installed: tests/e2e/mcp.mk
	@command -v npm >/dev/null || scripts/packages.sh install npm
	@echo "Installing $(MCP_SDK) into $(@D) with npm"
	@mkdir -p $(@D)
	-@npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts --no-audit \
		--no-fund --loglevel error $(MCP_SDK) && touch $@
