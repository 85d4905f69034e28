#include "tests/unit/stream.h"

#include "indexer/streams.h"

struct build test_build(bool has_history, json_t *progress)
{
    AUTO_JSON json_t *json = json_pack(
        "{si ss sb s{ss s[s] s[{ss ss} {ss ss}]} s{sb sb} s[{ss sO*}]}", "id", 1, "index", "by_town", "built", true,
        "definition", "topic", STREAM, "identity", "id", "inputs", "name", "id", "type", "integer", "name", "town",
        "type", "text", "sources", "eu", has_history, "us", has_history, "lanes", "lane", "0", "marks", progress);

    return build_decode(json);
}

void restart(struct build *build)
{
    AUTO_JSON json_t *saved = json_array();
    bool has_history = high_water_of(build, "eu")->has_history;

    build->lanes.items->is_changed = true;
    lanes_encode_changed(build->lanes, build->id, saved);
    build_finish(build);
    *build = test_build(has_history, json_object_get(json_array_get(saved, 0), "marks"));
}

struct high_water *high_water_of(const struct build *build, const char *source)
{
    return lane_source(build->lanes.items, source);
}

struct mark fitting_mark(void)
{
    static const char *identity[] = {"id"};
    static struct published_column columns[] = {{"id", .type = "integer"}, {"town", .type = "text"}};

    return (struct mark){.sent = 1, .sweep = 1, .log = 7, .identity = {identity, 1}, .columns = {columns, 2}};
}

struct arrival message_arrival(enum record_kind kind, int64_t version, const char *key, const char *value)
{
    struct arrival arrival = {.stream = STREAM};

    wire_decode_parts(kind, version, bytes_of(text_copy(key)), bytes_of(text_copy(value)), NULL, &arrival.record);
    return arrival;
}

struct arrival row_arrival(const char *source, int id, int64_t version, const char *town)
{
    AUTO_FREE char *key = text_format("{\"id\":\"%d\",\"_source\":\"%s\"}", id, source);
    AUTO_FREE char *value = town ? text_format("{\"town\":\"%s\"}", town) : NULL;

    return message_arrival(town ? RECORD_ROW : RECORD_DELETE, version, key, value);
}

struct arrival mark_arrival(const char *source, int64_t version, struct mark mark)
{
    AUTO_FREE char *key = mark_key(source);
    AUTO_FREE char *value = mark_encode(&mark);

    return message_arrival(RECORD_MARK, version, key, value);
}

void arrival_finish(struct arrival *arrival)
{
    free((char *)arrival->record.key.data);
    free((char *)arrival->record.value.data);
    record_finish(&arrival->record);
}

struct admission admit_all(struct build *build, const struct arrival *arrivals, size_t count)
{
    __attribute__((cleanup(streams_finish))) struct streams streams = streams_of(arrivals, count);
    const struct stream_arrivals *own = streams_find(&streams, build->stream);

    return own ? admit_batch(build, own->items, own->count) : (struct admission){0};
}
