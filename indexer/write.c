#include "indexer/write.h"

#include "common/pg/bisect.h"
#include "indexer/copy.h"
#include "indexer/dead_letters.h"
#include "indexer/entry_changes.h"
#include "indexer/last_good.h"

enum {
    /* A batch that times out is halved to find a slow record. Several records together get only this long, and a record
     * by itself gets the full time. */
    SEARCH_SECONDS = 10
};

struct writing {
    const struct build *build;
    struct pg *pg;
    const struct change *changes;
    size_t count;
    int64_t applied;
    struct dead_letters *letters;
};

/* Every attempt starts at the savepoint, so that the transaction can go on if it fails. */
static bool end_attempt(struct pg *pg, bool succeeded, struct error *error)
{
    struct error lost;

    if (pg_script(pg, succeeded ? "release attempt; savepoint attempt" : "rollback to attempt", &lost))
        return succeeded;
    if (succeeded || *error->sqlstate)
        *error = lost;
    return false;
}

static bool write_some(void *context, size_t first, size_t *count, struct error *error)
{
    struct writing *writing = context;
    int64_t applied = 0;
    bool succeeded = entry_changes_apply(writing->build, writing->pg, writing->changes + first, *count,
                                         *count == 1 ? PG_BATCH_SECONDS : SEARCH_SECONDS, &applied, error);

    writing->applied += applied;
    return end_attempt(writing->pg, succeeded, error);
}

static bool evaluate_some(void *context, size_t first, size_t *count, struct error *error)
{
    const struct writing *writing = context;

    return entry_changes_evaluate(writing->build, writing->pg, writing->changes + first, *count, error) ||
           end_attempt(writing->pg, false, error);
}

/* Called for a record that the store refuses. With no list of dead letters to add it to, it counts as applied. */
static bool note_refusal(void *context, size_t row, struct error *error)
{
    struct writing *writing = context;

    if (writing->letters)
        dead_letters_add(writing->letters, &writing->changes[row], error->sqlstate, error->message);
    else
        writing->applied++;
    return true;
}

static bool passes(const struct writing *writing, const struct change *change)
{
    struct error ignored;

    return evaluate_some(&(struct writing){writing->build, writing->pg, .changes = change}, 0, &(size_t){1}, &ignored);
}

/* Whether the index's SQL works for other records, which shows that the failing record itself is to blame.
 *
 * It tries the record that was last applied. A process that has just started has none, and changed SQL may now refuse
 * that record too, so it also tries some records of the batch. A delete would prove nothing, since the file's SQL does
 * not run for it. */
static bool other_records_pass(void *context, size_t row)
{
    const struct writing *writing = context;
    __attribute__((cleanup(last_good_finish))) struct last_good good;
    bool has_tried = last_good_find(writing->build, &good);

    if (!(writing->changes[row].flags & CHANGE_EXISTS) ||
        (has_tried && passes(writing, &(struct change){&good.arrival, .flags = CHANGE_EXISTS})))
        return true;
    for (size_t left = writing->count; left; left /= 2) {
        const struct change *other = &writing->changes[left - 1];

        if (left - 1 == row || !(other->flags & CHANGE_EXISTS) || other->flags & CHANGE_IS_LATE)
            continue;
        if (passes(writing, other))
            return true;
        has_tried = true;
    }
    return !has_tried;
}

static bool write_or_refuse(struct writing *writing, struct error *error)
{
    return bisect(&(struct bisection){write_some, note_refusal, writing, evaluate_some, other_records_pass}, 0,
                  &(size_t){writing->count}, error);
}

/* Deletes the old entries of the rows that are parked, since a missing entry is better than a wrong one. If the store
 * refuses even the delete, the identity is no value of its type, and so the row has no entries. A late record is parked
 * only if the delete shows that it is the row's newest. */
static bool delete_old_entries(const struct build *build, struct pg *pg, struct dead_letters *letters,
                               struct error *error)
{
    AUTO_FREE struct change *deletes = allocate(letters->count, sizeof *deletes);
    size_t count = 0;

    for (size_t i = 0; i < letters->count;) {
        struct change delete = *letters->items[i].change;
        struct writing alone = {build, pg, &delete, .count = 1};

        delete.flags &= ~(CHANGE_EXISTS | CHANGE_IS_NEW);
        if (delete.flags & CHANGE_IS_LATE && !write_or_refuse(&alone, error))
            return false;
        if (delete.flags & CHANGE_IS_LATE && !alone.applied) {
            free(letters->items[i].cause);
            letters->items[i] = letters->items[--letters->count];
            continue;
        }
        if (delete.high_water && !(delete.flags & CHANGE_IS_LATE))
            deletes[count++] = delete;
        i++;
    }
    return write_or_refuse(&(struct writing){build, pg, deletes, .count = count}, error);
}

static bool is_writable(const struct change *change)
{
    return !change->failure.message;
}

/* Old entries are deleted before COPY adds any, since a unique index that a user has added needs that order. */
static bool write_at_once(const struct build *build, struct pg *pg, struct change *changes, size_t count,
                          int64_t *applied, struct error *error)
{
    size_t others = count;

    if (!copy_set_apart(build, pg, changes, &others, error) ||
        (others && !entry_changes_apply(build, pg, changes, others, PG_BATCH_SECONDS, applied, error)))
        return false;
    *applied += (int64_t)(count - others);
    return copy_entries(build, pg, changes + others, count - others, error);
}

bool write_changes(const struct build *build, struct pg *pg, struct change *changes, size_t count, bool should_bisect,
                   struct write_counts *counts, struct error *error)
{
    __attribute__((cleanup(dead_letters_finish))) struct dead_letters letters = {0};
    size_t writable = changes_put_first(changes, count, is_writable);
    struct writing writing = {build, pg, changes, writable, .letters = &letters};
    bool needs_savepoint = should_bisect || writable < count;

    if (!should_bisect && !write_at_once(build, pg, changes, writable, &writing.applied, error))
        return false;
    if ((needs_savepoint && !pg_script(pg, "savepoint attempt", error)) ||
        (should_bisect && !write_or_refuse(&writing, error)))
        return false;
    if (!letters.count)
        last_good_keep(build, changes, writable);
    *counts =
        (struct write_counts){writing.applied, .superseded = (int64_t)(writable - letters.count) - writing.applied};
    for (size_t i = writable; i < count; i++)
        dead_letters_add(&letters, &changes[i], changes[i].failure.sqlstate, changes[i].failure.message);
    if (letters.count &&
        (!delete_old_entries(build, pg, &letters, error) || !dead_letters_store(letters, build, pg, error)))
        return false;
    counts->parked = (int64_t)letters.count;
    if (letters.count)
        memcpy(counts->parked_sqlstate, letters.items->sqlstate, sizeof counts->parked_sqlstate);
    return true;
}
