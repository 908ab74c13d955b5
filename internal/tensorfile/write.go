package tensorfile

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/nlpodyssey/safetensors"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// Write replaces the file at path, or the model.safetensors of a folder, in one
// step. The same content always gives the same bytes. A float32 tensor that has
// an entry in narrowTo is rounded to that 16-bit dtype.
func Write(path string, tensors map[string]*tensor.Dense, narrowTo map[string]tensor.Dtype, metadata map[string]string) error {
	views, buffer := make(map[string]view, len(tensors)), new([]byte)
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if name == metadataName || !utf8.ValidString(name) {
			return fmt.Errorf("a tensor has the name %q, must have one in UTF-8 other than %s", name, metadataName)
		}
		var err error
		if views[name], err = newView(tensors[name], narrowTo[name], buffer); err != nil {
			return fmt.Errorf("tensor %q %w", name, err)
		}
	}
	stored := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if key == tiesKey {
			return fmt.Errorf("the metadata key %q is reserved", key)
		} else if !utf8.ValidString(key) || !utf8.ValidString(metadata[key]) {
			return fmt.Errorf("metadata %q is binary, must be UTF-8 text", key)
		}
		stored[key] = metadata[key]
	}
	if ties := Ties(tensors); len(ties) > 0 {
		text, _ := json.Marshal(ties) // strings always encode
		stored[tiesKey] = string(text)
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
		if err := safetensors.SerializeToWriter(views, stored, f); err != nil {
			return err
		}
		written, err := open(f.Name())
		if err != nil {
			return fmt.Errorf("the file would not load: %w", err)
		}
		return written.Close()
	})
}

// replace writes a new file beside path, and renames it to path once it is on the
// disk. When it returns, the new file survives a loss of power.
func replace(path string, write func(*os.File) error) error {
	earlier, err := os.Stat(path)
	if err == nil && !earlier.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	// These folders get a new entry: the file's own, and the parent of each new folder.
	changed := []string{filepath.Dir(path)}
	for dir := changed[0]; !isFolder(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		changed = append(changed, filepath.Dir(dir))
	}
	if err := os.MkdirAll(changed[0], 0o777); err != nil {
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
	if err := errors.Join(write(f), syncFile(f), f.Close()); err != nil {
		return err
	}
	err = os.Rename(f.Name(), path)
	for _, dir := range changed {
		err = errors.Join(err, syncFolder(dir))
	}
	return err
}

// syncFile is a variable so that tests can see what is synced, and when.
var syncFile = (*os.File).Sync

// syncFolder puts a folder's entries on the disk, where that is possible. It is
// not on Windows, on some file systems, or without permission to read the folder.
func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err == nil {
		err = errors.Join(syncFile(f), f.Close())
	}
	if runtime.GOOS == "windows" || errors.Is(err, os.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// A view is a safetensors.View. That package's own type refuses scalars.
type view struct {
	stored   safetensors.DType
	shape    []uint64
	elements dense.Numbers // in the tensor's own dtype, which may be wider than the stored one

	// All views convert into one buffer, since each is written before the next is read.
	buffer *[]byte
}

func newView(t *tensor.Dense, narrowTo tensor.Dtype, buffer *[]byte) (view, error) {
	elements, err := dense.Elements(t)
	if err != nil {
		return view{}, err
	}
	v, dtype := view{shape: make([]uint64, len(t.Shape())), elements: elements, buffer: buffer}, t.Dtype()
	for i, n := range t.Shape() {
		v.shape[i] = uint64(n)
	}
	if dtype == tensor.Float32 && dense.IsHalf(narrowTo) {
		if err := CheckRange(elem.Cast[float32](elements.Bytes()), narrowTo); err != nil {
			return view{}, err
		}
		dtype = narrowTo
	}
	for stored, inMemory := range dtypes {
		if inMemory == dtype {
			v.stored = stored
			return v, nil
		}
	}
	return view{}, fmt.Errorf("has dtype %v, must have one of a fixed size, such as int64", dtype)
}

func (v view) DType() safetensors.DType { return v.stored }
func (v view) Shape() []uint64          { return v.shape }
func (v view) DataLen() uint64          { return uint64(v.elements.Len()) * v.stored.Size() }

func (v view) Data() []byte {
	dtype := dtypes[v.stored]
	if v.elements.Is(dtype) && !bigEndian {
		return v.elements.Bytes()
	}
	raw := pool.Resize(v.buffer, int(v.DataLen()))
	dense.NumbersOver(dtype, raw).CopyFrom(v.elements)
	if bigEndian {
		swapBytes(raw, dtype)
	}
	return raw
}
