"""The networks of an IP address and the domains of a host, which new addresses share with old."""

import ipaddress
import re

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV4 = rf"((({_OCTET})\.{_OCTET})\.{_OCTET})\.{_OCTET}"
# Also with a port or a prefix length, mapped into IPv6, or first in a list of proxies.
_ADDRESS = re.compile(rf"(?:::ffff:)?{_IPV4}(?:[:/]\d{{1,5}})?(?:, ?[\d.:a-f, ]+)?")
_IPV6 = re.compile(r"\[?([\da-fA-F]{0,4}(?::[\da-fA-F]{0,4}){2,7})(?:%\w+|/\d+)?(?:\](?::\d+)?)?")
# A host, by itself or in a URL or a mail address. Its last label is no number.
_HOST = re.compile(
    r"(?:[A-Za-z][\w+.-]{0,20}://)?(?:[^\s/@]{1,100}@)?"
    r"((?:[\w-]{1,63}\.){1,12}[^\W\d_][\w-]{1,62})\.?(?::\d{1,5})?(?:[/?#]\S*)?"
)
# What a site is commonly given, from a provider's share down to one network.
_IPV6_PREFIXES = 32, 48, 64
# By themselves, two words with a longer second one are more often a name, such as "order.created".
_LONGEST_USUAL_SUFFIX = 3


def address_parts(text: str) -> dict[str, str]:
    """By the name of the reading. Empty if the text is no address."""
    if found := _ADDRESS.fullmatch(text):
        return {"/8": found[3], "/16": found[2], "/24": found[1]}
    if found := _HOST.fullmatch(text):
        labels = found[1].lower().split(".")
        if found[1] == text and len(labels) == 2 and len(labels[1]) > _LONGEST_USUAL_SUFFIX:
            return {}
        # The owner's name is second from the end in shop.example, and third in shop.co.uk.
        return {f"last {count} labels": ".".join(labels[-count:]) for count in (1, 2, 3)}
    if found := _IPV6.fullmatch(text):
        try:
            number = int(ipaddress.IPv6Address(found[1]))
        except ValueError:  # such as a time of day
            return {}
        return {f"/{bits}": f"{number >> 128 - bits:x}" for bits in _IPV6_PREFIXES}
    return {}
