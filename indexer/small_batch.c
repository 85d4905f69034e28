#include "indexer/small_batch.h"

#include "indexer/copy.h"
#include "indexer/entry_changes.h"
#include "indexer/last_good.h"

/* The statement for what is left of one build's changes. */
struct step {
    struct target *target;
    struct array_statement composed;
};

struct steps {
    struct step *items;
    size_t count;
};

static void steps_finish(struct steps *steps)
{
    each (step, *steps)
        array_statement_finish(&step->composed);
    free(steps->items);
}

bool batch_is_small(struct targets targets)
{
    each (target, targets) {
        if (target_left(target) >= WORTH_COPYING)
            return false;
        for (size_t i = 0; i < target_left(target); i++)
            if (target_changes(target)[i].failure.message)
                return false;
    }
    return true;
}

static void note_written(struct target *target, int64_t applied)
{
    target->counts = (struct write_counts){applied, .superseded = (int64_t)target_left(target) - applied};
    last_good_keep(&target->build, target_changes(target), target_left(target));
}

enum small_outcome small_batch_commit(struct targets targets, struct pg *pg, const struct pg_statement *progress,
                                      int64_t *generation, struct target **failed, struct error *error)
{
    __attribute__((cleanup(steps_finish))) struct steps steps = {0};

    each (target, targets)
        if (target_left(target) &&
            !entry_changes_compose(&target->build, pg, target_changes(target), target_left(target),
                                   &list_add(steps, (struct step){.target = target})->composed, error)) {
            *failed = target;
            return SMALL_FAILED;
        }

    AUTO_FREE struct pg_statement *statements = allocate(steps.count + 1, sizeof *statements);
    AUTO_FREE int64_t *numbers = allocate(steps.count + 1, sizeof *numbers);
    struct pg_group group = {statements, steps.count + 1, numbers, .deadline_seconds = PG_BATCH_SECONDS};

    for (size_t i = 0; i < steps.count; i++)
        statements[i] = steps.items[i].composed.statement;
    statements[steps.count] = *progress;
    if (!pg_execute_group(pg, &group, error)) {
        *failed = group.failed < steps.count ? steps.items[group.failed].target : NULL;
        return group.failed == group.count && !pg_is_lost(pg) ? SMALL_REFUSED_AT_COMMIT : SMALL_FAILED;
    }
    for (size_t i = 0; i < steps.count; i++)
        note_written(steps.items[i].target, numbers[i]);
    *generation = numbers[steps.count];
    return SMALL_COMMITTED;
}
