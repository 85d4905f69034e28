/* outdex.yaml, checked as far as it can be without a server. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct endpoint {
    char *name;
    char *url; /* may hold a password: never print it */
    int line;
};

struct kafka_config {
    char *prefix;
    int partitions;
    int replication;      /* -1: the broker's */
    json_t *topic_config; /* name -> text */
    json_t *properties;   /* name -> text; may hold passwords */
    int line;
};

struct config {
    char *path;
    struct endpoint *sources, *stores;
    size_t source_count, store_count;
    struct kafka_config *kafka; /* NULL: no broker */
    char *listen;               /* "host:port", or "none" */
    int64_t max_lag_ms;
    int64_t max_outbox;
    int64_t backfill_rate; /* 0: no limit */
    int workers;           /* consumers for each store in one process */

    /* Table and column names are as written, double quotes and all: only a database can resolve them. SQL has no
     * blanks or semicolon at its ends. `lines` maps each setting that was given, and "name", to its line.
     *
     * [{name, table, key: [{name, descending}], include: [name] | "all", compute: [{name, sql, line}],
     *   where?: sql, hash_partitions?: n, stores: [store], lines}] */
    json_t *indexes;
    /* [{name, sources: [source], identity?: [name], carry: [name] | "all", derive: [{name, sql, line}],
     *   watch: [{name, sql, line}], lines}] */
    json_t *tables;
};

/* On failure returns NULL. The error has the line, and its message names the path only if it has none. */
struct config *config_load(const char *path, struct error *error) MUST_CHECK;
void config_destroy(struct config *config);

/* NULL if the file has none of that name. */
const struct endpoint *config_source(const struct config *config, const char *name);
const struct endpoint *config_store(const struct config *config, const char *name);

/* Reads "500ms", "30s", "5m", "2h", "1d", or a bare number of seconds. */
bool duration_parse(const char *text, int64_t *milliseconds, struct error *error) MUST_CHECK;
