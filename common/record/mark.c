#include "common/record/mark.h"

#include <inttypes.h>
#include <pthread.h>
#include <regex.h>

struct published_columns published_columns_decode(const json_t *json)
{
    const json_t *collations = json_object_get(json, "collations");
    struct published_columns columns = {0};

    each_member (name, fault, json_object_get(json, "faults"))
        list_add(columns, (struct published_column){name, .fault = json_string_value(fault)});
    each_member (name, type, json_object_get(json, "columns"))
        list_add(columns,
                 (struct published_column){name, json_string_value(type), .collation = member_text(collations, name)});
    return columns;
}

struct published_column published_column(struct published_columns columns, const char *name)
{
    each (column, columns)
        if (text_equal(column->name, name))
            return *column;
    return (struct published_column){0};
}

struct described_types described_types_decode(const json_t *json)
{
    struct described_types types = {0};

    each_member (name, description, json)
        list_add(types, (struct described_type){name, json_string_value(description)});
    return types;
}

static regex_t snapshot_form;

static void compile_snapshot_form(void)
{
    regcomp(&snapshot_form, "^[0-9]{1,19}:[0-9]{1,19}:([0-9]+(,[0-9]+)*)?$", REG_EXTENDED | REG_NOSUB);
}

static bool is_snapshot(const char *text)
{
    static pthread_once_t compiled = PTHREAD_ONCE_INIT;

    pthread_once(&compiled, compile_snapshot_form);
    return regexec(&snapshot_form, text, 0, NULL, 0) == 0;
}

static bool is_time(int64_t microseconds)
{
    const int64_t year_9999 = 253402300799000000;

    return microseconds > 0 && microseconds < year_9999;
}

_Static_assert(sizeof(json_int_t) == sizeof(int64_t), "json_unpack() writes straight into the mark");

struct mark *mark_decode(json_t *json)
{
    struct mark mark = {
        .link = {member_integer(json, "previous"), member_integer(json, "records"), member_integer(json, "copies")},
        .is_refilling = json_object_get(json, "resync_total") != NULL,
        .oldest_change = member_integer(json, "oldest_change")};
    json_t *columns = NULL;

    if (json_unpack(json, "{sI sI sI so s?s s?I s?s s?I s?I}", "log", &mark.log, "sweep", &mark.sweep, "sent",
                    &mark.sent, "columns", &columns, "snapshot", &mark.snapshot, "time", &mark.time, "problem",
                    &mark.problem, "resync_done", &mark.resync_done, "resync_total", &mark.resync_total) != 0 ||
        !is_time(mark.sent) || (mark.snapshot && !(is_snapshot(mark.snapshot) && is_time(mark.time))))
        return NULL;
    mark.lineage = member_text(json, "lineage");
    mark.lineage_since = member_integer(json, "lineage_since");
    mark.left_out = json_object_get(json, "left_out");
    mark.origin = member_text(json, "origin");
    mark.as_of = json_object_get(json, "as_of") ? member_integer(json, "as_of") : mark.time;
    mark.types = described_types_decode(json_object_get(json, "types"));
    mark.identity = names_decode(json_object_get(json, "identity"));
    mark.pending = names_decode(json_object_get(json, "pending"));
    mark.columns = published_columns_decode(json);
    return memcpy(allocate(1, sizeof mark), &mark, sizeof mark);
}

void mark_destroy(struct mark *mark)
{
    if (!mark)
        return;
    names_finish(&mark->identity);
    names_finish(&mark->pending);
    free(mark->columns.items);
    free(mark->types.items);
    free(mark);
}

char *mark_key(const char *source)
{
    AUTO_JSON json_t *key = json_pack("{ss}", "_source", source);

    return json_text(key);
}

/* Sets json[group][name], and leaves the group out while it has no member. */
static void set_in_group(json_t *json, const char *group, const char *name, const char *text)
{
    if (text && !json_object_get(json, group))
        json_object_set_new(json, group, json_object());
    member_set_text(json_object_get(json, group), name, text);
}

char *mark_encode(const struct mark *mark)
{
    AUTO_JSON json_t *json =
        json_pack("{so s{} ss* so*}", "identity", names_encode(mark->identity), "columns", "problem", mark->problem,
                  "pending", mark->pending.count ? names_encode(mark->pending) : NULL);

    member_set_integer(json, "log", mark->log);
    member_set_integer(json, "sweep", mark->sweep);
    member_set_integer(json, "sent", mark->sent);
    each (column, mark->columns) {
        set_in_group(json, "columns", column->name, column->type);
        set_in_group(json, "collations", column->name, column->collation);
        set_in_group(json, "faults", column->name, column->fault);
    }
    member_set_text(json, "lineage", mark->lineage);
    if (mark->lineage_since)
        member_set_integer(json, "lineage_since", mark->lineage_since);
    if (json_object_size(mark->left_out))
        json_object_set(json, "left_out", mark->left_out);
    member_set_text(json, "origin", mark->origin && *mark->origin ? mark->origin : NULL);
    each (type, mark->types)
        set_in_group(json, "types", type->name, type->description);
    if (mark->oldest_change)
        member_set_integer(json, "oldest_change", mark->oldest_change);
    if (mark->is_refilling) {
        member_set_integer(json, "resync_done", mark->resync_done);
        member_set_integer(json, "resync_total", mark->resync_total);
    }
    if (mark->snapshot) {
        member_set_text(json, "snapshot", mark->snapshot);
        member_set_integer(json, "time", mark->time);
        member_set_integer(json, "as_of", mark->as_of);
    }
    return json_text(json);
}

void mark_write_linked(struct buffer *out, struct bytes encoded, struct mark_link link)
{
    buffer_append(out, encoded.data, encoded.length - 1); /* All but the closing brace. */
    buffer_printf(out, ",\"previous\":%" PRId64 ",\"records\":%" PRId64 ",\"copies\":%" PRId64 "}", link.previous,
                  link.records, link.copies);
}
