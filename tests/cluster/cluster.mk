# The broker on a real cluster of two nodes. It needs root, and the package mirror the first time.

CLUSTER_TOOLS ?= $(BUILD)/cluster

.PHONY: test-cluster

test-cluster:
	@tests/cluster/install.sh $(CLUSTER_TOOLS)
	@$(MAKE) -s image IMAGE=localhost/sandtape:$(VERSION)
	@CLUSTER_TOOLS=$(CLUSTER_TOOLS) CLUSTER_IMAGE=$(BUILD)/image/sandtape.tar \
		SANDTAPE=$(abspath $(BUILD))/sandtape tests/cluster/run.sh
