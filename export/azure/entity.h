/* Entities as the Table service has them: their types, their JSON and their limits. This touches no server. */
#pragma once

#include "export/target.h"

/* The property that has the owner's mark. */
#define OWNER_PROPERTY "_index"

/* Two services speak the same protocol, with different limits. */
enum table_service {
    SERVICE_UNKNOWN,
    SERVICE_TABLE_STORAGE,
    SERVICE_COSMOS,
};

json_t *azure_entity_encode(const struct entity *entity, const char *owner, enum table_service service);
/* Why the service cannot hold such an entity, or NULL. The caller frees it. */
char *azure_entity_objection(const json_t *encoded, enum table_service service);
bool azure_keys_fit(const struct entity *entity, enum table_service service);
/* A text that is equal for what we send and what the service gives back for it. The caller frees it. */
char *azure_entity_content(const json_t *encoded);

/* See target_check(). */
void azure_tables_check(const char *table, struct names columns, int line, struct mistakes *mistakes);
