package hfconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// An object is a JSON object whose values are decoded only when they are read. So a key that
// this package does not need may hold anything.
type object struct {
	doc    *document
	prefix string // its path, such as "text_config.rope_scaling."
	fields map[string]json.RawMessage
}

// A value is the content of one key. A null counts as missing. The methods that convert a value
// record an error in the document if it is invalid, and return a harmless result.
type value struct {
	doc       *document
	key       string // the whole path, for error messages
	raw       []byte // nil when missing
	isDefault bool   // the value is a default, and not from the file
}

// get returns the value under key, which may be a path with dots. The empty key is always
// missing, so a class can leave a field such as clipKey empty.
func (o object) get(key string) value {
	if key == "" {
		return o.doc.missing()
	}
	if outer, inner, nested := strings.Cut(key, "."); nested && !o.has(key) {
		return o.get(outer).object().get(inner)
	}
	path := o.prefix + key
	if o.has(key) {
		o.doc.read[path] = true
	}
	return newValue(o.doc, path, o.fields[key])
}

// keys returns the keys sorted, so that a file with several faults always gives the same error.
func (o object) keys() []string { return slices.Sorted(maps.Keys(o.fields)) }

// refuseUnread records an error for any key that matters, is not null, and has not been read.
func (o object) refuseUnread(matters func(key string) bool, why string) {
	for _, key := range o.keys() {
		if !o.doc.read[o.prefix+key] && matters(key) && o.get(key).present() {
			o.get(key).refuse(why)
		}
	}
}

// has reports whether the object has the key, even if its value is null.
func (o object) has(key string) bool {
	_, ok := o.fields[key]
	return ok
}

// name returns the path of the object, for a message.
func (o object) name() string { return strings.TrimSuffix(o.prefix, ".") }

// empty returns an object with the same path and no keys.
func (o object) empty() object { return object{doc: o.doc, prefix: o.prefix} }

func newValue(doc *document, key string, raw []byte) value {
	if string(raw) == "null" {
		raw = nil
	}
	return value{doc: doc, key: key, raw: raw}
}

func (v value) present() bool { return v.raw != nil }

// or returns w if v is missing and w is not, and otherwise v.
func (v value) or(w value) value {
	if !v.present() && w.present() {
		return w
	}
	return v
}

// orNumber gives a missing value the default x, unless x is 0.
func (v value) orNumber(x float64) value {
	if !v.present() && x != 0 {
		v.raw, v.isDefault = strconv.AppendFloat(nil, x, 'g', -1, 64), true
	}
	return v
}

// derived returns a number that was computed from v. Error messages call it by name, which
// should say how it was computed.
func (v value) derived(name string, x float64) value {
	return value{doc: v.doc, key: name, raw: strconv.AppendFloat(nil, x, 'f', -1, 64)}
}

// explicit returns v if it comes from the file, and a missing value if it is a default.
func (v value) explicit() value {
	if v.isDefault {
		v.raw, v.isDefault = nil, false
	}
	return v
}

// is reports whether v equals the given JSON text. Formatting does not matter, so 5e2 equals 500.
func (v value) is(text string) bool {
	var a, b any
	return string(v.raw) == text ||
		json.Unmarshal(v.raw, &a) == nil && json.Unmarshal([]byte(text), &b) == nil && reflect.DeepEqual(a, b)
}

// merge combines two keys that give the same setting. It returns whichever is present, and
// records an error if both are and they differ.
func (v value) merge(w value) value {
	if v.present() && w.present() && !v.is(string(w.raw)) {
		v.conflicts(w)
	}
	return v.or(w)
}

func (v value) conflicts(w value) {
	v.doc.fail(fmt.Errorf("%.80s is %s and %.80s is %s, must agree", v.key, v, w.key, w))
}

func (v value) String() string {
	switch {
	case !v.present():
		return "missing"
	case v.isDefault:
		return excerpt(v.raw) + " by default"
	}
	return excerpt(v.raw)
}

// must records the error that v breaks a rule. The rule follows the word "must", as in "be even".
func (v value) must(rule string) {
	if v.doc.err == nil {
		v.doc.fail(fmt.Errorf("%.120s is %s, must %s", v.key, v, rule))
	}
}

