sources:
  main: ${BANK_URL}

indexes:
  accounts_by_balance:
    table: accounts
    key: [balance desc]
