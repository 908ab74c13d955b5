"""Time generation in PyTorch and transformers; print a JSON line of seconds by case.

    python decode.py torch|torch-bf16 HEADS,KEY_HEADS,HEAD_DIM,TOKENS,LAYERS ...
    python decode.py transformers|transformers-compile [--format FORMAT] [decode] [prompt]

The first times one token of attention on a cache, without the rotation, for each of LAYERS caches in turn.
The second times a model of SmolLM2-135M's shape: one token after a prompt, and the prompt.
"""

import argparse
import json
from collections.abc import Callable

from timing import median_seconds, prepare_inductor

LAYERS, HEADS, KEY_HEADS, WIDTH, HIDDEN, VOCAB = 30, 9, 3, 576, 1536, 49152
PROMPT, REPLY = 128, 32
FORMATS = ("float32", "bfloat16", "float16")


def attention_step(case: str, bf16: bool) -> Callable[[], None]:
    import torch
    import torch.nn.functional as F

    heads, key_heads, dim, tokens, layers = map(int, case.split(","))
    dtype = torch.bfloat16 if bf16 else torch.float32
    pair = torch.rand(2, 1, key_heads, tokens, dim, dtype=dtype) - 0.5
    caches = [(k, v, k[:, :, -1:], v[:, :, -1:]) for k, v in pair.repeat(layers, 1, 1, 1, 1, 1)]
    # A group's heads as query rows: up to 3.5 times as fast as enable_gqa.
    q, new = (torch.randn(1, key_heads, rows, dim, dtype=dtype) for rows in (heads // key_heads, 1))

    @torch.inference_mode()
    def step() -> None:
        for k, v, last_k, last_v in caches:
            last_k.copy_(new)
            last_v.copy_(new)
            F.scaled_dot_product_attention(q, k, v)

    return step


def time_transformers(cases: list[str], compiled: bool, weights: str, duration: float) -> dict[str, float]:
    prepare_inductor()
    import torch
    from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM, StaticCache

    torch.set_grad_enabled(False)
    config = LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=WIDTH,
        intermediate_size=HIDDEN,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        num_key_value_heads=KEY_HEADS,
        tie_word_embeddings=True,
    )
    dtype = getattr(torch, weights)
    model = torch.compile(LlamaForCausalLM(config).to(dtype).eval(), dynamic=False, disable=not compiled)
    static = StaticCache(config, PROMPT + REPLY)
    static.early_initialization(1, KEY_HEADS, WIDTH // HEADS, dtype, "cpu")
    text, token, cache, room = torch.randint(VOCAB, (1, PROMPT)), torch.randint(VOCAB, (1, 1)), static, 0

    def prompt() -> None:
        nonlocal cache, room
        static.reset()
        cache, room = static if compiled else DynamicCache(), REPLY
        model(text, past_key_values=cache, logits_to_keep=1)

    def decode() -> None:
        nonlocal room
        if room == 0:
            prompt()  # too seldom to move the median
        room -= 1
        model(token, past_key_values=cache)

    return {case: median_seconds({"prompt": prompt, "decode": decode}[case], duration) for case in cases}


def main() -> None:
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("peer", choices=("torch", "torch-bf16", "transformers", "transformers-compile"))
    p.add_argument("cases", nargs="+")
    p.add_argument("--format", choices=FORMATS, default="float32")
    p.add_argument("--seconds", type=float, default=1)
    args = p.parse_args()
    if args.peer.startswith("torch"):
        result = {c: median_seconds(attention_step(c, "bf16" in args.peer), args.seconds) for c in args.cases}
    else:
        result = time_transformers(args.cases, "compile" in args.peer, args.format, args.seconds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
