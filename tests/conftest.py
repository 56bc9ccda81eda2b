import os

import pytest

pytest_plugins = ["tests.support.targets"]


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite golden files instead of comparing them")


def pytest_configure(config):
    """Compiled ops are shared between workers and kept between runs, apart from the user's own."""
    if not os.environ.get("KGEN_CACHE_DIR"):
        os.environ["KGEN_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "d" / "kgen")


@pytest.fixture
def golden(request):
    """Compares text with a golden file, or rewrites the file under --update-golden."""

    def compare(path, text):
        if request.config.getoption("--update-golden"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        assert path.exists(), f"{path} is missing: run pytest --update-golden"
        assert text == path.read_text(encoding="utf-8"), f"{path} is stale: review, then run pytest --update-golden"

    return compare
