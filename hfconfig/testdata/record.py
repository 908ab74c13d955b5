#!/usr/bin/env python3
"""Records what reaches the attention function in each layer of transformers' models.

    go run ./examples/inspect -types | record.py SWEEP_DIR SUITE > layers.jsonl

SWEEP_DIR holds sweep.py, which runs a model without weights and records its rotated queries. This
script also records the heads, the mask, the soft cap and the sinks. SUITE is one of:

    classes   a few configs for each model type; the output is kept in classes.jsonl
    variants  about forty configs for each model type
    real      the published files in SWEEP_DIR's collection, and multimodal wrappers

Each output line has a config, and a record for each group of equal layers. In a record, "before" and
"after" are the numbers of keys that token PLACE sees on each side, or -1 if it sees them all. "score"
is the scaled dot product of the last rotated query with the vector cos(0), cos(1), ...
"""
import functools
import importlib
import inspect
import itertools
import json
import signal
import sys

sys.path.insert(0, sys.argv[1])
import sweep
import torch
from transformers import CONFIG_MAPPING, masking_utils

PLACE = 39_999
LAST = 1999  # the position of the last token; each further axis has 700 less
CLASSES = {"neomme": "NeoMMEModel", "paddleocr_vl_text": "PaddleOCRTextModel"}  # the model classes that sweep.py does not find
PATCHED = set()  # the modules whose pairs are put back in order
WITHOUT_IDS = ("csm", "higgs", "kyutai", "talker")  # these models take embeddings instead of token ids


def mask(batch_size, q_length, kv_length, mask_function, **_):
    """Returns a mask that hides nothing, labelled with how far the real one reaches."""
    zero = torch.tensor(0)
    seen = mask_function(zero, zero, torch.tensor(PLACE), torch.arange(2 * PLACE + 1)).expand(2 * PLACE + 1)
    blank = torch.zeros(batch_size, 1, q_length, kv_length)
    blank.reach = [-1 if side.all() else int(side.sum()) for side in (seen[:PLACE], seen[PLACE + 1:])]
    return blank


def watch(module, q, k, v, attention_mask=None, *_, attn_mask=None, scaling=None, softcap=None, **__):
    before, after = getattr(attn_mask if attention_mask is None else attention_mask, "reach", (-1, -1))
    query = q[0, 0, -1].double()
    score = query @ torch.arange(len(query)).double().cos() * (scaling or len(query) ** -0.5)
    score *= getattr(module, "key_multiplier", module.scaling if "PrivacyFilter" in type(module).__name__ else 1)
    raise sweep.Reached({
        "heads": [q.shape[1], getattr(module, "num_kv_heads", k.shape[1]), q.shape[3], v.shape[3]],
        "before": before, "after": after, "shares": getattr(module, "is_kv_shared_layer", False),
        "score": round(float(score), 4), "cap": softcap or 0, "sinks": getattr(module, "sinks", None) is not None,
    })


def probe(hidden, heads, width):
    return (sweep.X[:width] / 64).expand(*hidden.shape[:2], heads, width)


def watch_roformer(module, args, kwargs):
    """RoFormer has no attention function, so this stands in for what comes before its product."""
    given = inspect.signature(module.forward).bind(*args, **kwargs).arguments
    q = module.query(given["hidden_states"]).view(1, 2, module.num_attention_heads, -1).transpose(1, 2)
    watch(module, *module.apply_rotary_position_embeddings(given["sinusoidal_pos"], q, q), q, given["attention_mask"])


@functools.cache
def model_class(config_class):
    return sweep.model_class(config_class.__new__(config_class))[0]


