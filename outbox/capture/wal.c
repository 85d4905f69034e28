#include "outbox/capture/wal.h"

#include "common/clock.h"
#include "common/log.h"
#include "outbox/capture/former_slot.h"
#include "outbox/capture/slot.h"
#include "outbox/capture/spool.h"
#include "outbox/capture/triggers.h"
#include "outbox/timing.h"

#include <pthread.h>

enum {
    UNSEEN_COMMIT_MS = 1, /* between looks at a commit that is decoded and not yet visible */
};

/* The WAL has no snapshots, so a barrier supplies one: a snapshot, and a position in the WAL that is past the commit of
 * every transaction that it sees. Once decoding has reached that position, all those changes have been given. */
struct barrier {
    char *snapshot; /* NULL if there is no barrier */
    int64_t time, as_of, reach;
    int64_t newest_token;  /* of the tokens that it is sure to see */
    bool has_outbox_cycle; /* a cycle of the outbox has begun since it was taken */
};

struct lagging_table {
    int64_t table;
    int64_t last_batch; /* of its own cycle, or 0 between cycles */
};

/* What the slot and the spool may forget, once the source has this version on record. */
struct release {
    int64_t epoch, decoder_number, version, position;
    LIST_OF(int64_t) spooled;
    bool is_stuck;
};

struct wal_capture {
    struct capture capture;
    const struct config *config;
    const struct endpoint *source;
    struct capture *outbox;
    struct former_slot *former_slot; /* NULL until a slot has been read */
    bool outbox_has_more;
    int64_t generation;

    struct key_batches batches;
    LIST_OF(struct lagging_table) lagging;
    struct barrier barrier, passed;
    int64_t newest_token; /* of the tokens that no barrier has yet been taken for */
    bool is_behind;

    /* The lease's thread uses these too. Only the relay's thread replaces the decoder, so it needs no lock to read it.
     */
    pthread_mutex_t lock;
    struct decoder *decoder; /* NULL while no slot is in use */
    int64_t decoder_number;
    struct release release;

    /* These belong to the lease's thread. It keeps a release until it can record it, even if newer ones are waiting. */
    struct release pending;
    int64_t check_due;
};

static struct lagging_table *find_lagging(const struct wal_capture *self, int64_t table)
{
    each (lagging, self->lagging)
        if (lagging->table == table)
            return lagging;
    return NULL;
}

/* The batches in one state that belong to the shared cycles, or to those of one table. */
struct selection {
    const struct wal_capture *self;
    int64_t table;
    enum key_batch_state state;
};

static bool is_selected(const struct key_batch *batch, const void *context)
{
    const struct selection *selection = context;
    int64_t table = table_of_capture_id(batch->capture_id);

    return batch->transaction.state == selection->state &&
           (selection->table == SHARED_CYCLES ? !find_lagging(selection->self, table) : table == selection->table);
}

static bool has_batch(const struct wal_capture *self, int64_t table, enum key_batch_state state, int64_t last_number)
{
    each (batch, self->batches)
        if (batch->number <= last_number && is_selected(batch, &(struct selection){self, table, state}))
            return true;
    return false;
}

static void finish_last_page(struct wal_capture *self, int64_t table)
{
    key_batches_drop(&self->batches, is_selected, &(struct selection){self, table, KEYS_TAKEN});
}

static bool fill_page(struct wal_capture *self, const struct poll *poll, struct change_page *page, struct error *error)
{
    size_t bytes = 0;

    each (batch, self->batches) {
        struct changed_keys changed;

        if (page->change_count >= PAGE_CHANGES || bytes >= PAGE_BYTES)
            break;
        if (!is_selected(batch, &(struct selection){self, poll->table, KEYS_READY}))
            continue;
        if (!spool_read(poll->pg, batch, &changed, error))
            return false;
        batch->transaction.state = KEYS_TAKEN;
        page->change_count += batch->count;
        bytes += changed.keys.length;
        list_add(page->tables, changed);
    }
    return true;
}

static void release_finish(struct release *release)
{
    free(release->spooled.items);
    *release = (struct release){0};
}

