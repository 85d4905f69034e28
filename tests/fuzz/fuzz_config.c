/* Any file either loads with all that config.h promises, or is refused with a cause and a remedy. */
#include "common/json.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/config_text.h"

#include <assert.h>

static void check_index(const struct config *config, const struct index_config *index)
{
    assert(index->name && member_text(index->json, "table"));
    assert(index->key.count && index->stores.count);
    each (column, index->key)
        assert(*column->name);
    each (computed, index->compute)
        assert(*computed->name && *computed->sql);
    each_name (store, index->stores)
        assert(config_store(config, store));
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
    each (index, config->indexes)
        check_index(config, index);
    each_item (table, config->tables_json)
        each_item (source, json_object_get(table, "sources"))
            assert(config_source(config, json_string_value(source)));
    config_destroy(config);
    return 0;
}
