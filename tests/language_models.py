"""Tiny random language models with a real tokenizer, saved as the hub would serve them."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

END = "<|endoftext|>"
TEXTS = [
    "Axial CT of the chest showing a nodule in the left lung (arrow).",
    "Chest X-ray showing an effusion on the right.",
    "MRI of the head with a mass. Ultrasound of the abdomen with a cyst.",
]
ARCHITECTURES = {
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 96},
    "llama": {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2},
    "mistral": {
        **{"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2},
        **{"num_key_value_heads": 1, "sliding_window": 5},
    },
}
GEMMA = {"gemma3_text": {**ARCHITECTURES["llama"], "num_key_value_heads": 1, "head_dim": 8}}


def save_language_model(folder, kind="gpt2"):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=[END, "<sep>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END).save_pretrained(folder)
    ids = {"vocab_size": tokenizer.get_vocab_size() + 3, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(
        kind, initializer_range=0.4, **ids, **(ARCHITECTURES | GEMMA)[kind]
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
