package graph

import (
	"reflect"

	"gorgonia.org/gorgonia"
)

// Stock serves internal/program until that uses introspect.Describe.
func Stock(n *gorgonia.Node) (name string, fields reflect.Value) {
	v := reflect.Indirect(reflect.ValueOf(n.Op()))
	if !v.IsValid() || v.Type().PkgPath() != reflect.TypeFor[gorgonia.Node]().PkgPath() {
		return "", reflect.Value{}
	}
	return v.Type().Name(), v
}
