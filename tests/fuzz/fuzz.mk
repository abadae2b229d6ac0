# make fuzz   runs each libFuzzer target for FUZZ_SECONDS; FUZZ_TARGETS is a pattern of their names
# `make test` links the same targets to its sanitized build; tests/e2e/fuzz.bats runs them.

FUZZ_SECONDS ?= 20
FUZZ_TARGETS ?= .
FUZZ_FLAGS := -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow
FUZZER := $(BUILD)/tests/fuzz/fuzz

.PHONY: fuzz

$(FUZZER): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/*.c)) $(BUILD)/tests/support.a \
		$(BUILD)/libsandtape.a
	$(LINK) -o $@ $^ "$$($(CLANG) -print-runtime-dir)/libclang_rt.fuzzer_no_main-x86_64.a" \
		$(LDLIBS) -lstdc++

units: $(FUZZER)

# clang warns of each variable that is only there for its cleanup, and stops at NULL + 0, the end of
# an empty array. gcc, in `make test`, has both checks without these.
fuzz:
	@scripts/packages.sh install build test
	@$(MAKE) -s -j$(JOBS) CC=$(CLANG) BUILD=$(BUILD)/fuzz WARNINGS=-w \
		CFLAGS='$(filter-out $(UBSAN),$(SANITIZE)) $(FUZZ_FLAGS)' \
		$(BUILD)/fuzz/tests/fuzz/fuzz
	@tests/fuzz/run.sh $(BUILD)/fuzz $(FUZZ_SECONDS) '$(FUZZ_TARGETS)'
