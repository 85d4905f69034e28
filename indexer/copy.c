#include "indexer/copy.h"

enum {
    WORTH_COPYING = 200 /* rows */
};

bool copy_set_apart(const struct build *build, struct pg *pg, struct change *changes, size_t *count,
                    struct error *error)
{
    size_t fresh = 0, others = *count;
    int64_t has_dead_letters = 0;

    for (size_t i = 0; build->copy_sql && i < *count; i++)
        fresh += (changes[i].flags & CHANGE_IS_NEW) != 0;
    if (fresh < WORTH_COPYING)
        return true;
    /* A row with no entries may have a dead letter, which only the batch's statement would clear. */
    if (!pg_number(pg, &has_dead_letters, error, "select (exists (select from outdex.parked where copy = $1))::int",
                   PG_INTEGER(build->id)))
        return false;
    for (size_t i = *count; !has_dead_letters && i-- > 0;)
        if (changes[i].flags & CHANGE_IS_NEW) {
            struct change moved = changes[i];

            changes[i] = changes[--others];
            changes[others] = moved;
        }
    *count = others;
    return true;
}

static void append_column(struct buffer *rows, struct bytes text)
{
    if (!text.data)
        buffer_append(rows, "\\N", 2);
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

bool copy_entries(const struct build *build, struct pg *pg, struct change *changes, size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer rows = {0};

    for (const struct change *change = changes; change < changes + count; change++) {
        const struct record *record = &change->arrival->record;

        for (size_t i = 0; i < build->definition.inputs.count; i++)
            append_column(&rows, build_input(build, record, i)->text);
        append_column(&rows, bytes_of(record->source));
        buffer_append_number(&rows, record->version);
        buffer_append(&rows, "\n", 1);
    }
    return count == 0 || pg_copy(pg, build->copy_sql, buffer_bytes(&rows), error);
}
