#include "indexer/build.h"

struct build build_decode(json_t *json)
{
    struct index_definition definition = index_definition_decode(json_object_get(json, "definition"));
    bool is_replayable = definition.topic != NULL;
    struct build build = {
        .json = json_incref(json),
        .id = member_integer(json, "id"),
        .index = member_text(json, "index"),
        .stream = is_replayable ? definition.topic : definition.table,
        .definition = definition,
        .is_replayable = is_replayable,
        .is_built = member_flag(json, "built"),
        .has_stored_error = member_flag(json, "troubled"),
        .batch_sql = member_text(json, "statement"),
        .max_identity_sql = member_text(json, "max_identity_query"),
        .inputs = allocate(definition.inputs.count, sizeof *build.inputs),
        .lanes = lanes_decode(json_object_get(json, "lanes"), json_object_get(json, "feeds"), is_replayable)};

    for (size_t i = 0; i < definition.inputs.count; i++)
        build.inputs[i].name = bytes_of(definition.inputs.items[i].name);
    return build;
}

void build_finish(struct build *build)
{
    lanes_finish(&build->lanes);
    free(build->inputs);
    index_definition_finish(&build->definition);
    json_decref(build->json);
}
