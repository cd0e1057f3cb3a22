"""Runs ujin on scrapyd nodes: an API client, sharded polling daemons, and single spider runs."""
