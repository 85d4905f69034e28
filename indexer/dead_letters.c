#include "indexer/dead_letters.h"

#include "common/pg/array.h"

/* The parameters of outdex.park_all(). Text travels as bytes, since the store's encoding may lack its characters. */
enum {
    BUILD_IDS,
    SOURCES,
    VERSIONS,
    SQLSTATES,
    CAUSES,
    KEYS,
    VALUES,
    LANES,
    ADDRESSES,
    PARAMETERS,
};

void dead_letters_add(struct dead_letters *letters, const struct change *change, const char *sqlstate,
                      const char *cause)
{
    struct dead_letter *letter = list_add(*letters, (struct dead_letter){change, .cause = text_copy(cause)});

    snprintf(letter->sqlstate, sizeof letter->sqlstate, "%s",
             strspn(sqlstate, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") >= 5 ? sqlstate : "XX000");
}

bool dead_letters_store(struct dead_letters letters, const struct build *build, struct pg *pg, struct error *error)
{
    struct buffer arrays[PARAMETERS] = {0};

    for (size_t i = 0; i < PARAMETERS; i++)
        pg_array_start(&arrays[i], i == SOURCES || i == SQLSTATES ? PG_ELEMENT_TEXT
                                   : i >= CAUSES && i <= VALUES   ? PG_ELEMENT_BYTEA
                                                                  : PG_ELEMENT_BIGINT);
    each (letter, letters) {
        const struct arrival *arrival = letter->change->arrival;

        pg_array_add_bigint(&arrays[BUILD_IDS], build->id);
        pg_array_add(&arrays[SOURCES], bytes_of(letter->change->high_water ? arrival->record.source : ""));
        pg_array_add_bigint(&arrays[VERSIONS], arrival->record.version);
        pg_array_add(&arrays[SQLSTATES], bytes_of(letter->sqlstate));
        pg_array_add(&arrays[CAUSES], bytes_of(letter->cause));
        pg_array_add(&arrays[KEYS], arrival->record.key);
        pg_array_add(&arrays[VALUES], arrival->record.value);
        pg_array_add_bigint(&arrays[LANES], arrival->origin ? arrival->lane : -1);
        pg_array_add_bigint(&arrays[ADDRESSES], arrival->origin ? arrival->origin->address : -1);
    }
    AUTO_ARRAY_STATEMENT struct array_statement parking =
        array_statement_of("select outdex.park_all($1, $2, $3, $4, $5, $6, $7, $8, $9)", arrays, PARAMETERS);

    parking.statement.deadline_seconds = PG_BATCH_SECONDS;
    return pg_execute_only(pg, &parking.statement, error);
}

void dead_letters_finish(struct dead_letters *letters)
{
    each (letter, *letters)
        free(letter->cause);
    free(letters->items);
}
