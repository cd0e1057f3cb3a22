# The phrases of shop pages, by what they mean and then by language. ujin/extract/vocabulary.py
# looks for the phrases of all languages at once, so a word must not mean something else in another.
#
# Commas separate the phrases. Case and accents do not count, and a hyphen is a space. `*` stands
# for any ending of a word, `N` for a number, and `…` for up to three words. Where two phrases
# overlap, the longer one holds: "almost sold out" is in stock, although "sold out" is not.

in_stock:
  en: >-
    in stock, instock, on stock, available, N left, few left, one left, not many left, last one,
    last item*, last few, low stock, low in stock, limited stock, limited availability, N on hand,
    almost sold out, nearly sold out, almost out of stock, nearly out of stock, almost gone,
    ready to ship, ships today, usually ships, usually dispatched, made to order, online only,
    stock N, availability N
  de: >-
    auf lager, am lager, ab lager, lagernd, vorrätig, lieferbar, verfügbar, versandfertig,
    versandbereit, nur noch N, fast ausverkauft, bald ausverkauft
  fr: en stock, disponible*, il ne reste plus que N, plus que N, presque épuisé*, bientôt épuisé*
  es: en existencia*, hay existencias, últimas unidades, quedan N, queda N, casi agotad*
  it: disponibile, disponibili, disponibilità immediata, disponibilità solo N, in magazzino, quasi esaurit*
  pt: em estoque, em stock, disponível, disponíveis, quase esgotad*
  nl: op voorraad, leverbaar, beschikbaar, bijna uitverkocht
  sv: i lager, finns i lager
  da: på lager
  fi: varastossa, saatavilla
  et: laos, saadaval
  lt: yra sandėlyje, turime sandėlyje
  lv: ir noliktavā, pieejams
  pl: dostępny, dostępna, dostępne, w magazynie, na stanie
  cs: skladem, skladom, na sklade
  sl: na zalogi, dobavljivo, na zalihi, na stanju, dostupno
  hu: raktáron, készleten
  ro: în stoc, disponibil, stoc limitat, ultimul produs
  tr: stokta, stokta var
  el: διαθέσιμο, σε απόθεμα
  ru: в наличии, на складе, в наявності, в наличност, наличен
  ar: متوفر
  id: tersedia
  vi: còn hàng
  th: มีสินค้า
  ja: 在庫あり, 在庫有り, 残りN点, 残りわずか
  zh: 有货, 有貨, 现货, 現貨, 有庫存, 库存充足
  ko: 재고 있음, 구매 가능

sold_out:
  en: >-
    out of stock, outofstock, sold out, soldout, unavailable, discontinued, no stock, none left,
    no longer sold, no longer stocked, no longer for sale, listing … ended, item … been sold
  de: ausverkauft, vergriffen, nicht mehr erhältlich, nicht erhältlich
  fr: épuisé*, rupture de stock, en rupture, indisponible*, plus disponible*, plus en stock, hors stock
  es: agotad*, sin stock, sin existencias, fuera de stock, descatalogad*
  it: esaurit*, fuori produzione
  pt: esgotad*, indisponível, sem estoque, sem stock, fora de estoque
  nl: uitverkocht
  sv: slutsåld, slut i lager, tillfälligt slut
  da: udsolgt, utsolgt
  fi: loppuunmyyty, loppu varastosta, tilapäisesti loppu
  et: läbi müüdud, välja müüdud, laost otsas
  lt: išparduota
  lv: izpārdots
  pl: niedostępn*, wyprzedan*, brak w magazynie, brak towaru, brak na stanie
  cs: vyprodáno, vypredané, nedostupn*, nie je možné … kúpiť, nelze … koupit, prodej skončil, predaj skončil
  sl: razprodano, rasprodano, ni na zalogi, ni dobavljivo
  hu: elfogyott, nem rendelhető, nem elérhető
  ro: stoc epuizat, indisponibil
  tr: tükendi, stokta yok
  el: εξαντλήθηκε, εξαντλημένο
  ru: распродан*, нет в продаже, снят с продажи, снят с производства, товар закончился, недоступен, изчерпан*
  ar: نفدت الكمية, نفذت الكمية
  id: stok habis
  vi: hết hàng
  th: สินค้าหมด, ไม่มีสินค้า
  ja: 在庫なし, 在庫切れ, 売り切れ, 品切れ, 完売, 販売終了, お取り扱いできません
  zh: 缺货, 缺貨, 无货, 無貨, 没有货, 沒有貨, 售罄, 售完, 已下架, 補貨中
  ko: 품절, 일시품절, 매진, 재고 없음, 판매 종료, 판매종료

