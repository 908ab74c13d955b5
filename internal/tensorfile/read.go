package tensorfile

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gorgonia.org/tensor"
)

// Read returns the tensors and the metadata of a file, of the shards that an
// index lists, or of a folder that has either. 16-bit floats become float32.
func Read(path string) (map[string]*tensor.Dense, map[string]string, error) {
	path, err := locate(path)
	if err != nil {
		return nil, nil, err
	}
	paths, shardOf := []string{path}, map[string]string{}
	if filepath.Ext(path) == ".json" {
		if shardOf, err = readIndex(path); err != nil {
			return nil, nil, err
		}
		paths = slices.Compact(slices.Sorted(maps.Values(shardOf)))
	}

	var files []*file
	for _, shard := range paths {
		f, err := open(shard)
		if err != nil {
			return nil, nil, err
		}
		defer f.Close()
		files = append(files, f)
	}
	if err := checkShards(files, shardOf); err != nil {
		return nil, nil, fmt.Errorf("%s %w", path, err)
	}

	tensors, metadata := map[string]*tensor.Dense{}, map[string]string{}
	for _, f := range files {
		if err := f.readTensors(tensors); err != nil {
			return nil, nil, err
		}
		maps.Copy(metadata, f.metadata)
	}
	return tensors, metadata, nil
}

// locate returns the file or the index in a folder, and any other path as it is.
func locate(path string) (string, error) {
	if !isFolder(path) {
		return path, nil
	}
	single, index := filepath.Join(path, singleName), filepath.Join(path, indexName)
	_, noSingle := os.Lstat(single)
	_, noIndex := os.Lstat(index)
	switch {
	case noSingle == nil && noIndex == nil:
		return "", fmt.Errorf("%s has both %s and %s: give the path of one", path, singleName, indexName)
	case noSingle == nil:
		return single, nil
	case noIndex == nil:
		return index, nil
	}
	return "", fmt.Errorf("%s has neither %s nor %s: %w", path, singleName, indexName, noSingle)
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

// checkShards requires each tensor to be in one file, and in the one that the
// index names. Errors continue the name of the index.
func checkShards(files []*file, shardOf map[string]string) error {
	found := map[string]string{}
	for _, f := range files {
		for _, e := range f.entries {
			if other, ok := found[e.name]; ok {
				return fmt.Errorf("has tensor %q twice, in %s and in %s", e.name, other, f.Name())
			}
			found[e.name] = f.Name()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		if found[name] != shardOf[name] {
			return fmt.Errorf("puts tensor %q in %s, which does not have it", name, shardOf[name])
		}
	}
	return nil
}
