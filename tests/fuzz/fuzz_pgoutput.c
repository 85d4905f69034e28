/* The first byte says whether the message is inside a streamed block. */
#include "outbox/capture/pgoutput.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

static void check_row(const struct pgoutput_row *row, struct bytes whole)
{
    assert(row->count <= PGOUTPUT_MOST_COLUMNS);
    for (size_t i = 0; i < row->count; i++) {
        struct bytes text = row->columns[i].text;

        assert(!text.data || (text.data >= whole.data && text.data + text.length <= whole.data + whole.length));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct pgoutput_message message;
    struct bytes bytes = {(const char *)data + (size > 0), size - (size > 0)};

    message.old.count = message.fresh.count = 0;
    message.truncated = (struct bytes){0};
    if (!pgoutput_decode(bytes, size && *data & 1, &message))
        return 0;
    check_row(&message.old, bytes);
    check_row(&message.fresh, bytes);
    for (size_t left = size; pgoutput_truncated(&message); left--)
        assert(left > 0);
    /* A message that is cut short is never taken for a whole one. Those that we skip are not looked into. */
    bytes.length--;
    assert(*bytes.data == 'O' || *bytes.data == 'Y' || !pgoutput_decode(bytes, *data & 1, &message));
    return 0;
}
