"""Convert a SmolLM2 checkpoint to GGUF: `python local_model_gguf.py CHECKPOINT_DIRECTORY OUTPUT`.

conda-forge's llama.cpp has no converter, and upstream's needs PyTorch. This needs only `gguf` and `numpy`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
BFloat16 = NDArray[np.uint16]  # numpy has no bfloat16, so this holds the raw bits.


def convert_checkpoint(checkpoint: Path, output: Path) -> None:
    config, tokenizer, tokenizer_config = (
        json.loads((checkpoint / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(output, "llama")
    _add_architecture(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(tokenizer_config["chat_template"])
    _add_weights(writer, config, checkpoint / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_architecture(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    tokens_by_id = {token_id: token for token, token_id in tokenizer["model"]["vocab"].items()}
    token_types = [gguf.TokenType.NORMAL] * len(tokens_by_id)
    for added_token in tokenizer["added_tokens"]:
        token_types[added_token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens_by_id[token_id] for token_id in range(len(tokens_by_id))])
    writer.add_token_types(token_types)
    writer.add_token_merges(
        [" ".join(pair) if isinstance(pair, list) else pair for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer: gguf.GGUFWriter, config: Json, file: Path) -> None:
    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _read_tensors(file):
        layer = name.removesuffix(".weight")
        if head_count := rotary_head_counts.get(layer.rpartition(".")[2]):
            weights = _interleave_rows(weights, head_count)
        target = f"{tensor_names[layer]}.weight"
        if weights.ndim == 1:  # llama.cpp requires float32 norms. A bfloat16 is the upper half of a float32.
            writer.add_tensor(target, np.left_shift(weights, 16, dtype=np.uint32).view(np.float32))
        else:
            writer.add_tensor(target, weights.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)


def _read_tensors(file: Path) -> Iterator[tuple[str, BFloat16]]:
    """Yield the tensors in a safetensors `file`, which holds a JSON index's length, the index, and then the data."""
    with file.open("rb") as stream:
        index = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_offset = stream.tell()
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}, and only BF16 can be converted")
        yield name, np.memmap(file, np.uint16, "r", data_offset + entry["data_offsets"][0], tuple(entry["shape"]))


def _interleave_rows(weights: BFloat16, head_count: int) -> BFloat16:
    """Reorder rows for rotary embeddings: Transformers pairs rows half a head apart, and llama.cpp adjacent rows."""
    head_size = len(weights) // head_count
    rows = [
        start + row + half
        for start in range(0, len(weights), head_size)
        for row in range(head_size // 2)
        for half in (0, head_size // 2)
    ]
    return weights[rows]


if __name__ == "__main__":
    convert_checkpoint(Path(sys.argv[1]), Path(sys.argv[2]))
