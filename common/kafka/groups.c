#include "common/kafka/groups.h"

bool kafka_count_members(struct kafka_client *client, const char *group, int *members, struct error *error)
{
    rd_kafka_t *handle = kafka_handle(client);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(handle);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(handle, RD_KAFKA_ADMIN_OP_ANY);
    size_t count = 0;

    rd_kafka_AdminOptions_set_request_timeout(options, KAFKA_TIMEOUT_MS, NULL, 0);
    rd_kafka_DescribeConsumerGroups(handle, &group, 1, options, queue);
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, 2 * KAFKA_TIMEOUT_MS);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_queue_destroy(queue);

    rd_kafka_resp_err_t code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    const rd_kafka_ConsumerGroupDescription_t **found =
        code ? NULL : rd_kafka_DescribeConsumerGroups_result_groups(answer, &count);

    *members = 0;
    if (count) {
        code = rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(*found));
        *members = (int)rd_kafka_ConsumerGroupDescription_member_count(*found);
    }
    rd_kafka_event_destroy(answer);
    if (code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED || code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE ||
        code == RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION || code == RD_KAFKA_RESP_ERR_INVALID_REQUEST)
        *members = MEMBERS_UNTOLD;
    else if (code && code != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND)
        return kafka_failed(client, group, rd_kafka_err2str(code), error);
    return true;
}

char *kafka_cluster_id(struct kafka_client *client)
{
    char *id = rd_kafka_clusterid(kafka_handle(client), KAFKA_TIMEOUT_MS), *copy = text_copy(id);

    rd_kafka_mem_free(kafka_handle(client), id);
    return copy;
}
