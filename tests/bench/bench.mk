# make bench [PARTS='build files memory'] [ROUNDS=5]; tests/bench/bench.py says what the parts are.
.PHONY: bench

bench:
	@scripts/packages.sh install build bench
	@$(MAKE) -s -j$(JOBS) test-build
	@tests/bench/bench.py --sandtape $(BUILD)/sandtape $(if $(ROUNDS),--rounds $(ROUNDS)) $(PARTS)
