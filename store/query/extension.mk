# The events table as a loadable SQLite extension: .load build/sandtape.so

all: $(BUILD)/sandtape.so

$(BUILD)/store/query/extension.o: store/query/events.c | packages
	@mkdir -p $(@D)
	$(COMPILE) -DSANDTAPE_EXTENSION -c -o $@ $<

# It is never unloaded, since it leaves its file calls installed in SQLite.
$(BUILD)/sandtape.so: $(BUILD)/store/query/extension.o $(BUILD)/libsandtape.a
	$(CC) $(CFLAGS) -pthread -shared -Wl,-z,relro,-z,now,-z,nodelete,--as-needed $(LDFLAGS) \
		-o $@ $^ $(LDLIBS)

-include $(BUILD)/store/query/extension.d
