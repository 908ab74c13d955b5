package dense

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// randomView returns a tensor of random bits with random strides, which may leave gaps
// or repeat elements. It also returns where each element lies, in row-major order.
func randomView(random *rand.Rand, dtype tensor.Dtype) (t *tensor.Dense, offsets []int) {
	var shape, strides []int
	offsets = []int{0}
	for range 1 + random.IntN(4) {
		n, stride := []int{1, 2, 3, 8, 17}[random.IntN(5)], []int{0, 1, 1, 2, 3, 8, 17, 24, 400}[random.IntN(9)]
		var longer []int
		for _, offset := range offsets {
			for i := range n {
				longer = append(longer, offset+i*stride)
			}
		}
		shape, strides, offsets = append(shape, n), append(strides, stride), longer
	}
	t = Over(dtype, shape, randomBytes(random, (slices.Max(offsets)+1)*int(dtype.Size())))
	t.AP = tensor.MakeAP(shape, strides, 0, tensor.NotTriangle)
	return t, offsets
}

func randomBytes(random *rand.Rand, n int) []byte {
	words := make([]uint64, (n+7)/8)
	for i := range words {
		words[i] = random.Uint64()
	}
	return elem.Cast[byte](words)[:n]
}

func TestElementsOfAnyView(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, dtype := range []tensor.Dtype{tensor.Int8, BFloat16, tensor.Int32, tensor.Float32, tensor.Int64} {
		for range 300 {
			view, offsets := randomView(random, dtype)
			var want []byte
			size := int(dtype.Size())
			for _, offset := range offsets {
				want = append(want, view.Raw[offset*size:][:size]...)
			}
			got, err := Elements(view)
			require.NoError(t, err)
			require.True(t, slices.Equal(want, got.Bytes()), "%v, shape %v, strides %v", dtype, view.Shape(), view.Strides())

			view.Raw = view.Raw[:len(view.Raw)-size]
			_, err = Elements(view)
			require.ErrorContains(t, err, "stored elements")
		}
	}
}

func TestStoreToAnyView(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		for range 300 {
			view, offsets := randomView(random, dtype)
			size := int(dtype.Size())
			want, raw := slices.Clone(view.Raw), randomBytes(random, len(offsets)*size)
			for i, offset := range offsets {
				copy(want[offset*size:][:size], raw[i*size:])
			}
			Store(view, raw)
			require.True(t, slices.Equal(want, view.Raw), "%v, shape %v, strides %v", dtype, view.Shape(), view.Strides())
		}
	}
}

func TestConversionBetweenAllFloats(t *testing.T) {
	// Every dtype holds 1 and -2.5. The third number rounds differently in each.
	const third = 1 + 0x1p-7 + 0x1p-10 + 0x1p-23 + 0x1p-52
	dtypes := []tensor.Dtype{BFloat16, Float16, tensor.Float32, tensor.Float64}
	rounded := []float64{1 + 0x1p-7, 1 + 0x1p-7 + 0x1p-10, 1 + 0x1p-7 + 0x1p-10 + 0x1p-23, third}
	for i, from := range dtypes {
		for j, to := range dtypes {
			list := Float64s([]float64{1, -2.5, third}).As(from).As(to)
			require.True(t, list.Is(to))
			require.Equal(t, []float64{1, -2.5, rounded[min(i, j)]}, list.ToFloat64s(), "from %v to %v", from, to)
		}
		require.Panics(t, func() { Ints([]int{1}).As(from) })
	}
}
