#include "indexer/copy.h"

#include "indexer/statements.h"

static bool may_have_entries(const struct change *change)
{
    return !(change->flags & CHANGE_IS_NEW);
}

bool copy_set_apart(const struct build *build, struct pg *pg, struct change *changes, size_t *count,
                    struct error *error)
{
    size_t fresh = 0;
    int64_t has_dead_letters = 0;

    for (size_t i = 0; i < *count; i++)
        fresh += (changes[i].flags & CHANGE_IS_NEW) != 0;
    if (fresh < WORTH_COPYING)
        return true;
    const char *sql = build_statement(build, STATEMENT_COPY, pg, error);
    if (!sql || !*sql)
        return sql != NULL;
    /* A row with no entries may have a dead letter, which only the batch's statement would clear. */
    if (!pg_number(pg, &has_dead_letters, error,
                   "select (exists (select from outdex.dead_letter_records where build = $1))::int",
                   PG_INTEGER(build->id)))
        return false;
    if (!has_dead_letters)
        *count = changes_put_first(changes, *count, may_have_entries);
    return true;
}

static void append_column(struct buffer *rows, struct bytes text)
{
    if (!text.data) {
        buffer_append(rows, "\\N", 2);
        return;
    }
    while (text.length) {
        size_t plain = strcspn(text.data, "\\\t\n\r");

        buffer_append(rows, text.data, plain);
        if (plain == text.length)
            break;
        char letter = text.data[plain];
        buffer_append(rows, letter == '\t' ? "\\t" : letter == '\n' ? "\\n" : letter == '\r' ? "\\r" : "\\\\", 2);
        text = (struct bytes){text.data + plain + 1, text.length - plain - 1};
    }
    buffer_append(rows, "\t", 1);
}

/* A row's line of COPY data, and the text of its key's first column. */
struct line {
    const char *key;
    size_t at, length;
};

static int compare_lines(const void *one, const void *other)
{
    return strcmp(((const struct line *)one)->key, ((const struct line *)other)->key);
}

/* Sorting by key lets entries that share a B-tree page reach it while it is in the cache. */
bool copy_entries(const struct build *build, struct pg *pg, struct change *changes, size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer rows = {0};
    AUTO_BUFFER struct buffer sorted = {0};
    AUTO_FREE struct line *lines = allocate(count, sizeof *lines);
    size_t key = 0;

    if (count == 0)
        return true;
    while (!text_equal(build->definition.inputs.items[key].name, build->definition.key.items[0].name))
        key++;
    for (size_t row = 0; row < count; row++) {
        const struct record *record = &changes[row].arrival->record;
        struct bytes version = number_text((char[NUMBER_DIGITS]){0}, record->version);
        const char *text = build_input(build, record, key)->text.data;
        size_t at = rows.length;

        for (size_t i = 0; i < build->definition.inputs.count; i++)
            append_column(&rows, build_input(build, record, i)->text);
        append_column(&rows, bytes_of(record->source));
        buffer_append(&rows, version.data, version.length);
        buffer_append(&rows, "\n", 1);
        lines[row] = (struct line){text ? text : "", at, rows.length - at};
    }
    if (build->is_built)
        qsort(lines, count, sizeof *lines, compare_lines);
    for (size_t row = 0; row < count; row++)
        buffer_append(&sorted, rows.data + lines[row].at, lines[row].length);
    return pg_copy(pg, build->statements[STATEMENT_COPY], buffer_bytes(&sorted), error);
}
