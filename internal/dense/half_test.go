package dense

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"
)

func TestHalfDtypesAreNotIntegers(t *testing.T) {
	for name, dtype := range map[string]tensor.Dtype{"float16": Float16, "bfloat16": BFloat16} {
		require.Equal(t, name, fmt.Sprint(dtype))
		matrix := Over(dtype, []int{1, 2}, []byte{1, 0, 2, 0})

		require.ErrorContains(t, CheckIndex(dtype), "has dtype "+name)

		list, err := Elements(matrix.Clone().(*tensor.Dense))
		require.NoError(t, err)
		require.Equal(t, matrix.Raw, list.Bytes())
		require.Equal(t, name, list.TypeName())
		for _, other := range []tensor.Dtype{Float16, BFloat16, tensor.Uint16} {
			require.Equal(t, other == dtype, list.Is(other))
		}
		_, err = list.Positions(nil)
		require.ErrorContains(t, err, "has dtype "+name)
	}
}
