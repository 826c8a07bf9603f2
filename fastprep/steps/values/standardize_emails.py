"""The `StandardizeEmails` step."""

from typing import Literal, override

from pydantic import Field
lazy import email_validator

from fastprep.selectors import Kind
from fastprep.steps.values._standardizing import StandardizingStep


class StandardizeEmails(StandardizingStep):
    """Validate the syntax of email addresses, and normalize their case and Unicode form.

    It uses the `email-validator` library, and makes no DNS look-up, so a misspelled domain is
    valid. A display name or `mailto:` prefix is removed. Empty strings and null tokens such as
    `n/a` become null.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"email": [" Ann@Example.COM", "Bo <bo@example.org>", "bo at home"]})
    >>> fp.Recipe(fp.StandardizeEmails("email", errors="null")).clean(raw).data["email"].to_list()
    ['ann@example.com', 'bo@example.org', None]
    """

    case: Literal["lower", "keep"] = Field(
        default="lower",
        description="The letter case of the part before `@`, which nearly all mail servers "
        "ignore. The domain is always lowercase.",
    )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text",)

    @override
    def describe_valid_value(self) -> str:
        return "a valid email address"

    @override
    def standardize_value(self, text: str) -> str | None:
        try:
            address = email_validator.validate_email(
                text.removeprefix("mailto:"), check_deliverability=False, allow_display_name=True
            ).normalized
        except email_validator.EmailNotValidError:
            return None
        return address.lower() if self.case == "lower" else address
