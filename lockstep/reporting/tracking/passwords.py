"""Keeping the password in `MLFLOW_TRACKING_URI` out of all that Lockstep prints or stores.

A library that misreads an address repeats pieces of its password, as a host or a port. So the
address is not taken apart as a well-formed one would be: whatever might be secret counts as secret.
"""

import logging
import os
import re
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "***"
SCHEME = re.compile(r"[\w+.:-]+://")
# In a query or an ODBC string, which may be percent-encoded.
SECRET_KEY = re.compile(r"(?:pass\w*|pwd|secret|token|key)(?:\s|\+|%20)*(?:=|%3D)", re.IGNORECASE)
WORD = re.compile(r"[^\W_]+")


def redact_address(uri: str) -> str:
    """Return the address without its user, its password and its options."""
    scheme, rest = _split(uri)
    if _is_a_path(uri):
        return scheme + rest.partition("?")[0]
    if "@" in re.sub(r"^[^/?#]*@", "", rest) and re.search("[?#]|=", rest.rpartition("@")[0]):
        return scheme + HIDDEN  # the password may be on either side of the last @
    place = re.split(r"[?#;]", rest.rpartition("@")[2])[0]
    return scheme + (HIDDEN if SECRET_KEY.search(place) else place)


def would_be_misread(uri: str) -> bool:
    """Return whether a part of the password could be taken for the host, and be sent out."""
    scheme, rest = _split(uri)
    if _is_a_path(uri):
        return False
    if not scheme:  # MLflow would make a folder of that name
        return True
    if scheme.startswith("http"):
        before = rest.rpartition("@")[0]
        return ":" in before and bool(re.search(r"[/?#\\]", before))
    # SQLAlchemy ends the password at its first @, wherever that is.
    credentials = re.match(r"[^:/]*(?::[^@]*)?@", rest)
    if credentials and re.search(r"\?.*" + SECRET_KEY.pattern, credentials[0], re.IGNORECASE):
        return True
    after = rest[credentials.end() :] if credentials else rest
    return "@" in re.split(r"\?[\w.-]+=", after)[0]


def redact_password(text: str) -> str:
    """Hide the password in a library's message: whole or in pieces, however it is encoded."""
    secrets = _secrets(os.environ.get("MLFLOW_TRACKING_URI", ""))
    secrets.append(os.environ.get("MLFLOW_TRACKING_PASSWORD", ""))
    decoded = {decode(each) for each in secrets for decode in (str, unquote, unquote_plus)}
    forms = {encode(each) for each in decoded for encode in (str, _quoted, _quoted_with_plus)}
    words = {word for each in decoded for word in WORD.findall(each)}
    if not (pieces := sorted((forms | words) - {""}, key=len, reverse=True)):
        return text
    patterns = [re.escape(each) if each[2:] else rf"\b{re.escape(each)}\b" for each in pieces]
    text = re.sub("|".join(patterns), HIDDEN, text, flags=re.IGNORECASE)
    last = re.search(r"[^\W_]{3,}$", text)  # a message that was cut short may end within it
    if last and any(word.startswith(last[0]) for word in words):
        return text[: last.start()] + HIDDEN
    return text


def hide_password_in_logs() -> None:
    """MLflow has one handler for its own loggers, and for those of SQLAlchemy and Alembic."""
    for handler in logging.getLogger("mlflow").handlers:
        handler.addFilter(_hide_in_record)


def _hide_in_record(record: logging.LogRecord) -> bool:
    text = logging.Formatter().format(record)  # with the traceback, if there is one
    if (hidden := redact_password(text)) != text:
        record.msg, record.args, record.exc_info, record.exc_text = hidden, (), None, None
    return True


def _secrets(uri: str) -> list[str]:
    rest = _split(uri)[1]
    credentials = "" if _is_a_path(uri) else rest.rpartition("@")[0]
    user, colon, password = credentials.partition(":")
    key = SECRET_KEY.search(rest)
    # A token may stand in the user's place. An unescaped & or ; may be part of an option's value.
    return [password if colon else user, rest[key.end() :] if key else ""]


def _split(uri: str) -> tuple[str, str]:
    scheme = SCHEME.match(uri)
    return (scheme[0], uri[scheme.end() :]) if scheme else ("", uri)


def _is_a_path(uri: str) -> bool:
    scheme, rest = _split(uri)
    if scheme:
        return scheme.startswith(("sqlite", "file")) and rest.startswith("/")
    return not (SECRET_KEY.search(uri) or re.match(r"[^/\\]{2,}:.*@", uri))


def _quoted(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def _quoted_with_plus(text: str) -> str:
    return quote_plus(text, errors="surrogateescape")
