#include "outbox/capture/triggers.h"

#include "common/clock.h"
#include "common/pg/array.h"
#include "common/pg/constants.h"
#include "outbox/capture/cleaner.h"

struct trigger_capture {
    struct capture capture;
    struct cleaner *cleaner;
    int64_t pass;             /* changes with each rewind */
    char *previous, *present; /* the snapshots of the last complete cycle, and of the latest one */
    int64_t time;
    struct outbox_cursor cursor;
    bool has_more;
};

static void rewind_outbox(struct capture *capture)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;

    text_replace(&self->present, NO_SNAPSHOT);
    self->pass++;
    self->has_more = false;
}

static int64_t number_in(const PGresult *result, int row, const char *column)
{
    return pg_integer(result, row, PQfnumber(result, column));
}

static void take_group(struct trigger_capture *self, const PGresult *result, int row, struct change_page *page)
{
    struct outbox_cursor last = {number_in(result, row, "last_xid"), number_in(result, row, "last_seq")};
    struct changed_keys group = {number_in(result, row, "hook"), .oldest_change = number_in(result, row, "moment"),
                                 .has_lost_keys =
                                     text_equal(pg_text(result, row, PQfnumber(result, "everything")), "true")};

    page->change_count += number_in(result, row, "count");
    if (last.xid > self->cursor.xid || (last.xid == self->cursor.xid && last.seq > self->cursor.seq))
        self->cursor = last;
    if (group.capture_id == TOKEN_CAPTURE_ID) {
        page->newest_token = number_in(result, row, "moment");
        return;
    }
    pg_array_distinct(&group.keys, pg_bytes(result, row, PQfnumber(result, "keys")));
    list_add(page->tables, group);
}

static bool poll_outbox(struct capture *capture, struct pg *pg, struct change_page *page, struct error *error)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;

    if (!self->has_more) {
        text_replace(&self->previous, self->present);
        self->cursor = (struct outbox_cursor){0};
    }
    struct pg_statement *poll = PG_STATEMENT("select * from outdex.poll($1, $2, $3, $4, $5)", self->previous,
                                             self->has_more ? self->present : NULL, PG_INTEGER(self->cursor.xid),
                                             PG_INTEGER(self->cursor.seq), PG_INTEGER(PAGE_CHANGES));
    poll->binary_result = true;
    AUTO_RESULT PGresult *result = pg_execute(pg, poll, error);
    /* A key with no form in UTF-8 would fail every poll from now on. */
    if (!result && error_is(error, "22") && pg_run(pg, error, "select outdex.drop_untranslatable()"))
        error->transient = true;
    if (!result)
        return false;

    /* The first row describes the cycle, and each of the others has the changes of one capture id. */
    if (PQntuples(result) == 0 || !pg_text(result, 0, PQfnumber(result, "snapshot"))) {
        error_record(error, ERROR_SERVER, "outdex.installation has lost its rows");
        return error_remedy(error, "Run `outdex apply`");
    }
    if (!self->has_more) {
        text_replace(&self->present, pg_text(result, 0, PQfnumber(result, "snapshot")));
        self->time = number_in(result, 0, "moment");
    }
    *page = (struct change_page){self->present, self->time, .generation = number_in(result, 0, "generation")};
    for (int row = 1; row < PQntuples(result); row++)
        take_group(self, result, row, page);
    page->has_more = self->has_more = page->change_count == PAGE_CHANGES;
    return true;
}

static void acknowledge(struct capture *capture, const struct acknowledgement *acknowledgement)
{
    const struct trigger_capture *self = (struct trigger_capture *)capture;
    AUTO_BUFFER struct buffer kept = {0};

    each (capture_id, acknowledgement->unfinished)
        buffer_printf(&kept, "%s%" PRId64, kept.length ? "," : "", *capture_id);
    cleaner_hand_over(self->cleaner, (struct finished_changes){
                                         .epoch = acknowledgement->epoch,
                                         .pass = self->pass,
                                         .version = acknowledgement->version,
                                         .complete = text_copy(self->has_more ? self->previous : self->present),
                                         .partial = text_copy(self->has_more ? self->present : NULL),
                                         .upto = self->cursor,
                                         .kept = text_format("{%s}", kept.data ? kept.data : ""),
                                     });
}

static bool clean_up(void *capture, struct lease *lease, struct pg *pg, struct error *error)
{
    return cleaner_run(((struct trigger_capture *)capture)->cleaner, lease, pg, error);
}

static void destroy(struct capture *capture)
{
    struct trigger_capture *self = (struct trigger_capture *)capture;

    cleaner_destroy(self->cleaner);
    free(self->previous);
    free(self->present);
    free(self);
}

struct capture *trigger_capture_create(const struct config *config, const char *source)
{
    struct trigger_capture *self = allocate(1, sizeof *self);

    *self = (struct trigger_capture){.capture = {rewind_outbox, poll_outbox, acknowledge, clean_up, destroy},
                                     .cleaner = cleaner_create(config, source)};
    return &self->capture;
}
