# A fragment. Only the files at the top of the folder are jobs.

kind: webhook
config:
  url: ${HOOK_URL:-http://127.0.0.1:9000/hook}
  hmac_secret: ${HOOK_SECRET:-}
