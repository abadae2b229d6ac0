# Tests on a real Debian image. The first run takes minutes, and needs the package mirror.
.PHONY: test-debian
test-debian: all
	@scripts/packages.sh install build test
	@bats tests/debian
