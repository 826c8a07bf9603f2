"""Validates `storage_options`, and builds the `obstore` client that they describe."""

import functools
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

lazy from obstore import store as backends
lazy from obstore.exceptions import BaseError

from fastprep.errors import UsageError, get_first_line, suggest_choices
from fastprep.messages import Option
lazy from fastprep.io.filesystem import aws_credentials

type StorageOptions = Mapping[str, object] | None
type Client = backends.S3Store | backends.GCSStore | backends.AzureStore

STORAGE_OPTIONS = Option("storage_options")

_PREFIXES = {"s3": "aws_", "gs": "google_", "az": "azure_storage_"}
_TIMEOUTS = ("timeout", "connect_timeout", "read_timeout")
_HTTP_OPTIONS = (*_TIMEOUTS, "allow_http", "allow_invalid_certificates", "proxy_url")
_COMMON_OPTIONS = (*_HTTP_OPTIONS, "endpoint_url", "max_retries", "skip_signature")
_UNPREFIXED_OPTIONS = (*_HTTP_OPTIONS, "skip_signature", "use_azure_cli")
_IDENTITY_OPTIONS = ("profile", "role_arn", "role_session_name")
_SERVICE_OPTIONS = {
    "s3": (
        *("access_key_id", "secret_access_key", "session_token"),
        *_IDENTITY_OPTIONS,
        *("region", "virtual_hosted_style_request", "request_payer", "s3_express"),
        *("server_side_encryption", "sse_kms_key_id", "sse_bucket_key_enabled"),
        *("sse_customer_key_base64", "checksum_algorithm", "disable_bulk_delete"),
    ),
    "gs": ("bearer_token", "service_account", "service_account_key", "project_id"),
    "az": (
        *("account_name", "account_key", "sas_token"),
        *("client_id", "client_secret", "tenant_id", "use_azure_cli"),
    ),
}
_ALIASES = {
    "s3": {"token": "session_token", "default_region": "region", "endpoint": "endpoint_url"},
    "gs": {"token": "bearer_token", "base_url": "endpoint_url"},
    "az": {"access_key": "account_key", "sas_key": "sas_token", "endpoint": "endpoint_url"},
}
_ENDPOINT_OPTIONS = {
    # With only the first, AWS_ENDPOINT_URL_S3 in the environment would take precedence.
    "s3": ("aws_endpoint_url", "aws_endpoint_url_s3"),
    "gs": ("google_base_url",),
    "az": ("azure_endpoint",),
}


def normalize_options(service: str, options: StorageOptions) -> dict[str, str]:
    """Return `options` under their unprefixed names, without those for another service."""
    normalized = {}
    for name, value in (options or {}).items():
        if (option := _find_option(service, name)) is not None:
            if value is not None:
                normalized[option] = _format_value(option, value)
            continue
        has_prefix = name.lower().startswith(("aws_", "google_", "azure_"))
        if not (has_prefix and any(_find_option(other, name) for other in _PREFIXES)):
            names = (*_SERVICE_OPTIONS[service], *_COMMON_OPTIONS)
            choices = [_PREFIXES[service] + choice for choice in names]
            raise UsageError(
                t"There is no storage option {name!r}. {suggest_choices(name, choices)}",
                code="unknown_option",
            )
    return normalized


def _find_option(service: str, name: str) -> str | None:
    name = name.lower().removeprefix(_PREFIXES[service])
    name = name.removeprefix("azure_" if service == "az" else "")
    name = _ALIASES[service].get(name, name)
    return name if name in (*_SERVICE_OPTIONS[service], *_COMMON_OPTIONS) else None


def _format_value(option: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    text = str(value)
    if option in ("skip_signature", "virtual_hosted_style_request"):
        return str(text.lower() in ("true", "1", "yes", "y", "on")).lower()
    if option in _TIMEOUTS and (seconds := re.fullmatch(r"(\d*\.?\d+)s?", text)):
        return f"{round(float(seconds[1]) * 1000)}ms"
    return text


def build_native_options(service: str, bucket: str, options: Mapping[str, str]) -> dict[str, str]:
    """Return `options` for the Rust `object_store` client in obstore, Polars and deltalake."""
    settings = dict(options)
    if service == "s3":
        # Only obstore can refresh credentials, so the other libraries get the current ones.
        if settings.keys() & _IDENTITY_OPTIONS:
            settings = aws_credentials.resolve_options(settings)
        for option, *variables in (
            ("endpoint_url", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
            ("region", "AWS_REGION", "AWS_DEFAULT_REGION"),
        ):
            if value := next(filter(None, map(os.environ.get, variables)), None):
                settings.setdefault(option, value)
    endpoint = settings.pop("endpoint_url", None)
    native = {
        name if name in _UNPREFIXED_OPTIONS else _PREFIXES[service] + name: value
        for name, value in settings.items()
        if name not in (*_IDENTITY_OPTIONS, "max_retries", "project_id")
    }
    if endpoint:
        scheme, _, host = endpoint.rstrip("/").rpartition("://")
        is_virtual = settings.get("virtual_hosted_style_request") == "true"
        if is_virtual and not host.startswith(f"{bucket}."):
            host = f"{bucket}.{host}"
        native |= dict.fromkeys(_ENDPOINT_OPTIONS[service], f"{scheme or 'https'}://{host}")
        native.setdefault("allow_http", str(scheme == "http").lower())
    return native


@functools.lru_cache(maxsize=32)
def create_client(
    service: str,
    bucket: str,
    options: tuple[tuple[str, str], ...],
    is_upload: bool,
    _environment: object,
) -> Client:
    """Return a cached client. `_environment` is only part of the cache key."""
    settings = dict(options)
    arguments: dict[str, Any] = {}
    if service == "s3":
        settings, arguments["credential_provider"] = aws_credentials.create_provider(settings)
    elif service == "gs" and settings.get("skip_signature") == "true":
        # `obstore` would still ask the metadata server for a token before a write.
        arguments["credential_provider"] = lambda: {"token": "", "expires_at": None}
    config = build_native_options(service, bucket, settings)
    # `read_timeout` detects a stalled response, but would also limit the time to send a body.
    defaults = {"timeout": "5m", "connect_timeout": "5s"}
    if not is_upload and "timeout" not in config:
        defaults["read_timeout"] = "30s"
    http_options = {name: config.pop(name) for name in _HTTP_OPTIONS if name in config}
    backend = {"s3": backends.S3Store, "gs": backends.GCSStore, "az": backends.AzureStore}[service]
    try:
        return backend(
            bucket,
            config=config,
            client_options=defaults | http_options,
            retry_config={"max_retries": int(settings.get("max_retries", 5))},
            **arguments,
        )
    except (BaseError, ValueError, OverflowError) as error:
        cause = redact_secrets(get_first_line(error), settings)
        raise UsageError(
            t"The storage options are invalid: {cause}. Correct {STORAGE_OPTIONS}.",
            code="invalid_storage_options",
        ) from None


def redact_secrets(text: str, options: Mapping[str, str]) -> str:
    """Return `text` without URL signatures, and the secrets of `options` and the environment."""
    for name, value in (*options.items(), *os.environ.items()):
        if re.search(r"(?i)key|token|secret|proxy", name) and len(value) > 3:
            text = text.replace(value, "***")
    return re.sub(r"(?i)\b(sig|signature|credential|token)=[^&\s]+", r"\1=***", text)
