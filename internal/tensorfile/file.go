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
	"github.com/gorgonia-rope/rope/internal/half"
)

// A file is an open safetensors file whose header agrees with its size.
type file struct {
	*os.File
	metadata map[string]string
	entries  []entry // in the order of their data, which comes next in the file
}

type entry struct {
	name  string
	dtype safetensors.DType
	shape []int
	size  int // elements
}

// openRegular refuses folders, and the pipes and devices that have no size.
func openRegular(path string) (f *os.File, size int64, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	if f, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat() // of what was opened, which a save may have replaced since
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

// readHeader's errors continue the name of the file.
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
	if err != nil {
		return fmt.Errorf("has a damaged or unsupported header: %.300s", err.Error())
	}
	f.metadata = header.Metadata()
	return f.list(header.Tensors(), size-8-length)
}

// decodeHeader first refuses what the library would let pass: a name that has
// two meanings, and long lists, which cost it a hundred times their size.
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
		var fields json.RawMessage
		if name == metadataName {
			err = entries.Decode(new(map[string]string))
		} else if err = entries.Decode(&fields); bytes.Count(fields, []byte(",")) > maxAxes+2 {
			err = fmt.Errorf("tensor %q has more than %d axes, or other fields", name, maxAxes)
		}
		if err != nil {
			return header, err
		}
	}
	err = json.Unmarshal(text, &header)
	return header, err
}

// list checks that the tensors cover the bytes after the header, each once.
func (f *file) list(infos map[string]*safetensors.TensorInfo, available uint64) error {
	names := slices.SortedFunc(maps.Keys(infos), func(a, b string) int {
		return cmp.Or(slices.Compare(infos[a].DataOffsets[:], infos[b].DataOffsets[:]), cmp.Compare(a, b))
	})
	var end uint64
	for _, name := range names {
		info := infos[name]
		e := entry{name: name, dtype: info.DType}
		for _, n := range info.Shape {
			e.shape = append(e.shape, int(min(n, math.MaxInt)))
		}
		var err error
		if e.size, err = dense.Size(e.shape); err != nil {
			return fmt.Errorf("has a tensor %q that %w", name, err)
		}
		want := [2]uint64{end, end + uint64(e.size)*e.dtype.Size()}
		if info.DataOffsets != want {
			return fmt.Errorf("has a damaged header: tensor %q, %v of shape %v, has the offsets %v, must have %v",
				name, e.dtype, e.shape, info.DataOffsets, want)
		}
		if end = want[1]; end > available {
			return fmt.Errorf("is truncated: it has %d bytes of data, and tensor %q ends at %d", available, name, end)
		}
		f.entries = append(f.entries, e)
	}
	if end < available {
		return fmt.Errorf("is damaged: %d bytes follow its last tensor", available-end)
	}
	return nil
}

// readTensors adds all that the file holds to tensors.
func (f *file) readTensors(tensors map[string]*tensor.Dense) error {
	for _, e := range f.entries {
		t, err := f.next(e)
		if err != nil {
			return fmt.Errorf("%s: reading tensor %q: %w", f.Name(), e.name, err)
		}
		tensors[e.name] = t
	}
	return nil
}

func (f *file) next(e entry) (*tensor.Dense, error) {
	if dtype, ok := dtypes[e.dtype]; ok {
		size := e.size * int(e.dtype.Size())
		raw := dense.Cast[byte](make([]uint64, (size+7)/8))[:size:size] // aligned for any dtype
		_, err := io.ReadFull(f, raw)
		return dense.Over(dtype, e.shape, raw), err
	}

	widen := func(bits uint16) float32 { return half.Float16(bits).Float32() }
	if e.dtype == safetensors.BF16 {
		widen = func(bits uint16) float32 { return half.BFloat16(bits).Float32() }
	}
	floats, buffer := make([]float32, e.size), make([]uint16, min(e.size, 1<<15))
	for part := range slices.Chunk(floats, len(buffer)) {
		if _, err := io.ReadFull(f, dense.Cast[byte](buffer[:len(part)])); err != nil {
			return nil, err
		}
		for i := range part {
			part[i] = widen(buffer[i])
		}
	}
	return dense.New(e.shape, floats), nil
}
