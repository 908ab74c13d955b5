// Package golden holds the tests that compare this module with recorded outputs
// of Hugging Face transformers and with ONNX's own test cases.
//
// The recordings are not part of the module. Each test is skipped unless an environment
// variable names the folder that it needs:
//
//	ROPE_GOLDEN_DIR   rotations by transformers, and ONNX's test cases
//	ROPE_CONFIGS_DIR  config.json files, and the queries that transformers rotates with them
//	ROPE_BLOCKS_DIR   attention blocks, with their weights, outputs and gradients
package golden
