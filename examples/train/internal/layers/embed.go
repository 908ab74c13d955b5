package layers

import "gorgonia.org/gorgonia"

// Embed picks a row of table, [vocab, width], for each of the tokens, which are
// whole numbers below vocab.
func Embed(table, tokens *gorgonia.Node) *gorgonia.Node {
	k := embed{grid{tokens.DataSize(), gridOf(table).cols}}
	return apply("Embed", k, table, tokens, k.rows, k.cols)
}

type embed struct{ grid }

func (k embed) forward(y, table, tokens []float32) {
	k.eachRow(func(i int) { copy(k.row(y, i), k.row(table, int(tokens[i]))) })
}

func (k embed) backward(dtable, _, dy, _, tokens []float32) {
	clear(dtable)
	for i, token := range tokens { // on one thread, since tokens repeat
		vec.Saxpy(k.cols, 1, k.row(dy, i), 1, k.row(dtable, int(token)), 1)
	}
}
