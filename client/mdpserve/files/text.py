"""Text files are UTF-8."""

from mdpserve.validation.faults import invalid


def checked_utf8(data: bytes) -> bytes:
    """The same bytes, if they are UTF-8."""
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise invalid(
            "file",
            f"line {line} is not UTF-8 text; save the file as UTF-8 (in Excel, as CSV UTF-8)",
        ) from None
    return data
