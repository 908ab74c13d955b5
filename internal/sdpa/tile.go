package sdpa

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A tile holds the scores of some heads of some queries. Each such pair is a
// lane, and each key has a row of lanes, so that the softmax runs down vectors
// and keys and values need no transposing. The sinks are the row after the last.
//
// A wide tile has rows of tileSize. A narrow one, for decoding, has one query and
// shorter rows, which lie several to a vector.
type tile[T Float] struct {
	problem  *Problem[T]
	sequence int
	mask     *mask

	queries     []query
	heads, keys span
	width       int // of a row, a power of two

	scores  []T      // which become the weights
	visible []uint32 // a bit for each score
	norms   vecmath.Norms[T]
	columns []int // storage for a biasBlock

	// For the backward pass: the scores after the cap, and their gradient.
	capped, grads []T
}

// set readies the tile for its products, and notes what the mask hides.
func (t *tile[T]) set(queries []query, heads, keys span, width int) {
	t.queries, t.heads, t.keys, t.width = queries, heads, keys, width
	rows := keys.len()
	if t.problem.Sinks != nil {
		rows++
	}
	words := ceilDiv(rows*width, tileSize)
	pool.Resize(&t.scores, words*tileSize)
	visible := pool.Resize(&t.visible, words+1)
	t.visible = visible[:words]
	clear(visible)

	// Each query's bits turn on at its first key, and off after its last.
	if ofQuery := lowBits(heads.len()); len(queries) == 1 {
		visible[0] = ofQuery * (math.MaxUint32 / lowBits(width)) // in each row of the word
	} else {
		for i, q := range queries {
			visible[q.keys.from-keys.from] ^= ofQuery << (i * heads.len())
			visible[q.keys.to-keys.from] ^= ofQuery << (i * heads.len())
		}
	}
	var bits uint32
	for i, change := range visible {
		bits ^= change
		visible[i] = bits
	}
	if end := keys.len() * width; end/tileSize < words {
		visible[end/tileSize] &= lowBits(end % tileSize)
	}
}

func lowBits(n int) uint32 { return uint32(uint64(1)<<n - 1) }

func (t *tile[T]) lanes() int { return len(t.queries) * t.heads.len() }

// offset returns the index in [B, S, H] of the first lane of query i.
func (t *tile[T]) offset(i int) int {
	return (t.sequence*t.problem.Queries+t.queries[i].index)*t.problem.Heads + t.heads.from
}

// column returns the index in a bias of the key in a row.
func (t *tile[T]) column(row int) int {
	key := t.mask.key(t.keys.from + row)
	if columns := t.problem.Sequences[t.sequence].Columns; columns != nil {
		return columns[key]
	}
	return key
}

// matrix returns x, which is laid out as the scores are, without the sinks.
func (t *tile[T]) matrix(x []T) gemm.Matrix[T] {
	return gemm.Strided(x, t.keys.len(), t.lanes(), t.width)
}

func (t *tile[T]) sees(score int) bool { return t.visible[score/tileSize]>>(score%tileSize)&1 != 0 }

func (t *tile[T]) show(score int) { t.visible[score/tileSize] |= 1 << (score % tileSize) }

func (t *tile[T]) hide(score int) { t.visible[score/tileSize] &^= 1 << (score % tileSize) }

// clearHidden zeroes what is hidden in x, which is laid out as the scores are.
func (t *tile[T]) clearHidden(x []T) {
	for i := range x {
		if !t.sees(i) {
			x[i] = 0
		}
	}
}

// visibleRuns yields each run of rows that a lane sees.
func (t *tile[T]) visibleRuns(yield func(lane int, rows span) bool) {
	for lane := range t.lanes() {
		from := 0
		for row := range t.keys.len() + 1 {
			if row < t.keys.len() && t.sees(row*t.width+lane) {
				continue
			}
			if from < row && !yield(lane, span{from, row}) {
				return
			}
			from = row + 1
		}
	}
}
