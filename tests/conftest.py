import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["TEXTATTACK_DETECT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """Real corpora and logs beside the checkout. They only add cases."""
    if not SHARED.is_dir():
        pytest.skip("no ../shared/data beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Folders of tiny models: a trained sentiment victim, a pair model, an encoder, an LM."""
    import tiny_classifiers

    return tiny_classifiers.save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def reviews():
    import tiny_classifiers

    return tiny_classifiers.TEXTS


@pytest.fixture(scope="session")
def victim(models):
    from textattack_detect._models.victim import Victim

    return Victim.of(models.victim)
