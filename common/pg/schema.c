#include "common/pg/schema.h"

#include "common/embedded.h"
#include "common/json.h"
#include "common/pg/damage.h"

struct pg *schema_connect(enum role role, const struct endpoint *endpoint, const char *purpose, struct error *error)
{
    struct pg *pg = pg_open(endpoint->url, purpose, error);

    if (!pg)
        error_record_attempt(error, "connecting to %s %s", role_name(role), endpoint->name);
    return pg;
}

static json_t *read_installation(struct pg *pg, const char *part, struct error *error)
{
    AUTO_JSON json_t *exists = pg_json(pg, error, "select to_json(to_regclass('outdex.installation') is not null)");

    if (!json_is_true(exists))
        return exists ? json_null() : NULL;
    return pg_json(pg, error, "select to_json(i) from outdex.installation i where part = $1", part);
}

static bool check_installation(const json_t *row, enum role role, const struct endpoint *endpoint, struct error *error)
{
    if (member_integer(row, "version") > SCHEMA_VERSION) {
        error_record(error, ERROR_USAGE, "%s %s has schema version %" PRId64 ", newer than this outdex's version %d",
                     role_name(role), endpoint->name, member_integer(row, "version"), SCHEMA_VERSION);
        return error_remedy(error, "Upgrade outdex on this machine");
    }
    if (!json_is_null(row) && !text_equal(member_text(row, "name"), endpoint->name)) {
        error_record(error, ERROR_USAGE, "the database given for %s %s is %s %s, or a copy of it", role_name(role),
                     endpoint->name, role_name(role), member_text(row, "name"));
        error->line = endpoint->line;
        return error_remedy(error, "Names are permanent: check for swapped connection strings. To give a copy a new "
                                   "name, first run `drop schema outdex cascade` in it");
    }
    return true;
}

json_t *schema_inspect(struct pg *pg, enum role role, const struct endpoint *endpoint, struct error *error)
{
    AUTO_JSON json_t *row = read_installation(pg, role_name(role), error);
    AUTO_FREE char *damage = NULL;
    struct error unasked;

    /* In a damaged schema the row may be unreadable. That must not keep `apply` from repairing it. */
    if (!row && (error_is(error, "42501") || error_is(error, "42703")) && damage_find(pg, role, &damage, &unasked) &&
        damage)
        return json_null();
    return row && check_installation(row, role, endpoint, error) ? json_incref(row) : NULL;
}

static bool enter(struct pg *pg, enum role role, const struct endpoint *endpoint, struct error *error)
{
    AUTO_JSON json_t *row = schema_inspect(pg, role, endpoint, error);

    if (!row || !damage_refuse(pg, role, endpoint, error))
        return false;
    if (member_integer(row, "version") < SCHEMA_VERSION) {
        error_record(error, ERROR_USAGE, "%s %s is not set up for this outdex", role_name(role), endpoint->name);
        return error_remedy(error, "Run `outdex apply`");
    }
    return pg_pin(pg, "search_path", member_text(row, "search_path"), error);
}

struct pg *schema_open(enum role role, const struct endpoint *endpoint, const char *purpose, struct error *error)
{
    struct pg *pg = schema_connect(role, endpoint, purpose, error);

    if (pg && !enter(pg, role, endpoint, error)) {
        pg_close(pg);
        return NULL;
    }
    return pg;
}

/* Joins the embedded files in a folder whose names have `infix` right after their number. The caller frees the text. */
static char *schema_text(const char *folder, const char *infix)
{
    struct buffer text = {0};

    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, folder, strlen(folder)) != 0)
            continue;
        const char *name = file->path + strlen(folder);

        if (strncmp(name + strspn(name, "0123456789"), infix, strlen(infix)) == 0)
            buffer_printf(&text, "\n%s", file->text);
    }
    return text.data;
}

static bool run_files(struct pg *pg, const char *prefix, struct buffer *transcript, struct error *error)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, prefix, strlen(prefix)) != 0)
            continue;
        if (!pg_script(pg, file->text, error))
            return error_wrap(error, "running %s", file->path);
        if (transcript)
            buffer_printf(transcript, "%s\n", file->text);
    }
    return true;
}

