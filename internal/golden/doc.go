// Package golden holds the tests that compare this module with recorded outputs
// of Hugging Face transformers and with ONNX's own test cases.
//
// The recordings are not part of the module. Environment variables name their
// folders, and the tests are skipped without them: ROPE_GOLDEN_DIR for rotations,
// ROPE_CONFIGS_DIR for config.json files and ROPE_BLOCKS_DIR for attention blocks.
package golden
