# The seccomp allowlist is compiled by libseccomp when sandtape is built, not when a job starts.
ALLOWLIST := $(BUILD)/runner/namespace/allowlist

$(ALLOWLIST)-generator: runner/namespace/generate/allowlist.c | packages
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -o $@ $< -lseccomp

$(ALLOWLIST).c: $(ALLOWLIST)-generator
	$< >$@

$(ALLOWLIST).o: $(ALLOWLIST).c
	$(COMPILE) -c -o $@ $<

$(BUILD)/sandtape $(BUILD)/libsandtape.a: $(ALLOWLIST).o

$(BUILD)/runner/namespace/apparmor.o: runner/namespace/sandtape.apparmor
