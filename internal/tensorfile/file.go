package tensorfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/nlpodyssey/safetensors"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A file is an open safetensors file whose header agrees with its size.
type file struct {
	*os.File
	metadata map[string]string
	entries  []entry // in the order of their data
}

// An entry is a tensor in an open file.
type entry struct {
	name, path string
	dtype      tensor.Dtype
	shape      []int
	data       *io.SectionReader
}

// openRegular opens a file and returns its size. It refuses folders, pipes and
// devices before opening them, since opening a pipe can block.
func openRegular(path string) (f *os.File, size int64, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	if f, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat() // again, because a save may have replaced the file in between
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

func open(path string) (*file, error) {
	osFile, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	f := &file{File: osFile}
	if err := f.readHeader(uint64(size)); err != nil {
		return nil, errors.Join(fmt.Errorf("%s %w", path, err), f.Close())
	}
	return f, nil
}

// readHeader reads and checks the header of a file of the given size. The caller
// puts the file's name before an error.
func (f *file) readHeader(size uint64) error {
	var start [8]byte
	if _, err := io.ReadFull(f, start[:]); err != nil {
		return fmt.Errorf("is truncated: it has %d bytes, and no header: %w", size, err)
	}
	length := binary.LittleEndian.Uint64(start[:])
	switch {
	case string(start[:]) == "version ":
		return errors.New("is a Git LFS pointer, not the weights: run git lfs pull")
	case length > maxJSON:
		return fmt.Errorf("is not a safetensors file with a header of at most %d MiB: it starts with %q", maxJSON>>20, start[:])
	case length > size-8:
		return fmt.Errorf("is truncated: it has %d bytes, and its header alone needs %d", size, length+8)
	}

	text := make([]byte, length)
	if _, err := io.ReadFull(f, text); err != nil {
		return fmt.Errorf("is unreadable: %w", err)
	}
	header, err := decodeHeader(text)
	if errors.Is(err, errDtype) {
		return fmt.Errorf("has a %w", err)
	} else if err != nil {
		return fmt.Errorf("has a damaged header: %.300s", err.Error())
	}
	f.metadata = header.Metadata()
	return f.listEntries(header.Tensors(), 8+length, size-8-length)
}

// errDtype ends the error for a tensor whose type cannot be read, such as an 8-bit float.
var errDtype = errors.New("which is not supported: convert the checkpoint to bfloat16, float16 or float32")

// decodeHeader checks each entry before package safetensors decodes the header.
// That package accepts a name that appears twice, and needs a hundred times the
// size of a long list in memory.
func decodeHeader(text []byte) (header safetensors.Metadata, err error) {
	entries, seen := json.NewDecoder(bytes.NewReader(text)), map[json.Token]bool{}
	if first, _ := entries.Token(); first != json.Delim('{') {
		return header, errors.New("it is not a JSON object")
	}
	for entries.More() {
		name, err := entries.Token()
		if err != nil {
			return header, err
		} else if seen[name] {
			return header, fmt.Errorf("it has %q twice", name)
		}
		seen[name] = true
		if name == metadataName {
			err = entries.Decode(new(map[string]string))
		} else {
			err = checkFields(name, entries)
		}
		if err != nil {
			return header, err
		}
	}
	err = json.Unmarshal(text, &header)
	return header, err
}

// checkFields checks the next value of a header, which describes a tensor.
func checkFields(name json.Token, header *json.Decoder) error {
	var fields json.RawMessage
	if err := header.Decode(&fields); err != nil {
		return err
	}
	// There are commas between the axes, between the two offsets, and between the three fields.
	if bytes.Count(fields, []byte(",")) > maxAxes+2 {
		return fmt.Errorf("tensor %q has more than %d axes, or unknown fields", name, maxAxes)
	}
	var info struct{ Dtype string }
	if err := json.Unmarshal(fields, &info); err != nil {
		return err
	}
	if _, err := safetensors.ParseDType(info.Dtype); err != nil && info.Dtype != "" {
		return fmt.Errorf("tensor %.200q of type %.20s, %w", name, info.Dtype, errDtype)
	}
	return nil
}

// listEntries checks that the tensors cover the available bytes from start on,
// without gaps or overlaps.
func (f *file) listEntries(infos map[string]*safetensors.TensorInfo, start, available uint64) error {
	names := slices.SortedFunc(maps.Keys(infos), func(a, b string) int {
		return cmp.Or(slices.Compare(infos[a].DataOffsets[:], infos[b].DataOffsets[:]), cmp.Compare(a, b))
	})
	var end uint64
	for _, name := range names {
		info := infos[name]
		e := entry{name: name, path: f.Name(), dtype: dtypes[info.DType]}
		for _, n := range info.Shape {
			e.shape = append(e.shape, int(min(n, math.MaxInt)))
		}
		size, err := dense.Size(e.shape)
		if err != nil {
			return fmt.Errorf("has a tensor %q that %w", name, err)
		}
		want := [2]uint64{end, end + uint64(size)*info.DType.Size()}
		if info.DataOffsets != want {
			return fmt.Errorf("has a damaged header: tensor %q, %v of shape %v, has the offsets %v, must have %v",
				name, info.DType, e.shape, info.DataOffsets, want)
		}
		if end = want[1]; end > available {
			return fmt.Errorf("is truncated: it has %d bytes of data, and tensor %q ends at %d", available, name, end)
		}
		e.data = io.NewSectionReader(f, int64(start+want[0]), int64(want[1]-want[0]))
		f.entries = append(f.entries, e)
	}
	if end < available {
		return fmt.Errorf("is damaged: %d bytes follow its last tensor", available-end)
	}
	return nil
}

// read returns the tensor with the dtype that it has in the file.
func (e entry) read() (*tensor.Dense, error) {
	size := e.data.Size()
	raw := elem.Cast[byte](make([]uint64, (size+7)/8))[:size:size] // aligned for any dtype
	return dense.Over(e.dtype, e.shape, raw), e.readAt(raw, 0)
}

// readWidened returns a tensor of 16-bit floats as float32.
func (e entry) readWidened() (*tensor.Dense, error) {
	wide := dense.NumbersOver(tensor.Float32, make([]byte, 2*e.data.Size()))
	err := e.eachChunk(func(offset int, raw []byte) {
		wide.Slice(offset/2, (offset+len(raw))/2).CopyFrom(dense.NumbersOver(e.dtype, raw))
	})
	return dense.Over(tensor.Float32, e.shape, wide.Bytes()), err
}

// eachChunk reads the tensor through a small buffer. Offsets are in bytes.
func (e entry) eachChunk(visit func(offset int, raw []byte)) error {
	buffer, loan := pool.Borrow[byte](64 << 10)
	defer loan.Release()
	size := int(e.data.Size())
	for offset := 0; offset < size; offset += len(buffer) {
		raw := buffer[:min(len(buffer), size-offset)]
		if err := e.readAt(raw, offset); err != nil {
			return err
		}
		visit(offset, raw)
	}
	return nil
}

// readAt fills raw with elements in the host's byte order.
func (e entry) readAt(raw []byte, offset int) error {
	if n, err := e.data.ReadAt(raw, int64(offset)); n < len(raw) {
		return fmt.Errorf("%s: reading tensor %q: %w", e.path, e.name, err)
	}
	if bigEndian {
		swapBytes(raw, e.dtype)
	}
	return nil
}
