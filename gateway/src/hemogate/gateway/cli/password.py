"""`hemogate password`."""

import getpass
import json
import sys
from typing import Annotated

import typer


def password(
    name: Annotated[str, typer.Argument(help="The person, as the audit trail will name them.")],
) -> None:
    """Ask for a console password, or read it from a pipe, and print its line for [http.users]."""
    from hemogate.gateway.web.passwords import MIN_LENGTH, hash_password
    from hemogate.pipelines.messages import UnusableInput

    if sys.stdin.isatty():
        typed = getpass.getpass()
        if getpass.getpass("Again: ") != typed:
            raise UnusableInput("the two passwords differ")
    else:
        typed = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    if len(typed) < MIN_LENGTH:
        raise UnusableInput(f"a password needs at least {MIN_LENGTH} characters")
    print(f'{json.dumps(name.strip(), ensure_ascii=False)} = "{hash_password(typed)}"')
