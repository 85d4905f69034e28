sources:
  main: ${SHOP_URL}

indexes:
  # Normalized: the key and the row's identity. The smallest, and a read needs a second lookup.
  customer_ids_by_town:
    table: customers
    key: [town]

  # Partly denormalized: the usual read is answered here, and a rare one goes on to the table.
  customer_names_by_town:
    table: customers
    key: [town]
    include: [name, email]

  # A full copy: every read is answered here, and every change to a row is written here too.
  customers_by_town:
    table: customers
    key: [town]
    include: all
