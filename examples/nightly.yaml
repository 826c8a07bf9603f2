read:
  bad_files: reject
  bad_values: reject
  aliases: {amount: [total]}
  date_format: {updated: ["%Y-%m-%d", "%d/%m/%Y"]}
ids: [order_id]
steps:
  - rule: {columns: [amount], min: 0, name: not a refund}
  - lookup: {reference: customers, "on": customer, columns: [country], unmatched: reject}
