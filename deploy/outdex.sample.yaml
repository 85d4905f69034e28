# A starting point for outdex.yaml. Settings that are commented out show their default, or an example.
# `man outdex.yaml` has the details. After a change, run `outdex apply --dry-run`, then `outdex apply`.

# The databases that have your tables, with one line for each shard. You cannot change a name later.
# ${NAME} comes from the environment, which keeps passwords out of this file.
sources:
  main: postgresql:///shop
#  us: ${US_URL}

# The databases that hold the index tables. If there is only one source, the default is that source.
#stores:
#  main: postgresql://db-index/lookups

# Kafka is optional. Without this section, the daemon applies changes directly to the stores.
#kafka:
#  prefix: outdex                 # the start of every topic name, group id and transactional id
#  partitions: 4                  # default: 4, or 1 with more than 25 tables
#  replication: 3                 # default: the broker's
#  topic_config:
#    min.insync.replicas: 2
#  properties:                    # librdkafka properties, under librdkafka's names
#    bootstrap.servers: kafka:9092
#    security.protocol: sasl_ssl
#    sasl.mechanism: PLAIN
#    sasl.username: outdex
#    sasl.password: ${KAFKA_PASSWORD}

# Accounts to which indexes can be exported. To export an index, give it `export: {to: cloud, table: NAME}`.
#exports:
#  cloud:
#    azure_tables: ${AZURE_STORAGE_CONNECTION_STRING}

#capture: trigger                 # or `wal`, which needs wal_level = logical and a role with REPLICATION
#listen: 127.0.0.1:9464           # metrics, health checks and the status page; `none` turns them off
#max_lag: 60s                     # an index that lags by more than this is reported as unhealthy
#max_outbox: 50000000             # a longer backlog of changes is dropped, and its tables are read again in full
#slot_may_fill_disk: false        # true allows `capture: wal` on a server with no max_slot_wal_keep_size
#audit: 24h                       # how often each index is compared with its sources; `none` turns this off
#backfill_rate: 20000             # the most rows a second that a backfill reads from each source; default: no limit
#workers: 1                       # the Kafka consumers that one daemon runs for each store
#spare_connections: 3             # further connections to each store, over which a backlog is written side by side

indexes:
  customers_by_town:              # the name of the index table
    table: customers
    key: [town, last_name]        # add `desc` for descending order, as in `created_at desc`
#    include: [email]             # copy these columns too, or `all`
#    unique: false                # true lets applications claim keys, and reports rows that share a key
#    where: deleted_at is null    # index only the rows that meet this condition

#  films_by_actor:
#    table: film
#    compute:
#      actor: unnest(actors)      # one entry for each distinct value
#    key: [actor]
#    include: [title]
#    hash_partitions: 8
#    readers: [web, oncall]
#    also_index:                  # further indexes on the index table: what follows CREATE INDEX ON the_table
#      - using gin (title gin_trgm_ops)
#    stores: [main]               # with several stores, the index is sharded by its first key column

# List a table here if it has no primary key, exists on only some shards, or needs columns from a join.
#tables:
#  film:
#    sources: [main]              # default: all
#    identity: [film_id]          # default: the primary key
#    renamed: {title: name}       # each shard may have either name, and the indexes keep the first
#    carry: [description]         # publish these too, so that a later index can be built from the Kafka topic
#    derive:
#      actors: >
#        array(select a.name from film_actor fa join actor a using (actor_id)
#              where fa.film_id = film.film_id order by a.name)
#    watch:                       # only where `apply` says that it cannot trace a join: the films that a change touches
#      studio: select film_id from film where studio_id = changed.studio_id
#  "*.users":
#    exclude_schemas: [public, "*_bak"]
