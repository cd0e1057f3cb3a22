# New papers on a topic, from Crossref's REST API, as rows of a CSV file.
#
#   CROSSREF_QUERY=tardigrades ujin jobs-serve examples/jobs.crossref.yaml

jobs:
  - id: crossref
    name: New papers
    source:
      kind: api
      config:
        url: "${CROSSREF_URL:-https://api.crossref.org}/works?query=${CROSSREF_QUERY:-web+archiving}&sort=created&order=desc&rows=50&select=DOI,title,URL,type"
        json_path: message.items
        item_key: DOI
    transforms:
      - {kind: select, config: {where: {type: journal-article}, fields: [DOI, title, URL]}}
      # A paper goes out once, however long it stays among the newest fifty.
      - {kind: dedupe, config: {key: DOI}}
    sinks:
      - {kind: csv, config: {path: papers.csv}}
      - {kind: sqlite}
    schedule: {base: 1h, min: 15m, max: 1d}
    notify_failures: 3
