import pytest


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    pytest.importorskip("transformers")
    from tests.language_models import save_language_model

    return save_language_model(tmp_path_factory.mktemp("llama"), "llama")
