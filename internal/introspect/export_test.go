package introspect

import (
	"maps"
	"slices"
)

var TypeName = typeName

// TypeNames returns the op types that the table has a row for.
func TypeNames() []string { return slices.Sorted(maps.Keys(table)) }
