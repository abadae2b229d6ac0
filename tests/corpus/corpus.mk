# make corpus [TIMES=20] [ONLY='make sqlite']: replays real jobs, and prints the table of docs/replay.md.
.PHONY: corpus

corpus:
	@scripts/packages.sh install build test corpus
	@$(MAKE) -s -j$(JOBS) all
	@SANDTAPE=$(abspath $(BUILD)/sandtape) tests/corpus/corpus.sh $(or $(TIMES),20) $(ONLY)
