#include "indexer/statements.h"

#include <stdatomic.h>

const char *build_statement(const struct build *build, enum statement_kind kind, struct pg *pg, struct error *error)
{
    static const char *const names[STATEMENT_KINDS] = {[STATEMENT_REPLACING] = "replacing",
                                                       [STATEMENT_KEEPING] = "keeping",
                                                       [STATEMENT_EVALUATION] = "evaluation",
                                                       [STATEMENT_MAX_IDENTITY] = "max_identity",
                                                       [STATEMENT_COPY] = "copy"};

    if (build->statements[kind])
        return build->statements[kind];
    AUTO_RESULT PGresult *result =
        pg_query(pg, error, "select outdex.build_statement($1, $2)", PG_INTEGER(build->id), names[kind]);
    if (result && !pg_value(result).data) {
        error_record(error, ERROR_SERVER, "the index has just been swapped or dropped");
        error->transient = true;
    }
    if (!result)
        *error->sqlstate = '\0'; /* No record is to blame for this. */
    char *text = text_copy(pg_value(result).data);
    if (!atomic_compare_exchange_strong(&build->statements[kind], &(char *){NULL},
                                        text)) /* Another thread was first. */
        free(text);
    return build->statements[kind];
}
