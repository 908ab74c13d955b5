package strided

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// randomShape returns a shape of three axes with n elements.
func randomShape(random *rand.Rand, n int) []int {
	shape := []int{1, 1, 1}
	for factor := 2; n > 1; factor++ {
		for ; n%factor == 0; n /= factor {
			shape[random.IntN(3)] *= factor
		}
	}
	return shape
}

// rearrange returns an array of the given shape whose element (i, j, k) is x[from(i, j, k)].
func rearrange(x []float32, shape []int, from func(index [3]int) int) (y []float32) {
	for i := range shape[0] {
		for j := range shape[1] {
			for k := range shape[2] {
				y = append(y, x[from([3]int{i, j, k})])
			}
		}
	}
	return y
}

// randomChange applies one change to a view, and the same to the elements that it lists.
func randomChange(random *rand.Rand, v View, x []float32) (View, []float32, bool) {
	s := randomShape(random, len(x))
	switch random.IntN(3) {
	case 0:
		order, strides := random.Perm(3), []int{s[1] * s[2], s[2], 1}
		v, ok := v.Transpose(s, order)
		return v, rearrange(x, []int{s[order[0]], s[order[1]], s[order[2]]}, func(i [3]int) int {
			return i[0]*strides[order[0]] + i[1]*strides[order[1]] + i[2]*strides[order[2]]
		}), ok
	case 1:
		start, step := random.IntN(s[1]+1)/2, 1+random.IntN(2)
		n := (s[1] - start + step - 1) / step
		v, ok := v.Slice(s[0], s[1], s[2], start, n, step)
		return v, rearrange(x, []int{s[0], n, s[2]}, func(i [3]int) int { return (i[0]*s[1]+start+i[1]*step)*s[2] + i[2] }), ok
	}
	times, inner := 1+random.IntN(4), s[1]*s[2]
	v, ok := v.Repeat(s[0], times, inner)
	return v, rearrange(x, []int{s[0], times, inner}, func(i [3]int) int { return i[0]*inner + i[2] }), ok
}

func TestViewsListTheElementsOfPlainLoops(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		array := make([]float32, []int{1, 7, 60, 720, 2048}[random.IntN(5)])
		for i := range array {
			array[i] = float32(i)
		}
		v, want := Whole(len(array)), array
		for range 4 {
			changed, elements, ok := randomChange(random, v, want)
			if !ok {
				require.False(t, v.IsContiguous())
				continue
			}
			v, want = changed, elements
			require.Equal(t, len(want), v.Len())

			from := random.IntN(len(want)) * random.IntN(2)
			got := make([]float32, len(want)-from-random.IntN(len(want)-from)*random.IntN(2))
			Copy(got, array, v, from)
			require.True(t, slices.Equal(want[from:][:len(got)], got), "%v from %d", v, from)

			distinct, repeats := v.Unrepeat()
			require.Equal(t, int(want[from]), distinct.Index(repeats.Index(from)), v)
			parts := v.Parts(len(array))
			require.Equal(t, from/(len(want)/parts), int(want[from])/(len(array)/parts), v)
		}
	}
}

func TestParts(t *testing.T) {
	column, _ := Whole(6).Repeat(6, 4, 1)
	row, _ := Whole(6).Repeat(1, 4, 6)
	heads, _ := Whole(24).Transpose([]int{2, 3, 4}, []int{0, 2, 1})
	assert.Equal(t, []int{6, 6, 1, 2}, []int{Whole(6).Parts(6), column.Parts(6), row.Parts(6), heads.Parts(24)})
}

func TestScatterFillsASlicePieceByPiece(t *testing.T) {
	const n = 720
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		s, step := randomShape(random, n), 1+random.IntN(3)
		start := random.IntN(s[1])
		v, _ := Whole(n).Slice(s[0], s[1], s[2], start, (s[1]-start+step-1)/step, step)
		src, got, want := make([]float32, v.Len()), slices.Repeat([]float32{-1}, n), slices.Repeat([]float32{-1}, n)
		for i := range src {
			src[i], want[v.Index(i)] = float32(i), float32(i)
		}
		for from := 0; from < n; {
			to := min(n, from+1+random.IntN(200))
			first := v.Before(from)
			Scatter(got[from:to], src[first:v.Before(to)], View{v.Offset - from, v.Dims}, first)
			from = to
		}
		require.True(t, slices.Equal(want, got), v)
	}
}
