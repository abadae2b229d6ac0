# make image: an OCI archive for the broker and its workers. No container engine is needed.

IMAGE ?= localhost/sandtape:$(VERSION)
IMAGE_PACKAGES ?= python3

.PHONY: image

image:
	@scripts/packages.sh install build image
	@rm -rf $(BUILD)/image/files
	@$(MAKE) -s -j$(JOBS) install PREFIX=/usr/local DESTDIR=$(abspath $(BUILD))/image/files
	@deploy/image.sh $(BUILD)/image/files $(IMAGE) $(BUILD)/image/sandtape.tar $(IMAGE_PACKAGES)
