.PHONY: demo

demo:
	@scripts/packages.sh install build demo
	@echo "Building $(BUILD)/sandtape"
	@$(MAKE) -s -j$(JOBS) all
	@docs/examples/demo.sh $(BUILD)/sandtape