def run(cfg, result):
    """Returns the record of each layer. A layer's input, packed by result, stands in for its output."""
    module = importlib.import_module(type(cfg).__module__.replace(".configuration_", ".modeling_"))
    cls = getattr(module, CLASSES[cfg.model_type]) if cfg.model_type in CLASSES else model_class(type(cfg))
    cfg._attn_implementation = "sdpa" if cfg.model_type == "falcon" else "eager"
    module.eager_attention_forward = watch
    if hasattr(module, "apply_rotary_pos_emb_interleave") and module not in PATCHED:
        module.apply_rotary_pos_emb_interleave = sweep.in_order(module.apply_rotary_pos_emb_interleave)
        PATCHED.add(module)
    model, records = sweep.build(cls, cfg), {}
    for m in model.modules():
        if hasattr(m, "_attn"):
            m._attn = functools.partial(watch, m)
        elif hasattr(m, "num_kv_heads"):  # Falcon
            torch.nn.functional.scaled_dot_product_attention = functools.partial(watch, m)
        elif hasattr(m, "rotary_value"):  # RoFormer
            m.register_forward_pre_hook(watch_roformer, with_kwargs=True)
        elif hasattr(m, "attn") and "Norm" in type(m).__name__:  # DBRX's block is named like a norm
            del m.forward
        elif hasattr(m, "temp"):  # ZAYA's norm of q and k
            m.forward = lambda q, k: (q, k)
        elif hasattr(m, "conv_qk_depthwise"):  # ZAYA's projections
            m.forward = lambda h, *_, m=m, **__: [probe(h, n, m.head_dim) for n in (m.num_attention_heads, *[m.num_key_value_heads] * 2)]
        elif hasattr(m, "map"):  # JetMoE's projection of q
            m.map = lambda h: (probe(h, cfg.num_attention_heads, cfg.kv_channels).flatten(2), None, None)
        elif "Sinusoidal" in type(m).__name__:
            m.forward = lambda *_, table=m.create_weight(): table[[3, LAST]]

    def visit(index, forward, kind, *args, **kwargs):
        try:
            if kind not in ("linear_attention", "conv", "moe", "mlp"):
                forward(*args, **kwargs)
            records[index] = {}
        except sweep.Reached as reached:
            records[index] = reached.args[0]
        return result(args[0] if args else kwargs["hidden_states"])

    stacks = (m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == cfg.num_hidden_layers)
    layers = max(stacks, key=lambda stack: len(list(stack.modules())))
    for index, (layer, kind) in enumerate(zip(layers, getattr(cfg, "layer_types", None) or itertools.repeat(None))):
        layer.forward = functools.partial(visit, index, layer.forward, kind)
    axes = 3 if any(hasattr(m, "mrope_section") for m in model.modules()) else 2 if cfg.model_type == "neomme" else 1
    positions = torch.tensor([[[3, LAST - 700 * axis]] for axis in range(axes)])
    inputs = {"position_ids": positions if axes > 1 else positions[0], "use_cache": False}
    if "input_ids" in inspect.signature(model.forward).parameters and not any(t in cfg.model_type for t in WITHOUT_IDS):
        inputs["input_ids"] = torch.full((1, 2), 5)
    else:
        inputs["inputs_embeds"] = torch.ones(1, 2, cfg.hidden_size)
    try:
        model(**inputs)
    except Exception:
        if len(records) < len(layers):
            raise
    if not any(records.values()):
        raise NotImplementedError("no layer reached an attention function")
    return [records.get(index, {}) for index in range(len(layers))]  # without an image, cross-attention layers do not run


def record(config):
    cls = CONFIG_MAPPING[config["model_type"]]
    cfg = cls.from_dict(cls._decode_special_floats(json.loads(json.dumps(config))))
    cfg = getattr(cfg, "text_config", None) or cfg.get_text_config()
    try:
        records = run(cfg, lambda hidden: hidden)
    except (ValueError, TypeError, IndexError, RuntimeError):
        records = run(cfg, lambda hidden: (hidden, None))
    groups = {}
    for i, layer in enumerate(records):
        groups.setdefault(json.dumps({k: v for k, v in layer.items() if v}), []).append(i)
    return {"config": config, "groups": [{"layers": layers} | json.loads(key) for key, layers in groups.items()]}


