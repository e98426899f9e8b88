import pytest
import transformers

from medcap.errors import MedcapError
from medcap.text import SubwordCodec
from tests.language_models import END, TEXTS, save_language_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_language_model(tmp_path_factory.mktemp("lm"))


def test_training_captions_keep_the_tokenizers_own_tokens(folder):
    codec = SubwordCodec(folder, prune=True, max_tokens=None)
    codec.fit([TEXTS[:1]])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    (ids,) = codec.targets(TEXTS[:1])
    assert [codec.kept[index] for index in ids] == tokenizer.encode(TEXTS[0])
    assert "".join(map(codec.piece, ids)) == TEXTS[0]
    assert len(codec) < len(tokenizer) == len(SubwordCodec(folder, prune=False, max_tokens=None))
    assert codec.start == codec.end
    assert [codec.token(index) for index in codec.banned] == ["<sep>"]
    assert SubwordCodec(folder, prune=False, max_tokens=3).targets(TEXTS[:1]) == [
        tokenizer.encode(TEXTS[0])[:3]
    ]


@pytest.mark.parametrize("text", [TEXTS[2], "Röntgen 5 µm ≥ 肺", f"before {END} after <sep>", ""])
def test_a_rebuilt_codec_writes_any_text_with_tokens_that_a_search_may_emit(folder, text):
    first = SubwordCodec(folder, prune=True, max_tokens=None)
    first.fit([TEXTS[:1]])
    codec = SubwordCodec("nowhere", prune=True, max_tokens=None, **first.saved_settings())
    (ids,) = codec.targets([text])
    assert codec.decode(ids) == text
    assert not {codec.end, *codec.banned} & set(ids)


def test_a_folder_with_no_tokenizer_is_refused(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(MedcapError, match="tokenizer"):
        SubwordCodec(str(tmp_path), prune=True, max_tokens=None)
