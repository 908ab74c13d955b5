package dense

import (
	"bytes"
	"fmt"
	"math/bits"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// MaxPosition is the largest magnitude of a position. Beyond it, the rounding
// of a float64 angle would show in a float32 result.
const MaxPosition = 1 << 32

type number interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Numbers is a list of integers or floats of any one type, such as positions.
// It does not own its storage. Two lists are compared without converting them.
type Numbers struct {
	// The compiler keeps a struct in registers only if it has at most four words.
	raw   []byte
	kind  uint8 // a reflect.Kind, kindFloat16 or kindBFloat16
	shift uint8 // log2 of the bytes in an entry
}

// To package reflect, both 16-bit floats are uint16, so they get kinds of their own.
const (
	kindFloat16 = uint8(reflect.UnsafePointer) + 1 + iota
	kindBFloat16
)

func kindOf(dtype tensor.Dtype) uint8 {
	kind := dtype.Kind()
	switch {
	case kind == reflect.Uint16 && dtype == Float16:
		return kindFloat16
	case kind == reflect.Uint16 && dtype == BFloat16:
		return kindBFloat16
	}
	return uint8(kind)
}

// Ints returns s as Numbers.
func Ints(s []int) Numbers {
	return Numbers{elem.Cast[byte](s), uint8(reflect.Int), 1 + bits.UintSize/32}
}

// Float64s returns s as Numbers.
func Float64s(s []float64) Numbers { return Numbers{elem.Cast[byte](s), uint8(reflect.Float64), 3} }

// CheckIndex returns an error unless dtype can hold positions, ids or labels. It
// refuses the 16-bit floats, which hold few whole numbers exactly.
func CheckIndex(dtype tensor.Dtype) error {
	if IsHalf(dtype) {
		return fmt.Errorf("has dtype %v, must be an integer type, float32 or float64", dtype)
	}
	return CheckNumeric(dtype)
}

// CheckNumeric returns an error unless dtype is an integer or float type.
func CheckNumeric(dtype tensor.Dtype) error {
	if dtype.Type != nil {
		if k := dtype.Kind(); reflect.Int <= k && k <= reflect.Float64 && k != reflect.Uintptr {
			return nil
		}
	}
	return fmt.Errorf("has dtype %v, must be an integer or float type", dtype)
}

// NumbersOver returns the bytes of a list of the given dtype as Numbers.
func NumbersOver(dtype tensor.Dtype, raw []byte) Numbers {
	return Numbers{raw, kindOf(dtype), uint8(bits.TrailingZeros(uint(dtype.Size())))}
}

// Plain reports whether dtype is an integer, float or bool type. The 16-bit
// floats count.
func Plain(dtype tensor.Dtype) bool {
	if dtype.Type == nil {
		return false
	}
	kind := dtype.Kind()
	return reflect.Bool <= kind && kind <= reflect.Float64
}

// Over returns the list of l's type that raw holds.
func (l Numbers) Over(raw []byte) Numbers { return Numbers{raw, l.kind, l.shift} }

// Slice returns the entries from index from up to, but not including, index to.
func (l Numbers) Slice(from, to int) Numbers { return l.Over(l.raw[from<<l.shift : to<<l.shift]) }

// Bytes returns the storage of the list.
func (l Numbers) Bytes() []byte { return l.raw }

// Is reports whether the entries have the given dtype.
func (l Numbers) Is(dtype tensor.Dtype) bool { return l.kind == kindOf(dtype) }

// TypeName returns the name of the entries' dtype, for errors.
func (l Numbers) TypeName() string {
	switch l.kind {
	case kindFloat16:
		return Float16.Name()
	case kindBFloat16:
		return BFloat16.Name()
	}
	return reflect.Kind(l.kind).String()
}

// Len returns the length of the list.
func (l Numbers) Len() int { return len(l.raw) >> l.shift }

// Equal reports whether two lists have the same type and the same bits.
func (l Numbers) Equal(m Numbers) bool { return l.kind == m.kind && bytes.Equal(l.raw, m.raw) }

// Set makes l a copy of m, reusing the storage of l if that is large enough.
func (l *Numbers) Set(m Numbers) {
	l.kind, l.shift, l.raw = m.kind, m.shift, append(l.raw[:0], m.raw...)
}

// Size returns the bytes of storage that the list holds on to.
func (l Numbers) Size() int { return cap(l.raw) }

// Positions converts the list to float64, reusing the storage of buf if that is large
// enough. It is an error for an entry to be NaN or beyond ±MaxPosition.
func (l Numbers) Positions(buf []float64) ([]float64, error) {
	_, err := l.scan(pool.Resize(&buf, l.Len()))
	return buf, err
}

// Largest returns the largest entry, or the error that Positions would.
func (l Numbers) Largest() (float64, error) { return l.scan(nil) }

func (l Numbers) scan(dst []float64) (largest float64, err error) {
	switch reflect.Kind(l.kind) {
	case reflect.Int:
		return scan[int](dst, l.raw)
	case reflect.Int8:
		return scan[int8](dst, l.raw)
	case reflect.Int16:
		return scan[int16](dst, l.raw)
	case reflect.Int32:
		return scan[int32](dst, l.raw)
	case reflect.Int64:
		return scan[int64](dst, l.raw)
	case reflect.Uint:
		return scan[uint](dst, l.raw)
	case reflect.Uint8:
		return scan[uint8](dst, l.raw)
	case reflect.Uint16:
		return scan[uint16](dst, l.raw)
	case reflect.Uint32:
		return scan[uint32](dst, l.raw)
	case reflect.Uint64:
		return scan[uint64](dst, l.raw)
	case reflect.Float32:
		return scan[float32](dst, l.raw)
	case reflect.Float64, reflect.Invalid: // the zero Numbers is an empty list
		return scan[float64](dst, l.raw)
	}
	return 0, fmt.Errorf("has dtype %s, must be an integer type, float32 or float64", l.TypeName())
}

// scan checks that every entry is a valid position, and returns the largest. It converts
// as many of them as fit into dst.
func scan[E number](dst []float64, raw []byte) (largest float64, err error) {
	largest = -MaxPosition
	for i, e := range elem.Cast[E](raw) {
		p := float64(e)
		if !(-MaxPosition <= p && p <= MaxPosition) {
			return 0, fmt.Errorf("has %v at index %d, must be finite and within ±2^32", e, i)
		}
		if p > largest {
			largest = p
		}
		if i < len(dst) {
			dst[i] = p
		}
	}
	return largest, nil
}