static void set_decoder(struct wal_capture *self, struct decoder *decoder)
{
    pthread_mutex_lock(&self->lock);
    decoder_close(self->decoder);
    self->decoder = decoder;
    self->decoder_number++;
    release_finish(&self->release);
    pthread_mutex_unlock(&self->lock);
}

static void stop_decoding(struct wal_capture *self)
{
    set_decoder(self, NULL);
    key_batches_finish(&self->batches);
    free(self->barrier.snapshot);
    free(self->passed.snapshot);
    self->barrier = self->passed = (struct barrier){0};
    self->newest_token = 0;
    self->is_behind = false;
}

/* Starts decoding once the source has a slot in use. When it no longer has one, this fails, so that the relay starts
 * over: the changes that were left have moved to the outbox. */
static bool follow_source(struct wal_capture *self, const struct poll *poll, struct error *error)
{
    int64_t has_slot = 0;

    if (!pg_number(poll->pg, &has_slot, error, "select pg_catalog.count(*) from outdex.slot"))
        return false;
    if (!has_slot && self->decoder) {
        error_record(error, ERROR_SERVER, "capture has gone back to triggers");
        error->transient = true;
        return false;
    }
    if (!has_slot || self->decoder)
        return true;
    if (pg_run(poll->pg, error, "select outdex.free_slot() from outdex.check_lease('relay', $1)",
               PG_INTEGER(poll->epoch)))
        set_decoder(self, slot_open(self->source, "decoder", poll->pg, &self->batches, error));
    if (self->decoder) {
        self->former_slot = self->former_slot ? self->former_slot : former_slot_start(self->source);
        former_slot_look(self->former_slot);
    }
    /* Those errors mean that `apply` is draining the slot or making it. */
    error->transient |= !self->decoder && (error_is(error, "55006") || error_is(error, "42710"));
    return self->decoder != NULL;
}

static bool take_barrier(struct wal_capture *self, const struct poll *poll, struct error *error)
{
    AUTO_JSON json_t *barrier = pg_json(poll->pg, error, "select pg_catalog.to_json(b) from outdex.wal_barrier() b");

    self->barrier =
        (struct barrier){text_copy(member_text(barrier, "snapshot")), member_integer(barrier, "moment"),
                         poll->last_version, member_integer(barrier, "reach"), .newest_token = self->newest_token};
    self->newest_token = 0;
    return barrier != NULL;
}

/* In a backlog, a barrier is taken even if no snapshot is wanted, so that the cycle has an end. Nothing more is
 * received while decoded changes are still waiting for a page. */
static bool receive(struct wal_capture *self, const struct poll *poll, struct error *error)
{
    struct error failure;

    if (!self->barrier.snapshot && (poll->wants_snapshot || self->newest_token || self->is_behind) &&
        !take_barrier(self, poll, error))
        return false;
    if (self->outbox_has_more || has_batch(self, SHARED_CYCLES, KEYS_READY, INT64_MAX) ||
        decoder_receive(self->decoder, self->barrier.reach, &failure))
        return true;
    if (!follow_source(self, poll, error)) /* `apply` ends the connection when it has gone back to triggers. */
        return false;
    *error = failure;
    return slot_failed(poll->pg, error);
}

/* The outbox's snapshot says nothing about the WAL. So the page gets the barrier's snapshot if decoding has passed the
 * barrier, and otherwise none. */
static void end_page(struct wal_capture *self, struct change_page *page)
{
    self->newest_token = greatest(self->newest_token, page->newest_token);
    page->newest_token = 0;
    page->snapshot = NULL;
    page->has_more |= has_batch(self, SHARED_CYCLES, KEYS_READY, INT64_MAX);
    if (page->has_more || !self->barrier.has_outbox_cycle || decoder_reached(self->decoder) < self->barrier.reach) {
        page->has_more |= self->is_behind;
        return;
    }
    free(self->passed.snapshot);
    self->passed = self->barrier;
    self->barrier = (struct barrier){0};
    page->snapshot = self->passed.snapshot;
    page->time = self->passed.time;
    page->as_of = self->passed.as_of;
    page->newest_token = self->passed.newest_token;
}

