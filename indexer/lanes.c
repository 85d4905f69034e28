#include "indexer/lanes.h"

struct lanes lanes_decode(const json_t *rows, const json_t *sources, bool are_numbered)
{
    struct lanes lanes = {0};

    each_item (row, rows) {
        const char *name = member_text(row, "lane");
        struct lane lane = {.name = text_copy(name),
                            .number = are_numbered ? (int)strtol(name, NULL, 10) : LANE_OF_SOURCE,
                            .serial = member_integer(row, "serial"),
                            .position = {member_integer(row, "next_offset"), member_integer(row, "read_at")}};

        each_member (source, has_history, sources)
            if (are_numbered || text_equal(source, name))
                list_add(lane.sources, high_water_decode(source, json_is_true(has_history),
                                                         json_object_get(json_object_get(row, "marks"), source)));
        list_add(lanes, lane);
    }
    return lanes;
}

void lanes_encode_changed(struct lanes lanes, int64_t build_id, json_t *list)
{
    each (lane, lanes) {
        if (!lane->is_changed)
            continue;
        json_t *marks = json_object();
        each (high_water, lane->sources)
            json_object_set_new(marks, high_water->source, high_water_encode(high_water));
        json_array_append_new(list, json_pack("{sI ss sI sI sI so}", "build", (json_int_t)build_id, "lane", lane->name,
                                              "serial", (json_int_t)lane->serial, "next_offset",
                                              (json_int_t)lane->position.offset, "read_at",
                                              (json_int_t)lane->position.time, "marks", marks));
    }
}

void lanes_encode_serials(struct lanes lanes, int64_t build_id, json_t *list)
{
    each (lane, lanes)
        if (lane->is_changed)
            json_array_append_new(list, json_pack("{sI ss sI}", "build", (json_int_t)build_id, "lane", lane->name,
                                                  "serial", (json_int_t)lane->serial));
}

void lanes_advance(struct lanes lanes, bool are_saved)
{
    each (lane, lanes) {
        lane->serial += lane->is_changed;
        lane->is_changed &= !are_saved;
    }
}

void lanes_finish(struct lanes *lanes)
{
    each (lane, *lanes) {
        each (high_water, lane->sources)
            high_water_finish(high_water);
        free(lane->sources.items);
        free(lane->name);
    }
    free(lanes->items);
}

struct lane *lanes_find(struct lanes lanes, int number, const char *source)
{
    each (lane, lanes)
        if (lane->number == number && (number != LANE_OF_SOURCE || text_equal(lane->name, source)))
            return lane;
    return NULL;
}

struct high_water *lane_source(const struct lane *lane, const char *source)
{
    for (size_t i = 0; lane && i < lane->sources.count; i++)
        if (text_equal(lane->sources.items[i].source, source))
            return &lane->sources.items[i];
    return NULL;
}

void lane_note_loss(struct lane *lane, const char *cause)
{
    each (high_water, lane->sources) {
        lane->loss = high_water->is_lost ? lane->loss : cause;
        high_water->is_lost = true;
    }
    lane->is_changed = true;
}
