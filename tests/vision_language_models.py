"""Tiny random vision-language models with real processors and chat templates, saved as the hub would serve them."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.language_models import TEXTS

TEXT = {
    **{"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3},
    **{"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": 1024},
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.3}
VIT = {**VISION, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def template(image, opening, closing, reply):
    return (
        "{% for m in messages %}" + opening + "{% for c in m['content'] %}"
        "{% if c['type'] == 'image' %}" + image + "{% else %}{{ c['text'] }}{% endif %}"
        "{% endfor %}" + closing + "{% endfor %}{% if add_generation_prompt %}" + reply + "{% endif %}"
    )


def tokenizer(*special, **named):
    own = Tokenizer(models.BPE())
    own.pre_tokenizer, own.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokens = ["<pad>", "<bos>", "<eos>", "<turn>", *special, *named.values()]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    own.train_from_iterator(
        TEXTS, trainers.BpeTrainer(special_tokens=tokens, initial_alphabet=alphabet, show_progress=False)
    )
    usual = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": "<eos>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=own, extra_special_tokens=named, **usual)


def text_config(words, **settings):
    return {
        **TEXT,
        "vocab_size": len(words),
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        **settings,
    }


def idefics3():
    """SmolVLM's architecture: tiles, and an answer that starts with a space."""
    rows = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    words = tokenizer("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>", *rows)
    images = hf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    chat = template("<image>", "{{ m['role'] }}: ", "<turn>", "assistant:")
    processor = hf.Idefics3Processor(images, words, image_seq_len=4, chat_template=chat)
    return processor, hf.Idefics3Config(
        vision_config=VIT,
        text_config=text_config(words, model_type="llama"),
        image_token_id=words.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
    )


def llava():
    """A central crop, and features from an inner layer."""
    words = tokenizer(image_token="<image>")
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    chat = template("<image> ", "{{ m['role'] }}: ", "<turn>", "assistant:")
    sizes = {"patch_size": 8, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}
    return hf.LlavaProcessor(images, words, chat_template=chat, **sizes), hf.LlavaConfig(
        vision_config={**VIT, "model_type": "clip_vision_model"},
        text_config=text_config(words, model_type="llama"),
        image_token_index=words.image_token_id,
    )


def gemma3():
    """MedGemma's architecture: image tokens that see each other, and a sliding window."""
    words = tokenizer(boi_token="<boi>", eoi_token="<eoi>", image_token="<image>")
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    chat = "<bos>" + template("<boi>", "{{ m['role'] }}|", "<turn>", "assistant|")
    layers = {"sliding_window": 48, "layer_types": ["full_attention", "sliding_attention"]}
    return hf.Gemma3Processor(images, words, chat_template=chat, image_seq_length=4), hf.Gemma3Config(
        vision_config=VIT,
        text_config=text_config(words, tie_word_embeddings=False, query_pre_attn_scalar=16, **layers),
        tie_word_embeddings=False,
        mm_tokens_per_image=4,
        boi_token_index=words.boi_token_id,
        eoi_token_index=words.eoi_token_id,
        image_token_index=words.image_token_id,
    )


def qwen3_vl():
    """The default's architecture: tokens that follow the image's size, positions on three axes, deeper features."""
    names = {
        "image": "image_pad",
        "video": "video_pad",
        "vision_start": "vision_start",
        "vision_end": "vision_end",
    }
    words = tokenizer(**{f"{key}_token": f"<|{name}|>" for key, name in names.items()})
    images = hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 32**2, "longest_edge": 96**2})
    chat = template("<|vision_start|><|image_pad|><|vision_end|>", "{{ m['role'] }}|", "<turn>", "assistant|")
    rope = {
        "rope_type": "default",
        "rope_theta": 100.0,
        "mrope_section": [4, 2, 2],
        "mrope_interleaved": True,
    }
    vision = {
        "depth": 2,
        "num_heads": 2,
        "patch_size": 8,
        "out_hidden_size": 32,
        "num_position_embeddings": 16,
    }
    return hf.Qwen3VLProcessor(images, words, hf.Qwen3VLVideoProcessor(), chat), hf.Qwen3VLConfig(
        vision_config={**VISION, **vision, "deepstack_visual_indexes": [0]},
        text_config=text_config(words, rope_parameters=rope),
        **{f"{key}_token_id": getattr(words, f"{key}_token_id") for key in names},
    )


ARCHITECTURES = {make.__name__: make for make in (idefics3, llava, gemma3, qwen3_vl)}


def save_vlm(folder, kind="idefics3", seed=0):
    """Generation stops at the end of a text or of a turn, and both are made likelier."""
    processor, config = ARCHITECTURES[kind]()
    torch.manual_seed(seed)
    network = hf.AutoModelForImageTextToText.from_config(config)
    for parameter in network.parameters():
        if parameter.dim() == 2:  # Some start at zero, which would hide the image.
            torch.nn.init.normal_(parameter, std=0.3)
    network.generation_config.eos_token_id = [2, 3]
    with torch.no_grad():
        network.get_output_embeddings().weight[2:4] *= 2
        network.get_output_embeddings().weight[config.image_token_id] = 0
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


class Plain:
    """The same model, used as its card would say, with nothing of medcap."""

    def __init__(self, name, **options):
        self.processor, self.options = hf.AutoProcessor.from_pretrained(name), options
        self.network = hf.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)

    def inputs(self, image, prompt, answer=None):
        turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
        turns += [{"role": "assistant", "content": [{"type": "text", "text": answer}]}] if answer else []
        text = self.processor.apply_chat_template(turns, add_generation_prompt=not answer)
        return self.processor(
            text=[text], images=[[image.convert("RGB")]], return_tensors="pt", **self.options
        )

    def caption(self, image, prompt, steps):
        inputs = self.inputs(image, prompt)
        ids = self.network.generate(**inputs, do_sample=False, max_new_tokens=steps)
        text = self.processor.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return " ".join(text.replace("\ufffd", "").split())

    def loss(self, image, prompt, answer):
        """The summed cross entropy of the answer's tokens and of the one that closes it, and their number."""
        inputs, asked = self.inputs(image, prompt, answer), self.inputs(image, prompt)["input_ids"].shape[1]
        with torch.no_grad():
            logits = self.network(**inputs).logits[0, asked - 1 : -1]
        wanted = inputs["input_ids"][0, asked:]
        return float(torch.nn.functional.cross_entropy(logits, wanted, reduction="sum")), len(wanted)
