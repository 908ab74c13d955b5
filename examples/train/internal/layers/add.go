package layers

import "gorgonia.org/gorgonia"

// Add is a + b. Unlike gorgonia.Add, it uses vectors and every thread.
func Add(a, b *gorgonia.Node) *gorgonia.Node {
	g := gridOf(a)
	mustHave(b, g.rows, g.cols)
	return apply("Add", add{g}, a, b, g.rows, g.cols)
}

type add struct{ grid }

func (k add) forward(y, a, b []float32) {
	k.eachRow(func(i int) {
		copy(k.row(y, i), k.row(a, i))
		vec.Saxpy(k.cols, 1, k.row(b, i), 1, k.row(y, i), 1)
	})
}
