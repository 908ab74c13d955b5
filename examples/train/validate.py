"""Print the validation loss that transformers gets from a folder that -save wrote.

    python validate.py FOLDER TEXT_FILE
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOWS = 512


def main() -> None:
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("folder")
    p.add_argument("text", type=Path)
    p.add_argument("--save", metavar="FOLDER", help="then save the model again, as shards of bfloat16")
    args = p.parse_args()
    model = AutoModelForCausalLM.from_pretrained(args.folder).eval()
    tokenizer = AutoTokenizer.from_pretrained(args.folder)
    length = model.config.max_position_embeddings

    # The windows of validate, in main.go.
    tokens = torch.tensor(tokenizer(args.text.read_bytes().decode("utf-8-sig")).input_ids)
    windows = tokens[-max(len(tokens) // 10, length + 1) :].unfold(0, length + 1, length)
    count = min(len(windows), WINDOWS)
    windows = windows[torch.arange(count) * len(windows) // count]

    total = 0.0
    with torch.no_grad():
        for batch in windows.split(16):
            logits = model(batch[:, :-1]).logits.double()
            total += F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).item() * len(batch)
    print(total / count)

    if args.save:
        model.bfloat16().save_pretrained(args.save, max_shard_size="4KB")
        tokenizer.save_pretrained(args.save)


if __name__ == "__main__":
    main()
