/* Declares the top-level settings, and converts what was read into `struct config`. */
#include "common/config/config.h"

#include "common/config/endpoints.h"
#include "common/config/exports.h"
#include "common/config/indexes.h"
#include "common/config/kafka.h"
#include "common/config/values.h"

enum {
    MAX_INDEXES = 1000,
    MAX_TABLES = 1000,
    MAX_WORKERS = 64,
    MAX_SPARE_CONNECTIONS = 64,
    MAX_EXPORTS = 100,
};

#define MAX_ROWS 1000000000000

static const struct setting connection = {"url", read_connection_string, .environment = true,
                                          .example = "postgresql://localhost/shop"};

/* clang-format off */
static const struct setting file_settings[] = {
    {"sources", read_map, .required = true, .secret = true, .each = &connection, .check_name = check_kafka_safe_name,
     .least = 1, .most = MAX_SOURCES, .example = "{main: \"postgresql://localhost/shop\"}"},
    {"stores", read_map, "", .secret = true, .each = &connection, .check_name = check_kafka_safe_name,
     .most = MAX_STORES, .example = "{main: \"postgresql://localhost/lookups\"}"},
    {"kafka", read_section, .fields = kafka_settings, .example = "{properties: {bootstrap.servers: \"kafka:9092\"}}"},
    {"listen", read_listen_address, "127.0.0.1:9464", .example = "127.0.0.1:9464"},
    {"capture", read_capture, "trigger", .example = "wal"},
    {"slot_may_fill_disk", read_boolean, "false", .example = "true"},
    {"max_lag", read_duration, "60s", .example = "60s"},
    {"audit", read_duration_or_none, "24h", .example = "24h"},
    {"max_outbox", read_integer, "50000000", .least = 1, .most = MAX_ROWS, .example = "50000000"},
    {"backfill_rate", read_integer, "0", .most = MAX_ROWS, .example = "20000"},
    {"workers", read_integer, "1", .least = 1, .most = MAX_WORKERS, .example = "2"},
    {"spare_connections", read_integer, "3", .most = MAX_SPARE_CONNECTIONS, .example = "1"},
    {"exports", read_map, "", .secret = true, .each = &export_section, .check_name = check_kafka_safe_name,
     .most = MAX_EXPORTS, .example = "{cloud: {azure_tables: \"${AZURE_STORAGE_CONNECTION_STRING}\"}}"},
    {"indexes", read_map, .required = true, .each = &index_section, .check_name = check_new_identifier,
     .most = MAX_INDEXES, .example = "{by_town: {table: customers, key: [town]}}"},
    {"tables", read_map, "", .each = &table_section, .most = MAX_TABLES, .example = "{film: {identity: [film_id]}}"},
    {0},
};
/* clang-format on */

static const struct setting whole_file = {
    .read = read_section, .fields = file_settings, .example = "sources: {main: \"postgresql://localhost/shop\"}"};

static struct endpoint *endpoints_create(const json_t *list, size_t *count)
{
    struct endpoint *endpoints = allocate(json_array_size(list), sizeof *endpoints);

    each_item (item, list)
        endpoints[(*count)++] = (struct endpoint){.name = text_copy(member_text(item, "name")),
                                                  .url = text_copy(member_text(item, "url")),
                                                  .line = (int)member_integer(item, "line")};
    return endpoints;
}

static void endpoints_destroy(struct endpoint *endpoints, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        free(endpoints[at].name);
        free(endpoints[at].url);
    }
    free(endpoints);
}

static const struct endpoint *endpoints_find(const struct endpoint *endpoints, size_t count, const char *name)
{
    for (size_t at = 0; at < count; at++)
        if (text_equal(endpoints[at].name, name))
            return &endpoints[at];
    return NULL;
}

static struct kafka_config *kafka_config_create(const json_t *section, int line)
{
    struct kafka_config *kafka = allocate(1, sizeof *kafka);

    kafka->prefix = text_copy(member_text(section, "prefix"));
    kafka->partitions = (int)member_integer(section, "partitions");
    kafka->replication = json_object_get(section, "replication") ? (int)member_integer(section, "replication") : -1;
    kafka->topic_config = json_incref(json_object_get(section, "topic_config"));
    kafka->properties = json_incref(json_object_get(section, "properties"));
    kafka->line = line;
    return kafka;
}

static void kafka_config_destroy(struct kafka_config *kafka)
{
    if (!kafka)
        return;
    free(kafka->prefix);
    json_decref(kafka->topic_config);
    json_decref(kafka->properties);
    free(kafka);
}

