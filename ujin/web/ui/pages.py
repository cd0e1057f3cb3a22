"""What the dashboard's pages share: templates, security headers, CSRF tokens and error pages."""

import hmac
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from secrets import token_urlsafe
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

import jinja2
from fastapi import Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from ujin import __version__
from ujin.config.secrets import secrets
from ujin.diff.report import clip
from ujin.errors import UjinError
from ujin.utils.values import duration, encodable_text
from ujin.watchlists.reports import safe_link
from ujin.web.app import status_of
from ujin.web.signin import SIGN_IN, UI, cookie_name

#: The rows of one page of any listing.
ROWS = 50

#: The query parameters that carry what a button has done to the next page, and no further.
_OUTCOME = ("said", "undo", "seal")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # With `no-referrer`, a browser would post forms with the Origin "null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _BadCsrfToken(UjinError):
    """A form was posted without the token that is in the browser's cookie."""


async def _fields(request: Request) -> dict[str, str]:
    if request.headers.get("content-type", "").startswith("multipart/"):
        parts = await request.form(max_files=1, max_fields=10)
        return {name: value for name, value in parts.items() if isinstance(value, str)}
    body = (await request.body()).decode(errors="replace")
    return dict(parse_qsl(body.replace("%0D%0A", "%0A"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_fields)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Search = Annotated[str, Query(max_length=200)]


class PageRoute(APIRoute):
    """A route that rejects a POST without the CSRF token, and shows errors as HTML pages."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            cookie = request.cookies.get(name := cookie_name(request, "csrf"))
            request.state.csrf = token = cookie or token_urlsafe(24)
            try:
                if request.method == "POST":
                    submitted = (await _fields(request)).get("csrf", "")
                    if not hmac.compare_digest(submitted.encode(), token.encode()):
                        raise _BadCsrfToken(
                            "This form has expired. Reload its page, and try again."
                        )
                response = await handle(request)
            except HTTPException:  # as for an upload that is cut short
                response = render(request, "error", 400, error="This form could not be read.")
            except RequestValidationError:
                response = render(request, "error", 400, error="This address is not valid.")
            except UjinError as error:
                status = 403 if isinstance(error, _BadCsrfToken) else status_of(error)
                template = "sign-in" if request.url.path == SIGN_IN else "error"
                response = render(request, template, status, error=message(error))
            finally:
                await request.close()  # which deletes an uploaded file
            for header, value in _HEADERS.items():
                response.headers.setdefault(header, value)
            if not cookie:
                set_cookie(request, response, name, token)
            return response

        return guarded


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    page = _templates.get_template(f"{template}.html")
    text = page.render(values, request=request, csrf=request.state.csrf, now=time.time())
    return HTMLResponse(encodable_text(text), status)


def see(path: str) -> Response:
    return RedirectResponse(path, 303)


def done(request: Request, text: str, *, undo: str = "", path: str | None = None) -> Response:
    """Go to the current page, or to `path`, and say there what a button has done.

    `undo` is the value of a button on that page which takes it back.
    """
    outcome = {"said": text, "undo": undo, "seal": _seal(request, text, undo)}
    return see(f"{path}?{urlencode(outcome)}" if path else here(request, **outcome))


def _outcome(request: Request) -> dict[str, str] | None:
    """Return what `done` has put in the URL. The seal keeps other sites from linking to theirs."""
    text, undo, seal = (request.query_params.get(name, "") for name in _OUTCOME)
    is_ours = text and hmac.compare_digest(seal.encode(), _seal(request, text, undo).encode())
    return {"text": text, "undo": undo} if is_ours else None


def _seal(request: Request, text: str, undo: str) -> str:
    return hmac.digest(request.state.csrf.encode(), f"{undo}\n{text}".encode(), "sha256").hex()[:24]


def here(request: Request, **changes: object) -> str:
    """Return the current page's URL with some query parameters changed."""
    lasting = {k: v for k, v in request.query_params.items() if k not in _OUTCOME}
    query = {k: v for k, v in (lasting | changes).items() if v}
    return quote(request.scope["path"]) + "?" * bool(query) + urlencode(query)


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    values = (request.headers.get(header, "") for header in ("origin", "x-forwarded-proto"))
    is_tls = any(text.startswith("https") for text in values)
    response.set_cookie(name, value, seconds, path=UI, secure=is_tls, httponly=True)


def message(error: Exception) -> str:
    text = secrets.hide(str(error))
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{plural * (number != 1)}"


def job_path(job: str) -> str:
    return f"{UI}/jobs/{quote(job, safe='')}"


def _span(seconds: float) -> str:
    return duration(seconds if seconds < 1 else round(seconds)).replace(".0", "")


def _moment(when: float) -> datetime:
    return datetime.fromtimestamp(min(when, 2**34), UTC)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("ujin.web.ui"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.filters |= {"span": _span, "moment": _moment, "clip": clip}
_templates.filters |= {"safe_link": safe_link, "job_path": job_path, "counted": counted}
_templates.globals |= {"here": here, "outcome_of": _outcome, "version": __version__}
