# Examples of marketplace profiles. They have not run against the real shops, whose pages change
# often. To mend one, copy it into a file of your own under the same name.

amazon:
  domain: www.amazon.com
  search_url: https://{domain}/s?k={query}
  wait_selector: "[data-component-type=s-search-result]"
  keyterms:
    kitchen: [electric kettle, chef knife, cast iron pan]
    office: [desk lamp, usb hub]
  selectors:
    card: "[data-component-type=s-search-result]"
    id_attr: data-asin
    title: ["[data-cy=title-recipe] a h2", "h2 span", h2]
    price: [".a-price:not(.a-text-price) .a-offscreen", ".a-price .a-offscreen"]
    image: [img.s-image, img]
    link: ["a[href*='/dp/']", "h2 a", "a[href]"]
  desc_selectors:
    bullets: "#feature-bullets li"
    block: "#productDescription"

ebay:
  domain: www.ebay.com
  search_url: https://{domain}/sch/i.html?_nkw={query}
  keyterms:
    cameras: [film camera, 50mm lens]
  selectors:
    card: [".srp-results li.s-card", ".srp-results li.s-item"]
    title: [".s-card__title .primary", .s-card__title, .s-item__title]
    price: [.s-card__price, .s-item__price]
    link: "a[href*='/itm/']"

# Any WooCommerce shop that has the stock templates. Give it the shop's domain.
woocommerce:
  domain: shop.example.com
  search_url: https://{domain}/?s={query}&post_type=product
  engine: http
  selectors:
    card: ul.products li.product
    title: .woocommerce-loop-product__title
    price: [.price ins .amount, .price .amount]
  desc_selectors:
    block: [.woocommerce-product-details__short-description, "#tab-description"]
