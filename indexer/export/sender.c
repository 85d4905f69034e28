#include "indexer/export/sender.h"

enum {
    PAGE_ENTITIES = 1600,
    PROBE_ENTITIES = 100,
};

static const char *outcome_name(const struct entity_write *write)
{
    static const char *const names[] = {
        [WRITE_UNSENT] = "unsent", [WRITE_DONE] = "written", [WRITE_REFUSED] = "refused", [WRITE_UNKNOWN] = "unknown"};

    return write->outcome == WRITE_DONE && write->entity.is_gone ? "deleted" : names[write->outcome];
}

static bool settle(const struct ledger *ledger, const struct entity_write *writes, size_t count, struct error *error)
{
    AUTO_JSON json_t *outcomes = json_array();
    int64_t is_ours = 0;

    for (const struct entity_write *write = writes; write < writes + count; write++)
        json_array_append_new(outcomes,
                              json_pack("{ss ss ss ss*}", "partition_key", write->entity.partition_key, "row_key",
                                        write->entity.row_key, "outcome", outcome_name(write), "cause", write->cause));
    AUTO_FREE char *text = json_text(outcomes);
    if (!pg_number(ledger->pg, &is_ours, error, "select outdex.settle_entities($1, $2, $3)::int",
                   PG_INTEGER(ledger->id), PG_INTEGER(ledger->epoch), text))
        return false;
    if (!is_ours) {
        error_record(error, ERROR_SERVER, "the export has passed to another process");
        error->transient = true;
    }
    return is_ours;
}

static json_t *claim(const struct sender *sender, const struct ledger *ledger, int most, struct error *error)
{
    return pg_json(ledger->pg, error, "select outdex.claim_entities($1, $2, $3, $4, $5)", PG_INTEGER(ledger->id),
                   PG_INTEGER(ledger->epoch), sender->after_partition, sender->after_row, PG_INTEGER(most));
}

bool sender_send(struct sender *sender, const struct ledger *ledger, struct target *target, bool is_probe,
                 size_t *settled, struct error *error)
{
    AUTO_JSON json_t *claimed = claim(sender, ledger, is_probe ? PROBE_ENTITIES : PAGE_ENTITIES, error);

    if (claimed && json_array_size(claimed) == 0 && sender->after_partition) {
        sender_finish(sender);
        json_decref(claimed);
        claimed = claim(sender, ledger, is_probe ? PROBE_ENTITIES : PAGE_ENTITIES, error);
    }
    size_t count = json_array_size(claimed);
    if (!count)
        return claimed != NULL;
    AUTO_FREE struct entity_write *writes = allocate(count, sizeof *writes);
    each_item (row, claimed)
        writes[row_at].entity =
            ledger_entity(ledger, member_text(row, "partition_key"), member_text(row, "row_key"), row);

    bool is_written = target->write(target, writes, count, error), is_settled = settle(ledger, writes, count, error);
    /* In an outage it stays where it is, so that few entities come to be in doubt. */
    for (size_t i = 0; i < count; i++) {
        *settled += writes[i].outcome == WRITE_DONE || writes[i].outcome == WRITE_REFUSED;
        free(writes[i].entity.properties.items);
        free(writes[i].cause);
    }
    if (*settled || writes[count - 1].outcome == WRITE_UNSENT) {
        text_replace(&sender->after_partition, writes[count - 1].entity.partition_key);
        text_replace(&sender->after_row, writes[count - 1].entity.row_key);
    }
    return is_written && is_settled;
}

void sender_finish(struct sender *sender)
{
    free(sender->after_partition);
    free(sender->after_row);
    *sender = (struct sender){0};
}