// refuse records the error that v is not supported. Unlike must, it does not suggest another
// value, because editing such a key would only hide what the model does.
func (v value) refuse(why string) {
	if v.doc.err == nil {
		v.doc.fail(fmt.Errorf("%.120s is %s, which is not supported: %s", v.key, v, why))
	}
}

// number returns v if it is a finite number that ok accepts. Otherwise it records that v breaks
// the rule, and returns 1.
func (v value) number(rule string, ok func(float64) bool) float64 {
	x, err := strconv.ParseFloat(string(v.raw), 64)
	if err != nil || !ok(x) {
		v.must(rule)
		return 1
	}
	return x
}

func (v value) positive() float64 {
	return v.number("be a number above 0", func(x float64) bool { return x > 0 })
}

// fraction returns a number above 0 and at most 1.
func (v value) fraction() float64 {
	return v.number("be a number above 0 and at most 1", func(x float64) bool { return 0 < x && x <= 1 })
}

// nonNegative returns a number that is 0 or above. A missing value gives 0.
func (v value) nonNegative() float64 {
	if !v.present() {
		return 0
	}
	return v.number("be a number, 0 or above", func(x float64) bool { return x >= 0 })
}

// scaleFactor returns a positive number that is well within the range of float32.
func (v value) scaleFactor() float64 {
	return v.number("be a number from 1e-30 to 1e30", func(x float64) bool { return 1e-30 <= x && x <= 1e30 })
}

// integer returns a whole number from lo to hi. It may be written as a float, such as 4096.0.
func (v value) integer(lo, hi int) int {
	rule := fmt.Sprintf("be a whole number from %d to %d", lo, hi)
	return int(v.number(rule, func(x float64) bool {
		return x == math.Trunc(x) && float64(lo) <= x && x <= float64(hi)
	}))
}

// count returns a positive whole number that fits an int on every platform.
func (v value) count() int { return v.integer(1, math.MaxInt32) }

// index returns a whole number that may be 0.
func (v value) index() int { return v.integer(0, math.MaxInt32) }

// flag returns a boolean, which Python may also have written as 0 or 1. A missing value gives
// the argument.
func (v value) flag(missing bool) bool {
	switch string(v.raw) {
	case "":
		return missing
	case "true":
		return true
	case "false":
		return false
	}
	return v.number("be true, false, 1 or 0", func(x float64) bool { return x == 0 || x == 1 }) == 1
}

// name returns a string that is not empty.
func (v value) name() string {
	var s string
	if json.Unmarshal(v.raw, &s) != nil || s == "" {
		v.must("be a name")
	}
	return s
}

// object returns v as an object. A missing value gives one without keys.
func (v value) object() object {
	o := object{doc: v.doc, prefix: v.key + "."}
	if !v.present() {
		return o
	}
	if o.fields = v.doc.objects[&v.raw[0]]; o.fields == nil && json.Unmarshal(v.raw, &o.fields) != nil {
		v.must("be an object")
	}
	v.doc.objects[&v.raw[0]] = o.fields
	return o
}

// list converts each item of v with read. A missing value gives an empty list.
func list[T any](v value, read func(value) T) []T {
	if !v.present() {
		return nil
	}
	// Count the commas first, to refuse a list that is too long before it takes up memory.
	var raws []json.RawMessage
	if bytes.Count(v.raw, []byte(",")) >= maxLayers || json.Unmarshal(v.raw, &raws) != nil {
		v.must(fmt.Sprintf("be a list of at most %d items", maxLayers))
		return nil
	}
	items := make([]T, len(raws))
	for i, raw := range raws {
		items[i] = read(newValue(v.doc, fmt.Sprintf("%s[%d]", v.key, i), raw))
	}
	return items
}

// items returns the items of a list, without converting them.
func (v value) items() []value { return list(v, func(item value) value { return item }) }

func (v value) isList() bool   { return bytes.HasPrefix(v.raw, []byte("[")) }
func (v value) isObject() bool { return bytes.HasPrefix(v.raw, []byte("{")) }
