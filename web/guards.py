"""What a request must pass before the server does any work for it."""

import hmac
import ipaddress
from typing import TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError

from ..debate.errors import explain

MAX_BODY_BYTES = 2**20

Body = TypeVar("Body", bound=BaseModel)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_caller(request: Request, key: str | None) -> None:
    if key:
        if not hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {key}".encode()):
            raise HTTPException(401, "the key is missing or wrong; send it as `Authorization: Bearer KEY`")
    # With no key, a web page could reach this port through its own name, or post to it from the user's browser.
    elif not is_loopback(request.url.hostname or "") or request.headers.get("origin") not in (
        None,
        f"http://{request.url.netloc}",
    ):
        raise HTTPException(403, "without a key, only programs on this machine are served; set MOOT_API_KEY")


async def read_body(request: Request, form: type[Body]) -> Body:
    too_large = HTTPException(413, f"the request is over the limit of {MAX_BODY_BYTES:,} bytes; shorten it")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise too_large
    try:
        return form.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(400, "; ".join(explain(error, form)[:5])) from None
