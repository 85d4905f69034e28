#include "outbox/capture/triggers.h"

#include "common/pg/array.h"
#include "common/task.h"
#include "outbox/capture/cleaner.h"

enum {
    WIDEST_USUAL_KEY = 2 * PAGE_BYTES / PAGE_CHANGES,
    WIDEST_KEY = 2 * PAGE_BYTES,
};

/* One pass through the outbox: the shared one, or that of a table which is set aside. */
struct reader {
    int64_t table;
    struct outbox_place acknowledged, finished, polled;
    bool is_taken_back; /* it stays until what it finished has been acknowledged */
};

struct trigger_capture {
    struct capture capture;
    struct cleaner *cleaner;
    struct reader shared;
    LIST_OF(struct reader) aside;
    int64_t time, as_of; /* of the latest shared cycle */
};

static void reader_finish(struct reader *reader)
{
    place_set(&reader->acknowledged, (struct outbox_place){0});
    place_set(&reader->finished, (struct outbox_place){0});
    place_set(&reader->polled, (struct outbox_place){0});
}

static void rewind_outbox(struct capture *capture)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;

    each (reader, self->aside)
        reader_finish(reader);
    self->aside.count = 0;
    place_set(&self->shared.polled, (struct outbox_place){.complete = (char[]){NO_SNAPSHOT}});
    place_set(&self->shared.acknowledged, self->shared.polled);
}

static struct reader *reader_of(struct trigger_capture *self, int64_t table)
{
    each (reader, self->aside)
        if (reader->table == table && !reader->is_taken_back)
            return reader;
    return &self->shared;
}

/* An SQL array of the reader's table, or for the shared one of those that it leaves out. The caller frees it. */
static char *tables_of(const struct trigger_capture *self, const struct reader *reader)
{
    struct buffer array = {0};

    buffer_printf(&array, "{");
    each (aside, self->aside)
        if (reader == &self->shared ? !aside->is_taken_back : reader == aside)
            buffer_printf(&array, "%s%" PRId64, array.length > 1 ? "," : "", aside->table);
    buffer_printf(&array, "}");
    return array.data;
}

static const char *text_in(const PGresult *result, int row, const char *column)
{
    return pg_text(result, row, PQfnumber(result, column));
}

static int64_t number_in(const PGresult *result, int row, const char *column)
{
    return pg_integer(result, row, PQfnumber(result, column));
}

static PGresult *read_page(struct pg *pg, const struct reader *reader, const char *tables, int64_t most, int64_t widest,
                           struct error *error)
{
    const struct outbox_place *place = &reader->polled;
    struct pg_statement *poll =
        PG_STATEMENT("select * from outdex.poll($1, $2, $3, $4, $5, $6, $7, $8)", place->complete, place->partial,
                     PG_INTEGER(place->cursor.xid), PG_INTEGER(place->cursor.seq), PG_INTEGER(most), tables,
                     PG_BOOLEAN(reader->table != SHARED_CYCLES), PG_INTEGER(widest));

    poll->binary_result = true;
    PGresult *result = pg_execute(pg, poll, error);
    /* A key with no form in UTF-8 would fail every poll from now on. */
    if (!result && error_is(error, "22") && pg_run(pg, error, "select outdex.drop_untranslatable()"))
        error->transient = true;
    /* The first row describes the cycle, and each of the others has the changes of one capture id. */
    if (!result || (PQntuples(result) > 0 && text_in(result, 0, "snapshot")))
        return result;
    PQclear(result);
    error_record(error, ERROR_SERVER, "outdex.installation has lost its rows");
    error_record_remedy(error, "Run `outdex apply`");
    return NULL;
}

/* Adding up the keys' bytes takes another pass, so that is done only for a page that has turned out to have wide ones.
 */
static bool narrow_page(struct pg *pg, const struct reader *reader, const char *tables, PGresult **result,
                        int64_t *most, struct error *error)
{
    const struct outbox_place *place = &reader->polled;
    bool is_wide = false;

    for (int row = 1; row < PQntuples(*result); row++)
        is_wide |= text_equal(text_in(*result, row, "everything"), "wide");
    if (!is_wide)
        return true;
    PQclear(*result);
    *result = pg_number(pg, most, error, "select outdex.page_size($1, $2, $3, $4, $5, $6, $7, $8)", place->complete,
                        place->partial, PG_INTEGER(place->cursor.xid), PG_INTEGER(place->cursor.seq), PG_INTEGER(*most),
                        tables, PG_BOOLEAN(reader->table != SHARED_CYCLES), PG_INTEGER(PAGE_BYTES))
                  ? read_page(pg, reader, tables, *most, WIDEST_KEY, error)
                  : NULL;
    return *result != NULL;
}

