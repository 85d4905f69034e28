sources:
  eu: ${EU_URL}
  us: ${US_URL}
stores:
  lookups: ${LOOKUPS_URL}

indexes:
  customers_by_town_and_name:
    table: customers
    key: [town, last_name]
    include: [first_name]