# It can be ordered or waited for, but is not there yet.
later:
  en: >-
    pre order*, preorder*, pre sale, presale, back order*, backorder*, coming soon, back soon,
    in stock soon, available soon, available again soon, available from N, available on N,
    available in N week*, available in N day*, in stock on N, in stock from N, in stock in N,
    back in stock on, back in stock in, expected … stock, expected … available, due … stock,
    will be … stock, will be available, awaiting stock, stock expected, stock due
  de: vorbestell*, bald … verfügbar, bald … lieferbar, lieferbar ab N, verfügbar ab N, in kürze … verfügbar, nachbestellt
  fr: précommand*, bientôt disponible, disponible à partir du, réapprovisionnement
  es: preventa, próximamente, disponible a partir del
  it: preordin*, presto disponibile, disponibile dal
  pt: pré venda
  nl: binnenkort … beschikbaar, binnenkort … leverbaar, binnenkort … voorraad
  pl: przedsprzedaż
  cs: předobjedn*
  ro: precomand*
  ru: предзаказ, ожидается поступление
  ja: 予約受付中, 入荷待ち
  zh: 预售, 預購

# An offer to tell the visitor of a restock. Some shops show it beside a product that is in stock.
notify:
  en: notify me, email me when, join the waitlist, join waitlist
  de: benachrichtigen
  fr: prévenez moi, me prévenir
  es: avísame, avise me
  it: avvisami
  pl: powiadom o dostępności, powiadom mnie
  ru: сообщить о поступлении, уведомить о поступлении
  zh: 到货通知, 貨到通知

# These contain a phrase above, but say nothing of today's stock.
no_statement:
  en: >-
    can be back order*, can be backorder*, back order* allowed, backorder* allowed,
    back order* accepted, backorder* accepted, available in N colo*, available in N size*,
    available colo*, available size*, colo* available, size* available, options available,
    available offers, offers available, plan* available, financ* available, credit available,
    wrap* available, image … available, image unavailable, video … available, video unavailable,
    review* … available, description … available, first available, also available, in stock alert*,
    in stock notif*, discontinued by manufacturer
  de: kann nachbestellt werden, bild … verfügbar
  fr: image … disponible
  es: imagen … disponible
  it: immagine … disponibile
  zh: 售完為止, 售完为止, 售完即止
  ko: 품절 시, 품절시, 매진임박, 품절임박, 매진 임박, 품절 임박

negation:
  en: no, not, none, never, isn't, aren't, zero
  de: nicht, kein*
  fr: non, pas, aucun*
  pt: não
  nl: niet, geen
  sv: ej, inte
  da: ikke
  fi: ei
  et: pole
  lv: nav
  pl: nie
  cs: není
  sl: nije, nema
  hu: nincs
  ro: nu
  el: μη
  ru: нет, не, немає, няма
  ar: غير
  id: tidak

# What follows is not so today, as in "tell me when it is in stock".
condition:
  en: when, once, if, whether, until, before, as soon as, may, might
  de: wenn, wann, ob, sobald, falls, bevor
  fr: quand, lorsqu*, dès qu*, en cas de
  es: cuando, hasta, antes de que
  it: quando, appena, fino a*
  nl: wanneer, zodra
  pl: gdy, kiedy
  ru: когда, если

# A statement with one of these is about another way to buy, or about another product.
elsewhere:
  en: >-
    in store*, in N store*, in … store*, at … store*, pickup, pick up, collect, collection,
    other seller*, these sellers, other colo*, other size*, some colo*, some size*, gift*, express,
    next day, same day
  de: filiale*, im markt, abholung
  fr: magasin*, retrait
  es: tienda*, recogida
  it: negozi*, ritiro
  pt: loja*
  nl: winkel*
  sv: butik*
  pl: w sklepie, w sklepach, w salon*
  cs: prodejn*, predajn*
  ru: самовывоз*

