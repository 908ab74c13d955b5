package sdpa

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// tileSize is the most lanes in a tile: a bit each in a uint32.
const tileSize = vecmath.Columns

// A bundle is some heads of some queries. Each such pair is a lane.
type bundle struct {
	queries []query
	heads   span
}

func (b *bundle) lanes() int { return len(b.queries) * b.heads.len() }

func (b *bundle) headOf(lane int) int { return b.heads.from + lane%b.heads.len() }

// A tile holds the scores of a bundle for some keys. Each key has a row of lanes,
// so that the softmax runs down vectors and keys and values need no transposing.
//
// A wide tile has rows of tileSize. A narrow one, for decoding, has one query and
// shorter rows, which lie several to a vector.
type tile[T elem.Float] struct {
	problem  *Problem[T]
	sequence int
	mask     *mask

	bundle
	keys  span
	width int // of a row, a power of two

	scores  []T      // which become the weights
	visible []uint32 // a bit for each score
	columns []int    // storage for a biasBlock

	// For the backward pass: the scores after the cap, and their gradient.
	capped, grads []T
}

// set readies the tile for its products, and notes what the mask hides.
func (t *tile[T]) set(b bundle, keys span, width int) {
	t.bundle, t.keys, t.width = b, keys, width
	words := ceilDiv(keys.len()*width, tileSize)
	pool.Resize(&t.scores, words*tileSize)
	visible, heads := pool.Resize(&t.visible, words), b.heads.len()
	if width < tileSize {
		everyRow := lowBits(heads) * (math.MaxUint32 / lowBits(width))
		for i := range visible {
			visible[i] = everyRow
		}
		if rest := keys.len() * width % tileSize; rest > 0 {
			visible[words-1] &= lowBits(rest)
		}
		return
	}

	// Queries stop seeing keys in their order, and so do they start.
	row, bits := 0, lowBits(b.lanes())
	for _, q := range b.queries {
		for end := min(q.keys.to-keys.from, words); row < end; row++ {
			visible[row] = bits
		}
		bits &= bits << heads
	}
	clear(visible[row:])
	row = 0
	for i := 0; b.queries[len(b.queries)-1].keys.from > keys.from && i < len(b.queries); i++ {
		for end := min(b.queries[i].keys.from-keys.from, words); row < end; row++ {
			visible[row] &= lowBits(i * heads)
		}
	}
}

func lowBits(n int) uint32 { return uint32(uint64(1)<<n - 1) }

// isFirst and isLast place the tile among those of its bundle.
func (t *tile[T]) isFirst() bool { return t.keys.from <= seenBy(t.queries).from }
func (t *tile[T]) isLast() bool  { return t.keys.to == seenBy(t.queries).to }

// offset returns the index in [B, S, H] of the first lane of query i.
func (t *tile[T]) offset(i int) int {
	return (t.sequence*t.problem.Queries+t.queries[i].index)*t.problem.Heads + t.heads.from
}

// offsetOf returns the index in [B, S, H] of a lane.
func (t *tile[T]) offsetOf(lane int) int { return t.offset(lane/t.heads.len()) + lane%t.heads.len() }

// column returns the index in a bias of the key in a row.
func (t *tile[T]) column(row int) int {
	key := t.mask.key(t.keys.from + row)
	if columns := t.problem.Sequences[t.sequence].Columns; columns != nil {
		return columns[key]
	}
	return key
}

// matrix returns x, which is laid out as the scores are.
func (t *tile[T]) matrix(x []T) gemm.Matrix[T] {
	return gemm.Strided(x, t.keys.len(), t.lanes(), t.width)
}

func (t *tile[T]) sees(score int) bool { return t.visible[score/tileSize]>>(score%tileSize)&1 != 0 }

func (t *tile[T]) hide(score int) { t.visible[score/tileSize] &^= 1 << (score % tileSize) }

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
