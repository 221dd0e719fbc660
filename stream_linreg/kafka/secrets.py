"""Secrets and authorities, from where the settings say that they are."""

import os
import ssl
from pathlib import Path

from stream_linreg.errors import SettingsError


def trusting(ca: str | None, flag: str) -> ssl.SSLContext:
    """Verifies servers by the authorities in that file, or by the system's."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise SettingsError(f"cannot load {flag} {ca}: {error.strerror}") from None
    # Python 3.13 changed the defaults, and by them refuses an authority from a plain `openssl req -x509`.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def read_secret(path: str | None, variable: str) -> str:
    if path is None:
        return os.environ.get(variable, "")
    try:
        return Path(path).read_text(encoding="utf-8").rstrip("\r\n")
    except OSError as error:
        raise SettingsError(f"cannot read the password file {path}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"the password file {path} is not UTF-8 text") from None
