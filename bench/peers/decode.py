"""Time generation in PyTorch, transformers and llama.cpp; print a JSON line of seconds by case.

    python decode.py torch|torch-bf16 HEADS,KEY_HEADS,HEAD_DIM,TOKENS,LAYERS ...
    python decode.py transformers|transformers-compile|llama.cpp [decode] [prompt]

The first times one token of attention on a cache, without the rotation, for each of LAYERS caches in turn.
The second times a float32 model of SmolLM2-135M's shape: one token after a prompt, and the prompt.
"""

import argparse
import ctypes as ct
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import median_seconds, prepare_inductor

LAYERS, HEADS, KEY_HEADS, WIDTH, HIDDEN, VOCAB = 30, 9, 3, 576, 1536, 49152
PROMPT, REPLY = 128, 32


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


def time_transformers(cases: list[str], compiled: bool, duration: float) -> dict[str, float]:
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
    model = torch.compile(LlamaForCausalLM(config).eval(), dynamic=False, disable=not compiled)
    static = StaticCache(config, PROMPT + REPLY)
    static.early_initialization(1, KEY_HEADS, WIDTH // HEADS, torch.float32, "cpu")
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


def write_gguf(path: Path) -> None:
    """Write the model with random weights and no tokenizer, through ggml."""
    import numpy as np

    from peers import GgmlInit

    lib, ptr = ct.CDLL(str(Path(sys.prefix, "lib", "libggml-base.so"))), ct.c_void_p
    for f in (lib.ggml_init, lib.ggml_new_tensor_2d, lib.ggml_get_data, lib.gguf_init_empty):
        f.restype = ptr
    file, memory = ptr(lib.gguf_init_empty()), ptr(lib.ggml_init(GgmlInit(1 << 30, None, False)))
    lib.gguf_set_val_str(file, b"general.architecture", b"llama")
    lib.gguf_set_val_str(file, b"tokenizer.ggml.model", b"none")
    lib.gguf_set_val_f32(file, b"llama.attention.layer_norm_rms_epsilon", ct.c_float(1e-5))
    sizes = dict(context_length=8192, embedding_length=WIDTH, feed_forward_length=HIDDEN, block_count=LAYERS)
    sizes |= {"vocab_size": VOCAB, "attention.head_count": HEADS, "attention.head_count_kv": KEY_HEADS}
    for name, size in sizes.items():
        lib.gguf_set_val_u32(file, f"llama.{name}".encode(), size)

    keys = WIDTH // HEADS * KEY_HEADS
    block = dict(attn_q=(WIDTH, WIDTH), attn_k=(keys, WIDTH), attn_v=(keys, WIDTH), attn_output=(WIDTH, WIDTH))
    block |= dict(ffn_gate=(HIDDEN, WIDTH), ffn_up=(HIDDEN, WIDTH), ffn_down=(WIDTH, HIDDEN))
    block |= dict(attn_norm=(1, WIDTH), ffn_norm=(1, WIDTH))
    shapes = {f"blk.{i}.{name}": shape for i in range(LAYERS) for name, shape in block.items()}
    values = np.random.default_rng(0).normal(0, 0.02, VOCAB * WIDTH).astype(np.float32)
    for name, (rows, columns) in (shapes | dict(token_embd=(VOCAB, WIDTH), output_norm=(1, WIDTH))).items():
        tensor = ptr(lib.ggml_new_tensor_2d(memory, 0, ct.c_int64(columns), ct.c_int64(rows)))  # type 0 is float32
        lib.ggml_set_name(tensor, f"{name}.weight".encode())
        ct.memmove(lib.ggml_get_data(tensor), values.ctypes.data, 4 * rows * columns)
        lib.gguf_add_tensor(file, tensor)
    lib.gguf_write_to_file(file, bytes(path), False)


def time_llama_cpp(cases: list[str]) -> dict[str, float]:
    """The better of its two kinds of attention. Its cache is float16."""
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(path := Path(folder, "model.gguf"))

        def seconds(prompt: int, reply: int, cached: int) -> float:
            flags = f"-p {prompt} -n {reply} -d {cached} -t {len(os.sched_getaffinity(0))} -fa 0,1 -r 3 -o json"
            out = subprocess.check_output([Path(sys.prefix, "bin", "llama-bench"), "-m", path, *flags.split()])
            return min(statistics.median(run["samples_ns"]) for run in json.loads(out)) / 1e9

        return {case: seconds(PROMPT, 0, 0) if case == "prompt" else seconds(0, REPLY, PROMPT) / REPLY for case in cases}


def main() -> None:
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("peer", choices=("torch", "torch-bf16", "transformers", "transformers-compile", "llama.cpp"))
    p.add_argument("cases", nargs="+")
    p.add_argument("--seconds", type=float, default=1)
    args = p.parse_args()
    if args.peer.startswith("torch"):
        result = {c: median_seconds(attention_step(c, "bf16" in args.peer), args.seconds) for c in args.cases}
    elif args.peer == "llama.cpp":
        result = time_llama_cpp(args.cases)
    else:
        result = time_transformers(args.cases, "compile" in args.peer, args.seconds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
