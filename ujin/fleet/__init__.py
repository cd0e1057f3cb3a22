"""scrapyd nodes: the client of their API, the shards that they poll, and single runs on them."""
