# Signatures of bot checks, by vendor. A short HTML page is a challenge when its source holds
# every marker of one signature, in any letter case.
#
# A vendor's tracking script is on ordinary pages too, so it is never a marker by itself.
Cloudflare:
  - [_cf_chl_opt]
  - [cf-browser-verification]
  - ["<title>Just a moment...</title>"]
  - ["<title>Attention Required! | Cloudflare</title>"]
AWS WAF:
  - [gokuProps, awswaf]
Anubis:
  - ['id="anubis_challenge"']
DataDome:
  - [captcha-delivery.com, "var dd="]
DDoS-Guard:
  - ["<title>DDoS-Guard</title>"]
HUMAN:
  - [px-captcha, _pxAppId]
Imperva:
  - [Incapsula incident ID]
  - ["<title>Pardon Our Interruption</title>"]
Amazon:
  - [/errors/validateCaptcha]
Sucuri:
  - [sucuri_cloudproxy_js]
Vercel:
  - ["<title>Vercel Security Checkpoint</title>"]
