/* What `apply` is to do. Making a plan changes nothing: every mistake that can be known is found before the first step.
 */
#pragma once

#include "common/kafka/client.h"
#include "common/pg/schema.h"

/* One database in one role. */
struct site {
    enum role role;
    const struct endpoint *endpoint;
    struct pg *pg;
    bool is_installed; /* at this binary's version */
    json_t *wanted;    /* a source's table -> spec; a store's index -> {definition, sources} */
    json_t *existing;  /* the same, as last applied */
    json_t *steps;     /* [[SQL, subject, parameter...]]; each gives {change, statements}, or null for no change */
};

struct plan {
    const struct config *config;
    bool prune;
    struct site *sites; /* the sources, then the stores */
    size_t site_count;
    json_t *indexes; /* name -> {definition, sources: {name: its time}}, as the sources see them */
    struct kafka_client *kafka;
    json_t *new_topics;             /* name -> partitions */
    json_t *topics, *unused_topics; /* name -> true */
    json_t *warnings;
};

#define each_site(name, plan) for (struct site *name = (plan)->sites; name < (plan)->sites + (plan)->site_count; name++)

/* The caller sets `config` and `prune`, and calls plan_finish() whatever the outcome. */
bool plan_make(struct plan *plan, struct error *error) MUST_CHECK;
void plan_finish(struct plan *plan);
void plan_warn(struct plan *plan, json_t *warning);

/* plan_topics.c: names the topic of each table and index, and checks those that exist. */
bool plan_topics(struct plan *plan, struct error *error) MUST_CHECK;
/* plan_steps.c: compares what is wanted with what exists. */
bool plan_steps(struct plan *plan, struct error *error) MUST_CHECK;
