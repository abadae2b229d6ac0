.PHONY: demo

demo:
	@scripts/packages.sh install build demo
	@echo "Building $(BUILD)/sandtape"
	@$(MAKE) -s -j$(JOBS) all
	@scripts/demo.sh $(BUILD)/sandtape
