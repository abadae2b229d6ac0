# make         builds build/sandtape and installs nothing
# make demo    records the example job
# make test    lint, unit and end-to-end tests
# make bench   speed and memory, side by side with the peers
# make deb     a Debian package; see packaging/ for this, `install` and `uninstall`
# All but the first install the Debian packages that they lack, and say so.

VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
CFLAGS ?= -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fcf-protection
JOBS := $(shell nproc)

FOLDERS := base store recorder runner replay broker tui cli
SOURCES := $(sort $(wildcard $(FOLDERS:=/*.c) $(FOLDERS:=/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LIBRARY_OBJECTS := $(filter-out $(BUILD)/cli/main.o,$(OBJECTS))

LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DSANDTAPE_VERSION='"$(VERSION)"' -I. -isystem $(BUILD)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(WERROR)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -pthread -fPIC -fvisibility=hidden \
	-fstack-protector-strong -fstack-clash-protection $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) -pthread -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(LDFLAGS)
LDLIBS := -lbpf -lseccomp -lsqlite3 -llz4 -lelf -ljansson -linih -levent_openssl \
	-levent_extra -levent_pthreads -levent_core -lssl -lcrypto -lncursesw -ltinfo -lvterm -lz -lm

.PHONY: all clean packages
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/sandtape

$(BUILD)/sandtape: $(OBJECTS)
	$(LINK) -o $@ $^ $(LDLIBS)

$(BUILD)/libsandtape.a: $(LIBRARY_OBJECTS)
	rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/%.o: %.c | packages
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

packages:
	@scripts/packages.sh check build

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
# Rules that belong to one folder stand in that folder.
include $(wildcard */*.mk */*/*.mk)