SIZES = {"hidden_size": 1024, "num_attention_heads": 8, "num_key_value_heads": 4, "num_hidden_layers": 7}
FEWER = {"num_kv_shared_layers": 1}
WINDOW = {"sliding_window": 24, "use_sliding_window": True, "max_window_layers": 3}
VARIANTS = sweep.VARIANTS | {
    "window": WINDOW,
    "window_alone": {"sliding_window": 24},
    "window_unused": WINDOW | {"use_sliding_window": False},
    "layer_types": WINDOW | {"layer_types": ["full_attention"] * 2 + ["sliding_attention"] * 5},
    "pattern": {"sliding_window_pattern": 3, "global_attn_every_n_layers": 5, "full_attention_interval": 2,
                "no_rope_layer_interval": 3, "local_attention": 20, "attention_chunk_size": 48},
    "null_key_heads": {"num_key_value_heads": None},
    "scale": {"query_pre_attn_scalar": 50, "attention_multiplier": 0.25, "attn_logit_softcapping": 7.0,
              "key_multiplier": 0.5, "qk_scale_factor": 2.0, "floor_scale": 2, "attn_scale": 0.3},
    "null_cap": {"attn_logit_softcapping": None},
    "value_dim": {"v_head_dim": 40, "qk_nope_head_dim": 24},
    "bidirectional": {"use_bidirectional_attention": True},
    "not_causal_window": WINDOW | {"is_causal": False},
    "decoder": {"is_decoder": True},
}
# Keys without which some classes do not run.
NEEDS = {
    "bamba": {"attn_layer_indices": [1, 4]},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "cohere_compass": {"rope_parameters": {t: {"rope_type": "default", "rope_theta": 1e4} for t in sweep.LAYERED[:2]}},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "kv_n_heads": 4, "clip_qkv": 100.0}},
    "deepseek_ocr2": {"num_hidden_layers": 7, "mlp_layer_types": ["dense"] * 7},
    "diffusion_gemma": {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8},
    "glm_ocr": {"head_dim": 64},
    "qwen3_omni_moe": {"head_dim": 128},
    "qwen3_omni_moe_talker": {"head_dim": 128, "shared_expert_intermediate_size": 8},
    "zamba2": {"use_mem_rope": True, "num_hidden_layers": 2, "layers_block_type": ["mamba", "hybrid"]},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "esm": {"position_embedding_type": "rotary", "vocab_size": 33, "pad_token_id": 1},
    "granitemoehybrid": {"position_embedding_type": "rope", "num_hidden_layers": 2, "layer_types": ["mamba", "attention"]},
    "lfm2_moe": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "qwen4_exp": {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 256, "indexer_budget": 8, "indexer_compress_ratio": 2},
    "roformer": {"max_position_embeddings": 2048},
    "nemotron": {"num_key_value_heads": 4},
    **dict.fromkeys(["hunyuan_v1_dense", "hunyuan_v1_moe", "ministral"], {"head_dim": 128}),
    **dict.fromkeys(["glm4v", "glm4v_moe", "glm_image"], {"partial_rotary_factor": 0.5}),
}

