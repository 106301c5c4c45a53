"""An error status, as a cause and a mend."""

from epsball.core.errors import Incomplete, InputError, ModelError
from epsball.models.endpoint.address import Address
from epsball.models.endpoint.faults import Refused


def explained(refusal: Refused, address: Address, shape: tuple[int, ...], midway: bool) -> Exception:
    """Once the server has answered, any refusal leaves the job incomplete, so that its finds are saved."""
    status, kind = refusal.status, InputError
    cause = f"{address.name} answered {status}"
    said = f": {address.quoted(refusal.words)}" if refusal.words.strip() else ""
    if status in (401, 403):  # the server's words are left out, since they may quote part of the token
        text = (
            f"{cause}: it does not accept the credentials. Check the token in {address.token_env}."
            if address.headers
            else f"{cause}: it wants a token. Put one in {address.token_env}, or see --token-env."
        )
    elif status < 400:
        text = f"{cause}, a redirect, and those are not followed. Give the model's own URL."
    elif status in (404, 405):
        text = f"{cause}{said}\nCheck the model's name and version in the URL, and that the model is loaded."
    elif status == 413:
        text = f"{cause}: even the smallest request is too large. Raise the server's limit."
    elif midway:
        text = (
            f"{cause}{said}\nSee the server's log, and check that --bounds is the range that the model takes."
        )
    else:
        kind = ModelError
        text = (
            f"{cause} to a batch of shape {shape}{said}\nCheck the model's name, --output, and that the data "
            "has the shape and type that the model takes. The server's log may say more."
        )
    return Incomplete(text) if midway else kind(text)
