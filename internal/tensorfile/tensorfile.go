// Package tensorfile reads and writes dense tensors as safetensors files.
//
// Package safetensors encodes and decodes the header. It can only check a header
// against a whole file in memory, so this package makes those checks itself, and
// then reads each tensor straight into its own storage.
package tensorfile

import (
	"slices"

	"github.com/nlpodyssey/safetensors"
	"golang.org/x/sys/cpu"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// The names that transformers and PEFT give to the weights in a folder.
const (
	singleName  = "model.safetensors"
	indexName   = "model.safetensors.index.json"
	adapterName = "adapter_model.safetensors"
)

// maxJSON is the most bytes that a header or an index may have. It is room for
// about 100,000 tensors.
const maxJSON = 16 << 20

// maxAxes is the highest rank that a tensor may have.
const maxAxes = 64

// metadataName is the one entry of a header that is not a tensor.
const metadataName = "__metadata__"

// dtypes maps each type of a file to that of a tensor with the same bits.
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
	safetensors.F16:  dense.Float16,
	safetensors.BF16: dense.BFloat16,
	safetensors.F32:  tensor.Float32,
	safetensors.F64:  tensor.Float64,
}

// bigEndian is a variable so that tests can reach the code for such hosts.
var bigEndian = cpu.IsBigEndian

// swapBytes reverses each element in place. Files are little-endian, so a
// big-endian host calls it after reading and before writing.
func swapBytes(raw []byte, dtype tensor.Dtype) {
	for element := range slices.Chunk(raw, int(dtype.Size())) {
		slices.Reverse(element)
	}
}
