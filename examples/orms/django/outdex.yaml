sources:
  main: ${SHOP_URL}
indexes:
  customers_by_town:
    table: customers
    key: [town]
    include: [name]
