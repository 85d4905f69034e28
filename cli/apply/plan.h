/* What `apply` is to do: the topics to create and delete, and the steps to take in each database. */
#pragma once

#include "common/kafka/client.h"
#include "common/pg/schema.h"

struct plan_table {
    char *name;
    struct table_definition definition;
};

struct plan_index {
    char *name;
    struct index_definition definition;
    struct names sources;
};

struct plan_tables {
    struct plan_table *items;
    size_t count;
};

struct plan_indexes {
    struct plan_index *items;
    size_t count;
};

struct plan_topic {
    char *name;
    int partitions; /* needed only if it is new */
    bool is_new;
};

struct plan_database;

typedef bool step_action(struct plan_database *database, struct error *error);

/* One statement, which runs in a transaction of its own. It returns {change, cost?, statements}, or null if
 * nothing changed. */
struct step {
    const char *sql;
    const char *kind, *name; /* what it changes, such as "index" and "by_town" */
    char *parameters[2];     /* NULL for those that the statement does not take */
    bool is_repeated;        /* run it until it stops returning `again`; it may also return `warnings` */
    step_action *action;     /* if set, called instead of the SQL, for work that cannot be a transaction */
};

/* One database in one role. Only a source has tables, and only a store has indexes. */
struct plan_database {
    enum role role;
    const struct endpoint *endpoint;
    const struct config *config; /* for the steps that are actions */
    struct pg *pg;
    bool is_installed;  /* its schema is at this binary's version */
    char *damage;       /* why its schema had to be installed again, or NULL */
    int64_t now;        /* higher than every version that the source had issued when we planned */
    int64_t checked_at; /* when a step that has committed last checked the schema, on clock_ms() */
    json_t *answer;     /* from outdex.plan_source() */
    json_t *capture;    /* from outdex.plan_capture() */
    bool reads_wal, has_wal_objects;
    json_t *applied_json; /* owns the names of the applied indexes' sources */
    struct plan_tables wanted_tables, applied_tables;
    struct plan_indexes wanted_indexes, applied_indexes;
    LIST_OF(struct step) steps;
};

struct plan {
    const struct config *config;
    bool prune, is_dry_run;
    bool takes_over;                         /* --take-over: a foreign database may replace a source or a store */
    LIST_OF(struct plan_database) databases; /* the sources, then the stores */
    struct plan_indexes indexes;             /* as the sources define them, before the stores complete them */
    struct kafka_client *kafka;
    LIST_OF(struct plan_topic) topics; /* those in use once the plan is carried out */
    struct names unused_topics;
    json_t *exports;  /* index -> what outdex.plan_export() said */
    json_t *warnings; /* texts to print */
    struct mistakes mistakes;
};

/* Returns a plan that lists the file's databases, and has no steps yet. */
struct plan plan_of(const struct config *config, bool prune, bool is_dry_run);
void plan_finish(struct plan *plan);

/* Inside the caller's transaction, brings the database's schema up to date. A damaged schema is cleared first. */
bool plan_install(struct plan_database *database, struct buffer *transcript, struct error *error) MUST_CHECK;

/* Adds a step whose first parameter is `name`. Takes ownership of `second`, which may be NULL. */
void plan_add_step(struct plan_database *database, const char *sql, const char *kind, const char *name, char *second);

/* If the error is a mistake in the file, adds it to the plan and returns true, so that planning can continue. Returns
 * false for any other error. */
bool plan_keep_mistake(struct plan *plan, struct error *error) MUST_CHECK;
/* Adds the `mistakes` in a database's answer to the plan. `index` is the index that they are about, or NULL. A mistake
 * that several databases report is added once. */
void plan_keep_mistakes(struct plan *plan, const json_t *answer, const struct plan_database *database,
                        const char *index);
/* Takes ownership of `warning`. A duplicate is dropped. */
void plan_warn(struct plan *plan, json_t *warning);

/* These return NULL if there is nothing of that name. */
struct plan_table *plan_tables_find(struct plan_tables tables, const char *name);
struct plan_index *plan_indexes_find(struct plan_indexes indexes, const char *name);
struct plan_topic *plan_find_topic(const struct plan *plan, const char *name);

void plan_tables_finish(struct plan_tables *tables);
void plan_indexes_finish(struct plan_indexes *indexes);
