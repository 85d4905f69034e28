#include "cli/status/text.h"

#include "cli/table.h"
#include "common/json.h"
#include "monitor/health.h"

static const char unknown[] = "?";

static json_t *state_cell(const json_t *index)
{
    const json_t *progress = json_object_get(index, "progress");
    const char *state = member_text(index, "state");
    AUTO_BUFFER struct buffer cell = {0};

    buffer_printf(&cell, "%s", state ? state : unknown);
    if (text_equal(state, "ready") && member_flag(index, "rebuilding"))
        buffer_printf(&cell, ", rebuilding");
    else if (!text_equal(state, "building") && member_integer(progress, "total"))
        buffer_printf(&cell, ", resyncing");
    if (member_integer(progress, "total"))
        buffer_printf(&cell, " %" PRId64 "%%",
                      100 * member_integer(progress, "done") / member_integer(progress, "total"));
    return json_string(cell.data);
}

static json_t *lag_cell(const json_t *lag)
{
    AUTO_FREE char *duration = health_duration_text(json_number_value(lag));

    return json_string(json_is_number(lag) ? duration : unknown);
}

static json_t *count_cell(const json_t *count, bool is_estimate)
{
    if (!json_is_integer(count))
        return json_string(unknown);
    return json_sprintf("%s%" JSON_INTEGER_FORMAT, is_estimate ? "about " : "", json_integer_value(count));
}

static const char *either(const json_t *flag, const char *if_true, const char *if_false)
{
    if (!json_is_boolean(flag))
        return unknown;
    return json_is_true(flag) ? if_true : if_false;
}

static void print_indexes(const json_t *indexes)
{
    AUTO_TABLE struct table table = table_of(json_pack("[sssss]", "INDEX", "STATE", "LAG", "DEAD LETTERS", "TABLE"));

    putchar('\n');
    each_member (name, index, indexes)
        table_add(&table, json_pack("[sooos]", name, state_cell(index), lag_cell(json_object_get(index, "lag_seconds")),
                                    count_cell(json_object_get(index, "dead_letters"), false),
                                    member_text(index, "table") ? member_text(index, "table") : unknown));
}

static void print_sources(const json_t *sources)
{
    AUTO_TABLE struct table table = table_of(json_pack("[ssss]", "SOURCE", "SERVER", "RELAY", "OUTBOX"));

    putchar('\n');
    each_member (name, source, sources)
        table_add(&table, json_pack("[ssso]", name, either(json_object_get(source, "reachable"), "up", "unreachable"),
                                    either(json_object_get(source, "relayed"), "running", "none"),
                                    count_cell(json_object_get(source, "pending"),
                                               member_flag(source, "pending_is_estimate"))));
}

static void print_stores(const json_t *stores)
{
    AUTO_TABLE struct table table = table_of(json_pack("[ss]", "STORE", "SERVER"));

    putchar('\n');
    each_member (name, store, stores)
        table_add(&table, json_pack("[ss]", name, either(json_object_get(store, "reachable"), "up", "unreachable")));
}

static void print_problems(const json_t *problems)
{
    size_t count = json_array_size(problems);

    if (count)
        printf("Unhealthy: %zu problem%s.\n", count, count == 1 ? "" : "s");
    else
        puts("Healthy.");
    each_item (problem, problems) {
        putchar('\n');
        print_readable("* %s", member_text(problem, "message"));
        if (member_text(problem, "detail"))
            print_readable("  (%s)", member_text(problem, "detail"));
        if (*member_text(problem, "remedy"))
            print_readable("  %s.", member_text(problem, "remedy"));
    }
}

void status_print(const json_t *health)
{
    print_problems(json_object_get(health, "problems"));
    print_indexes(json_object_get(health, "indexes"));
    print_sources(json_object_get(health, "sources"));
    print_stores(json_object_get(health, "stores"));
}
