#include "common/kafka/groups.h"

#include "common/kafka/admin.h"

/* Returns NULL if the group was not described. The description belongs to `*answer`, which the caller destroys. */
static const rd_kafka_ConsumerGroupDescription_t *describe_group(struct kafka_client *client, const char *group,
                                                                 rd_kafka_event_t **answer, rd_kafka_resp_err_t *code)
{
    struct request request = request_begin(client);
    size_t count = 0;

    rd_kafka_DescribeConsumerGroups(request.handle, &group, 1, request.options, request.queue);
    *answer = request_answer(&request);
    *code = *answer ? rd_kafka_event_error(*answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    const rd_kafka_ConsumerGroupDescription_t **found =
        *code ? NULL : rd_kafka_DescribeConsumerGroups_result_groups(*answer, &count);
    if (!count)
        return NULL;
    *code = rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(*found));
    return *code ? NULL : *found;
}

bool kafka_count_members(struct kafka_client *client, const char *group, int *members, struct error *error)
{
    AUTO_EVENT rd_kafka_event_t *answer = NULL;
    rd_kafka_resp_err_t code;
    const rd_kafka_ConsumerGroupDescription_t *description = describe_group(client, group, &answer, &code);

    *members = description ? (int)rd_kafka_ConsumerGroupDescription_member_count(description) : 0;
    if (request_is_refused(code))
        *members = MEMBERS_UNKNOWN;
    else if (code && code != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND)
        return kafka_failed(client, group, rd_kafka_err2str(code), error);
    return true;
}

bool kafka_count_unassigned(struct kafka_client *client, const char *group, struct topic_descriptions topics,
                            int *unassigned, struct error *error)
{
    AUTO_EVENT rd_kafka_event_t *answer = NULL;
    rd_kafka_resp_err_t code;
    const rd_kafka_ConsumerGroupDescription_t *description = describe_group(client, group, &answer, &code);

    *unassigned = 0;
    if (!description)
        return request_is_refused(code) || kafka_failed(client, group, rd_kafka_err2str(code), error);
    if (rd_kafka_ConsumerGroupDescription_state(description) != RD_KAFKA_CONSUMER_GROUP_STATE_STABLE)
        return true;
    each (topic, topics)
        *unassigned += topic->partitions;
    for (size_t member = 0; member < rd_kafka_ConsumerGroupDescription_member_count(description); member++) {
        const rd_kafka_topic_partition_list_t *assigned = rd_kafka_MemberAssignment_partitions(
            rd_kafka_MemberDescription_assignment(rd_kafka_ConsumerGroupDescription_member(description, member)));

        for (int i = 0; assigned && i < assigned->cnt; i++)
            *unassigned -= topic_descriptions_find(topics, assigned->elems[i].topic) != NULL;
    }
    return true;
}

bool kafka_delete_group(struct kafka_client *client, const char *group, struct error *error)
{
    rd_kafka_DeleteGroup_t *unwanted = rd_kafka_DeleteGroup_new(group);
    struct request request = request_begin(client);
    size_t count = 0;

    rd_kafka_DeleteGroups(request.handle, &unwanted, 1, request.options, request.queue);
    rd_kafka_DeleteGroup_destroy(unwanted);

    AUTO_EVENT rd_kafka_event_t *answer = request_end(&request, "deleting a consumer group", error);
    if (!answer)
        return false;
    const rd_kafka_error_t *fault = rd_kafka_group_result_error(rd_kafka_DeleteGroups_result_groups(answer, &count)[0]);
    return !fault || rd_kafka_error_code(fault) == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ||
           kafka_failed(client, group, rd_kafka_error_string(fault), error);
}

char *kafka_cluster_id(struct kafka_client *client)
{
    char *id = rd_kafka_clusterid(kafka_handle(client), KAFKA_TIMEOUT_MS), *copy = text_copy(id);

    rd_kafka_mem_free(kafka_handle(client), id);
    return copy;
}
