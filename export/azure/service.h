/* One table in the Table service, and what its answers mean. */
#pragma once

#include "export/azure/account.h"
#include "export/azure/entity.h"

struct azure_table {
    struct target target;
    struct target_settings settings;
    struct account account;
    struct http *http;
    enum table_service service;
    size_t most_at_once; /* requests at once; halves when the service throttles us, and then rises slowly */
    size_t page_size;    /* of a scan */
};

/* The answer to a request, or to the operation that failed its batch. */
struct answer {
    long status; /* 0 if none came */
    char code[64];
};

struct answer answer_of(const struct exchange *exchange);
/* Whether the request is sure to have had no effect, given that it failed. */
bool answer_is_final(const struct exchange *exchange, struct answer answer);
/* Records the failure, with its remedy. Returns false. */
bool answer_failed(struct azure_table *table, const struct exchange *exchange, struct answer answer,
                   struct error *error);
bool azure_table_goes_on(const struct azure_table *table);

static inline bool answer_is_success(struct answer answer)
{
    return answer.status / 100 == 2;
}
