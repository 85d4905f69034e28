#include "common/pg/bisect.h"

bool error_may_be_rows_fault(const struct error *error, bool runs_user_sql)
{
    /* Some types, such as ltree, report a bad value as a syntax error or as an internal error. */
    static const struct {
        const char *sqlstate;
        bool needs_user_sql;
    } faults[] = {{"21", true}, {"22", false}, {"23", false}, {"2F", true},    {"38", true},
                  {"39", true}, {"54", false}, {"P0", true},  {"42601", true}, {"XX000", true}};

    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (error_is(error, faults[i].sqlstate))
            return runs_user_sql || !faults[i].needs_user_sql;
    return false;
}

bool bisect(const struct bisection *bisection, size_t first, size_t *count, struct error *error)
{
    for (size_t done = 0, span = *count; done < *count;) {
        size_t wanted = span < *count - done ? span : *count - done, taken = wanted;

        if (bisection->attempt(bisection->context, first + done, &taken, error)) {
            done += taken;
            span = 2 * wanted;
            if (taken < wanted)
                *count = done;
            continue;
        }
        if (!error_may_be_rows_fault(error, bisection->runs_user_sql))
            return false;
        if (wanted == 1 && !bisection->reject(bisection->context, first + done++, error))
            return false;
        span = (wanted + 1) / 2;
    }
    return true;
}
