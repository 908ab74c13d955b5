package introspect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gorgonia.org/gorgonia"
)

func TestOtherInternalsGiveAnError(t *testing.T) {
	assert.NoError(t, CheckVersion())
	x := gorgonia.NewVector(gorgonia.NewGraph(), gorgonia.Float64, gorgonia.WithShape(4))
	y := gorgonia.Must(gorgonia.Dropout(x, 0.1))

	renamed, retyped := findField[gorgonia.Node, gorgonia.Value]("value"), findField[gorgonia.Node, int]("boundTo")
	assert.ErrorContains(t, renamed.err, Version)
	assert.ErrorContains(t, retyped.err, Version)
	assert.Zero(t, *retyped.of(x))

	original := table["dropoutOp"]
	defer func() { table["dropoutOp"] = original }()
	table["dropoutOp"] = table["transposeOp"] // asks for fields that the op lacks
	_, err := Describe(y)
	assert.ErrorContains(t, err, Version)
	delete(table, "dropoutOp")
	_, err = Describe(y)
	assert.ErrorContains(t, err, Version)
}
