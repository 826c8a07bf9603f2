"""Resolves S3 credentials with botocore, because `obstore` reads no profile and assumes no role."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

lazy from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
lazy from botocore.exceptions import BotoCoreError, ClientError
lazy from botocore.session import Session

from fastprep.errors import UsageError
from fastprep.messages import Option

type CredentialProvider = Callable[[], dict[str, object]]

# botocore refreshes temporary credentials when less than this remains of their lifetime.
_CACHE_DURATION = timedelta(minutes=10)


def create_provider(
    options: Mapping[str, str],
) -> tuple[dict[str, str], CredentialProvider | None]:
    """Return the options that are not about credentials, and a provider for `obstore`.

    Without a provider, `obstore` would add the environment's session token to explicit keys.
    """
    settings = dict(options)
    key_id, secret, token, profile, role_arn, session_name = (
        settings.pop(name, None)
        for name in (
            *("access_key_id", "secret_access_key", "session_token"),
            *("profile", "role_arn", "role_session_name"),
        )
    )
    if settings.get("skip_signature") == "true":
        return settings, None
    if bool(key_id) != bool(secret):
        raise UsageError(
            t"{Option('storage_options')} needs both aws_access_key_id and aws_secret_access_key.",
            code="invalid_storage_options",
        )
    if key_id and not (profile or role_arn):  # Saves the import of botocore.
        return settings, lambda: _format_credentials(key_id, secret, token)
    with _translate_errors():
        session = Session(profile=profile)
        if key_id:
            session.set_credentials(key_id, secret, token)
        _apply_profile_defaults(settings, session.get_scoped_config())
        region = settings.get("region") or os.environ.get("AWS_REGION")
        session.set_config_variable(
            "region", region or session.get_config_variable("region") or "us-east-1"
        )
        if (credentials := session.get_credentials()) is None:
            return settings | {"skip_signature": "true"}, None
    if role_arn:
        fetcher = AssumeRoleCredentialFetcher(
            session.create_client,
            credentials,
            role_arn,
            {"RoleSessionName": session_name or "fastprep"},
        )
        credentials = DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")

    def get_credentials() -> dict[str, object]:
        with _translate_errors():
            return _format_credentials(*credentials.get_frozen_credentials()[:3])

    get_credentials()  # `obstore` would report a failure as a generic error.
    return settings, get_credentials


def resolve_options(options: Mapping[str, str]) -> dict[str, str]:
    """Return `options` with the profile and role replaced by their current credentials."""
    settings, provider = create_provider(options)
    credentials = provider() if provider else {}
    return settings | {
        "session_token" if name == "token" else name: value
        for name, value in credentials.items()
        if isinstance(value, str)
    }


def _apply_profile_defaults(settings: dict[str, str], profile: Mapping[str, str]) -> None:
    for name, *variables in (
        ("region", "AWS_REGION", "AWS_DEFAULT_REGION"),
        ("endpoint_url", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    ):
        if name in profile and not any(map(os.environ.get, variables)):
            settings.setdefault(name, profile[name])


def _format_credentials(key_id: str, secret: str | None, token: str | None) -> dict[str, object]:
    return {
        "access_key_id": key_id,
        "secret_access_key": secret,
        "token": token,
        "expires_at": datetime.now(UTC) + _CACHE_DURATION,
    }


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise UsageError(
            t"The AWS credentials can't be loaded ({error}). "
            t"Check the profile and the role, in the environment or {Option('storage_options')}.",
            code="access_denied",
        ) from None
