# The words by which `compare: auto` tells a page's content from its furniture.

# Words in a class, an id or a custom tag, by the part of the page that they name.
parts:
  a menu: [nav, navbar, navigation, navi, menu, menubar, megamenu, mainmenu, submenu, subnav, topnav,
    sidenav, mainnav, breadcrumb, breadcrumbs, topbar, toolbar, pagination, pager, toc, langs,
    language-switcher, language-selector, lang-switch, locale-selector, skip-link]
  the header: [header, masthead, siteheader]
  the footer: [footer, sitefooter, subfooter, colophon, copyright]
  a sidebar: [sidebar, sidebars, side-bar, widget-area, rail]
  a pop-up: [modal, popup, pop-up, popover, flyout, drawer, offcanvas, off-canvas, minicart, mini-cart,
    chat-widget, chatbot]
  a cookie banner: [cookiebot, onetrust, didomi, usercentrics, cookieyes, cky, osano, cmplz, iubenda-cs,
    trustarc, truste, axeptio, tarteaucitron, cookiebanner, cookieconsent, cookiebar, cookie-banner,
    cookie-bar, cookie-consent, cookie-popup, cookie-modal, cookie-notice, cookie-law, cookie-settings,
    cookie-preferences, consent-banner, consent-manager, consent-modal, gdpr-banner, cc-window, fs-cc]
  an advert: [ad, ads, advert, adverts, advertisement, adslot, adsbygoogle, sponsor, sponsored, outbrain,
    taboola]
  a promotion: [promo, promos, promotion, promobar, newsletter, subscribe, signup, sign-up, cta, upsell]
  a banner: [banner, announcement, announcements, hellobar]
  a list of related pages: [related, recommended, recommendations, trending, popular, most-read,
    also-like, recently-viewed, read-next, recent-posts]
  a share or feedback box: [share, sharing, social, sharedaddy, feedback, votes, helpful]

# Words in a class or an id that mark a notice, which is content wherever it stands.
notices: [alert, status, incident, outage, maintenance, warning, emergency, notice, recall, closure,
  note, tip, caution, danger, callout, admonition, important]

# Words in a class or an id that only the mode `article` goes by. To `compare: auto` these are content.
roles:
  unseen: [sr-only, visually-hidden, visuallyhidden, screen-reader, screenreader, a11y-hidden,
    hidden-accessible, sr-text, visible-sr, tooltip-content, tooltip-text, tip-content]
  button: [btn, button, actions, add-to]
  caption: [figcaption, wp-caption, image-caption, photo-caption, image-credit, photo-credit]
  disclaimer: [disclaimer, disclaimers]
  filters: [filter, filters, facet, facets, refinement, refinements, sort, sorting, sortby]
  comments: [comments, comment, commentlist, disqus, respond]
  reviews: [reviews, review, testimonials, yotpo, jdgm, okendo, bazaarvoice, stamped, loox, trustpilot]
  author: [author, username, user-name, poster, creator, user, byline, nickname]
  date: [date, time, timestamp, postdate, relativetime]
  signature: [signature, signatures, signaturecontainer]

# The rest are regexes, which are searched for in a line of text and ignore case and spaces.

# A line that reports a disruption is content, even in the site's header.
disruption: >-
  \b(?:outages?|degraded|disrupt\w*|incidents?|maintenance|downtime|unavailable|operational|closed
  |closures?|cancell?ed|suspended|postponed|delay(?:s|ed)|recall(?:ed)?|evacuat\w+|emergency|breach
  |experiencing|affected|interrupt\w+|problems?|issues?\swith|not\sworking|be\sdown|strike
  |investigating|discontinued|deprecated|shut(?:ting)?\sdown|warning|störung\w*|wartung\w*|geschlossen
  |ausfall|pannes?|perturb\w+|fermée?s?|annulée?s?|indisponible|cerrad[oa]|interrupci\w+|mantenimiento
  |chius[oa]|manutenzione|storing|gesloten|onderhoud)\b

# A sales pitch outside the content is a promotion.
pitch: >-
  \d\s?%\s?off\b|\b(?:sale|save|free|deals?|discounts?|coupon|promo|offer|introducing|announcing|webinar
  |new|try|trial|join|subscribe|sign\sup|register|shop\snow|get\sstarted|learn\smore|read\smore
  |download|black\sfriday|gratis|kostenlos|rabatt|angebot|gratuite?|soldes|oferta)\b

# A value that comes back is news if its line has one of these words, and not a page that flips.
state: >-
  \b(?:in\sstock|out\sof|sold|stock|available|open|opened|yes|no|not|none|on|off|up|down|online|offline
  |enabled|disabled|active|inactive|full|booked|waitlist|pending|approved|rejected|passed|passing|failed
  |failing|resolved|healthy|normal|running|stopped|low|high|red|amber|yellow|green|add\sto|notify
  |ja|nein|nicht|kein\w*|ausverkauft|verfügbar|lieferbar|geöffnet|oui|non|pas|épuisé|disponibles?|ouverte?
  |agotado|abierto|esaurito|disponibile|aperto|uitverkocht|beschikbaar)\b

# Each of the counters below has one of these in it. A line with none is spared their slower search.
counter_hints: \d|\sago|just\snow|\b(?:vor|il\sy\sa|hace|há)\s

# Values that move by themselves. A line that differs only in these has not been edited.
counters:
  - \b(?:about\s|over\s|almost\s)?(?:\d+|an?|one|a\sfew|less\sthan\sa)\s?(?:s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|wks?|weeks?|mos?|months?|y|yrs?|years?)\.?\sago\b|\bjust\snow\b
  - \b(?:vor|il\sy\sa|hace|há)\s(?:\d+|eine[mr]|une?|una|uma?)\s(?:se[ck]|segund|min|stunde|heure|hora|tag|jour|d[ií]a|woche|semaine|semana|monat|mois|mes|jahr|an|año)\w*
  - \d[\d.,\s]*[km]?\+?\s?(?:(?:page\s?)?views?|visitors?|visits|hits|reads|likes?|shares|followers|subscribers|aufrufe|besucher|vues|visiteurs|visitas|vistas)\b
  - \d[\d.,]*\s(?:other\s)?(?:people|person|others|users?|members?|guests?|customers|shoppers)\s(?:are\s|is\s)?(?:currently\s)?(?:online|looking|viewing|watching|browsing|found\sthis)
  - \b(?:views|viewed|visitors?|hits|users\sonline|aufrufe|besucher)\s?(?:today|number|no\.)?\s?[:\#]?\s?\d[\d.,]*[km]?
  - \b(?:generated|rendered|served|loaded|created)\sin\s[\d.,]*\d\s?(?:ms|s|secs?|seconds|milliseconds)\b
  - \b(?:page\sgenerated|generated\s(?:at|on)|server\stime|current\stime|local\stime|the\stime\s(?:now\s)?is|it\sis\scurrently|last\s(?:checked|refreshed))\b.{0,50}\d:\d\d(?::\d\d)?(?:\s?[ap]m)?
  - \b(?:request|ray|trace|session|user|visitor|correlation)[\s-]?id\s?[:\#]?\s?[\da-f][\da-f-]{11,}
  - (?:©|\(c\)|\bcopyright\b)\D{0,40}\d{4}(?:\s?[-–]\s?\d{2,4})?
