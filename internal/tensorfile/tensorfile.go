// Package tensorfile reads and writes dense tensors as safetensors files.
//
// Package safetensors encodes and decodes the header. It can check one only
// against a whole file in memory, so this package makes those checks, and then
// reads each tensor straight into its own storage.
package tensorfile

import (
	"github.com/nlpodyssey/safetensors"
	"gorgonia.org/tensor"
)

// The names that transformers gives to the weights in a folder.
const (
	singleName = "model.safetensors"
	indexName  = "model.safetensors.index.json"
)

// maxJSON bounds a header or an index. It is room for about 100,000 tensors.
const maxJSON = 16 << 20

// maxAxes bounds the rank of a tensor.
const maxAxes = 64

// metadataName is the one entry of a header that is not a tensor.
const metadataName = "__metadata__"

// dtypes are those that are held in memory as they are stored.
var dtypes = map[safetensors.DType]tensor.Dtype{
	safetensors.BOOL: tensor.Bool,
	safetensors.U8:   tensor.Uint8,
	safetensors.I8:   tensor.Int8,
	safetensors.U16:  tensor.Uint16,
	safetensors.I16:  tensor.Int16,
	safetensors.U32:  tensor.Uint32,
	safetensors.I32:  tensor.Int32,
	safetensors.U64:  tensor.Uint64,
	safetensors.I64:  tensor.Int64,
	safetensors.F32:  tensor.Float32,
	safetensors.F64:  tensor.Float64,
}
