package introspect

import (
	"fmt"
	"reflect"
	"unsafe"

	"gorgonia.org/gorgonia"
)

// These private fields are read directly because Gorgonia's accessors are unfit.
// ExprGraph.From searches the graph, writes to it, and is wrong once a node has
// been removed. ExprGraph.To erases repeated readers. UnsafeLet allocates and
// cannot unbind, and unbinding recycles the tensor. The rest have no accessor.
var (
	nodeOperands = findField[gorgonia.Node, gorgonia.Nodes]("children")
	nodeValue    = findField[gorgonia.Node, gorgonia.Value]("boundTo")
	nodeGroup    = findField[gorgonia.Node, string]("group")
	nodeName     = findField[gorgonia.Node, string]("name")
	graphReaders = findField[gorgonia.ExprGraph, map[*gorgonia.Node]gorgonia.Nodes]("to")
	graphHashes  = findField[gorgonia.ExprGraph, map[uint32]*gorgonia.Node]("byHash")
	graphLeaves  = findField[gorgonia.ExprGraph, gorgonia.Nodes]("leaves")
)

// A field is a private field of type F in the struct S.
type field[S, F any] struct {
	offset uintptr
	err    error // if S has no such field
}

func findField[S, F any](name string) field[S, F] {
	f, ok := reflect.TypeFor[S]().FieldByName(name)
	if !ok || f.Type != reflect.TypeFor[F]() {
		return field[S, F]{err: errMissingField(reflect.TypeFor[S](), name)}
	}
	return field[S, F]{offset: f.Offset}
}

// of returns the field of s. If the field is missing, which [CheckVersion]
// reports, it returns a zero value.
func (f *field[S, F]) of(s *S) *F {
	if f.err != nil {
		return new(F)
	}
	return (*F)(unsafe.Add(unsafe.Pointer(s), f.offset))
}

// opFields reads the private fields of one of Gorgonia's ops, including those of
// the structs that it embeds. A missing field reads as zero, and sets err.
type opFields struct {
	value reflect.Value
	err   error
}

// typeName returns the name of the op's type if that is one of Gorgonia's, and
// otherwise "".
func typeName(op gorgonia.Op) string {
	v := reflect.Indirect(reflect.ValueOf(op))
	if !v.IsValid() || v.Type().PkgPath() != reflect.TypeFor[gorgonia.Node]().PkgPath() {
		return ""
	}
	return v.Type().Name()
}

func fieldsOf(op gorgonia.Op) *opFields {
	return &opFields{value: reflect.Indirect(reflect.ValueOf(op))}
}

// get returns the named field, provided that it has the kind of T.
func get[T any](f *opFields, name string) reflect.Value {
	want := reflect.TypeFor[T]()
	if f.value.Kind() == reflect.Struct {
		v := f.value.FieldByName(name)
		if v.Kind() == want.Kind() && (v.Kind() != reflect.Slice && v.Kind() != reflect.Pointer || v.Type().Elem() == want.Elem()) {
			return v
		}
	}
	f.err = errMissingField(f.value.Type(), name)
	return reflect.Zero(want)
}

func (f *opFields) int(name string) int       { return int(get[int](f, name).Int()) }
func (f *opFields) bool(name string) bool     { return get[bool](f, name).Bool() }
func (f *opFields) float(name string) float64 { return get[float64](f, name).Float() }

func (f *opFields) ints(name string) []int {
	v := get[[]int](f, name)
	list := make([]int, v.Len())
	for i := range list {
		list[i] = int(v.Index(i).Int())
	}
	return list
}

func errMissingField(in reflect.Type, name string) error {
	return errVersion(fmt.Sprintf("%v has no field %s of the expected type", in, name))
}
