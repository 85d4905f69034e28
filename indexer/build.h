/* One build of an index: a table of entries, with its own definition and progress. An index has a live build, and
 * during a rebuild also a next one. Each is a row of outdex.builds. */
#pragma once

#include "indexer/lanes.h"

/* One of the definition's inputs, and where among a record's fields it was last found. */
struct input_finder {
    struct bytes name;
    _Atomic size_t place;
};

enum statement_kind {
    STATEMENT_REPLACING,
    STATEMENT_KEEPING,
    STATEMENT_EVALUATION,
    STATEMENT_MAX_IDENTITY,
    STATEMENT_COPY,
    STATEMENT_KINDS,
};

struct build {
    json_t *json; /* from outdex.builds_to_write(); owns the texts */
    int64_t id;
    const char *index, *stream;
    struct index_definition definition;
    bool is_replayable;    /* its stream has numbered lanes */
    bool is_built;         /* it has been complete, and so is in service */
    bool has_stored_error; /* outdex.build_errors says that a worker could not write to it */

    char *_Atomic *statements; /* one for each kind; see statements.h */

    json_t *types_json;           /* owns the texts of `types` */
    struct described_types types; /* of the inputs, as the store has them */

    struct input_finder *inputs;
    struct lanes lanes;
    bool knows_max_identities;
};

struct build build_decode(json_t *json);
/* Takes the result of outdex.input_types(). If a type has been altered in the store, the build skips rows until a mark
 * shows that the source's type is the same, and then needs a full refill. */
void build_take_types(struct build *build, json_t *json);

void build_finish(struct build *build);

/* The record's field for input number `input`, or NULL. */
static inline const struct field *build_input(const struct build *build, const struct record *record, size_t input)
{
    struct input_finder *finder = &build->inputs[input];
    size_t before = finder->place, place = before;
    const struct field *field = record_field(record, finder->name, &place);

    if (place != before)
        finder->place = place;
    return field;
}
