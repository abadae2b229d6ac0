# make install and make uninstall, under PREFIX and DESTDIR; make deb; make test-install.

PREFIX ?= /usr/local
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date -r Makefile +%s)

INSTALLED := $(DESTDIR)$(PREFIX)
MAN_FOLDER := $(INSTALLED)/share/man/man1
DOC_FOLDER := $(INSTALLED)/share/doc/sandtape

.PHONY: install uninstall deb test-install

install: all
	install -D -m 755 $(BUILD)/sandtape '$(INSTALLED)/bin/sandtape'
	install -D -m 644 $(BUILD)/sandtape.so '$(INSTALLED)/lib/sandtape/sandtape.so'
	install -D -m 644 packaging/completion.bash '$(INSTALLED)/share/bash-completion/completions/sandtape'
	install -D -m 644 packaging/completion.zsh '$(DESTDIR)$(ZSHDIR)/_sandtape'
	umask 022 && mkdir -p '$(MAN_FOLDER)' '$(DOC_FOLDER)'
	$(BUILD)/sandtape manual '$(MAN_FOLDER)' --docs '$(PREFIX)/share/doc/sandtape' \
		--date $$(date -u -d @$(SOURCE_DATE_EPOCH) +%F)
	cp -R README.md LICENSE docs '$(DOC_FOLDER)'
	find '$(DOC_FOLDER)' -name __pycache__ -prune -exec rm -r {} +
	chmod -R u=rwX,go=rX '$(DOC_FOLDER)'

uninstall:
	rm -f '$(INSTALLED)/bin/sandtape' '$(INSTALLED)/share/bash-completion/completions/sandtape' \
		'$(DESTDIR)$(ZSHDIR)/_sandtape' '$(MAN_FOLDER)/sandtape.1' '$(MAN_FOLDER)'/sandtape-*.1
	rm -rf '$(INSTALLED)/lib/sandtape' '$(DOC_FOLDER)'

deb:
	@scripts/packages.sh install build deb
	@$(MAKE) -s -j$(JOBS) all
	@SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) packaging/deb.sh $(BUILD) $(VERSION)

# The README and the package on a bare Debian. It takes minutes, and needs root and the package mirror.
test-install:
	@scripts/packages.sh install test-install
	@bats tests/install
