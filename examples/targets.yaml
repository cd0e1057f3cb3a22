# Targets of the commonest kinds, with the keys that people reach for first.
respect_robots: true
defaults: {base: 10m, min: 1m, max: 12h}

sinks:
  - jsonl: {path: changes.jsonl}

targets:
  # A price, and nothing else on the page. It has a webhook of its own.
  - site:
      key: kettle
      url: https://example.com/shop/kettle
      selectors: [.price]
      sinks:
        - webhook:
            url: ${HOOK_URL:-https://example.com/hook}

  # Terms of service, without the navigation or the date of the visit.
  - site:
      url: https://example.com/terms
      compare: main
      ignore: ['Printed on \S+']
      base: 6h

  # A button that is not there yet.
  - site:
      url: https://example.com/tickets
      selectors: ["#buy"]
      allow_empty: true
      max: 5m

  # A page whose links matter, such as one that points to the latest PDF.
  - http:
      url: https://example.com/downloads
      compare: links

  # New entries only, not the ones that are there today.
  - rss:
      url: https://example.com/feed.xml
      quiet_first: true

  - api:
      url: https://example.com/api/stock
      headers:
        Authorization: Bearer ${STOCK_TOKEN:-none}
      json_path: data.items
      item_key: sku

  - graphql:
      url: https://example.com/graphql
      query: "query($id: ID!) { order(id: $id) { status } }"
      variables: {id: 42}
      data_path: data.order.status

  - command:
      argv: [sh, -c, "ls /var/spool/orders | wc -l"]
      key: orders