static bool poll_shared(struct wal_capture *self, const struct poll *poll, struct change_page *page,
                        struct error *error)
{
    if (self->decoder && !receive(self, poll, error))
        return false;
    self->barrier.has_outbox_cycle |= self->barrier.snapshot && !self->outbox_has_more;
    if (!self->outbox->poll(self->outbox, poll, page, error) ||
        (page->generation != self->generation && !follow_source(self, poll, error)))
        return false;
    self->generation = page->generation;
    self->outbox_has_more = page->has_more;
    if (!self->decoder)
        return true;
    self->is_behind = decoder_is_full(self->decoder);
    if (!decoder_decode(self->decoder, poll->pg, page->snapshot, page->generation, &self->batches, error) ||
        !fill_page(self, poll, page, error) || !spool_excess(poll->pg, &self->batches, error))
        return false;
    end_page(self, page);
    return true;
}

static bool poll_changes(struct capture *capture, const struct poll *poll, struct change_page *page,
                         struct error *error)
{
    struct wal_capture *self = (struct wal_capture *)capture;
    struct lagging_table *lagging = find_lagging(self, poll->table);

    finish_last_page(self, poll->table);
    if (!lagging)
        return poll_shared(self, poll, page, error);
    if (!lagging->last_batch)
        lagging->last_batch = self->batches.last_number;
    if (!self->outbox->poll(self->outbox, poll, page, error) || !fill_page(self, poll, page, error))
        return false;
    page->has_more |= has_batch(self, poll->table, KEYS_READY, lagging->last_batch);
    if (!page->has_more)
        lagging->last_batch = 0;
    return true;
}

static void await_changes(struct capture *capture, int64_t milliseconds)
{
    struct wal_capture *self = (struct wal_capture *)capture;

    if (!self->decoder) {
        self->outbox->await(self->outbox, milliseconds);
        return;
    }
    each (batch, self->batches)
        if (batch->transaction.state == KEYS_COMMITTED)
            milliseconds = least(milliseconds, UNSEEN_COMMIT_MS + (clock_ms() - batch->opened_at) / 16);
    /* The next poll waits for a barrier by itself. */
    if (!self->barrier.snapshot && !self->newest_token && !has_batch(self, SHARED_CYCLES, KEYS_READY, INT64_MAX))
        decoder_await(self->decoder, milliseconds);
}

static void rewind_all(struct capture *capture)
{
    struct wal_capture *self = (struct wal_capture *)capture;

    stop_decoding(self);
    self->lagging.count = 0;
    self->generation = 0;
    self->outbox_has_more = false;
    self->outbox->rewind(self->outbox);
}

static void begin_lag(struct capture *capture, int64_t table)
{
    struct wal_capture *self = (struct wal_capture *)capture;

    list_add(self->lagging, (struct lagging_table){.table = table});
    self->outbox->begin_lag(self->outbox, table);
}

static void end_lag(struct capture *capture, int64_t table)
{
    struct wal_capture *self = (struct wal_capture *)capture;
    struct lagging_table *lagging = find_lagging(self, table);

    finish_last_page(self, table);
    if (lagging)
        *lagging = self->lagging.items[--self->lagging.count];
    self->outbox->end_lag(self->outbox, table);
}

static void acknowledge(struct capture *capture, const struct acknowledgement *acknowledgement)
{
    struct wal_capture *self = (struct wal_capture *)capture;
    struct release *release = &self->release;

    if (self->decoder) {
        finish_last_page(self, SHARED_CYCLES);
        pthread_mutex_lock(&self->lock);
        release->epoch = acknowledgement->epoch;
        release->decoder_number = self->decoder_number;
        release->version = acknowledgement->version;
        release->position = key_batches_floor(&self->batches, decoder_reached(self->decoder));
        release->is_stuck = acknowledgement->is_stuck;
        each (number, self->batches.emptied)
            list_add(release->spooled, *number);
        pthread_mutex_unlock(&self->lock);
        self->batches.emptied.count = 0;
    }
    self->outbox->acknowledge(self->outbox, acknowledgement);
}

