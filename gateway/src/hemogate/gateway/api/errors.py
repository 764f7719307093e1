"""Every failure as `{"error": "…"}`, with the status that fits its cause."""

from collections.abc import Mapping

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from hemogate.gateway.web.access import Forbidden, OtherSigner
from hemogate.gateway.web.store_client import Unconfirmed
from hemogate.pipelines.messages import UnusableInput

# An exception has the status of its nearest class here.
_STATUSES: dict[type[Exception], int] = {
    UnusableInput: 422,
    Forbidden: 403,
    OtherSigner: 403,
    Unconfirmed: 504,
}
_MAX_PROBLEMS = 5


class Error(BaseModel):
    error: str


def error(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse(Error(error=message).model_dump(), status, headers)


def _invalid(failure: RequestValidationError) -> str:
    """Each field and what is wrong with it. The values are left out, since they may be long."""
    problems = (
        f"the body is not JSON: {problem['ctx']['error']}"
        if problem["type"] == "json_invalid"
        else f"{'.'.join(map(str, problem['loc'][1:] or problem['loc']))}: {problem['msg']}"
        for problem in failure.errors()[:_MAX_PROBLEMS]
    )
    return "; ".join(problems)


async def _answer(_: Request, failure: Exception) -> Response:
    if isinstance(failure, HTTPException):
        return error(failure.detail, failure.status_code, failure.headers)
    if isinstance(failure, RequestValidationError):
        return error(_invalid(failure), 422)
    for kind in type(failure).__mro__:
        if kind in _STATUSES:
            return error(str(failure), _STATUSES[kind])
    return error("hemogate failed on this request; its log has the cause", 500)


def answer_in_json(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, UnusableInput, Forbidden, Exception):
        app.add_exception_handler(kind, _answer)
