"""Time a training step of a Llama-style model in PyTorch or JAX; print one JSON line.

    python models.py torch|torch-compile|torch-bf16|torch-bf16-compile|jax|jax-bf16 DIMS [--seconds S]

DIMS is batch,seq,layers,heads,kv_heads,head_dim,hidden,vocab[,rank].
With a rank, only low-rank adapters on q and v learn, and the bfloat16 PyTorch peers hold the rest in bfloat16.
A step is forward, backward, clipping and AdamW on random tokens. The time is a median after a warm-up.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from timing import median_seconds, prepare_inductor


class Dims(NamedTuple):
    batch: int
    seq: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    hidden: int
    vocab: int
    rank: int = 0

    @property
    def width(self) -> int:
        return self.heads * self.head_dim


def torch_step(d: Dims, bf16: bool, compiled: bool) -> Callable[[], float]:
    prepare_inductor()
    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

    pair = torch.arange(d.head_dim).double() % (d.head_dim // 2)
    angle = torch.outer(torch.arange(d.seq).double(), 10000 ** (-2 * pair / d.head_dim))
    cos, sin = angle.cos().float(), angle.sin().float()

    stored = torch.bfloat16 if bf16 and d.rank else torch.float32

    def linear(a: int, b: int) -> nn.Linear:
        return nn.Linear(a, b, bias=False, dtype=stored)

    class Adapted(nn.Module):
        def __init__(self, a: int, b: int) -> None:
            super().__init__()
            self.base = linear(a, b)
            self.lora = nn.Sequential(nn.Linear(a, d.rank, bias=False), nn.Linear(d.rank, b, bias=False))

        def forward(self, x: Tensor) -> Tensor:
            return self.base(x) + self.lora(x)

    adapted = Adapted if d.rank else linear

    def heads(x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, d.head_dim)).transpose(1, 2)

    def rotate(x: Tensor) -> Tensor:
        a, b = x.chunk(2, -1)
        return (x * cos + torch.cat((-b, a), -1) * sin).to(x.dtype)

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = (nn.RMSNorm(d.width, 1e-5, dtype=stored) for _ in range(2))
            self.q, self.out = adapted(d.width, d.width), linear(d.width, d.width)
            self.k, self.v = (f(d.width, d.kv_heads * d.head_dim) for f in (linear, adapted))
            self.gate, self.up = linear(d.width, d.hidden), linear(d.width, d.hidden)
            self.down = linear(d.hidden, d.width)

        def forward(self, x: Tensor) -> Tensor:
            h = self.norm1(x)
            q, k, v = rotate(heads(self.q(h))), rotate(heads(self.k(h))), heads(self.v(h))
            h = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=d.kv_heads < d.heads)
            x = x + self.out(h.transpose(1, 2).flatten(2))
            h = self.norm2(x)
            return x + self.down(F.silu(self.gate(h)) * self.up(h))

    blocks = (Block() for _ in range(d.layers))
    table, norm = nn.Embedding(d.vocab, d.width, dtype=stored), nn.RMSNorm(d.width, 1e-5, dtype=stored)
    model = nn.Sequential(table, *blocks, norm, linear(d.width, d.vocab))
    learned = [p for name, p in model.named_parameters() if p.requires_grad_(not d.rank or "lora" in name).requires_grad]
    adam = torch.optim.AdamW(learned, 1e-3, fused=True)

    @torch.compile(dynamic=False, disable=not compiled)
    def loss_of(text: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())

    def step() -> float:
        loss = loss_of(torch.randint(d.vocab, (d.batch, d.seq + 1)))
        adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learned, 1.0)
        adam.step()
        return loss.item()

    return step


def jax_step(d: Dims, bf16: bool) -> Callable[[], float]:
    import jax
    import jax.numpy as jnp
    import numpy as np

    random = np.random.default_rng(0)
    angle = np.outer(np.arange(d.seq), 10000 ** (-2 * np.arange(d.head_dim // 2) / d.head_dim))[:, None]
    cos, sin = np.cos(angle).astype("f"), np.sin(angle).astype("f")
    kv, low = d.kv_heads * d.head_dim, jnp.bfloat16 if bf16 else jnp.float32

    def matrix(a: int, b: int) -> jax.Array:
        return jnp.asarray(random.normal(0, (3 * a) ** -0.5, (a, b)), jnp.float32)

    def block() -> dict[str, jax.Array]:
        shapes = dict(q=(d.width, d.width), k=(d.width, kv), v=(d.width, kv), out=(d.width, d.width))
        shapes |= dict(gate=(d.width, d.hidden), up=(d.width, d.hidden), down=(d.hidden, d.width))
        return {n: matrix(*s) for n, s in shapes.items()} | dict(n1=jnp.ones(d.width), n2=jnp.ones(d.width))

    def dot(x: jax.Array, w: jax.Array) -> jax.Array:
        return jnp.matmul(x.astype(low), w.astype(low), preferred_element_type=jnp.float32)

    def norm(x: jax.Array, gain: jax.Array) -> jax.Array:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * gain

    def heads(x: jax.Array) -> jax.Array:
        return x.reshape(d.batch, d.seq, -1, d.head_dim)

    def rotate(x: jax.Array) -> jax.Array:
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate((a * cos - b * sin, a * sin + b * cos), -1)

    def loss_of(learned: dict, frozen: dict, text: jax.Array) -> jax.Array:
        p = learned | frozen
        x = p["embed"][text[:, :-1].ravel()]
        for i, w in enumerate(p["blocks"]):
            h = norm(x, w["n1"])
            q, k, v = (dot(h, w[n]) + (dot(dot(h, p[n][i][0]), p[n][i][1]) if n in p else 0) for n in "qkv")
            q, k, v = rotate(heads(q)), rotate(heads(k)), heads(v)
            x += dot(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape), w["out"])
            h = norm(x, w["n2"])
            x += dot(jax.nn.silu(dot(h, w["gate"])) * dot(h, w["up"]), w["down"])
        logs = jax.nn.log_softmax(dot(norm(x, p["norm"]), p["head"]))
        return -jnp.take_along_axis(logs, text[:, 1:].reshape(-1, 1), 1).mean()

    def update(state: tuple, frozen: dict, text: jax.Array) -> tuple[tuple, jax.Array]:
        p, m, v, t = state
        loss, g = jax.value_and_grad(loss_of)(p, frozen, text)
        clip = jnp.minimum(1, jax.lax.rsqrt(sum(jnp.vdot(x, x) for x in jax.tree.leaves(g))))
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * (clip * g) ** 2, v, g)
        size = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        p = jax.tree.map(lambda p, m, v: p * (1 - 1e-5) - size * m / (jnp.sqrt(v) + 1e-8), p, m, v)
        return (p, m, v, t + 1), loss

    params = dict(embed=matrix(d.vocab, d.width), blocks=[block() for _ in range(d.layers)])
    params |= dict(norm=jnp.ones(d.width), head=matrix(d.width, d.vocab))
    frozen = params if d.rank else {}
    if d.rank:
        params = {n: [(matrix(d.width, d.rank), matrix(d.rank, b)) for _ in range(d.layers)] for n, b in (("q", d.width), ("v", kv))}
    state = (params, *(jax.tree.map(jnp.zeros_like, params) for _ in range(2)), jnp.float32(1))
    compiled = jax.jit(update, donate_argnums=0)

    def step() -> float:
        nonlocal state
        state, loss = compiled(state, frozen, random.integers(d.vocab, size=(d.batch, d.seq + 1)))
        return float(loss)

    return step


def main() -> None:
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("peer", choices=("torch", "torch-compile", "torch-bf16", "torch-bf16-compile", "jax", "jax-bf16"))
    p.add_argument("dims", help=",".join(Dims._fields))
    p.add_argument("--seconds", type=float, default=3)
    args = p.parse_args()
    d = Dims(*map(int, args.dims.split(",")))
    bf16 = "bf16" in args.peer
    step = jax_step(d, bf16) if "jax" in args.peer else torch_step(d, bf16, "compile" in args.peer)
    rate = round(d.batch * d.seq / median_seconds(step, args.seconds))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    print(json.dumps({"peer": args.peer, "dims": ",".join(map(str, d)), "tokens_per_s": rate, "peak_mib": peak}))


if __name__ == "__main__":
    main()
