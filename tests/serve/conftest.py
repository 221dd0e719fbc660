from tests.support.browsing import browser, shortened  # noqa: F401
