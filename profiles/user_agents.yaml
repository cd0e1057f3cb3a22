# The `ua_profile` of a per-domain rule: the headers by which each browser names itself, and the
# nearest TLS fingerprint of curl_cffi, which `backend: curl` uses.
chrome_120_win:
  impersonate: chrome120
  headers:
    User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36
    Sec-CH-UA: '"Not_A Brand";v="8", "Chromium";v="120", "Google Chrome";v="120"'
    Sec-CH-UA-Mobile: "?0"
    Sec-CH-UA-Platform: '"Windows"'
chrome_120_mac:
  impersonate: chrome120
  headers:
    User-Agent: Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36
    Sec-CH-UA: '"Not_A Brand";v="8", "Chromium";v="120", "Google Chrome";v="120"'
    Sec-CH-UA-Mobile: "?0"
    Sec-CH-UA-Platform: '"macOS"'
chrome_131_android:
  impersonate: chrome131_android
  headers:
    User-Agent: Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Mobile Safari/537.36
    Sec-CH-UA: '"Google Chrome";v="131", "Chromium";v="131", "Not_A Brand";v="24"'
    Sec-CH-UA-Mobile: "?1"
    Sec-CH-UA-Platform: '"Android"'
firefox_120_win:
  impersonate: firefox133
  headers:
    User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:120.0) Gecko/20100101 Firefox/120.0
firefox_133_win:
  impersonate: firefox133
  headers:
    User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:133.0) Gecko/20100101 Firefox/133.0
safari_17_mac:
  impersonate: safari170
  headers:
    User-Agent: Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.0 Safari/605.1.15
