# Tests and lint. tests/run.sh says how they are run and counted.

SANITIZED := $(BUILD)/sanitized
# Undefined behaviour traps, and ASan prints the stack. UBSan's own messages would need 5 MB of
# data, which doubles what each start of sandtape costs. For them: build with UBSAN=
UBSAN := -fsanitize-undefined-trap-on-error
SANITIZE := -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all \
	$(UBSAN)

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/programs/*.c))

.PHONY: test test-limits test-packages test-build units sanitized sanitized-all lint format

# The product is built while apt installs what only the tests need. `-o packages` leaves out a
# check that would take a package for missing while apt upgrades it.
test:
	@scripts/packages.sh install build
	@$(MAKE) -s -j$$(($(JOBS) + 1)) -o packages WERROR=-Werror test-packages all sanitized-all
	@$(MAKE) -s -j$$(($(JOBS) + 1)) WERROR=-Werror test-build sanitized
	@tests/run.sh

test-limits:
	@scripts/packages.sh install build test
	@$(MAKE) -s -j$(JOBS) test-build
	@bats --timing tests/e2e/limits*.bats

test-packages:
	@scripts/packages.sh install test

test-build: all $(TEST_TOOLS) $(TEST_PROGRAMS)
units: $(UNIT_TESTS)

sanitized-all:
	@$(MAKE) -o packages BUILD=$(SANITIZED) CFLAGS='$(SANITIZE)' all

sanitized:
	@$(MAKE) BUILD=$(SANITIZED) CFLAGS='$(SANITIZE)' all units

$(BUILD)/tests/support.a: $(SUPPORT_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcsT $@ $^

# Unit tests and tools link against the product; programs are jobs, and stand alone.
$(UNIT_TESTS) $(TEST_TOOLS): %: %.o $(BUILD)/tests/support.a $(BUILD)/libsandtape.a
	$(LINK) -o $@ $^ $(LDLIBS) -lcmocka

$(TEST_PROGRAMS): %: %.o
	$(LINK) -o $@ $<

lint:
	@tests/lint.sh

format:
	@tests/lint.sh --format

print-language:
	@echo $(LANGUAGE)

-include $(wildcard $(BUILD)/tests/*/*.d)
