"""How often the `product` kind reads the right price and stock, with no selector.

The folder has NAME.html for each page, and truth.json with its `price` and `availability` by NAME.
"""

import json
import sys
import time
from pathlib import Path

from ujin.extract.decode import decode
from ujin.extract.document import Document
from ujin.extract.offer import read_offer


def score(pairs):
    """Return the F1 and the precision of answers, each paired with the values that are right."""
    right = sum(answer in truth for answer, truth in pairs)
    given = sum(answer is not None for answer, _ in pairs)
    wanted = sum(bool(truth) for _, truth in pairs)
    return f"F1 {2 * right / (given + wanted):.3f}, precision {right / (given or 1):.3f}"


def main(folder):
    prices, stocks, began = [], [], time.process_time()
    for name, labels in json.loads((folder / "truth.json").read_text()).items():
        html = decode((folder / f"{name}.html").read_bytes(), "text/html; charset=utf-8")
        values = read_offer(Document(html)).values
        if values["price"] is None and values["in_stock"] is not False:  # the poll is broken
            values["in_stock"] = None
        prices.append((values["price"], {float(text) for text in labels.get("price", [])}))
        stocks.append((values["in_stock"], {text == "InStock" for text in labels["availability"]}))
    sold_out = [answer for answer, truth in stocks if truth == {False}]
    print(f"price: {score(prices)}\nstock: {score(stocks)}")
    print(f"{sold_out.count(True)} of {len(sold_out)} sold-out products were read as in stock")
    print(f"{(time.process_time() - began) / len(prices) * 1000:.0f} ms of CPU for each page")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
