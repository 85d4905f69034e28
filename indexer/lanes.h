/* A build's progress: its position in each lane, and its high-water mark for each source there. */
#pragma once

#include "indexer/arrival.h"
#include "indexer/high_water.h"

struct lane {
    char *name;     /* its number as text, or its source's name */
    int number;     /* or LANE_OF_SOURCE */
    int64_t serial; /* each save checks and increments it, which stops a worker that has lost the lane */
    struct position position;
    LIST_OF(struct high_water) sources;
    bool is_changed;
    const char *loss; /* why records have just been found missing, until that is logged */
};

struct lanes {
    struct lane *items;
    size_t count;
};

/* `rows` is the build's rows of outdex.progress, and `sources` maps each source to whether it has its history. */
struct lanes lanes_decode(const json_t *rows, const json_t *sources, bool are_numbered);
/* Appends the changed lanes to a list for outdex.save_progress(). */
void lanes_encode_changed(struct lanes lanes, int64_t build_id, json_t *list);
/* Appends the changed lanes to a list for outdex.hold_lanes(). */
void lanes_encode_serials(struct lanes lanes, int64_t build_id, json_t *list);
/* Moves the serials of the changed lanes on, as either of those routines has done in the store. */
void lanes_advance(struct lanes lanes, bool are_saved);
void lanes_finish(struct lanes *lanes);

/* Both give NULL if there is none. The source is needed only for LANE_OF_SOURCE. */
struct lane *lanes_find(struct lanes lanes, int number, const char *source);
struct high_water *lane_source(const struct lane *lane, const char *source);

/* Records that the lane has missed records. Its marks then cover nothing new until a full refill has made up for
 * them. */
void lane_note_loss(struct lane *lane, const char *cause);
