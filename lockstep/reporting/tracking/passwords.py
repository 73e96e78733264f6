"""Keeping the password in `MLFLOW_TRACKING_URI` out of everything Lockstep prints or stores.

A library that misreads an address can print pieces of the password as the host or the port. So
this module uses no URL parser, and treats anything that might be secret as secret.
"""

import logging
import os
import re
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "***"
SCHEME = re.compile(r"[\w+.:-]+://")
# The key before a secret in a query or an ODBC string, which may be percent-encoded.
SECRET_KEY = re.compile(r"(?:pass\w*|pwd|secret|token|key)(?:\s|\+|%20)*(?:=|%3D)", re.IGNORECASE)
WORD = re.compile(r"[^\W_]+")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def redact_address(uri: str) -> str:
    """Return the address without its user, password and options."""
    scheme, rest = _split_scheme(uri)
    if _is_path(uri):
        return scheme + rest.partition("?")[0]
    before_last_at, _, after_last_at = rest.rpartition("@")
    if "@" in re.sub(r"^[^/?#]*@", "", rest) and re.search("[?#=]", before_last_at):
        return scheme + HIDDEN  # the password may be on either side of the last @
    location = re.split(r"[?#;]", after_last_at)[0]
    return scheme + (HIDDEN if SECRET_KEY.search(location) else location)


def would_be_misread(uri: str) -> bool:
    """Return whether part of the password could be mistaken for the host, and so be sent out."""
    scheme, rest = _split_scheme(uri)
    if _is_path(uri):
        return False
    if not scheme:  # MLflow would create a folder with the password in its name
        return True
    if scheme.startswith("http"):
        before_last_at = rest.rpartition("@")[0]
        return ":" in before_last_at and bool(re.search(r"[/?#\\]", before_last_at))
    # SQLAlchemy ends the password at its first @, wherever that is.
    credentials = re.match(r"[^:/]*(?::[^@]*)?@", rest)
    if credentials and re.search(r"\?.*" + SECRET_KEY.pattern, credentials[0], re.IGNORECASE):
        return True
    after_credentials = rest[credentials.end() :] if credentials else rest
    return "@" in re.split(r"\?[\w.-]+=", after_credentials)[0]


def redact_password(text: str) -> str:
    """Hide the password in a library's message, whether it is whole, in pieces or encoded."""
    secrets = {decode(secret) for secret in _secrets() for decode in (str, unquote, unquote_plus)}
    words = {word for secret in secrets for word in WORD.findall(secret)}
    pieces = secrets | words
    for secret in secrets:
        raw = secret.encode(errors="surrogateescape")
        pieces |= {quote(raw, safe=""), quote_plus(raw)}
    patterns = [  # a piece of one or two characters is hidden only where it is a whole word
        re.escape(piece) if len(piece) > 2 else rf"\b{re.escape(piece)}\b"
        for piece in sorted(pieces - {""}, key=len, reverse=True)
    ]
    if not patterns:
        return text
    text = re.sub("|".join(patterns), HIDDEN, text, flags=re.IGNORECASE)
    last_word = re.search(r"[^\W_]{3,}$", text)  # a truncated message may end inside the password
    if last_word and any(word.startswith(last_word[0]) for word in words):
        return text[: last_word.start()] + HIDDEN
    return text


def hide_password_in_logs() -> None:
    """Filter MLflow's log handler, which SQLAlchemy and Alembic also write to."""
    for handler in logging.getLogger("mlflow").handlers:
        handler.addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    text = logging.Formatter().format(record)  # includes the traceback, if there is one
    if (redacted := redact_password(text)) != text:
        record.msg, record.args, record.exc_info, record.exc_text = redacted, (), None, None
    return True


def _secrets() -> list[str]:
    """Return each string in MLflow's environment variables that may be a password or a token."""
    rest = _split_scheme(tracking_uri())[1]
    credentials = "" if _is_path(tracking_uri()) else rest.rpartition("@")[0]
    user, colon, password = credentials.partition(":")
    key = SECRET_KEY.search(rest)
    return [
        password if colon else user,  # a token may take the user's place
        rest[key.end() :] if key else "",  # to the end, since it may contain an unescaped & or ;
        os.environ.get("MLFLOW_TRACKING_PASSWORD", ""),
    ]


def _split_scheme(uri: str) -> tuple[str, str]:
    scheme = SCHEME.match(uri)
    return (scheme[0], uri[scheme.end() :]) if scheme else ("", uri)


def _is_path(uri: str) -> bool:
    scheme, rest = _split_scheme(uri)
    if scheme:
        return scheme.startswith(("sqlite", "file")) and rest.startswith("/")
    return not (SECRET_KEY.search(uri) or re.match(r"[^/\\]{2,}:.*@", uri))
