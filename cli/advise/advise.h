/* The parts of `outdex advise`: advise_measure.c samples tables, advise_judge.c turns the figures into warnings, and
 * advise_report.c prints them. A proposed key is measured on the sources, and an index on its own tables. */
#pragma once

#include "common/pg/pg.h"

/* One database's part of a table. */
struct table_part {
    struct pg *pg;
    json_t *description; /* from sql/queries/advise_table.sql */
};

struct table_parts {
    struct table_part *items;
    size_t count;
};

/* Summed over the parts. Rates are per second, over the time for which PostgreSQL has been counting. */
struct key_figures {
    double rows, entries, distinct_keys;
    int64_t sampled;
    json_t *commonest; /* the texts of the commonest key; NULL if nothing was sampled */
    double commonest_share;
    double key_bytes, identity_bytes; /* on average */
    double bytes;                     /* of the tables themselves, with their indexes */
    double inserted, deleted, updated;
    double insert_rate, delete_rate, update_rate;
    int64_t watched, rewritten, rekeyed; /* rows that were read twice, and how many changed in between */
};

/* Of an index table, by others than outdex. */
struct usage {
    int64_t lookups;
    double seconds;
    bool is_unknown; /* the key's B-tree and the identity's can stand in for each other */
};

/* Adds the database's part of a table, if it has one. Names are as a user would write them. An unknown column, or one
 * that cannot be sorted, is a usage error. With `spread_array`, the first array in the key stands for its elements. */
bool table_parts_add(struct table_parts *parts, struct pg *pg, const char *table, const json_t *key, bool spread_array,
                     struct error *error) MUST_CHECK;
void table_parts_finish(struct table_parts *parts);

/* Reads a bounded number of pages, however large the table is. */
bool measure_key(struct table_parts parts, struct key_figures *figures, struct error *error) MUST_CHECK;
/* Reads some rows twice, a second apart, since PostgreSQL does not count updates by column. */
bool watch_key(struct table_parts parts, struct key_figures *figures, struct error *error) MUST_CHECK;
void key_figures_finish(struct key_figures *figures);

#define AUTO_PARTS __attribute__((cleanup(table_parts_finish)))
#define AUTO_FIGURES __attribute__((cleanup(key_figures_finish)))

/* Advice is the object that --json prints: figures, `warnings` as [{kind, message, remedy}], and `notes` as texts. */
json_t *judge_proposal(struct table_parts parts, const struct key_figures *figures);
/* `index` is as fleet_indexes() gives it. */
json_t *judge_index(const char *name, const json_t *index, struct table_parts parts, const struct key_figures *figures,
                    struct usage usage);
/* Takes over the text. */
void advice_note(json_t *advice, char *text);

/* Such as "90 seconds" or "3 days". The caller frees it. */
char *span_of(double seconds);
void print_advice(const json_t *advice);
