/* The times and shares that decide when the relay does what. Each has its reason here, since they depend on each other:
 * a change waits for at most one window of jobs and one read, and Kafka ends a transaction after ten seconds. */
#pragma once

/* Polling for changes. */
enum {
    /* A small cycle costs the servers about the same whatever the number of its changes. So after a cycle with changes,
     * the relay pauses for this many times as long as the cycle took. Busy servers make a cycle slow, and so get fewer
     * cycles, which leaves their time to the application. */
    BUSY_PAUSE_FACTOR = 8,
    /* The pause in milliseconds is at most the cycle's number of changes divided by this. With few writes, a pause
     * would add latency and save little. The time of the shortest cycle so far is taken off that limit: with distant
     * servers, changes already gather during a cycle's round trips. */
    CHANGES_FOR_EACH_MS = 2,
    LONGEST_BUSY_PAUSE_MS = 20,
    /* In a cycle with up to this many changes, the fixed cost of each statement matters more than the rows. */
    SMALL_CYCLE_CHANGES = 200,
    /* With no changes, the pause is this share of the time since the last one. A change is likeliest after another. */
    IDLE_PAUSE_SHARE = 16,
    LONGEST_IDLE_PAUSE_MS = 50,
};

/* Sharing the relay's time. */
enum {
    /* All jobs between two cycles share this much time, so that they delay a change by little more. */
    JOB_WINDOW_MS = 150,
    /* One read of rows should take this long. It holds up the other tables, and any migration, while it lasts. */
    READ_MS = 100,
    /* Once a cycle has lasted this long, the tables that make it long begin to lag, and the others go on without them.
     */
    LONG_CYCLE_US = 200000,
    /* A lagging table has to step over the other tables' changes in the outbox, which takes about a fiftieth as long as
     * publishing them. So lagging pays only for a table that has taken at least this share of the cycle. */
    LAGGING_SHARE = 32,
    /* Under backfill_rate, refills wait until they may read this long's worth of rows, and save up at most a second's.
     */
    SHORTEST_METERED_MS = 50,
    LONGEST_METERED_MS = 1000,
};

/* Marks. */
enum {
    /* How often marks cover a snapshot when no client is waiting. The source forgets changes as often. */
    COVERING_MARK_MS = 1000,
    /* With many busy tables, marks for all of them take long. If they take more than the negligible time, the next ones
     * wait for three times the excess. */
    NEGLIGIBLE_MARKS_MS = 100,
    MARKS_PAUSE_FACTOR = 3,
    LONGEST_MARKS_PAUSE_MS = 5000,
    /* With thousands of tables or tenants, reading the catalog stamp is slow. It may take this share of the time. */
    STAMP_SHARE = 100,
    LONGEST_STAMP_PAUSE_MS = 3000,
    /* A delivery is made durable at least this often, well within the time that Kafka gives a transaction. */
    DURABLE_MS = 1500,
};

/* Idle tables and heartbeats. */
enum {
    /* A table that has had nothing to say for this long becomes idle, and gets no more marks. */
    IDLE_AFTER_MS = 3000,
    /* Workers judge only young marks, and a loss shows only at the next mark. So an idle table gets one this often. */
    REMINDER_SECONDS = 600,
    /* A few idle tables get that mark with each covering mark, but no more often than this. */
    REMINDER_PAUSE_MS = 900,
    /* If a store takes longer than this over a heartbeat, idle tables get marks again. */
    LONGEST_HEARTBEAT_DELAY_MS = 2500,
    HEARTBEAT_RETRY_MS = 2000,
    /* With no heartbeat to send for this long, another process must be the leader, and the connection is closed. */
    HEARTBEAT_CONNECTION_MS = 30000,
};

/* Deadlines of reads. */
enum {
    /* A read of several rows is given up after this long, and tried again with fewer. */
    READ_SECONDS = 2,
    /* A read may take this long while a Kafka transaction is open. Before a longer read, the batch is committed. */
    OPEN_READ_SECONDS = 5,
};

/* Refills. */
enum {
    /* A refill saves its cursor this often. Each time costs a mark in every partition of the topic, and a commit. */
    SAVE_CURSOR_MS = 250,
    /* The time slice that begins a refill lasts at least this long, not counting deliveries, so that a small table
     * needs no second one. Left half done, each of a thousand tables would get marks until its next slice. */
    FIRST_SLICE_MS = 50,
    /* How soon a refill looks again when it is waiting for a store, for Kafka or for new definitions. */
    REFILL_WAIT_MS = 5,
    /* The same when it is waiting for a tenant that is locked or being changed. */
    DEFERRED_TENANT_MS = 500,
    /* With no broker, refills wait this long for a store or an index that has failed. One that is back by then, as
     * after a restart, has missed no rows. One that takes longer needs a full refill of its own. */
    SINK_GRACE_MS = 5000,
    /* A purge reads its topic for this long at a time. */
    PURGE_READ_MS = 20,
    /* While a listing waits for an index to catch up, it looks less and less often. */
    SHORTEST_LISTING_PAUSE_MS = 20,
    LONGEST_LISTING_PAUSE_MS = 1000,
    /* A listing gives up on a store that cannot be reached, or an index that holds up the others, after this long. */
    LISTING_PATIENCE_MS = 60000,
};

/* Following the catalogs. */
enum {
    /* How soon due tenants are tried again when all of them are locked. */
    LOCKED_TENANTS_MS = 100,
    /* Adding a trigger to a partition needs a lock. Each failure adds this much to the pause before the next try. */
    TRIGGER_RETRY_STEP_MS = 1000,
    LONGEST_TRIGGER_RETRY_MS = 60000,
    /* How often the stores are asked whether they still read a kept column. A rebuild may take hours, so the pause
     * grows to a quarter of the time that the column has been kept. */
    SHORTEST_KEPT_COLUMNS_PAUSE_MS = 500,
    LONGEST_KEPT_COLUMNS_PAUSE_MS = 30000,
};

/* Leading a source. */
enum {
    /* How often a process that is not the leader looks whether it has become one. */
    STANDBY_MS = 50,
    /* After this many failures in a row, which take about a second, the relay leaves a note for `status`. */
    FAILURES_BEFORE_NOTE = 5,
    /* A leader that has failed for this long gives up the lease, since another process may reach what it cannot. */
    RESIGN_AFTER_MS = 10000,
    /* It then leaves the other processes this long to take the lease. */
    RESIGNATION_MS = 1500,
    /* How often the lease's thread runs, and how often while it is waiting for permission to take the lease. */
    LEASE_TICK_MS = 250,
    FORBIDDEN_LEASE_TICK_MS = 20,
};

/* Keeping the outbox and the slot small. */
enum {
    /* While the relay works through a backlog, deleting from the outbox waits this long, so that it catches up sooner.
     */
    DELETION_DEFERRAL_MS = 10000,
    /* Counting the outbox is slow, so it is compared with max_outbox only once the relay has been stuck for this long.
     */
    STUCK_AFTER_MS = 3000,
    /* The outbox is measured this often, but for no more than this share of the time. */
    OUTBOX_CHECK_MS = 1000,
    OUTBOX_CHECK_SHARE = 20,
    /* The same for the check that the publication fails no updates, and that the slot is within its limit. */
    WAL_CHECK_MS = 1000,
    WAL_CHECK_SHARE = 200,
    LONGEST_WAL_CHECK_MS = 10000,
    /* Decoded changes that have waited this long go to the spool, so that they do not hold the slot back. */
    LONGEST_IN_MEMORY_MS = 10000,
};
