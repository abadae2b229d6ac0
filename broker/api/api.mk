# The OpenAPI document is compiled into the program.
$(BUILD)/broker/api/routes.o: broker/api/openapi.json
