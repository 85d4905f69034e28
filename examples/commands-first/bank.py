"""Commands first: the application posts to a queue, and only a consumer writes to the table.

    bank.py consume                  carries out commands until it is stopped
    bank.py deposit ACCOUNT AMOUNT   posts one, and shows the richest account once the index has it

BANK_URL is the database, BROKERS is Kafka, and COMMANDS_TOPIC is a topic that exists (default: commands).
"""

import json
import os
import sys
import time
import uuid

import confluent_kafka
import psycopg2

TOPIC = os.environ.get("COMMANDS_TOPIC", "commands")
PATIENCE_SECONDS = 60


def post(producer: confluent_kafka.Producer, account: int, amount: int, command_id: str) -> None:
    """It is safe to post the same id again, as after a timeout. The key keeps one account's commands in order."""
    command = {"id": command_id, "account": account, "amount": amount}
    producer.produce(TOPIC, key=str(account), value=json.dumps(command))


def consume() -> None:
    database = psycopg2.connect(os.environ["BANK_URL"])
    consumer = confluent_kafka.Consumer({
        "bootstrap.servers": os.environ["BROKERS"], "group.id": TOPIC, "auto.offset.reset": "earliest",
        "group.instance.id": os.environ.get("CONSUMER_NAME", "only"),  # so that a restart resumes at once
        "enable.auto.offset.store": False})
    consumer.subscribe([TOPIC])
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        if message.error():
            print(message.error(), file=sys.stderr)
            continue
        with database, database.cursor() as cursor:
            command = json.loads(message.value())
            cursor.execute("insert into applied_commands (id) values (%(id)s) on conflict do nothing", command)
            if cursor.rowcount:
                cursor.execute("""update accounts set balance = balance + %(amount)s where id = %(account)s;
                                  update applied_commands set token = outdex.token() where id = %(id)s""", command)
        consumer.store_offsets(message)  # Only now, so that a kill loses no command.


def await_index(cursor: psycopg2.extensions.cursor, command_id: str) -> bool:
    """The token appears with the command's commit, and then tells when the index has that."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < give_up:
        cursor.execute("select outdex.wait('accounts_by_balance', token, '1 s') from applied_commands where id = %s",
                       [command_id])
        if cursor.fetchone() == (True,):
            return True
        time.sleep(0.01)
    return False


def deposit(account: int, amount: int) -> None:
    producer, command_id = confluent_kafka.Producer({"bootstrap.servers": os.environ["BROKERS"]}), str(uuid.uuid4())
    post(producer, account, amount, command_id)
    producer.flush(PATIENCE_SECONDS)

    database = psycopg2.connect(os.environ["BANK_URL"])
    database.autocommit = True
    cursor = database.cursor()
    if not await_index(cursor, command_id):
        sys.exit(f"command {command_id} has not reached the index yet; is `bank.py consume` running?")
    cursor.execute("select id, balance from accounts_by_balance order by balance desc limit 1")
    print("the richest account is %s, with %s" % cursor.fetchone())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["consume"]:
            consume()
        case ["deposit", account, amount]:
            deposit(int(account), int(amount))
        case _:
            sys.exit(__doc__)