static struct index_config index_config_decode(const json_t *json)
{
    struct index_config index = {.json = json,
                                 .name = member_text(json, "name"),
                                 .line = section_line(json, "name"),
                                 .stores = names_decode(json_object_get(json, "stores")),
                                 .readers = names_decode(json_object_get(json, "readers")),
                                 .also_index = names_decode(json_object_get(json, "also_index")),
                                 .include = names_decode(json_object_get(json, "include")),
                                 .where = member_text(json, "where"),
                                 .is_unique = member_flag(json, "unique"),
                                 .hash_partitions = (int)member_integer(json, "hash_partitions")};
    const json_t *export = json_object_get(json, "export");

    index.export.to = member_text(export, "to");
    index.export.table = member_text(export, "table");
    index.export.line = section_line(json, "export");
    each_item (column, json_object_get(json, "key"))
        list_add(index.key, (struct key_column){member_text(column, "name"), member_flag(column, "descending")});
    each_item (column, json_object_get(json, "compute"))
        list_add(index.compute, (struct computed_column){member_text(column, "name"), member_text(column, "sql")});
    return index;
}

static void index_config_finish(struct index_config *index)
{
    names_finish(&index->stores);
    names_finish(&index->readers);
    names_finish(&index->also_index);
    names_finish(&index->include);
    free(index->key.items);
    free(index->compute.items);
}

static struct config *config_create(const char *path, const json_t *file)
{
    struct config *config = allocate(1, sizeof *config);

    config->path = text_copy(path);
    config->sources = endpoints_create(json_object_get(file, "sources"), &config->source_count);
    config->stores = endpoints_create(json_object_get(file, "stores"), &config->store_count);
    if (json_object_get(file, "kafka"))
        config->kafka = kafka_config_create(json_object_get(file, "kafka"), section_line(file, "kafka"));
    config->listen = text_copy(member_text(file, "listen"));
    config->captures_wal = text_equal(member_text(file, "capture"), "wal");
    config->capture_line = section_line(file, "capture");
    config->slot_may_fill_disk = member_flag(file, "slot_may_fill_disk");
    config->max_lag_ms = member_integer(file, "max_lag");
    config->audit_ms = member_integer(file, "audit");
    config->max_outbox = member_integer(file, "max_outbox");
    config->backfill_rate = member_integer(file, "backfill_rate");
    config->workers = (int)member_integer(file, "workers");
    config->spare_connections = (int)member_integer(file, "spare_connections");
    config->indexes_json = json_incref(json_object_get(file, "indexes"));
    config->tables_json = json_incref(json_object_get(file, "tables"));
    each_item (export, json_object_get(file, "exports"))
        list_add(config->exports,
                 (struct export_config){text_copy(member_text(export, "name")), text_copy(member_text(export, "kind")),
                                        text_copy(member_text(export, member_text(export, "kind"))),
                                        section_line(export, member_text(export, "kind"))});
    each_item (index, config->indexes_json)
        list_add(config->indexes, index_config_decode(index));
    return config;
}

struct config *config_read(const char *path, struct mistakes *mistakes)
{
    struct error error = {0};
    struct document *document = document_load(path, mistakes, &error);
    AUTO_JSON json_t *file = NULL;
    bool valid = document && setting_read(&whole_file, document_root(document), &file, &error) &&
                 resolve_endpoint_names(file, mistakes, &error);

    document_destroy(document);
    if (!valid)
        mistakes_add(mistakes, &error);
    return valid ? config_create(path, file) : NULL;
}

struct config *config_load(const char *path, struct error *error)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};
    struct config *config = config_read(path, &mistakes);

    if (mistakes.count)
        *error = *mistakes.items;
    return config;
}

void config_destroy(struct config *config)
{
    if (!config)
        return;
    free(config->path);
    endpoints_destroy(config->sources, config->source_count);
    endpoints_destroy(config->stores, config->store_count);
    kafka_config_destroy(config->kafka);
    free(config->listen);
    each (export, config->exports) {
        free(export->name);
        free(export->kind);
        free(export->address);
    }
    free(config->exports.items);
    each (index, config->indexes)
        index_config_finish(index);
    free(config->indexes.items);
    json_decref(config->indexes_json);
    json_decref(config->tables_json);
    free(config);
}

const struct endpoint *config_source(const struct config *config, const char *name)
{
    return endpoints_find(config->sources, config->source_count, name);
}

const struct endpoint *config_store(const struct config *config, const char *name)
{
    return endpoints_find(config->stores, config->store_count, name);
}

const struct export_config *config_export(const struct config *config, const char *name)
{
    each (export, config->exports)
        if (text_equal(export->name, name))
            return export;
    return NULL;
}

const struct index_config *config_index(const struct config *config, const char *name)
{
    each (index, config->indexes)
        if (text_equal(index->name, name))
            return index;
    return NULL;
}

bool kafka_has_prefix(const struct kafka_config *kafka, const char *topic)
{
    size_t length = strlen(kafka->prefix);

    return strncmp(topic, kafka->prefix, length) == 0 && topic[length] == '.';
}
