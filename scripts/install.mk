# make install and make uninstall, under PREFIX and DESTDIR.

PREFIX ?= /usr/local

.PHONY: install uninstall

install: all
	install -D -m 755 $(BUILD)/sandtape $(DESTDIR)$(PREFIX)/bin/sandtape
	install -D -m 644 $(BUILD)/sandtape.so $(DESTDIR)$(PREFIX)/lib/sandtape/sandtape.so

uninstall:
	rm -f $(DESTDIR)$(PREFIX)/bin/sandtape $(DESTDIR)$(PREFIX)/lib/sandtape/sandtape.so
	[ ! -d $(DESTDIR)$(PREFIX)/lib/sandtape ] || rmdir $(DESTDIR)$(PREFIX)/lib/sandtape
