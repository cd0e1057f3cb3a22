"""The `http` kind: any URL, with its body as the payload."""

from typing import Any

from ujin.extract.decode import decode, sniff
from ujin.poll.page import PageSource
from ujin.poll.view import View
from ujin.store.baseline import Page


class HttpPollable(PageSource):
    stored_name = "HttpPollable"

    def payload(self, page: Page, view: View) -> dict[str, Any]:
        if sniff(page.body, page.content_type) in ("binary", "pdf"):
            return {"body": view.text}
        return {"body": decode(page.body, page.content_type)}