static bool record_release(const struct wal_capture *self, const struct release *release, struct pg *pg,
                           struct error *error)
{
    AUTO_BUFFER struct buffer numbers = {0};
    AUTO_FREE char *subject = text_format("source %s", self->source->name);
    int64_t has_trimmed = 0;

    buffer_printf(&numbers, "{0");
    each (number, release->spooled)
        buffer_printf(&numbers, ",%" PRId64, *number);
    buffer_printf(&numbers, "}");
    if (!pg_run(pg, error, "select outdex.confirm_slot($1, $2, $3)", PG_INTEGER(release->epoch),
                PG_INTEGER(release->position), numbers.data) ||
        (release->is_stuck && !pg_number(pg, &has_trimmed, error, "select outdex.trim_spool($1)::int",
                                         PG_INTEGER(self->config->max_outbox))))
        return false;
    if (has_trimmed)
        log_warning(subject, "the spool has outgrown max_outbox; dropping its largest backlog, to publish that table "
                             "again instead");
    return true;
}

static void take_release(struct wal_capture *self, int64_t epoch)
{
    pthread_mutex_lock(&self->lock);
    if (self->pending.epoch != epoch || self->pending.decoder_number != self->decoder_number) {
        release_finish(&self->pending);
        self->pending = self->release;
        self->release = (struct release){0};
    }
    pthread_mutex_unlock(&self->lock);
}

/* Guards against the two ways in which the WAL can harm the application: updates that fail, and a disk that fills. */
static bool protect_source(struct wal_capture *self, struct pg *pg, struct error *error)
{
    int64_t began = clock_ms();

    if (began < self->check_due)
        return true;
    AUTO_FREE char *subject = text_format("source %s", self->source->name);
    int64_t has_dropped = 0;
    bool succeeded = pg_run(pg, error, "select outdex.free_writers()") &&
                     pg_number(pg, &has_dropped, error, "select outdex.enforce_slot_limit()::int");

    if (has_dropped)
        log_warning(subject, "max_slot_wal_keep_size is no longer set, and the slot has passed its former value; "
                             "dropping the slot, to publish all rows again instead");
    self->check_due =
        clock_ms() + least(greatest(WAL_CHECK_MS, WAL_CHECK_SHARE * (clock_ms() - began)), LONGEST_WAL_CHECK_MS);
    return succeeded;
}

/* As with the outbox, the source must know what the sink holds before it forgets any change. */
static bool clean_up(void *capture, struct lease *lease, struct pg *pg, struct error *error)
{
    struct wal_capture *self = capture;
    struct release *pending = &self->pending;

    take_release(self, lease_epoch(lease));
    if (!self->outbox->clean_up(self->outbox, lease, pg, error))
        return false;
    bool is_due = pending->epoch && pending->epoch == lease_epoch(lease) &&
                  pending->version <= trigger_capture_recorded_version(self->outbox);
    if (is_due && !record_release(self, pending, pg, error))
        return false;
    pthread_mutex_lock(&self->lock);
    if (self->decoder)
        decoder_report(self->decoder,
                       is_due && pending->decoder_number == self->decoder_number ? pending->position : 0);
    pthread_mutex_unlock(&self->lock);
    if (is_due)
        release_finish(pending);
    return protect_source(self, pg, error);
}

static void destroy(struct capture *capture)
{
    struct wal_capture *self = (struct wal_capture *)capture;

    stop_decoding(self);
    release_finish(&self->pending);
    former_slot_stop(self->former_slot);
    self->outbox->destroy(self->outbox);
    pthread_mutex_destroy(&self->lock);
    free(self->lagging.items);
    free(self);
}

struct capture *wal_capture_create(const struct config *config, const struct endpoint *source)
{
    struct wal_capture *self = allocate(1, sizeof *self);

    *self = (struct wal_capture){
        {rewind_all, poll_changes, await_changes, begin_lag, end_lag, acknowledge, clean_up, destroy},
        config,
        source,
        .outbox = trigger_capture_create(config, source->name)};
    pthread_mutex_init(&self->lock, NULL);
    return &self->capture;
}
