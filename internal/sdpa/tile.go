package sdpa

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// tileSize is the most columns in a tile. The mask of a row then fits in a uint32.
const tileSize = vecmath.Columns

// A queryBlock is a range of heads for each of some query tokens. Each head of each token
// is one column of a tile. The columns go through all heads of a token before the next token.
type queryBlock struct {
	queries []query
	heads   span
}

func (b *queryBlock) columns() int { return len(b.queries) * b.heads.len() }

func (b *queryBlock) headOf(column int) int { return b.heads.from + column%b.heads.len() }

// A tile holds the scores of a query block against a span of keys. It has a row for each
// key. That way the softmax works on whole SIMD vectors as it goes down the rows, and
// neither keys nor values need to be transposed.
//
// The rows of a wide tile have tileSize elements. A narrow tile has the heads of one query
// token, and shorter rows, several of which share a SIMD vector.
type tile[T elem.Float] struct {
	problem  *Problem[T]
	sequence int
	mask     *mask

	queryBlock
	keys  span
	width int // the elements in a row: a power of two, and at least the number of columns

	scores      []T      // the softmax turns them into the weights in place
	visible     []uint32 // a bit for each score, which is clear if the score is masked
	biasOffsets []int    // storage for a biasRun

	// For the backward pass: the scores after the soft cap, and the gradient of the scores.
	capped, grads []T
}

// set gives the tile its queries and keys, makes room for the scores, and fills t.visible.
func (t *tile[T]) set(b queryBlock, keys span, width int) {
	t.queryBlock, t.keys, t.width = b, keys, width
	words := ceilDiv(keys.len()*width, tileSize)
	pool.Resize(&t.scores, words*tileSize)
	visible, heads := pool.Resize(&t.visible, words), b.heads.len()
	if width < tileSize {
		// The one query sees every key, so only the unused columns and rows are masked.
		everyRow := lowBits(heads) * (math.MaxUint32 / lowBits(width))
		for i := range visible {
			visible[i] = everyRow
		}
		if rest := keys.len() * width % tileSize; rest > 0 {
			visible[words-1] &= lowBits(rest)
		}
		return
	}

	// Neither end of a query's keys moves backwards from one query to the next. So going
	// down the rows, the queries pass their last key in order. Drop their columns one by one.
	row, bits := 0, lowBits(b.columns())
	for _, q := range b.queries {
		for end := min(q.keys.to-keys.from, words); row < end; row++ {
			visible[row] = bits
		}
		bits &= bits << heads
	}
	clear(visible[row:])
	// They also reach their first key in order. Above that row, only earlier queries see keys.
	row = 0
	for i := 0; b.queries[len(b.queries)-1].keys.from > keys.from && i < len(b.queries); i++ {
		for end := min(b.queries[i].keys.from-keys.from, words); row < end; row++ {
			visible[row] &= lowBits(i * heads)
		}
	}
}

func lowBits(n int) uint32 { return uint32(uint64(1)<<n - 1) }

// isFirst and isLast report whether the tile is the first or the last of its query block.
func (t *tile[T]) isFirst() bool { return t.keys.from <= keysSeenBy(t.queries).from }
func (t *tile[T]) isLast() bool  { return t.keys.to == keysSeenBy(t.queries).to }

// queryOffset returns the index in [B, S, H] of the first column of the tile's query i.
func (t *tile[T]) queryOffset(i int) int {
	return (t.sequence*t.problem.Queries+t.queries[i].index)*t.problem.Heads + t.heads.from
}

// columnOffset returns the index in [B, S, H] of a column.
func (t *tile[T]) columnOffset(column int) int {
	return t.queryOffset(column/t.heads.len()) + column%t.heads.len()
}

// biasIndex returns the index on the last axis of the bias for the key in a row.
func (t *tile[T]) biasIndex(row int) int {
	key := t.mask.keyIndex(t.keys.from + row)
	if indices := t.problem.Sequences[t.sequence].BiasIndices; indices != nil {
		return indices[key]
	}
	return key
}

// matrix returns x, which has the layout of the scores, as a matrix of keys by columns.
func (t *tile[T]) matrix(x []T) gemm.Matrix[T] {
	return gemm.Strided(x, t.keys.len(), t.columns(), t.width)
}

func (t *tile[T]) isVisible(score int) bool {
	return t.visible[score/tileSize]>>(score%tileSize)&1 != 0
}

func (t *tile[T]) hide(score int) { t.visible[score/tileSize] &^= 1 << (score % tileSize) }

// visibleRuns yields, for each column, each run of consecutive rows that are not masked.
func (t *tile[T]) visibleRuns(yield func(column int, rows span) bool) {
	for column := range t.columns() {
		from := 0
		for row := range t.keys.len() + 1 {
			if row < t.keys.len() && t.isVisible(row*t.width+column) {
				continue
			}
			if from < row && !yield(column, span{from, row}) {
				return
			}
			from = row + 1
		}
	}
}
