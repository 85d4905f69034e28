#include "daemon/checks.h"

#include "common/pg/constants.h"
#include "common/pg/schema.h"
#include "common/task.h"

struct check {
    enum role role;
    const struct endpoint *endpoint;
    struct error error;
    struct task *task;
};

static void run_check(void *argument)
{
    struct check *check = argument;

    pg_close(schema_open(check->role, check->endpoint, "check", &check->error));
}

bool check_databases(const struct config *config, struct error *error)
{
    size_t count = config->source_count + config->store_count;
    AUTO_FREE struct check *checks = allocate(count, sizeof *checks);

    *error = (struct error){0};
    for (size_t i = 0; i < count; i++) {
        checks[i] = i < config->source_count
                        ? (struct check){ROLE_SOURCE, .endpoint = &config->sources[i]}
                        : (struct check){ROLE_STORE, .endpoint = &config->stores[i - config->source_count]};
        checks[i].task = task_start("check", run_check, &checks[i]);
    }
    for (size_t i = 0; i < count; i++) {
        task_join(checks[i].task);
        if (checks[i].error.kind == ERROR_USAGE && !error_is(&checks[i].error, SQLSTATE_DAMAGED) && !error->kind)
            *error = checks[i].error;
    }
    return !error->kind;
}
