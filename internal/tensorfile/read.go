package tensorfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Content is what Read found.
type Content struct {
	Tensors  map[string]*tensor.Dense
	Stored   map[string]tensor.Dtype // the dtype of each tensor in the file
	Metadata map[string]string
}

// Read reads a file, the shards that an index lists, or a folder that has either.
// 16-bit floats become float32, except in tensors of two or more axes if
// keepMatrices is set. Names that shared a tensor in Write share one again.
func Read(path string, keepMatrices bool) (*Content, error) {
	path, err := locate(path)
	if err != nil {
		return nil, err
	}
	paths, shardOf := []string{path}, map[string]string{}
	if filepath.Ext(path) == ".json" {
		if shardOf, err = readIndex(path); err != nil {
			return nil, err
		}
		paths = slices.Compact(slices.Sorted(maps.Values(shardOf)))
	}

	c := &Content{map[string]*tensor.Dense{}, map[string]tensor.Dtype{}, map[string]string{}}
	var entries []entry
	for _, shard := range paths {
		f, err := open(shard)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		entries = append(entries, f.entries...)
		maps.Copy(c.Metadata, f.metadata)
	}
	byName, err := checkShards(entries, shardOf)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	ties, err := takeTies(c.Metadata, byName)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	for _, e := range entries {
		c.Stored[e.name] = e.dtype
		if _, tied := ties[e.name]; tied {
			continue
		}
		if dense.IsHalf(e.dtype) && (!keepMatrices || len(e.shape) < 2) {
			c.Tensors[e.name], err = e.readWidened()
		} else {
			c.Tensors[e.name], err = e.read()
		}
		if err != nil {
			return nil, err
		}
	}
	for name, first := range ties {
		c.Tensors[name] = c.Tensors[first]
	}
	return c, nil
}

// locate returns the file to read in a folder, and any other path as it is. Like
// transformers, it prefers a single file to an index.
func locate(path string) (string, error) {
	if !isFolder(path) {
		return path, nil
	}
	files, err := os.ReadDir(path)
	for _, name := range []string{singleName, indexName, adapterName} {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return filepath.Join(path, name), nil
		}
	}
	if err != nil {
		return "", err
	}
	hint := ""
	for _, f := range slices.Backward(files) {
		switch filepath.Ext(f.Name()) {
		case ".safetensors":
			hint = fmt.Sprintf(" (to read its %s, give the path of that file)", f.Name())
		case ".bin", ".pt", ".pth", ".gguf":
			hint = cmp.Or(hint, fmt.Sprintf(" (its %s must first be converted to safetensors)", f.Name()))
		}
	}
	return "", fmt.Errorf("%s has neither %s nor %s%s: %w", path, singleName, indexName, hint, fs.ErrNotExist)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// readIndex returns the path of each tensor's shard.
func readIndex(path string) (map[string]string, error) {
	f, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size > maxJSON {
		return nil, fmt.Errorf("%s has %d bytes, an index must have at most %d MiB", path, size, maxJSON>>20)
	}
	text, err := io.ReadAll(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%s is not a valid index of shards: %w", path, err)
	}
	if len(index.Shards) == 0 {
		return nil, fmt.Errorf("%s is not an index of shards: it has no weight_map", path)
	}
	for name, shard := range index.Shards {
		if !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("%s puts tensor %q in %q, must name a file in its own folder", path, name, shard)
		}
		index.Shards[name] = filepath.Join(filepath.Dir(path), shard)
	}
	return index.Shards, nil
}

// checkShards returns the entries by name. Each must appear once, in the shard
// that the index gives. The caller puts the index's name before an error.
func checkShards(entries []entry, shardOf map[string]string) (map[string]entry, error) {
	byName := map[string]entry{}
	for _, e := range entries {
		if other, ok := byName[e.name]; ok {
			return nil, fmt.Errorf("has tensor %q twice, in %s and in %s", e.name, other.path, e.path)
		}
		byName[e.name] = e
	}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		if byName[name].path != shardOf[name] {
			return nil, fmt.Errorf("puts tensor %q in %s, which does not have it", name, shardOf[name])
		}
	}
	return byName, nil
}
