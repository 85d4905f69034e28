sources: {eu: "postgresql://app:secret@localhost:5432/shop", us: "dbname=${FUZZ}"}
stores: {x: dbname=x, y: dbname=y}
kafka:
  prefix: a.b
  partitions: 4
  replication: 1
  topic_config: {cleanup.policy: compact}
  properties: {bootstrap.servers: "127.0.0.1:9092", security.protocol: ssl, linger.ms: 5}
listen: "[::1]:9464"
max_lag: 1.5s
max_outbox: 1_000
backfill_rate: 10
workers: 2
indexes:
  '"a.b".c': &base
    table: t
    key: [a desc, '"b c" asc']
    include: all
    where: (a = 'x') # comment
    compute: {z: "doc #>> '{a}';"}
    hash_partitions: 8
    also_index: ["using gin (a)"]
    stores: [x, Y]
  other: {<<: *base, key: !!str z}
tables:
  t:
    sources: eu
    identity: [id]
    carry: [a]
    renamed: {a: b}
    derive:
      n: >
        select 1
    watch: {u: select changed.id}
  "*.u": {exclude_schemas: [public, "*_bak"]}
