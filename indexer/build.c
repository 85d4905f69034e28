#include "indexer/build.h"

#include "common/json.h"

static void lane_init(struct lane *lane, const json_t *row, const json_t *feeds, bool is_partition)
{
    *lane = (struct lane){.name = text_copy(member_text(row, "lane")),
                          .serial = member_integer(row, "serial"),
                          .next_offset = member_integer(row, "next_offset"),
                          .read_at = member_integer(row, "read_at"),
                          .sources = allocate(json_object_size(feeds), sizeof *lane->sources)};
    each_member (source, has_history, feeds) {
        json_t *mark = json_object_get(json_object_get(row, "marks"), source);

        if (is_partition || text_equal(source, lane->name))
            lane->sources[lane->source_count++] = (struct high_water){.source = text_copy(source),
                                                                      .mark = mark ? json_incref(mark) : json_object(),
                                                                      .version = member_integer(mark, "version"),
                                                                      .newest = member_integer(mark, "newest"),
                                                                      .has_history = json_is_true(has_history),
                                                                      .is_mismatched = member_flag(mark, "mismatched")};
    }
}

void copy_init(struct copy *copy, json_t *state, const char *store)
{
    const json_t *definition = json_object_get(state, "definition"), *rows = json_object_get(state, "lanes");
    const json_t *inputs = json_object_get(definition, "inputs");
    const char *topic = member_text(definition, "topic");
    size_t partitions = (size_t)member_integer(definition, "partitions");

    *copy = (struct copy){.state = json_incref(state),
                          .id = member_integer(state, "id"),
                          .index = member_text(state, "index"),
                          .stream = topic ? topic : member_text(definition, "table"),
                          .statement = member_text(state, "statement"),
                          .definition = definition,
                          .inputs = allocate(json_array_size(inputs), sizeof *copy->inputs),
                          .identity_count = json_array_size(json_object_get(definition, "identity")),
                          .is_built = member_flag(state, "built"),
                          .is_troubled = member_flag(state, "troubled"),
                          .subject = text_format("index %s in store %s", member_text(state, "index"), store),
                          .lane_count = topic ? partitions : json_array_size(rows)};
    each_item (input, inputs)
        copy->inputs[copy->input_count++].name = bytes_of(member_text(input, "name"));
    copy->lanes = allocate(copy->lane_count, sizeof *copy->lanes);
    each_item (row, rows) {
        size_t place = topic ? strtoul(member_text(row, "lane"), NULL, 10) : row_at;

        if (place < copy->lane_count)
            lane_init(&copy->lanes[place], row, json_object_get(state, "feeds"), topic != NULL);
    }
}

void copy_finish(struct copy *copy)
{
    for (struct lane *lane = copy->lanes; lane < copy->lanes + copy->lane_count; lane++) {
        for (size_t i = 0; i < lane->source_count; i++) {
            free(lane->sources[i].source);
            json_decref(lane->sources[i].mark);
        }
        free(lane->sources);
        free(lane->name);
    }
    free(copy->lanes);
    free(copy->inputs);
    free(copy->changes);
    free(copy->subject);
    json_decref(copy->state);
}

struct lane *copy_lane(const struct copy *copy, int partition, const char *source)
{
    if (partition != NO_PARTITION)
        return (size_t)partition < copy->lane_count && copy->lanes[partition].name ? &copy->lanes[partition] : NULL;
    for (size_t i = 0; i < copy->lane_count; i++)
        if (text_equal(copy->lanes[i].name, source))
            return &copy->lanes[i];
    return NULL;
}

struct high_water *lane_source(const struct lane *lane, const char *source)
{
    for (size_t i = 0; lane && i < lane->source_count; i++)
        if (text_equal(lane->sources[i].source, source))
            return &lane->sources[i];
    return NULL;
}

void copy_export_progress(struct copy *copy, json_t *lanes)
{
    for (struct lane *lane = copy->lanes; lane < copy->lanes + copy->lane_count; lane++) {
        if (!lane->is_changed)
            continue;
        json_t *marks = json_object();
        for (struct high_water *source = lane->sources; source < lane->sources + lane->source_count; source++) {
            json_object_set_new(source->mark, "version", json_integer(source->version));
            json_object_set_new(source->mark, "newest", json_integer(source->newest));
            json_object_set(marks, source->source, source->mark);
        }
        json_array_append_new(lanes, json_pack("{sI ss sI sI sI so}", "copy", (json_int_t)copy->id, "lane", lane->name,
                                               "serial", (json_int_t)lane->serial++, "next_offset",
                                               (json_int_t)lane->next_offset, "read_at", (json_int_t)lane->read_at,
                                               "marks", marks));
        lane->is_changed = false;
    }
}
