# The sensor is compiled for the BPF target and embedded in the binary.

$(BUILD)/bpf/sensor.bpf.o: bpf/sensor.bpf.c $(wildcard bpf/*.h) | packages
	@mkdir -p $(@D)
	$(CLANG) -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $(WERROR) -fdebug-prefix-map=$(CURDIR)=. \
		-I. -I/usr/include/x86_64-linux-gnu -c -o $@ $<

$(BUILD)/bpf/sensor.inc: $(BUILD)/bpf/sensor.bpf.o
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/recorder/ebpf_object.o: $(BUILD)/bpf/sensor.inc