# What a buy button says.
buy:
  en: >-
    add to cart, add to basket, add to bag, add to trolley, add to shopping, add to my bag,
    add to my basket, add to order, buy, order now
  de: in den warenkorb, in den einkaufswagen, zum warenkorb hinzufügen, kaufen, jetzt bestellen
  fr: ajouter au panier, j'achète, acheter, commander
  es: añadir al carr*, añadir a la cesta, agregar al carr*, agregar a la bolsa, comprar
  it: aggiungi al carrello, acquista, compra
  pt: adicionar ao carrinho, adicionar à sacola
  nl: in winkelwagen, in winkelmand*, in de winkelwagen, aan winkelwagen, bestellen
  sv: lägg i varukorg*, lägg i kundvagn*, köp
  da: læg i kurv*, legg i handlekurv*, køb, kjøp
  fi: lisää ostoskoriin, osta
  et: lisa ostukorvi, lisa korvi
  lt: į krepšelį
  lv: pievienot grozam, ielikt grozā
  pl: do koszyka, kup teraz, kupuję
  cs: do košíku, do košíka, koupit, kúpiť
  sl: v košarico, u košaricu, u korpu, naroči, kupi
  hu: kosárba
  ro: adaugă în coș, cumpără
  tr: sepete ekle, satın al, hemen al
  el: στο καλάθι, αγορά
  ru: в корзину, купить, купити, до кошика, в кошик, в количката, купи
  ar: أضف إلى السلة, أضف إلى العربة
  he: הוסף לסל, הוספה לסל
  id: beli sekarang, tambah ke keranjang
  vi: thêm vào giỏ, mua ngay
  th: เพิ่มลงตะกร้า, ซื้อเลย
  ja: カートに入れる, カートに追加, かごに追加, 購入する, 今すぐ買う
  zh: 加入购物车, 加入購物車, 放入購物車, 立即购买, 立即購買, 馬上購買, 直接購買, 立即搶購, 我要購買
  ko: 구매하기, 바로구매, 바로 구매, 장바구니 담기

# Before an amount, these say that it is the price no longer, or never was.
former_price:
  en: >-
    was, rrp, msrp, list price, old price, original price, originally, previous price, previously,
    retail price, recommended price, suggested price, compare at, compared at, lowest price in,
    m.r.p, mrp
  de: uvp, statt, vorher, bisher, ursprünglich*, unverb*, alter preis, niedrigster preis
  fr: au lieu de, ancien prix, prix conseillé, prix barré, prix de référence, prix initial
  es: antes, precio anterior, precio recomendado, precio original, pvpr, pvr
  it: prezzo consigliato, prezzo di listino, prezzo precedente, invece di, anziché
  pt: preço anterior, preço original
  nl: adviesprijs
  sv: ord. pris, tidigare pris, førpris
  pl: cena katalogowa, najniższa cena, poprzednia cena
  cs: původní cena, původně, pôvodná cena, běžná cena, bežná cena
  ro: prp, preț vechi
  ru: старая цена, стара ціна, стара цена
  ja: 定価, 参考価格, 希望小売価格
  zh: 原價, 原价, 建議售價, 市價, 市场价, 定價
  ko: 정가, 정상가, 소비자가

# Before an amount, these say that it is the price unless there is a sale.
regular_price:
  en: regular price, regular, reg, normal price
  de: normaler preis, regulärer preis
  fr: prix habituel, prix normal
  es: precio habitual, precio normal
  it: prezzo normale
  nl: normale prijs
  pl: cena regularna
  ja: 通常価格

# Before an amount, these say that it is what the product costs now.
current_price:
  en: price, now, only, sale
  de: preis, jetzt, nur
  fr: prix
  es: precio, ahora
  it: prezzo
  pt: preço
  nl: prijs
  sv: pris
  fi: hinta
  et: hind
  lt: kaina
  pl: cena
  ro: preț
  tr: fiyat*
  el: τιμή
  ru: цена, ціна
  ja: 価格
  zh: 價, 价
  ko: 판매가, 할인가

