package tensorfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/nlpodyssey/safetensors"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Write replaces the file at path, or the model.safetensors of a folder, in one
// step. The same content always gives the same bytes.
func Write(path string, tensors map[string]*tensor.Dense, metadata map[string]string) error {
	views := make(map[string]view, len(tensors))
	for name, t := range tensors {
		if name == metadataName || !utf8.ValidString(name) {
			return fmt.Errorf("a tensor has the name %q, must have one in UTF-8 other than %s", name, metadataName)
		}
		var err error
		if views[name], err = newView(t); err != nil {
			return fmt.Errorf("tensor %q %w", name, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !utf8.ValidString(key) || !utf8.ValidString(metadata[key]) {
			return fmt.Errorf("metadata %q is binary, must be UTF-8 text", key)
		}
	}

	switch {
	case path == "":
		return errors.New("the path is empty")
	case isFolder(path) || os.IsPathSeparator(path[len(path)-1]):
		path = filepath.Join(path, singleName)
	case filepath.Ext(path) == ".json":
		return errors.New("the path ends in .json, which is for the index of a sharded checkpoint")
	}
	return replace(path, func(f *os.File) error {
		if err := safetensors.SerializeToWriter(views, metadata, f); err != nil {
			return err
		}
		written, err := open(f.Name())
		if err != nil {
			return fmt.Errorf("the file would not load: %w", err)
		}
		return written.Close()
	})
}

// replace writes a file beside path, and renames it once it is on the disk.
func replace(path string, write func(*os.File) error) error {
	earlier, err := os.Stat(path)
	if err == nil && !earlier.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(path+"."+rand.Text()[:8]+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if earlier != nil {
		_ = f.Chmod(earlier.Mode().Perm()) // some file systems have no permissions
	}
	if err := errors.Join(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// A view is a safetensors.View. The library's own refuses scalars.
type view struct {
	dtype safetensors.DType
	shape []uint64
	raw   []byte
}

func newView(t *tensor.Dense) (view, error) {
	elements, err := dense.Elements(t)
	if err != nil {
		return view{}, err
	}
	shape := make([]uint64, len(t.Shape()))
	for i, n := range t.Shape() {
		shape[i] = uint64(n)
	}
	for stored, held := range dtypes {
		if held == t.Dtype() {
			return view{stored, shape, elements.Bytes()}, nil
		}
	}
	return view{}, fmt.Errorf("has dtype %v, must have one of a fixed size", t.Dtype())
}

func (v view) DType() safetensors.DType { return v.dtype }
func (v view) Shape() []uint64          { return v.shape }
func (v view) Data() []byte             { return v.raw }
func (v view) DataLen() uint64          { return uint64(len(v.raw)) }
