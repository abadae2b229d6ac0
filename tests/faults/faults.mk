# make test-faults [PARTS='kills writes flips stress crowd'] [SEED=1]; docs/faults.md has the method.
.PHONY: test-faults

FAULTY := $(BUILD)/sandtape-faulty

test-faults:
	@scripts/packages.sh install build faults
	@$(MAKE) -s -j$(JOBS) all $(FAULTY)
	@tests/faults/faults.py --sandtape $(BUILD)/sandtape --seed $(or $(SEED),1) $(PARTS)

test-build: $(FAULTY)

$(FAULTY): $(OBJECTS) $(BUILD)/tests/faults/shim.o $(BUILD)/libsandtape.a
	$(LINK) -Wl,--wrap=write,--wrap=pwrite,--wrap=fsync,--wrap=fdatasync -o $@ $^ $(LDLIBS)
