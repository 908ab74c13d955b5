"""Time llama.cpp on the model of decode.py; print a JSON line of seconds by case.

    python llama_cpp.py DIR [--format FORMAT] [decode] [prompt]

DIR is where llama.cpp is installed, with bin/llama-bench and the shared libraries in lib.
A build that does not use this CPU's vector instructions is refused, because it is no fair peer.
"""

import argparse
import ctypes as ct
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from decode import FORMATS, HEADS, HIDDEN, KEY_HEADS, LAYERS, PROMPT, REPLY, VOCAB, WIDTH

from peers import GgmlInit

# The name in llama.cpp's system_info of each flag in /proc/cpuinfo.
FEATURES = dict(avx2="AVX2", fma="FMA", f16c="F16C", avx512f="AVX512", avx512_bf16="AVX512_BF16", asimd="NEON")
GGML_TYPES = dict(float32=0, float16=1, bfloat16=30)


def require_vector_instructions(prefix: Path) -> None:
    ct.CDLL(str(prefix / "lib" / "libggml.so")).ggml_backend_load_all_from_path(bytes(prefix / "bin"))
    llama = ct.CDLL(str(prefix / "lib" / "libllama.so"))
    llama.llama_print_system_info.restype = ct.c_char_p
    info = llama.llama_print_system_info().decode()
    used, flags = re.findall(r"(\w+) = 1", info), Path("/proc/cpuinfo").read_text().split()
    if missing := [name for flag, name in FEATURES.items() if flag in flags and name not in used]:
        sys.exit(f"llama.cpp in {prefix} does not use {', '.join(missing)}, must be built for this CPU. system_info: {info}")


def write_gguf(prefix: Path, weights: str, path: Path) -> None:
    """Write the model with random weights and no tokenizer, through ggml. The norms stay float32."""
    lib, ptr = ct.CDLL(str(prefix / "lib" / "libggml-base.so")), ct.c_void_p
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
    truncated = (values.view(np.uint32) >> 16).astype(np.uint16)
    stored = dict(float32=values, float16=values.astype(np.float16), bfloat16=truncated)
    for name, (rows, columns) in (shapes | dict(token_embd=(VOCAB, WIDTH), output_norm=(1, WIDTH))).items():
        kind = weights if rows > 1 else "float32"
        tensor = ptr(lib.ggml_new_tensor_2d(memory, GGML_TYPES[kind], ct.c_int64(columns), ct.c_int64(rows)))
        lib.ggml_set_name(tensor, f"{name}.weight".encode())
        ct.memmove(lib.ggml_get_data(tensor), stored[kind].ctypes.data, stored[kind].itemsize * rows * columns)
        lib.gguf_add_tensor(file, tensor)
    lib.gguf_write_to_file(file, bytes(path), False)


def time_llama_cpp(prefix: Path, weights: str, cases: list[str]) -> dict[str, float]:
    """The better of its two kinds of attention. Its cache is float16."""
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(prefix, weights, path := Path(folder, "model.gguf"))

        def seconds(prompt: int, reply: int, cached: int) -> float:
            flags = f"-p {prompt} -n {reply} -d {cached} -t {len(os.sched_getaffinity(0))} -fa 0,1 -r 3 -o json"
            out = subprocess.check_output([prefix / "bin" / "llama-bench", "-m", path, *flags.split()])
            return min(statistics.median(run["samples_ns"]) for run in json.loads(out)) / 1e9

        return {case: seconds(PROMPT, 0, 0) if case == "prompt" else seconds(0, REPLY, PROMPT) / REPLY for case in cases}


def main() -> None:
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("prefix", type=Path, metavar="DIR")
    p.add_argument("cases", nargs="+", choices=("decode", "prompt"))
    p.add_argument("--format", choices=FORMATS, default="float32")
    args = p.parse_args()
    require_vector_instructions(args.prefix)
    print(json.dumps(time_llama_cpp(args.prefix, args.format, args.cases)))


if __name__ == "__main__":
    main()
