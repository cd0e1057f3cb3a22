# One job for each repository, and one message for each new release.
#
#   HOOK_URL=https://example.com/hook ujin jobs-serve --workflows examples/workflows

id: "releases-{{ name }}"
matrix:
  - {name: scrapy, repo: scrapy/scrapy}
  - {name: fastapi, repo: fastapi/fastapi}
source:
  rss: {url: "https://github.com/{{ repo }}/releases.atom"}
quiet_first: true
transforms:
  - flatten: {path: payload.new_items}
  - template: {template: "{{ name }} {payload[new_items][title]} is out"}
sinks:
  - use: parts/hook.yaml
schedule: {base: 1h, max: 1d}
