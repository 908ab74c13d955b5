"""Train transformers' Llama from the weights and batches of llama_test.go, and record its losses.

    ROPE_PYTHON=python go test ./nn -run LlamaFollows -record
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file


def main(start: str, result: str) -> None:
    weights = load_file(start)
    tokens, labels = weights.pop("tokens"), weights.pop("labels")
    config = transformers.LlamaConfig(
        vocab_size=29,
        hidden_size=32,
        intermediate_size=40,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(config)
    model.load_state_dict(weights | {"lm_head.weight": weights["model.embed_tokens.weight"]})
    matrices, gains = ([p for p in model.parameters() if p.ndim == ndim] for ndim in (2, 1))
    adam = torch.optim.AdamW([{"params": matrices, "weight_decay": 0.1}, {"params": gains, "weight_decay": 0}], 0.01)
    warm_up = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: min(1, (step + 1) / 4))

    losses, norms = [], []
    for x, y in zip(tokens, labels, strict=True):
        loss = model(x, labels=y, shift_labels=y).loss
        adam.zero_grad()
        loss.backward()
        losses.append(round(loss.item(), 7))
        norms.append(round(torch.nn.utils.clip_grad_norm_(model.parameters(), 3.5).item(), 7))
        adam.step()
        warm_up.step()
    source = f"transformers {transformers.__version__}, PyTorch {torch.__version__}"
    Path(result).write_text(json.dumps({"source": source, "losses": losses, "norms": norms}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
