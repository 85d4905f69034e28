#include "outbox/capture/parcels.h"
#include "tests/unit/unit.h"

static void add(struct parcels *parcels, struct transaction transaction)
{
    parcels_add(parcels, &transaction, CAPTURE_IDS_PER_TABLE, bytes_of("1"), &(size_t){0});
}

static void reveal(struct parcels *parcels, const char *text)
{
    AUTO_SNAPSHOT struct snapshot snapshot = snapshot_parse(text);

    parcels_reveal(parcels, &snapshot);
}

START_TEST(a_commit_waits_until_a_snapshot_sees_it)
{
    struct parcels parcels = {0};

    add(&parcels, (struct transaction){PARCEL_COMMITTED, 12, .floor = 500});
    reveal(&parcels, "10:12:10");
    reveal(&parcels, "10:20:10,12,15");
    ck_assert_int_eq(parcels.items->transaction.state, PARCEL_COMMITTED);
    parcels.items->spooled = 1; /* A new relay would throw that row away. */
    ck_assert_int_eq(parcels_floor(&parcels, 900), 500);

    reveal(&parcels, "10:20:10,15");
    ck_assert_int_eq(parcels.items->transaction.state, PARCEL_READY);
    ck_assert_int_eq(parcels_floor(&parcels, 900), 900);
    parcels_finish(&parcels);
}

START_TEST(an_open_transaction_holds_the_slot_only_from_its_commit)
{
    struct parcels parcels = {0};

    add(&parcels, (struct transaction){PARCEL_STREAMED, .xid = 12});
    add(&parcels, (struct transaction){PARCEL_STREAMED, .xid = 13});
    reveal(&parcels, "20:20:");
    ck_assert_int_eq(parcels_floor(&parcels, 900), 900);

    parcels_abort(&parcels, 12);
    parcels_commit(&parcels, &(struct transaction){PARCEL_READY, 13, .floor = 700});
    ck_assert_uint_eq(parcels.count, 1);
    ck_assert_int_eq(parcels_floor(&parcels, 900), 700);
    parcels_finish(&parcels);
}

START_TEST(transaction_ids_wrap_around)
{
    AUTO_SNAPSHOT struct snapshot snapshot = snapshot_parse("4294967290:4294967300:4294967290");

    ck_assert_uint_eq(snapshot_widen(&snapshot, 4294967295U), 4294967295U);
    ck_assert(snapshot_sees(&snapshot, snapshot_widen(&snapshot, 3)));
    ck_assert(!snapshot_sees(&snapshot, snapshot_widen(&snapshot, 4)));
    ck_assert(!snapshot_sees(&snapshot, snapshot_widen(&snapshot, 4294967290U)));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_commit_waits_until_a_snapshot_sees_it);
    tcase_add_test(tests, an_open_transaction_holds_the_slot_only_from_its_commit);
    tcase_add_test(tests, transaction_ids_wrap_around);
}