static bool replace_routines(struct pg *pg, const char *part, struct buffer *transcript, struct error *error)
{
    AUTO_FREE char *folder = text_format("sql/routines/%s/", part);
    AUTO_FREE char *text = schema_text(folder, "");

    /* Routines may come in any order, so their bodies cannot be checked yet. */
    return pg_script(pg, "set local check_function_bodies = off", error) &&
           pg_run(pg, error, "select from set_config('outdex.routines', $1, true)", text) &&
           pg_script(pg, embedded_text("sql/queries/make_way_for_routines.sql"), error) &&
           run_files(pg, folder, transcript, error);
}

/* Tables change by numbered migrations. Routines hold no data, so they are simply replaced. */
static bool install_part(struct pg *pg, const char *part, const char *name, struct buffer *transcript, bool *changed,
                         struct error *error)
{
    AUTO_JSON json_t *row = read_installation(pg, part, error);

    if (!row)
        return false;
    if (text_equal(member_text(row, "routines"), embedded_routines_digest) &&
        member_integer(row, "version") == SCHEMA_VERSION)
        return true;
    for (int64_t version = member_integer(row, "version") + 1; version <= SCHEMA_VERSION; version++) {
        AUTO_FREE char *migration = text_format("sql/migrations/%03" PRId64 "_%s", version, part);

        if (!run_files(pg, migration, transcript, error))
            return false;
    }
    *changed = true;
    return replace_routines(pg, part, transcript, error) &&
           pg_run(pg, error, "select outdex.record_installation($1, $2, $3, $4)", part, name,
                  PG_INTEGER(SCHEMA_VERSION), embedded_routines_digest);
}

/* The routines of both roles call the shared ones, so a database that plays both is upgraded all at once. */
static bool upgrade_other_role(struct pg *pg, enum role role, struct buffer *transcript, bool *changed,
                               struct error *error)
{
    const char *part = role_name(role == ROLE_SOURCE ? ROLE_STORE : ROLE_SOURCE);
    AUTO_JSON json_t *row = read_installation(pg, part, error);

    return json_is_null(row) || (row && install_part(pg, part, member_text(row, "name"), transcript, changed, error));
}

bool schema_lock(struct pg *pg, struct error *error)
{
    /* The number is "outdex" in ASCII. */
    return pg_script(pg, "select pg_advisory_xact_lock(x'6f7574646578'::bigint)", error);
}

bool schema_install(struct pg *pg, enum role role, const struct endpoint *endpoint, struct buffer *transcript,
                    struct error *error)
{
    bool changed = false;

    if (!schema_lock(pg, error))
        return false;
    AUTO_JSON json_t *row = schema_inspect(pg, role, endpoint, error);
    if (!row || !install_part(pg, "shared", "", transcript, &changed, error) ||
        !install_part(pg, role_name(role), endpoint->name, transcript, &changed, error) ||
        !upgrade_other_role(pg, role, transcript, &changed, error))
        return error_is(error, "42501") &&
               error_remedy(error, "Connect as a role that owns the tables and may create a schema");
    return pg_run(pg, error, "select outdex.record_search_path($1)", role_name(role)) &&
           (!changed || pg_run(pg, error, "select outdex.settle_privileges(), outdex.take_inventory()"));
}

bool schema_clear_damage(struct pg *pg, enum role role, char **cause, struct error *error)
{
    text_replace(cause, NULL);
    if (!schema_lock(pg, error) || !damage_find(pg, role, cause, error))
        return false;
    return !*cause || damage_clear(pg, error) ||
           (error_is(error, "42501") && error_remedy(error, "Connect as a role that owns the schema outdex"));
}

bool schema_remove(struct pg *pg, enum role role, struct error *error)
{
    AUTO_FREE char *infix = text_format("_%s", role_name(role));
    AUTO_FREE char *migrations = schema_text("sql/migrations/", infix);

    return schema_lock(pg, error) &&
           pg_run(pg, error, "select from set_config('outdex.migrations', $1, true)", migrations) &&
           pg_run(pg, error, "select outdex.remove_part($1)", role_name(role));
}
