/* The contents of outdex.yaml, checked as far as is possible without a server. */
#pragma once

#include "common/config/duration.h"
#include "common/mistakes.h"
#include "common/record/definition.h"

struct endpoint {
    char *name;
    char *url; /* may hold a password: never print it */
    int line;
};

struct kafka_config {
    char *prefix;
    int partitions;       /* of new topics; 0 if the file leaves that to `apply` */
    int replication;      /* -1 for the broker's default */
    json_t *topic_config; /* name -> text */
    json_t *properties;   /* name -> text; may hold passwords */
    int line;
};

/* One member of the `exports` section. */
struct export_config {
    char *name;
    char *kind;    /* the setting that holds its address, such as "azure_tables" */
    char *address; /* holds a secret: never print it */
    int line;
};

/* An index as it is written in the file. Everything is borrowed from the config's `indexes_json`. */
struct index_config {
    const json_t *json;
    const char *name;
    int line;
    struct names stores;
    struct names readers; /* roles, as written */
    struct names also_index;
    LIST_OF(struct key_column) key;
    LIST_OF(struct computed_column) compute;
    struct names include; /* empty for `all` */
    const char *where;    /* NULL if it has none */
    int hash_partitions;  /* 0 if it has none */
    bool is_unique;
    struct {
        const char *to, *table; /* NULL if it has none */
        int line;
    } export;
};

struct config {
    char *path;
    struct endpoint *sources, *stores;
    size_t source_count, store_count;
    struct kafka_config *kafka; /* NULL: no broker */
    char *listen;               /* "host:port", or "none" */
    bool captures_wal;          /* only `apply` uses this; daemons ask each source how it captures */
    int capture_line;
    bool slot_may_fill_disk;
    int64_t max_lag_ms;
    int64_t audit_ms; /* 0: no audit */
    int64_t max_outbox;
    int64_t backfill_rate; /* 0: no limit */
    int workers;           /* consumers for each store in one process */
    int spare_connections; /* to each store from one process; see indexer/spares.h */
    LIST_OF(struct export_config) exports;
    LIST_OF(struct index_config) indexes;

    /* The indexes and tables in the form that outdex.plan_source() takes. Table and column names are as written, double
     * quotes and all, because only a database can resolve them. SQL has no blanks or semicolon at its ends. `lines`
     * maps each setting that was given, and "name", to its line.
     *
     * [{name, table, key: [{name, descending}], include: [name] | "all", compute: [{name, sql, line}],
     *   unique, where?: sql, hash_partitions?: n, stores: [store], readers: [role], also_index?: [sql],
     *   export?: {to, table}, lines}] */
    json_t *indexes_json;
    /* [{name, sources: [source], identity?: [name], carry: [name] | "all", derive: [{name, sql, line}],
     *   watch: [{name, sql, line}], renamed?: [{name, to, line}], exclude_schemas?: [name], lines}] */
    json_t *tables_json;
};

/* On failure, returns NULL and adds every mistake to `mistakes`, which must be empty. A mistake has its line number.
 * Only a mistake with no line, such as an unreadable file, has the path in its message. */
struct config *config_read(const char *path, struct mistakes *mistakes) MUST_CHECK;
/* Like config_read(), but reports only the first mistake. */
struct config *config_load(const char *path, struct error *error) MUST_CHECK;
void config_destroy(struct config *config);

/* These return NULL if the file has nothing of that name. */
const struct endpoint *config_source(const struct config *config, const char *name);
const struct endpoint *config_store(const struct config *config, const char *name);
const struct export_config *config_export(const struct config *config, const char *name);
const struct index_config *config_index(const struct config *config, const char *name);

/* Whether the topic's name starts with this file's kafka.prefix and a dot. */
bool kafka_has_prefix(const struct kafka_config *kafka, const char *topic);
