sources:
  main: ${SHOP_URL}

indexes:
  orders_by_postcode:
    table: orders
    compute:
      postcode: "doc #>> '{ship_to,postcode}'"  # quoted, or YAML would take the # for a comment
    key: [postcode]
    where: postcode is not null

  # One entry for each distinct value in the array. A path that finds nothing gives no entry, and no error.
  orders_by_sku:
    table: orders
    compute:
      sku: "jsonb_path_query(doc, '$.items[*].sku') #>> '{}'"
    key: [sku]
