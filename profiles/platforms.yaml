# The third parties that ujin asks. UJIN_<NAME>_URL replaces a `url`, and UJIN_<NAME>_GAP_SECS a
# `gap`, which is the least time between two requests that the service's own rules ask for.
# A URL on the service whose path has `feed_path` is a feed, and keeps `feed_gap`, whoever asks for
# it. The variable replaces that gap too.
upstreams:
  youtube: {url: "https://www.youtube.com", feed_path: '/feeds/videos\.xml$'}
  youtube_votes: {url: "https://returnyoutubedislikeapi.com", gap: 0.6}
  reddit: {url: "https://www.reddit.com", feed_path: '\.rss/?$', feed_gap: 60}
  reddit_api: {url: "https://oauth.reddit.com", gap: 0.6}
  github: {url: "https://github.com", feed_path: '\.atom$'}
  github_api: {url: "https://api.github.com"}
  hacker_news_api: {url: "https://hacker-news.firebaseio.com"}
  brave: {url: "https://api.search.brave.com", gap: 1}
  syndication: {}  # X has shut it down, so it has an address only if one is set
  mastodon: {url: "https://{host}"}
  truth: {url: "https://truthsocial.com"}
  trends24: {url: "https://trends24.in"}
  getdaytrends: {url: "https://getdaytrends.com"}
  4chan: {url: "https://a.4cdn.org", gap: 1}

# The first page whose `match` is all of an address counts. That is without its scheme, its
# fragment, its path's last slash, and `www.`, `m.` or `old.`. Its groups fill the { } of the rest.
#   feeds:  each an upstream and a path
#   lookup: a page, and the regexes that find in it a group which the address lacks
#   counts: a JSON reply, and the dotted path in it of each count. `api` is its path with a login
pages:
  - match: 'youtube\.com/channel/(?P<channel>UC[\w-]+)(/\w+)?(\?.*)?'
    feeds: &channel [[youtube, "/feeds/videos.xml?channel_id={channel}"]]

  - match: 'youtube\.com/(?P<name>(@|user/|c/)[\w.%-]+)(/\w+)?(\?.*)?'
    feeds: *channel
    lookup:
      page: [youtube, "/{name}"]
      # The page also names the channels that it recommends, so the surest signs come first.
      find:
        - 'videos\.xml\?channel_id=(?P<channel>UC[\w-]+)'
        - '"externalId":\s*"(?P<channel>UC[\w-]+)"'
        - 'rel="canonical" href="[^"]{0,99}/channel/(?P<channel>UC[\w-]+)'

  - match: '(youtube\.com/(watch\?(.*&)?v=|shorts/|live/)|youtu\.be/)(?P<video>[\w-]+)([?&].*)?'
    canonical: "https://www.youtube.com/watch?v={video}"
    feeds: *channel
    lookup:
      page: [youtube, "/watch?v={video}"]
      find:
        - '"externalChannelId":\s*"(?P<channel>UC[\w-]+)"'
        - '"channelId":\s*"(?P<channel>UC[\w-]+)"'
    counts:
      reply: [youtube_votes, "/votes?videoId={video}"]
      paths: {thumbs_up: likes, thumbs_down: dislikes, view_count: viewCount}

  - match: 'reddit\.com/r/(?P<sub>\w+)/comments/(?P<post>\w+)(/[\w%-]+)*/?(\?.*)?'
    feeds: &subreddit [[reddit, "/r/{sub}/.rss"]]
    counts:
      reply: [reddit, "/{post}.json"]
      api: "/comments/{post}?limit=1"
      paths:
        upvote_ratio: 0.data.children.0.data.upvote_ratio
        rating: 0.data.children.0.data.score

  - match: 'reddit\.com/r/(?P<sub>\w+(\+\w+)*)(/hot)?/?(\?.*)?'
    feeds: *subreddit
    counts: &subscribers
      reply: [reddit, "/r/{sub}/.json"]
      api: "/r/{sub}/hot?limit=1"
      paths: {followers_count: data.children.0.data.subreddit_subscribers}

  - match: 'reddit\.com/r/(?P<sub>\w+(\+\w+)*)/(?P<order>top|controversial)\?(.*&)?t=(?P<period>hour|day|week|month|year|all)(&.*)?'
    feeds: [[reddit, "/r/{sub}/{order}/.rss?t={period}"]]
    counts: *subscribers

  - match: 'reddit\.com/r/(?P<sub>\w+(\+\w+)*)/(?P<order>new|top|rising|controversial)(\?.*)?'
    feeds: [[reddit, "/r/{sub}/{order}/.rss"]]
    counts: *subscribers

  - match: 'github\.com/(?P<owner>[\w-]+)/(?P<repo>[\w.-]+)/(releases|releases/latest|tags)(\?.*)?'
    feeds: [[github, "/{owner}/{repo}/releases.atom"], [github, "/{owner}/{repo}/commits.atom"]]
    counts: &repository
      reply: [github_api, "/repos/{owner}/{repo}"]
      paths: {stars: stargazers_count}

  - match: 'github\.com/(?!(apps|collections|features|marketplace|orgs|settings|sponsors|topics|trending|users)/)(?P<owner>[\w-]+)/(?P<repo>\.?\w[\w.-]*?)(?<!\.atom)(\.git|/commits|/(commits|tree)/(main|master))?(\?.*)?'
    feeds: [[github, "/{owner}/{repo}/commits.atom"], [github, "/{owner}/{repo}/releases.atom"]]
    counts: *repository

  - match: 'news\.ycombinator\.com/item\?id=(?P<item>\d+)(&.*)?'
    counts:
      reply: [hacker_news_api, "/v0/item/{item}.json"]
      paths: {upvote_diff: score}
