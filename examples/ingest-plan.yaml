# Many sources in one file, with what they share written once.
#
#   ujin plan validate examples/ingest-plan.yaml
#   ujin jobs-serve --plan examples/ingest-plan.yaml

defaults:
  schedule: {base: 15m, min: 5m, max: 6h}
  notify_failures: 5
  sinks:
    - jsonl: {path: ingest.jsonl}

jobs:
  - id: "news-{{ lang }}-{{ desk }}"
    matrix: {lang: [en, fr], desk: [world, science]}
    source:
      rss: {url: "https://example.com/${lang}/${desk}.xml"}

  - name: Stock by warehouse
    source:
      api: {url: "https://example.com/stock.json", json_path: items}
    transforms:
      - filter: {key: count, op: gt, value: 0}
      - aggregate: {by: warehouse, fields: [{field: count, op: sum}]}
    schedule: {base: 1h}

  - name: Price list
    source:
      site: {url: "https://example.com/prices", selectors: [table]}
    schedule: {mode: once}
