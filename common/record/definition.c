#include "common/record/definition.h"

struct index_definition index_definition_decode(json_t *json)
{
    struct index_definition definition = {.json = json_incref(json),
                                          .table = member_text(json, "table"),
                                          .schema = member_text(json, "schema"),
                                          .relation = member_text(json, "relation"),
                                          .topic = member_text(json, "topic"),
                                          .where = member_text(json, "where"),
                                          .partitions = (int)member_integer(json, "partitions"),
                                          .hash_partitions = (int)member_integer(json, "hash_partitions"),
                                          .is_unique = member_flag(json, "unique"),
                                          .identity = names_decode(json_object_get(json, "identity")),
                                          .columns = names_decode(json_object_get(json, "columns")),
                                          .stores = names_decode(json_object_get(json, "stores"))};

    each_item (input, json_object_get(json, "inputs"))
        list_add(definition.inputs, (struct index_input){member_text(input, "name"), member_text(input, "type"),
                                                         .source_collation = member_text(input, "source_collation")});
    each_item (column, json_object_get(json, "key"))
        list_add(definition.key, (struct key_column){member_text(column, "name"), member_flag(column, "descending")});
    each_item (column, json_object_get(json, "compute"))
        list_add(definition.compute, (struct computed_column){member_text(column, "name"), member_text(column, "sql")});
    return definition;
}

void index_definition_finish(struct index_definition *definition)
{
    names_finish(&definition->identity);
    names_finish(&definition->columns);
    names_finish(&definition->stores);
    each (input, definition->inputs) {
        each (type, input->other_types)
            free(type->name);
        free(input->other_types.items);
    }
    free(definition->inputs.items);
    free(definition->key.items);
    free(definition->compute.items);
    json_decref(definition->json);
    *definition = (struct index_definition){0};
}

const struct compared_type *index_input_compared(const struct index_input *input, const char *type)
{
    static const struct compared_type same = {.fits = true};

    if (text_equal(type, input->type))
        return &same;
    each (other, input->other_types)
        if (text_equal(other->name, type))
            return other;
    return NULL;
}

struct table_definition table_definition_decode(json_t *json)
{
    return (struct table_definition){.json = json_incref(json),
                                     .topic = member_text(json, "topic"),
                                     .partitions = (int)member_integer(json, "partitions"),
                                     .identity = names_decode(json_object_get(json, "identity")),
                                     .columns = names_decode(json_object_get(json, "columns")),
                                     .has_tenants = member_flag(json, "has_tenants")};
}

void table_definition_finish(struct table_definition *definition)
{
    names_finish(&definition->identity);
    names_finish(&definition->columns);
    json_decref(definition->json);
    *definition = (struct table_definition){0};
}
