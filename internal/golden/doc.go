// Package golden holds the tests that compare this module with recorded outputs
// of Hugging Face transformers and with ONNX's own test cases.
//
// The recordings are not part of the module. The environment variable
// ROPE_GOLDEN_DIR names their folder, and the tests are skipped without it.
package golden
