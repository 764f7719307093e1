"""What keeps other web pages from reading or driving the console and the API."""

from collections.abc import Callable, Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # Neither patient data nor an old reading may come back out of a browser's cache.
    "cache-control": "no-store",
}


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        hosts: Collection[str],
        refuse: Callable[[str, int], Response],
        *,
        for_programs: bool = False,
    ) -> None:
        """A browser names its origin whenever it posts, and a program has none. `refuse` makes the response."""
        self._app = app
        self._hosts = {"localhost", *hosts}
        self._refuse = refuse
        self._for_programs = for_programs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        await (self._refuse(refusal, 403) if refusal else self._app)(scope, receive, send_guarded)

    def _refusal(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return "The gateway does not answer to this name. Add it to http.hosts."
        checked = "origin" in headers if self._for_programs else method not in ("GET", "HEAD")
        if checked and headers.get("origin") not in (f"http://{host}", f"https://{host}"):
            return "From a browser, the gateway takes requests only from its own pages."
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot pose as an IP address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or ip_address(name) is not None
        except ValueError:
            return False
