sources:
  main: ${SHOP_URL}
indexes:
  customers_by_town:
    table: customers
    key: [town]
    include: [name]
  customers_by_email:
    table: customers
    compute: {login: lower(email)}
    key: [login]
    unique: true
