sources:
  main: ${SHOP_URL}

indexes:
  # Only id, email and closed_at are published, so password_hash never leaves its table.
  accounts_by_login:
    table: accounts
    compute:
      login: lower(email)
    key: [login]
    where: closed_at is null
