# The order in which each kind's config keys are written before they are hashed into a stored name:
# the signature of a target, the id of a sink, the memory of a transform, or the name of a crawl.
# An entry is under its class's `stored_name`. Keys that it lacks come last, sorted, so a new key
# needs no edit here. "*" stands for keys that the user chooses, which keep the user's order.
#
# Never rename or reorder: databases in use depend on it.
AmazonSearchPollable: {key, headers, cookies, proxy, timeout_secs, verify_tls, profiles,
  profiles_path, engine, headless, max_results, with_description, detail_cache,
  detail_cache_ttl_secs, allow_empty, term, terms, domain, category}
ApiPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, item_key, allow_empty,
  method, json_path, json_body}
BrowserPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, engine, actions,
  extract, results_selector, headless, allow_empty}
CommandPollable: {key, argv, cwd, timeout_secs}
CrawlPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, user_agent, max_rps,
  max_rpm, max_rph, max_concurrent, scrape_method, url_level, max_pages, max_depth, crawl_strategy,
  include_external, score_threshold, keywords, domain_map, allowed_domains, blocked_domains,
  include_patterns, exclude_patterns, respect_robots, render}
GraphQLPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, item_key,
  allow_empty, query, variables, data_path}
HttpPollable: {compare, selectors, exclude, ignore, ignore_order, ignore_seen, allow_empty, key,
  url, headers, cookies, proxy, timeout_secs, verify_tls, render}
ListPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, item_selector,
  item_xpath, entry_selector, entry_xpath, link_selector, link_xpath, url_selector, url_xpath,
  title_selector, title_xpath, summary_selector, summary_xpath, content_selector, content_xpath,
  author_selector, author_xpath, guid_selector, guid_xpath, date_selector, date_xpath,
  published_selector, published_xpath, date_format, fields: {"*": {selector, xpath, attr, type}},
  list_url, limit, max_items, alternates: {item_selector, item_xpath, entry_selector, entry_xpath,
  link_selector, link_xpath, url_selector, url_xpath, title_selector, title_xpath, summary_selector,
  summary_xpath, content_selector, content_xpath, author_selector, author_xpath, guid_selector,
  guid_xpath, date_selector, date_xpath, published_selector, published_xpath, date_format,
  fields: {"*": {selector, xpath, attr, type}}}, pagination: {next_selector, next_xpath,
  next_attribute, max_pages}, render, allow_empty, item_key}
MarketplaceSearchPollable: {key, headers, cookies, proxy, timeout_secs, verify_tls, profiles,
  profiles_path, engine, headless, max_results, with_description, detail_cache,
  detail_cache_ttl_secs, allow_empty, profile, categories, terms_per_poll, seed}
MastodonPollable: {key, account, count}
ProductPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, render,
  fields: {"*": {selector, xpath, attr, type}}, allow_empty}
RssPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls}
ScrapePollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, mode, render,
  force_refresh, allow_empty, item_key}
SitePollable: {compare, selectors, exclude, ignore, ignore_order, ignore_seen, allow_empty, key,
  url, headers, cookies, proxy, timeout_secs, verify_tls, render}
SitemapPollable: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, allow_empty}
SpiderPollable: {key, spider_name, runner, project, node, file, args, item_key, ignore_fields,
  allow_empty, timeout_secs}
TruthPollable: {key, username, count}
TwitterPollable: {key, username, count}
WatchlistPollable: {key, scope: {sources, tags}, job_filters: {filters: {type, action, value}},
  ingest_prefs: {persist_to_media_db}, active}
XPollable: {key, username, count, allow_brave}
TrendsPollable: {key, region, count}
CallbackSource: {key, url, headers, cookies, proxy, timeout_secs, verify_tls, item_key, allow_empty,
  render}
_Feed: {key, url, headers, cookies, proxy, timeout_secs, verify_tls}
transform.aggregate: {path, by, fields: {field, op}, out}
transform.chunk: {path, size, token_budget}
transform.dedupe: {key, max}
transform.fill: {path, fields, paths, value}
transform.filter: {path, key, op, value, negate, exclude}
transform.flatten: {path, index}
transform.limit: {path, count, from}
transform.regex: {pattern, field, group}
transform.rename: {path, mapping, drop_missing}
transform.select: {path, where, fields}
transform.sort: {path, key, reverse}
transform.summarize: {api_name, custom_prompt, system_prompt, temperature, field}
transform.unique: {path, key}
transform.when: {field, below, above, equals, dropped_by, rose_by, added_matches, removed_matches}
sink.csv: {path, columns, path_in_event, header, delimiter}
sink.webhook: {url, method, headers, timeout_secs, hmac_secret, backoff_secs, backoff_max_secs,
  verify_tls}
sink.notify: {urls, title, body}
crawl: {api_name, custom_prompt, system_prompt, temperature, key, headers, cookies, proxy,
  timeout_secs, verify_tls, user_agent, max_rps, max_rpm, max_rph, max_concurrent, scrape_method,
  url_level, max_pages, max_depth, crawl_strategy, include_external, score_threshold, keywords,
  domain_map, allowed_domains, blocked_domains, include_patterns, exclude_patterns, respect_robots,
  render, urls, mode, titles, authors, summarize, redis_url, crawl_id}
