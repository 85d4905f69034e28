# The film example with Kafka, Prometheus and Grafana, for a look around; its passwords are public.
#   docker compose -f deploy/docker/compose.yaml up --build
#   docker compose -f deploy/docker/compose.yaml exec postgres psql -U demo lookups
# The status page is at http://127.0.0.1:9464/, and Grafana at http://127.0.0.1:3000/.
x-outdex: &outdex
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  environment:
    SERVER: host=postgres user=demo password=demo
    BROKERS: kafka:9092
  volumes:
    - ../demo/outdex.yaml:/etc/outdex/outdex.yaml:ro

services:
  postgres:
    image: postgres:15
    environment: {POSTGRES_PASSWORD: demo}
    volumes:
      - ../demo/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
      - ../demo/shard.psql:/docker-entrypoint-initdb.d/shard.psql:ro # the image runs only *.sql by itself
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1] # while it runs the scripts, the server has no TCP port
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 30s
      retries: 30

  apply:
    <<: *outdex
    command: [apply]
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  outdex:
    <<: *outdex
    restart: on-failure
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      apply: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v2.42.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:11.6.0
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true"}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
