"""The peer: Kafka Connect with Debezium's PostgreSQL connector and JDBC sink."""
