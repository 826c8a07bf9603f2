"""The `StandardizePhones` step."""

from typing import Literal, override

from pydantic import Field, field_validator
lazy import phonenumbers

from fastprep.selectors import Kind
from fastprep.steps.values._standardizing import StandardizingStep


class StandardizePhones(StandardizingStep):
    """Validate phone numbers, and write them in one format, by default E.164.

    A number is valid if its country's numbering plan, from the `phonenumbers` library, allows it.
    That does not show that it is in service. Empty strings and null tokens such as `n/a` become
    null. An extension is kept, in E.164 as `;ext=12`.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"phone": ["(415) 555-2671", "+44 20 7946 0958", "n/a"]})
    >>> fp.Recipe(fp.StandardizePhones("phone", region="US")).clean(raw).data["phone"].to_list()
    ['+14155552671', '+442079460958', None]
    """

    region: str | None = Field(
        default=None,
        description="The country of numbers without a `+` prefix, as an ISO 3166 code such as "
        "`US`. Without it, such numbers are not valid.",
    )
    format: Literal["e164", "international"] = Field(
        default="e164",
        description="`e164` writes `+14155552671`, and `international` writes `+1 415-555-2671`.",
    )

    @field_validator("region")
    @classmethod
    def _validate_region(cls, region: str | None) -> str | None:
        if region is not None and region.upper() not in phonenumbers.SUPPORTED_REGIONS:
            raise ValueError("use a two-letter ISO 3166 country code, such as 'US' or 'GB'")
        return region and region.upper()

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text", "numeric")

    @override
    def describe_valid_value(self) -> str:
        if self.region is None:
            return "a valid phone number with a + prefix (`region` allows national numbers)"
        return f"a valid phone number (with `region` {self.region})"

    @override
    def standardize_value(self, text: str) -> str | None:
        try:
            number = phonenumbers.parse(text, self.region)
        except phonenumbers.NumberParseException:
            return None
        if not phonenumbers.is_valid_number(number):
            return None
        if self.format == "international":
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
        e164 = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
        return f"{e164};ext={number.extension}" if number.extension else e164
