package tensorfile

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// tiesKey is the metadata entry that holds the result of Ties as JSON. A file
// still has the data under every name, because other readers know nothing of it.
const tiesKey = "__tied_weights__"

// Tied reports whether a and b are the same view of the same storage.
func Tied(a, b *tensor.Dense) bool {
	return a != nil && b != nil && elem.Address(a.Raw) == elem.Address(b.Raw) && a.Dtype() == b.Dtype() &&
		slices.Equal(a.Shape(), b.Shape()) && slices.Equal(a.Strides(), b.Strides())
}

// Ties returns the sorted names of each tensor that has several.
func Ties(tensors map[string]*tensor.Dense) [][]string {
	var groups [][]string
	groupsAt := map[uintptr][]int{} // the indices of the groups that start at an address
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		if t == nil {
			continue
		}
		at := elem.Address(t.Raw)
		if i := slices.IndexFunc(groupsAt[at], func(g int) bool { return Tied(t, tensors[groups[g][0]]) }); i >= 0 {
			groups[groupsAt[at][i]] = append(groups[groupsAt[at][i]], name)
		} else {
			groupsAt[at], groups = append(groupsAt[at], len(groups)), append(groups, []string{name})
		}
	}
	return slices.DeleteFunc(groups, func(names []string) bool { return len(names) < 2 })
}

// takeTies removes the ties from the metadata. Its result maps each name of a group,
// other than the first, to the group's first name. It checks the ties against the
// data, which another program may have changed while it kept the metadata.
func takeTies(metadata map[string]string, entries map[string]entry) (map[string]string, error) {
	var groups [][]string
	if text, ok := metadata[tiesKey]; ok {
		if err := json.Unmarshal([]byte(text), &groups); err != nil {
			return nil, fmt.Errorf("the metadata %s is damaged: %w", tiesKey, err)
		}
		delete(metadata, tiesKey)
	}
	firstOf, seen := map[string]string{}, map[string]bool{}
	for _, names := range groups {
		names = slices.DeleteFunc(names, func(name string) bool { return entries[name].data == nil })
		for i, name := range names {
			if seen[name] {
				return nil, fmt.Errorf("the metadata %s is damaged: it has %q twice", tiesKey, name)
			}
			seen[name] = true
			if i == 0 {
				continue
			}
			if same, err := sameContent(entries[names[0]], entries[name]); err != nil {
				return nil, err
			} else if !same {
				return nil, fmt.Errorf("the metadata %s ties tensors %q and %q, but they differ", tiesKey, names[0], name)
			}
			firstOf[name] = names[0]
		}
	}
	return firstOf, nil
}

// sameContent compares two tensors without holding either in memory.
func sameContent(a, b entry) (bool, error) {
	var sums [2]uint64
	var hash maphash.Hash
	for i, e := range []entry{a, b} {
		hash.Reset()
		if err := e.eachChunk(func(_ int, raw []byte) { _, _ = hash.Write(raw) }); err != nil {
			return false, err
		}
		sums[i] = hash.Sum64()
	}
	return a.dtype == b.dtype && slices.Equal(a.shape, b.shape) && sums[0] == sums[1], nil
}