MIXED = ["full_attention", "sliding_attention"] * 3 + ["full_attention"]
# Extra cases for keys that only a few classes read.
OWN_KEYS = {
    "afmoe modernbert modernbert-decoder": [VARIANTS["pattern"]],
    "cohere2_moe": [{"first_k_dense_replace": 3}, {"first_k_dense_replace": 3, "prefix_dense_sliding_window_pattern": 2}],
    "deepseek_v3 minicpm3 mimo_v2_flash": [VARIANTS["value_dim"]],
    "deepseek_v3": [{"rope_interleave": False}, VARIANTS["yarn_mscale"]],
    "deepseek_v4": [{"compress_ratios": [0, 0, 4, 128, 4, 128, 0], "qk_rope_head_dim": 32, "rope_scaling": sweep.YARN}],
    "exaone4": [{"sliding_window": None, "layer_types": ["full_attention"] * 7}],
    "falcon": [{"new_decoder_architecture": True, "num_kv_heads": 2}, {"multi_query": False}],
    "falcon_h1 gemma2 granite llama4 muse_glimmer": [VARIANTS["scale"]],
    "gemma3": [{"use_bidirectional_attention": True, "sliding_window": size} for size in (24, 25)],
    "gemma4": [{"use_bidirectional_attention": "all", "sliding_window": 24}, {"num_global_key_value_heads": 1},
               {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "global_head_dim": 64},
               {"per_layer_config": {str(i): {"head_dim": 128, "num_key_value_heads": 2} for i in (5, 6)}}],
    "granite_swa": [{"layer_rope_theta": [0, 100.0, 100.0, 500.0, 1e4, 0, 500.0]}],
    "granitemoehybrid": [{"position_embedding_type": "nope"}],
    "laguna": [{"layer_types": MIXED, "num_attention_heads_per_layer": [8, 12] * 3 + [8]}],
    "lfm2": [{"full_attn_idxs": [2, 5]}],
    "llama mistral": [VARIANTS["not_causal_window"]],
    "llama4 smollm3": [WINDOW | {"no_rope_layers": [0, 1, 1, 0, 0, 1, 1]}],
    "mellum": [{"layer_types": MIXED}],
    "mllama": [{"cross_attention_layers": [1, 5]}],
    "muse_glimmer": [{"layer_rope_theta": [0, 1e4, 0, 1e4, 1e4, 1e4, 1e4]}],
    "olmo_hybrid": [{"rope_parameters": {"rope_theta": None}}, {"num_hidden_layers": 3}],
    "recurrent_gemma": [{"block_types": ["attention", "recurrent"], "attention_window_size": 9}],
    "step3p5": [{"layer_types": MIXED, "sliding_window": 9, "rope_theta": [5e6, 1e4] * 3 + [5e6], "partial_rotary_factors": [0.5, 1] * 3 + [0.5],
                 "attention_other_setting": {"num_attention_heads": 12}, "rope_scaling": VARIANTS["llama3"]["rope_scaling"]}],
    "zamba2": [{"use_mem_rope": False}],
    "zaya": [{"layer_types": ["hybrid", "hybrid_sliding"] * 3 + ["hybrid"], "sliding_window": 9}],
}


def cases(suite):
    if suite == "real":
        yield from (config for _, config in itertools.chain(sweep.real(), sweep.wrappers()))
        return
    for name in sys.stdin.read().split():
        model_type = next((t for t in (name + "_text", name + "_text_model", name) if t in CONFIG_MAPPING), None)
        if model_type in (None, "xlm-roberta") or "text_config" in CONFIG_MAPPING[model_type].sub_configs:
            continue
        bare, fields = {"model_type": model_type, **NEEDS.get(name, {})}, CONFIG_MAPPING[model_type].__dataclass_fields__
        small = SIZES | bare | ({"num_key_value_heads": 8} if "kv_lora_rank" in fields or name == "esmc" else {})
        small |= {key: n for key, n in FEWER.items() if key in fields}
        if suite == "classes":
            yield from [bare, small | WINDOW]
            yield from (small | keys for names, changes in OWN_KEYS.items() if name in names.split() for keys in changes)
        else:
            yield from (small | keys for keys in VARIANTS.values())


def main(suite):
    sweep.X = ((torch.arange(len(sweep.X)) * 37 + 11) % 129 - 64).float()
    masking_utils.find_packed_sequence_indices = lambda _: None
    for implementation in "eager", "sdpa":
        masking_utils.ALL_MASK_ATTENTION_FUNCTIONS.register(implementation, mask)
    signal.signal(signal.SIGPROF, sweep.give_up)
    for config in cases(suite):
        try:
            signal.setitimer(signal.ITIMER_PROF, 4, 0.1)
            try:
                line = record(config)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
            print(json.dumps(line, separators=(",", ":")), flush=True)
        except Exception as e:
            print(config.get("model_type"), "did not run:", " ".join(repr(e).split())[:120], file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[2])
