# A box's first process is a static program of its own, so that it runs in any image. It is embedded
# in the binary, and is built without the sanitizers, which cannot be linked statically.
BOX_HELPER := $(BUILD)/runner/box/helper/helper

$(BOX_HELPER): runner/box/helper/main.c runner/box/parcel.c runner/box/parcel.h \
		runner/box/orders.h | packages
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Os -static -s -Wl,--gc-sections -o $@ $(filter %.c,$^)

$(BUILD)/runner/box/spawner.o: $(BOX_HELPER)
$(BUILD)/runner/box/spawner.o: CPPFLAGS += -Wa,-I$(BUILD)
