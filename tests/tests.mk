# Tests and lint. tests/run.sh says how they are run and counted.

SANITIZED := $(BUILD)/sanitized
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/programs/*.c))

.PHONY: test test-build units sanitized lint format

test:
	@scripts/packages.sh install build test
	@$(MAKE) -s -j$(JOBS) WERROR=-Werror test-build sanitized
	@tests/run.sh

test-build: all $(TEST_TOOLS) $(TEST_PROGRAMS)
units: $(UNIT_TESTS)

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
