# The tests start jq thousands of times, and Debian 12's takes 30 ms for that. A newer one takes 3,
# so it is used where micromamba can fetch it from conda-forge. The tests pass with either.

test-packages test-build: $(BUILD)/jq/tried

$(BUILD)/jq/tried:
	-@if command -v micromamba >/dev/null; then \
		echo "Installing jq into $(@D) with micromamba"; \
		micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge jq=1.8; \
	fi
	@mkdir -p $(@D) && touch $@
