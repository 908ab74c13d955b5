package introspect

import (
	"cmp"
	"fmt"
	"sync"

	"gorgonia.org/gorgonia"
)

// Version is the release of Gorgonia that this package describes.
const Version = "v0.9.18"

func errVersion(difference string) error {
	return fmt.Errorf("this Gorgonia is not supported (%s): gorgonia.org/gorgonia must be %s", difference, Version)
}

// CheckVersion returns an error if Gorgonia's nodes and graphs differ inside from
// those of [Version]. The other functions of this package then give meaningless
// results, but do not panic. [Describe] makes the same check of each op.
func CheckVersion() error { return checkVersion() }

var checkVersion = sync.OnceValue(func() error {
	err := cmp.Or(nodeOperands.err, nodeValue.err, nodeGroup.err, nodeName.err, graphReaders.err, graphHashes.err, graphLeaves.err)
	if err != nil {
		return err
	}
	x := gorgonia.NewScalar(gorgonia.NewGraph(), gorgonia.Float64, gorgonia.WithName("x"))
	y, err := gorgonia.Sin(x)
	if err == nil {
		_, err = gorgonia.Grad(y, x)
	}
	switch {
	case err != nil:
		return errVersion(err.Error())
	case !inGradientGroup(x.Deriv()):
		return errVersion("it marks gradients in another way")
	case y.Hashcode() != nodeHash(y.Op(), y.Type(), y.Shape(), gorgonia.Nodes{x}):
		return errVersion("it hashes nodes in another way")
	}
	return nil
})
