"""Who is signed in. Sessions live in memory, so a restart signs everyone out."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from hemogate.gateway.web.passwords import matches
from hemogate.gateway.web.settings import HttpSettings

# Passwords are checked one at a time, and a wrong one holds up the next, which bounds guessing and CPU.
WRONG_PASSWORD_SECONDS = 1


@dataclass
class _Session:
    user: str
    began_at: float
    active_at: float


class Sessions:
    def __init__(self, settings: HttpSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.required = bool(settings.users)
        self.lifetime_seconds = round(settings.session_hours * 3600)
        self.idle_seconds = settings.idle_minutes * 60
        self._clock = clock
        self._users = {
            name.casefold(): (name, key.get_secret_value()) for name, key in settings.users.items()
        }
        self._watch_passes = {
            name: hmac.new(key.encode(), name.encode(), "sha256").hexdigest()
            for name, (_, key) in self._users.items()
        }
        self._open: dict[str, _Session] = {}
        self._checking = asyncio.Lock()

    async def sign_in(self, name: str, password: str) -> str | None:
        """A new session's token, if the password is right."""
        user, stored = self._users.get(name.casefold(), ("", None))
        async with self._checking:
            if not await asyncio.to_thread(matches, password, stored):
                await asyncio.sleep(WRONG_PASSWORD_SECONDS)
                return None
        self._open = {token: session for token, session in self._open.items() if self.user(token)}
        token = secrets.token_urlsafe()
        self._open[token] = _Session(user, self._clock(), self._clock())
        return token

    def sign_out(self, token: str) -> None:
        self._open.pop(token, None)

    def user(self, token: str) -> str | None:
        """None once the session is too old, or has been idle too long. Asking does not put that off."""
        if (session := self._open.get(token)) is None:
            return None
        ends_at = min(session.began_at + self.lifetime_seconds, session.active_at + self.idle_seconds)
        return session.user if self._clock() < ends_at else None

    def note_activity(self, token: str) -> None:
        """The person has done something. That does not open a session that has locked."""
        if self.user(token):
            self._open[token].active_at = self._clock()

    def watch_pass(self, user: str) -> str:
        """The cookie that lets a browser see alarms while nobody is signed in. A change of password ends it."""
        return self._watch_passes[user.casefold()]

    def may_watch(self, watch_pass: str) -> bool:
        return any(
            hmac.compare_digest(watch_pass.encode(), each.encode()) for each in self._watch_passes.values()
        )
