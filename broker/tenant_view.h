/* Tenants and tokens as JSON, alike for the operator's commands and over HTTP. */
#pragma once

#include "store/broker/accounts.h"

json_t *tenant_view(const struct tenant *t);
json_t *token_view(const struct token *t);
json_t *json_time(int64_t ns); /* null for 0 */
