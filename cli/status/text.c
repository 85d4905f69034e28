#include "cli/status/text.h"

#include "cli/table.h"

#include <math.h>

static const char unknown[] = "?";

static json_t *state_cell(const struct index_health *index)
{
    AUTO_BUFFER struct buffer cell = {0};

    buffer_printf(&cell, "%s", index->state == INDEX_UNKNOWN ? unknown : index_state_names[index->state]);
    if (index->state == INDEX_READY && index->is_rebuilding)
        buffer_printf(&cell, ", rebuilding");
    else if (index->state != INDEX_BUILDING && index->progress.total)
        buffer_printf(&cell, ", refilling");
    if (index->progress.total)
        buffer_printf(&cell, " %" PRId64 "%%", 100 * index->progress.done / index->progress.total);
    if (index->is_halted)
        buffer_printf(&cell, ", halted");
    if (index->progress.total && !isnan(index->progress.seconds_left)) {
        AUTO_FREE char *left = duration_text(index->progress.seconds_left);

        buffer_printf(&cell, ", %s left", left);
    }
    return json_string(cell.data);
}

static json_t *lag_cell(double seconds)
{
    AUTO_FREE char *duration = duration_text(seconds);

    return json_string(isnan(seconds) ? unknown : duration);
}

static json_t *count_cell(int64_t count, bool is_estimate)
{
    return count < 0 ? json_string(unknown) : json_sprintf("%s%" PRId64, is_estimate ? "about " : "", count);
}

static json_t *audit_cell(const struct index_health *index)
{
    AUTO_FREE char *age = duration_text(index->audit.age_seconds);
    AUTO_FREE char *finding_age = duration_text(index->audit.found_age_seconds);
    AUTO_BUFFER struct buffer cell = {0};

    if (index->audit.unmended)
        buffer_printf(&cell, "no, %" PRId64 " wrong", index->audit.unmended);
    else if (audit_has_open_finding(&index->audit))
        buffer_printf(&cell, "not yet");
    else if (index->audit.completed_at > 0)
        buffer_printf(&cell, "%s ago", age);
    else
        buffer_printf(&cell, "%s", index->audit.is_known || index->state == INDEX_BUILDING ? "not yet" : unknown);
    if (index->audit.mended)
        buffer_printf(&cell, ", %" PRId64 " mended", index->audit.mended);
    if (index->audit.found_rows && !index->audit.unmended)
        buffer_printf(&cell, ", %" PRId64 " found wrong %s ago", index->audit.found_rows, finding_age);
    if (index->is_audit_overdue)
        buffer_printf(&cell, ", overdue");
    return json_string(cell.data);
}

static const char *either(enum tristate value, const char *if_yes, const char *if_no)
{
    if (value == TRISTATE_UNKNOWN)
        return unknown;
    return value == TRISTATE_YES ? if_yes : if_no;
}

static void print_indexes(const struct health_report *report)
{
    AUTO_TABLE struct table table =
        table_of(json_pack("[ssssss]", "INDEX", "STATE", "LAG", "DEAD LETTERS", "TABLE", "PROVED EXACT"));

    putchar('\n');
    each (index, report->indexes)
        table_add(&table, json_pack("[soooso]", index->name, state_cell(index), lag_cell(index->lag_seconds),
                                    count_cell(index->dead_letters, false), index->table ? index->table : unknown,
                                    audit_cell(index)));
}

static json_t *export_state_cell(const struct export_status *export)
{
    if (export->is_built || !export->total)
        return json_string(export->error ? "held up" : export->is_built ? "ready" : "building");
    return json_sprintf("building %" PRId64 "%%", 100 * (export->total - export->unsent) / export->total);
}

static void print_exports(const struct health_report *report)
{
    bool has_any = false;

    each (index, report->indexes)
        has_any |= index->export.target != NULL;
    if (!has_any)
        return;
    AUTO_TABLE struct table table =
        table_of(json_pack("[ssssss]", "EXPORT OF", "STATE", "LAG", "PENDING", "TO", "TABLE"));
    putchar('\n');
    each (index, report->indexes)
        if (index->export.target)
            table_add(&table, json_pack("[soooss]", index->name, export_state_cell(&index->export),
                                        lag_cell(index->export.lag_seconds), count_cell(index->export.unsent, false),
                                        index->export.target, index->export.table));
}

static json_t *slot_cell(const struct slot_reading *slot)
{
    AUTO_FREE char *held = health_size_text(slot ? slot->held_bytes : 0);

    return json_string(!slot ? "-" : slot->is_lost ? "slot lost" : held);
}

static void print_sources(const struct health_report *report)
{
    bool has_slots = false;

    each (source, report->sources)
        has_slots |= source->slot != NULL;
    AUTO_TABLE struct table table =
        table_of(json_pack("[sssss*]", "SOURCE", "SERVER", "RELAY", "OUTBOX", has_slots ? "WAL HELD" : NULL));

    putchar('\n');
    each (source, report->sources)
        table_add(&table, json_pack("[sssoo*]", source->name, either(source->reachable, "up", "unreachable"),
                                    either(source->relayed, "running", "none"),
                                    count_cell(source->pending, source->pending_is_estimate),
                                    has_slots ? slot_cell(source->slot) : NULL));
}

static void print_stores(const struct health_report *report)
{
    AUTO_TABLE struct table table = table_of(json_pack("[ss]", "STORE", "SERVER"));

    putchar('\n');
    each (store, report->stores)
        table_add(&table, json_pack("[ss]", store->name, either(store->reachable, "up", "unreachable")));
}

static void print_problem(const struct problem *problem, const char *heading)
{
    putchar('\n');
    print_readable("* %s%s", heading, problem->message);
    if (problem->detail)
        print_readable("  (%s)", problem->detail);
    if (problem->affects.count > (size_t)text_equal(problem->subject, "index")) {
        AUTO_FREE char *names = health_names_text(problem->affects, problem->affects.count);

        print_readable("  It affects %s.", names);
    }
    if (*problem->remedy)
        print_readable("  %s.", problem->remedy);
}

static void print_problems(const struct health_report *report)
{
    size_t count = 0;

    each (problem, report->problems)
        count += !problem->cause;
    if (health_report_is_catching_up(report))
        puts("Catching up.");
    else if (count)
        printf("Unhealthy: %zu problem%s.\n", count, count == 1 ? "" : "s");
    else
        puts("Healthy.");
    each (problem, report->problems)
        if (!problem->cause)
            print_problem(problem, problem->is_catching_up ? "Catching up: " : "");
    each (notice, report->notices)
        print_problem(notice, "Note: ");
}

void status_print(const struct health_report *report)
{
    print_problems(report);
    print_indexes(report);
    print_exports(report);
    print_sources(report);
    print_stores(report);
}
