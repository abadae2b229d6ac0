# A library for virtiofsd, which is built on its own and carried inside sandtape as bytes.
NO_NOATIME := $(BUILD)/runner/microvm/no_noatime

$(NO_NOATIME).so: runner/microvm/preload/no_noatime.c | packages
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -fPIC -shared -nostartfiles -s -Wl,-z,noseparate-code -o $@ $<

$(NO_NOATIME).inc: $(NO_NOATIME).so
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/runner/microvm/machine.o: $(NO_NOATIME).inc
