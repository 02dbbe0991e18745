"""Neural Network Console's upload: trade a token for S3 credentials, then put the file there."""

import http.client
import json
import threading
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from nevel.base.errors import NevelError
from nevel.base.extras import import_extra
from nevel.base.progress import Listener
from nevel.data.remote import TIMEOUT_SECONDS

_KEYS = ("access_key_id", "secret_access_key", "session_token")
_REPLY_BYTES = 2**20


class UploadError(NevelError, OSError):
    """A server that cannot be reached, or that refuses. The message never holds the token."""


def upload(archive: Path, endpoint: str, token: str, listener: Listener) -> str:
    """Upload a tar file, and return its S3 URL. `listener` counts bytes."""
    boto3, errors = import_extra("boto3", "s3"), import_extra("botocore.exceptions", "s3")
    size, sent, lock = archive.stat().st_size, 0, threading.Lock()
    grant = _ask(endpoint, encrypted_text=token, dataset_name=archive.stem, dataset_size=size)
    bucket, _, prefix = grant["upload_path"].partition("://")[2].partition("/")
    key = f"{prefix}/{archive.stem}.tar"

    def count(more: int) -> None:
        nonlocal sent
        with lock:
            sent += more
            listener(f"{sent / 1e6:.1f} MB", sent, size)

    session = boto3.Session(**{f"aws_{name}": grant[name] for name in _KEYS})
    try:
        session.client("s3").upload_file(str(archive), bucket, key, Callback=count)
    except (boto3.exceptions.Boto3Error, errors.BotoCoreError, errors.ClientError) as error:
        raise UploadError(f"s3://{bucket}/{key} did not take {archive.name}: {error}") from error
    return f"s3://{bucket}/{key}"


def _ask(endpoint: str, **query: object) -> dict[str, str]:
    """The place and the credentials that the server grants."""
    if not endpoint.lower().startswith(("http://", "https://")):
        raise UploadError(f"The endpoint {endpoint!r} must start with https:// or http://.")
    url = f"{endpoint.rstrip('/')}/v1/misc/credential?{urllib.parse.urlencode(query)}"
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            reply = _fields(response.read(_REPLY_BYTES))
    except urllib.error.HTTPError as error:
        reply = {"message": f"HTTP {error.code} {error.reason}"} | _fields(error.read(_REPLY_BYTES))
    except OSError as error:
        raise UploadError(
            f"{endpoint} cannot be reached: {getattr(error, 'reason', error)}"
        ) from None
    except (http.client.HTTPException, ValueError) as error:  # their texts may quote the URL
        raise UploadError(f"{endpoint} cannot be used: {type(error).__name__}.") from None
    if missing := [name for name in ("upload_path", *_KEYS) if not reply.get(name)]:
        cause = reply.get("message") or f"its reply has no {missing[0]}"
        raise UploadError(f"{endpoint} refused the upload: {cause}")
    return reply


def _fields(body: bytes) -> dict[str, str]:
    """The texts in a JSON object: none, if `body` is something else."""
    try:
        return {key: value for key, value in json.loads(body).items() if isinstance(value, str)}
    except (ValueError, AttributeError, RecursionError):
        return {}