# Before an amount, these say that it is of something else: a saving, a fee, a limit or a part.
other_amount:
  en: >-
    save, saving*, discount, shipping, delivery, postage, over, above, spend, up to, coupon, voucher,
    gift, get, earn, payments of, instalment*, installment*, monthly, per month, deposit, warranty,
    protection, insurance, fee*, unit price, price per, member*, club, subtotal, total, cart, basket,
    approx*, worth, trade in, subscri*, used, refurbished
  de: >-
    sparen, ersparnis, rabatt, versand*, lieferung, gutschein, monatlich*, raten, pfand, grundpreis,
    bestellwert, warenkorb, gebraucht, garantie
  fr: économi*, remise, livraison, frais, dont, dès, mensualit*, panier, soit, occasion
  es: ahorr*, descuento, envío*, cuotas, cupón
  it: risparmi*, sconto, spedizione, consegna, rate da, carrello
  pt: economize, desconto, frete, portes, parcelas
  nl: bespaar, korting, verzend*, bezorg*
  sv: spara, frakt, fragt
  pl: oszczędz*, dostawa, wysyłka, rata, raty, koszyk
  cs: ušetří*, ušetríte, sleva, zľava, doprav*, splátk*, košík
  sl: prihran*, poštnina, dostava
  ro: livrare, transport, reducere
  tr: kargo, taksit*
  ru: скидка, экономия, выгода, доставка, кредит, рассрочк*, корзин*, знижка
  ja: 送料, 割引, ポイント, 月々
  zh: 運費, 运费, 每期, 滿, 满, 折抵, 加購, 優惠券, 优惠券, 省
  ko: 배송비, 쿠폰, 적립, 최대

# Directly after an amount, these say the same.
other_amount_after:
  en: >-
    off, discount, shipping, delivery, postage, cashback, coupon, voucher, gift, credit, deposit,
    a month, monthly, or more, for members
  de: rabatt, versand*, gutschein, monatlich, mtl, im monat, pfand, sparen
  fr: de réduction, de remise, d'achat*, offert*, d'éco*, de frais
  es: de descuento, de envío, al mes
  it: di sconto, di spedizione, al mese
  pl: taniej, miesięcznie
  ru: в месяц, скидка
  ja: 以上, 引き, off
  zh: 以上, 折價券, 免運
  ko: 이상, 적립*, 할인

# After an amount and a slash or a word for "per", these make it a unit price or an instalment.
per:
  en: per
  de: pro, je
  fr: par, le, au
  es: por, el
  it: al
  pl: za
  ru: за
unit:
  en: >-
    kg, g, l, ml, cl, oz, fl, lb, ounce, count, litre, liter, kilo*, gram*, wash, sheet, mo, mth,
    month, week, wk
  de: monat
  fr: mois
  es: mes, litro
  it: mese
  nl: maand, mnd
  sv: mån*, md
  et: kuu*
  pl: mies*
  ro: lună
  ru: кг, л, г, мл, мес*
  ja: 月, 期

tax:
  en: vat, tax, gst
  de: mwst, ust, netto, brutto
  fr: ht, ttc, tva
  es: iva
  nl: btw
  sv: moms, mva, alv
  cs: dph
  sl: ddv, pdv
  hu: áfa
  tr: kdv
  ru: ндс, пдв, ддс
  ja: 税込, 税抜

# The heading of a part that shows other products.
other_products:
  en: >-
    related, similar, you may also, you might also, also like, also bought, also viewed,
    bought together, recommended, recently viewed, accessories, more from, customers who,
    best sellers, bestsellers, sponsored, goes well with, complete the look, alternatives
  de: ähnliche, kauften auch, zusammen gekauft, zubehör, könnte … gefallen, zuletzt angesehen, empfehlungen
  fr: similaires, aimerez aussi, accessoires, produits associés
  es: relacionados, similares, también te, accesorios
  it: correlati, simili, potrebbe* … piacer*, accessori
  pt: semelhantes, também pode
  nl: gerelateerde, vergelijkbare, anderen bekeken
  sv: liknande, relaterade, lignende
  pl: podobne, polecane, akcesoria
  cs: související, súvisiace, příslušenství, príslušenstvo
  ro: similare, recomandate
  tr: benzer
  ru: похожие, с этим товаром, рекомендуем, аксессуары, схожі
  ja: 関連商品, おすすめ
  zh: 推薦, 推荐, 相關商品, 相关商品, 猜你喜欢
  ko: 추천, 관련 상품, 함께 본
