#include "common/kafka/admin.h"

struct request request_begin(struct kafka_client *client)
{
    rd_kafka_t *handle = kafka_handle(client);
    struct request request = {client, handle, rd_kafka_queue_new(handle),
                              rd_kafka_AdminOptions_new(handle, RD_KAFKA_ADMIN_OP_ANY)};

    rd_kafka_AdminOptions_set_request_timeout(request.options, KAFKA_TIMEOUT_MS, NULL, 0);
    return request;
}

rd_kafka_event_t *request_answer(struct request *request)
{
    rd_kafka_event_t *answer = rd_kafka_queue_poll(request->queue, 2 * KAFKA_TIMEOUT_MS);

    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->queue);
    return answer;
}

bool request_check(struct kafka_client *client, rd_kafka_event_t *answer, const char *attempt, struct error *error)
{
    return (answer && !rd_kafka_event_error(answer)) ||
           kafka_failed(client, attempt, answer ? rd_kafka_event_error_string(answer) : "no answer", error);
}

rd_kafka_event_t *request_end(struct request *request, const char *attempt, struct error *error)
{
    rd_kafka_event_t *answer = request_answer(request);

    if (request_check(request->client, answer, attempt, error))
        return answer;
    rd_kafka_event_destroy(answer);
    return NULL;
}

bool request_is_refused(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
           code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
           code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED || code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION ||
           code == RD_KAFKA_RESP_ERR_INVALID_CONFIG || code == RD_KAFKA_RESP_ERR_INVALID_REQUEST ||
           code == RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION || code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
}
