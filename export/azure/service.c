#include "export/azure/service.h"

#include "common/clock.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum {
    LONGEST_RETRY_AFTER_SECONDS = 120
};

/* Only the error's code is taken, since its message may quote the request. A failure to authorize comes as XML. */
static void find_code(const struct exchange *exchange, struct answer *answer)
{
    const char *code = member_text(exchange->reply_headers, "x-ms-error-code");
    const char *in_json = strstr(exchange->reply.data, "\"code\""), *in_xml = strstr(exchange->reply.data, "<Code>");

    if (!code && (in_json || in_xml)) {
        code = (in_json ? in_json : in_xml) + strlen("<Code>");
        code += strspn(code, ": \"");
    }
    if (code)
        snprintf(answer->code, sizeof answer->code, "%.*s", (int)strspn(code, LETTERS), code);
}

/* A batch gets 202 Accepted even if it has failed. Its body has the answer to each operation, or to the one that
 * failed. */
struct answer answer_of(const struct exchange *exchange)
{
    static const char status_line[] = "\nHTTP/1.1 ";
    struct answer answer = {.status = exchange->status};

    if (answer.status == 202) {
        answer.status = 0;
        for (const char *line = strstr(exchange->reply.data, status_line);
             line && (!answer.status || answer_is_success(answer)); line = strstr(line + 1, status_line))
            answer.status = strtol(line + strlen(status_line), NULL, 10);
    }
    if (answer.status && !answer_is_success(answer))
        find_code(exchange, &answer);
    return answer;
}

/* After a 5xx error from the service or a gateway, the service may still have done the work. */
bool answer_is_final(const struct exchange *exchange, struct answer answer)
{
    return exchange->times_sent == 0 ||
           (exchange->times_sent == 1 && ((answer.status / 100 == 4 && answer.status != 408) || answer.status == 503));
}

static const char *remedy_for(struct answer answer)
{
    if (answer.status == 401 || answer.status == 403)
        return "Check the account key, or the signature's rights and expiry, and this machine's clock";
    if (answer.status == 429 || answer.status == 503)
        return "The service is throttling this account, and the export slows down until that ends";
    return "Check that the service is up, and the endpoint in the connection string";
}

bool answer_failed(struct azure_table *table, const struct exchange *exchange, struct answer answer,
                   struct error *error)
{
    const char *retry_after = member_text(exchange->reply_headers, "retry-after");

    table->target.lacks_table |= text_equal(answer.code, "TableNotFound") ||
                                 (table->service == SERVICE_COSMOS && text_equal(answer.code, "ResourceNotFound"));
    if (retry_after)
        table->target.retry_after_ms = 1000 * least(strtol(retry_after, NULL, 10), LONGEST_RETRY_AFTER_SECONDS);
    if (answer.status)
        error_record(error, ERROR_SERVER, "%s answered %ld%s%s", table->target.address, answer.status,
                     *answer.code ? " " : "", answer.code);
    else
        error_record(error, ERROR_SERVER, "%s gave no answer: %s", table->target.address,
                     exchange->status || !exchange->failure ? "the reply is cut short" : exchange->failure);
    return error_remedy(error, "%s", remedy_for(answer));
}

bool azure_table_goes_on(const struct azure_table *table)
{
    return !table->settings.goes_on || table->settings.goes_on(table->settings.context);
}
