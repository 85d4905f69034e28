/* Any file either loads with all that config.h promises, or is refused with a cause and a remedy. */
#include "common/json.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/config_text.h"

#include <assert.h>

static void check_index(const struct config *config, const json_t *index)
{
    assert(member_text(index, "name") && member_text(index, "table"));
    assert(json_array_size(json_object_get(index, "key")) && json_array_size(json_object_get(index, "stores")));
    each_item (column, json_object_get(index, "key"))
        assert(*member_text(column, "name"));
    each_item (computed, json_object_get(index, "compute"))
        assert(*member_text(computed, "name") && *member_text(computed, "sql"));
    each_item (store, json_object_get(index, "stores"))
        assert(config_store(config, json_string_value(store)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = {0};
    struct config *config = config_from_bytes(data, size, &error);

    if (!config) {
        assert(error.kind == ERROR_USAGE && error.line > 0 && *error.message && *error.remedy);
        assert(is_utf8(error.message) && is_utf8(error.remedy));
        return 0;
    }
    assert(config->source_count && config->store_count && config->max_lag_ms > 0 && config->workers > 0);
    assert(!config->kafka || member_text(config->kafka->properties, "bootstrap.servers"));
    each_item (index, config->indexes)
        check_index(config, index);
    each_item (table, config->tables)
        each_item (source, json_object_get(table, "sources"))
            assert(config_source(config, json_string_value(source)));
    config_destroy(config);
    return 0;
}
