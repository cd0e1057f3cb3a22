"""Notes the permanent redirects that a poll meets, and repeats those that it remembers."""

from scrapy import Request
from scrapy.http import Response

from ujin.handlers.context import context_of
from ujin.handlers.moves import Moves


class MovesMiddleware:
    """Answers for a URL that has moved, as an HTTP cache would.

    The answer passes through the other middlewares like any redirect. So headers, cookies, rules
    and the egress guard treat the new address just as they did when the server named it.
    """

    def process_request(self, request: Request) -> Response | None:
        moves = _moves_of(request)
        # A chain that leads back to a URL shows that its move was undone.
        is_loop = request.url in request.meta.get("redirect_urls", ())
        if moves and not is_loop and (location := moves.replay(request.url)):
            return Response(request.url, 308, {"Location": location}, flags=["cached"])
        return None

    def process_response(self, request: Request, response: Response) -> Response:
        if (moves := _moves_of(request)) and "cached" not in response.flags:
            moves.note(response)
        return response


def _moves_of(request: Request) -> Moves | None:
    context = context_of(request)
    is_plain = request.method == "GET" and not request.meta.get("render")
    return context.moves if context and is_plain else None
