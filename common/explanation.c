#include "common/explanation.h"

#include <string.h>

char *explanation_of(const struct error *error)
{
    return text_format("%s.\n%s", error->message, error->remedy);
}

char *explanation_cause(const char *explanation)
{
    const char *end = strrchr(explanation, '\n');

    if (!end)
        return text_copy(explanation);
    return text_format("%.*s", (int)(end - explanation) - (end > explanation && end[-1] == '.'), explanation);
}

const char *explanation_remedy(const char *explanation, const char *fallback)
{
    const char *end = strrchr(explanation, '\n');

    return end && end[1] ? end + 1 : fallback;
}

char *explanation_sentences(const char *explanation)
{
    AUTO_FREE char *cause = explanation ? explanation_cause(explanation) : NULL;
    const char *remedy = explanation ? explanation_remedy(explanation, NULL) : NULL;

    return remedy ? text_format("%s. %s", cause, remedy) : text_copy(cause);
}

bool explanation_fail(const char *explanation, enum error_kind kind, struct error *error)
{
    AUTO_FREE char *cause = explanation_cause(explanation);

    error_record(error, kind, "%s", cause);
    return error_remedy(error, "%s", explanation_remedy(explanation, ""));
}
