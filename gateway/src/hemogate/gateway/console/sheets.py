"""A report that is a whole document, in a frame or in a tab of its own."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from hemogate.gateway.console.pages import PageTools

# It is treated as untrusted: it loads nothing, and runs nothing of its own.
_UNTRUSTED = (
    "default-src 'none'; base-uri 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)
# With an origin of its own, a frame would wait for Chromium to start a process.
_IN_A_FRAME = f"sandbox allow-same-origin; {_UNTRUSTED}"
_WITH_A_LOCK = f"sandbox allow-scripts allow-same-origin; script-src 'self'; connect-src 'self'; {_UNTRUSTED}"


def sheet(tools: PageTools, request: Request, page: bytes) -> Response:
    """A frame locks with the page around it. A browser tab gets a lock script of its own, and a program gets none."""
    user, headers = tools.person(request).user, request.headers
    # Over plain HTTP, a browser does not say whether a page is for a frame.
    if (
        user is None
        or "text/html" not in headers.get("accept", "")
        or headers.get("sec-fetch-dest") == "iframe"
    ):
        return HTMLResponse(page, headers={"content-security-policy": _IN_A_FRAME})
    lock = tools.render("sheet_lock.html", {"user": user, "idle_seconds": tools.sessions.idle_seconds})
    return HTMLResponse(page + lock.encode(), headers={"content-security-policy": _WITH_A_LOCK})
