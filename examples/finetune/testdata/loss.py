"""Print the mean loss that transformers gets from a folder on a file of JSON lines.

    python loss.py DATA FOLDER...
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    # The dynamic scaling remembers the longest sequence so far, so go from short to long.
    rows.sort(key=lambda row: len(row["input_ids"]))
    for folder in sys.argv[2:]:
        model, info = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        assert not any(info.values()), info
        total = count = 0
        for row in rows:
            ids, labels = torch.tensor([row["input_ids"]]), torch.tensor([row.get("labels", row["input_ids"])])
            targets = int((labels[0, 1:] != -100).sum())
            total, count = total + model(ids, labels=labels).loss.item() * targets, count + targets
        print(total / count)


if __name__ == "__main__":
    main()
