sources:
  main: ${SOURCE_URL}
stores:
  main: ${STORE_URL}
indexes:
  customers_by_town: {table: customers, key: [town]}