/* Returns how many changes the group has, which may be only another reader's milestones. */
static int64_t take_group(struct trigger_capture *self, struct reader *reader, const PGresult *result, int row,
                          struct change_page *page)
{
    struct outbox_cursor last = {number_in(result, row, "last_xid"), number_in(result, row, "last_seq")};
    struct outbox_cursor *cursor = &reader->polled.cursor;
    struct changed_keys group = {number_in(result, row, "hook"), .oldest_change = number_in(result, row, "moment"),
                                 .has_lost_keys = !text_equal(text_in(result, row, "everything"), "false")};
    int64_t count = number_in(result, row, "count");

    if (last.xid > cursor->xid || (last.xid == cursor->xid && last.seq > cursor->seq))
        *cursor = last;
    if (reader_of(self, table_of_capture_id(group.capture_id)) != reader)
        return count;
    page->change_count += count;
    if (group.capture_id == TOKEN_CAPTURE_ID) {
        page->newest_token = group.oldest_change;
    } else {
        pg_array_distinct(&group.keys, pg_bytes(result, row, PQfnumber(result, "keys")));
        list_add(page->tables, group);
    }
    return count;
}

static bool poll_outbox(struct capture *capture, const struct poll *poll, struct change_page *page, struct error *error)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;
    struct pg *pg = poll->pg;
    struct reader *reader = reader_of(self, poll->table);
    struct outbox_place *place = &reader->polled;
    AUTO_FREE char *tables = tables_of(self, reader);
    int64_t most = PAGE_CHANGES, found = 0;

    place_set(&reader->finished, *place);
    if (!place->partial && poll->table != SHARED_CYCLES)
        place->partial = text_copy(self->shared.polled.complete);
    AUTO_RESULT PGresult *result = read_page(pg, reader, tables, most, WIDEST_USUAL_KEY, error);
    if (result && !place->partial) {
        place->partial = text_copy(text_in(result, 0, "snapshot"));
        self->time = number_in(result, 0, "moment");
        self->as_of = poll->last_version;
    }
    if (!result || !narrow_page(pg, reader, tables, &result, &most, error))
        return false;

    *page = (struct change_page){
        .time = self->time, .as_of = self->as_of, .generation = number_in(result, 0, "generation")};
    for (int row = 1; row < PQntuples(result); row++)
        found += take_group(self, reader, result, row, page);
    page->has_more = found == most;
    if (!page->has_more)
        place_set(place, (struct outbox_place){.complete = place->partial});
    page->snapshot = page->has_more ? place->partial : place->complete;
    return true;
}

/* Nothing tells of a change but the next poll. */
static bool await_changes(struct capture *capture, int64_t milliseconds)
{
    (void)capture;
    return task_sleep(milliseconds);
}

/* From now on the shared reader leaves the table's changes in the outbox, even those that it has finished. */
static void set_aside(struct capture *capture, int64_t table)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;
    struct reader *reader = list_add(self->aside, (struct reader){.table = table});

    place_set(&reader->acknowledged, self->shared.acknowledged);
    place_set(&reader->finished, self->shared.acknowledged);
    place_set(&reader->polled, self->shared.polled);
}

static void take_back(struct capture *capture, int64_t table)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;
    struct reader *reader = reader_of(self, table);

    place_set(&reader->finished, self->shared.polled);
    reader->is_taken_back = true;
}

static void acknowledge(struct capture *capture, const struct acknowledgement *acknowledgement)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;
    LIST_OF(struct stretch) stretches = {0};
    size_t staying = 0;

    list_add(stretches, (struct stretch){self->shared.acknowledged, self->shared.polled,
                                         .tables = tables_of(self, &self->shared)});
    each (reader, self->aside)
        if (!place_equal(reader->acknowledged, reader->finished))
            list_add(stretches,
                     (struct stretch){reader->acknowledged, reader->finished, tables_of(self, reader), true});
    cleaner_hand_over(self->cleaner, acknowledgement, stretches.items, stretches.count);
    each (stretch, stretches)
        free(stretch->tables);
    free(stretches.items);

    place_set(&self->shared.acknowledged, self->shared.polled);
    each (reader, self->aside) {
        place_set(&reader->acknowledged, reader->finished);
        if (reader->is_taken_back)
            reader_finish(reader);
        else
            self->aside.items[staying++] = *reader;
    }
    self->aside.count = staying;
}

static bool clean_up(void *capture, struct lease *lease, struct pg *pg, struct error *error)
{
    return cleaner_run(((struct trigger_capture *)capture)->cleaner, lease, pg, error);
}

static void destroy(struct capture *capture)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;

    cleaner_destroy(self->cleaner);
    rewind_outbox(capture);
    reader_finish(&self->shared);
    free(self->aside.items);
    free(self);
}

struct capture *trigger_capture_create(const struct config *config, const char *source)
{
    struct trigger_capture *self = allocate(1, sizeof *self);

    *self = (struct trigger_capture){
        .capture = {rewind_outbox, poll_outbox, await_changes, set_aside, take_back, acknowledge, clean_up, destroy},
        .cleaner = cleaner_create(config, source)};
    return &self->capture;
}

int64_t trigger_capture_recorded_version(const struct capture *capture)
{
    return cleaner_recorded_version(((const struct trigger_capture *)capture)->cleaner);
}
