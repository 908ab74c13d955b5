package hfconfig

import (
	"maps"
	"slices"
)

// ModelTypes returns the model types of the table, sorted.
func ModelTypes() []string { return slices.Sorted(maps.Keys(models)) }
