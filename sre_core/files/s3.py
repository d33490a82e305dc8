"""Requests to an S3 store, and what their failures mean.

Credentials and the endpoint are boto3's business. No message quotes the store or the library, since either may
repeat a header that holds a key.
"""

import errno
import os
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from sre_core.errors import InputError, RunError

CONNECTIONS = 10
"""How many requests may be under way at once."""

_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE and the files in ~/.aws."


class Unreachable(RunError):
    """A failure that may pass by itself."""


class Refused(InputError):
    """One that will not: the bucket, the credentials or the settings are wrong."""


class Conflict(Exception):
    """The object is not the version that a conditional write named."""


def request(operation: str, bucket: str, **parameters: Any) -> dict[str, Any]:
    """The store's answer, with any `Body` read. A missing object is a FileNotFoundError."""
    client = _client(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))
    from botocore import exceptions
    from botocore.parsers import ResponseParserError
    from urllib3.exceptions import HTTPError

    store = f"s3://{bucket} at {urlsplit(client.meta.endpoint_url).netloc.rpartition('@')[2]}"
    try:
        answer = getattr(client, operation)(Bucket=bucket, **parameters)
        if operation != "delete_object" and not {"ETag", "IsTruncated"} & answer.keys():
            raise ResponseParserError
        return answer | {"Body": answer["Body"].read()} if "Body" in answer else answer
    except exceptions.ClientError as error:
        failure = _meaning(error.response["Error"].get("Code", ""), error.response["ResponseMetadata"], store)
    except (
        exceptions.ConnectionError,
        exceptions.ConnectionClosedError,
        exceptions.ReadTimeoutError,
        exceptions.ResponseStreamingError,
        exceptions.IncompleteReadError,
        exceptions.FlexibleChecksumError,
        exceptions.CredentialRetrievalError,
        HTTPError,
    ) as error:
        failure = Unreachable(f"Cannot reach {store} ({type(error).__name__}). Check the network and AWS_ENDPOINT_URL.")
    except exceptions.NoCredentialsError:
        failure = Refused(f"There are no credentials for {store}. {_CREDENTIALS}")
    except ResponseParserError:
        failure = Refused(f"What answers for {store} is no S3 store. Check AWS_ENDPOINT_URL.")
    except (exceptions.BotoCoreError, OSError) as error:  # Such as a missing token file, which is no missing object.
        failure = Refused(f"Cannot use {store} ({type(error).__name__}). {_CREDENTIALS}")
    if isinstance(failure, Refused):
        _client.cache_clear()  # So that a notebook sees the files in ~/.aws once they are mended.
    raise failure


def replace(bucket: str, key: str, version: str | None, data: bytes) -> str:
    """Write only over this version of the object, or with None, over nothing. Gives the new version.

    HTTP puts a version in quotes, but Ceph and other stores match it only without them.
    """
    condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
    try:
        return request("put_object", bucket, Key=key, Body=data, **condition)["ETag"]
    except Conflict:
        if not version or request("get_object", bucket, Key=key)["ETag"] != version:
            raise
    return request("put_object", bucket, Key=key, Body=data, IfMatch=version.strip('"'))["ETag"]


def _meaning(code: str, response: dict[str, Any], store: str) -> Exception:
    status = response["HTTPStatusCode"]
    if code == "NoSuchBucket":
        return Refused(f"There is no bucket {store}. Create it, or check its name and AWS_ENDPOINT_URL.")
    if code == "NoSuchKey":
        return FileNotFoundError(errno.ENOENT, "No such object")
    if code in ("PreconditionFailed", "ConditionalRequestConflict"):
        return Conflict()
    if status in (408, 429, 500, 502, 503, 504) or code == "RequestTimeout":
        return Unreachable(f"Cannot reach {store}, which answers {code}. Check the store and AWS_ENDPOINT_URL.")
    if code == "NotImplemented":
        return Refused(f"{store} lacks a part of S3 that a run folder needs, such as conditional writes. Upgrade it.")
    if code == "RequestTimeTooSkewed":
        return Refused(f"{store} refuses requests from this machine, whose clock is wrong. Set the clock.")
    if status in (401, 403) or "Token" in code or "Authorization" in code:
        return Refused(
            f"{store} refuses the credentials ({code}). {_CREDENTIALS} "
            "They must allow listing and reading, and for a study, writing and deleting."
        )
    return Refused(f"{store} refuses the request ({code}). Check the URL, AWS_ENDPOINT_URL and the store's free space.")


@lru_cache(maxsize=1)
def _client(settings: frozenset[tuple[str, str]]) -> Any:
    """A client reads the environment once, so there is a new one whenever the `settings` there change.

    AWS_REGION comes first, as for the `aws` command. boto3 itself knows only AWS_DEFAULT_REGION.
    """
    try:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError
    except ImportError:
        raise Refused("s3:// needs the `s3` extra: pip install '.[s3]' in a clone.") from None
    retries = {"mode": "standard", "total_max_attempts": 3}
    config = Config(connect_timeout=5, read_timeout=15, retries=retries, max_pool_connections=CONNECTIONS)
    try:
        return boto3.Session(region_name=dict(settings).get("AWS_REGION") or None).client("s3", config=config)
    except BotoCoreError as error:
        raise Refused(f"The settings for s3:// are wrong ({type(error).__name__}). {_CREDENTIALS}") from None
    except ValueError:
        raise Refused("The endpoint for s3:// is no URL. Set AWS_ENDPOINT_URL as https://host:port.") from None
