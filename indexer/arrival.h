/* A record as it is handed to an indexer.
 *
 * A stream has the records of one source table. They come in lanes, and each lane is in order. A stream that can be
 * replayed has numbered lanes, which all sources share. Any other has one lane for each source. */
#pragma once

#include "common/record/wire.h"

enum {
    LANE_OF_SOURCE = -1
};

/* How far a build has read a lane. The indexer stores it with each batch, but only the lane's reader understands it. */
struct position {
    int64_t offset, time;
};

enum continuity {
    CONTINUITY_ALREADY_READ,
    CONTINUITY_UNBROKEN,
    CONTINUITY_BROKEN, /* records may have been lost just before this one */
};

/* Where a record stood in a lane that can be replayed. The reader makes this the first member of its own struct. */
struct origin {
    /* Moves a build's position past the record, and tells how the record follows on from that position. */
    enum continuity (*advance)(const struct origin *origin, bool is_built, struct position *position);
    /* False if records before this one may rightly be gone, so that a mark's link proves nothing. */
    bool (*keeps_links)(const struct origin *origin, bool is_built);
    int64_t address; /* kept with a dead letter, so that a person can find the message */
};

struct arrival {
    struct record record;
    const char *stream;
    int lane;                    /* a number, or LANE_OF_SOURCE */
    const struct origin *origin; /* NULL in a lane of the source */
};
