/* The outbox cleaner deletes the changes that the next stage holds. If that stage is down and the outbox outgrows
 * max_outbox, it deletes the backlog too and asks for resyncs in its place. */
#pragma once

#include "outbox/capture/capture.h"
#include "outbox/capture/place.h"

/* The changes between two places: those of some tables, or those of all others. */
struct stretch {
    struct outbox_place from, to;
    char *tables; /* an SQL array of first capture ids */
    bool are_wanted;
};

struct cleaner;

struct cleaner *cleaner_create(const struct config *config, const char *source);
void cleaner_destroy(struct cleaner *cleaner);

/* For the relay's thread. It copies the stretches, which may then be deleted. */
void cleaner_hand_over(struct cleaner *cleaner, const struct acknowledgement *acknowledgement,
                       const struct stretch *stretches, size_t count);
/* For the lease's thread. */
bool cleaner_run(struct cleaner *cleaner, struct lease *lease, struct pg *pg, struct error *error) MUST_CHECK;
int64_t cleaner_recorded_version(const struct cleaner *cleaner);
