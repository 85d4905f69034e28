/* The life of a source's replication slot. */
#pragma once

#include "outbox/capture/decoder.h"

/* Makes it, unless a sound one is there. That waits for the cluster's open transactions. */
bool slot_ensure(struct pg *pg, int deadline_seconds, struct error *error) MUST_CHECK;
/* Starts reading it, with the parcels that are in the spool. If it is new or has skipped changes, resyncs make up for
 * those. Returns NULL on failure. */
struct decoder *slot_open(const struct endpoint *source, const char *purpose, struct pg *pg, struct parcels *parcels,
                          struct error *error) MUST_CHECK;
/* Answers a failure to read it, and returns false. A slot that would fail again at the same place is dropped. */
bool slot_failed(struct pg *pg, struct error *error);

/* For when triggers have taken over. Returns once all that the slot has now is published or in the spool: by a relay's
 * work if one is at it, and else by ours. */
bool slot_drain(const struct endpoint *source, struct pg *pg, struct error *error) MUST_CHECK;
/* Does nothing if there is none. It needs no schema. */
bool slot_drop(struct pg *pg, struct error *error) MUST_CHECK;
