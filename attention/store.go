package attention

import (
	"math"
	"slices"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/gemm"
)

// A store holds the tokens of a Cache, in slots that fill from left to right.
// When they run out, the tokens still needed move to the start, with as many
// free slots after them, so that a token is moved about once on average.
type store[T dense.Float] struct {
	first    *layer[T] // speaks for every op, except in its tokens and where its scaling changes
	maxSlots int
	slots    int
	held     span

	keys, values shelf[T]       // B·H rows; the keys are rotated
	ids          shelf[float64] // B rows, if there are segments

	// The rest is in use only if the frequencies depend on the length.
	unrotated shelf[T]
	positions shelf[float64] // A·B rows
	rotation  fixedRotation[T]
}

// A shelf has rows of slots, each of width elements.
type shelf[E dense.Float] struct {
	rows, width int
	data        []E
}

func (s *shelf[E]) at(row int, slots span) []E {
	start := row * (len(s.data) / s.rows)
	return s.data[start+slots.from*s.width : start+slots.to*s.width]
}

// move takes the kept slots of each row to its start, and gives it n in all.
func (s *shelf[E]) move(kept span, n int) {
	old := *s
	if size := s.rows * n * s.width; size != len(s.data) {
		s.data = make([]E, size)
	}
	for row := range s.rows {
		copy(s.at(row, span{0, n}), old.at(row, kept))
	}
}

// A fixedRotation is the rotation in force at some length.
type fixedRotation[T dense.Float] struct {
	length      float64
	layer       *layer[T] // whose options it is from; nil before the first token
	description rope.Description
	*rope.Rotator[T]
}

func newStore[T dense.Float](l *layer[T], capacity int) *store[T] {
	heads := shelf[T]{rows: l.batch * l.keyHeads, width: l.dim}
	s := &store[T]{first: l, maxSlots: capacity, keys: heads, values: heads}
	if 0 < l.window && l.window <= capacity {
		s.maxSlots = math.MaxInt
	}
	if l.segmented() {
		s.ids = shelf[float64]{rows: l.batch, width: 1}
	}
	if l.lengthDependent {
		s.unrotated, s.positions = heads, shelf[float64]{rows: l.axes * l.batch, width: 1}
	}
	return s
}

func (s *store[T]) reset() { s.held, s.rotation = span{}, fixedRotation[T]{} }

// extend appends the tokens of a run, and readies the job to attend to all that
// are held. After an error, the store holds what it did.
func (s *store[T]) extend(j *job[T], r run[T]) error {
	rotation, err := s.rotationFor(j.layer, r.positions)
	if err != nil {
		return err
	}
	if err := j.setInputs(r, rotation.ForwardAt); err != nil {
		return err
	}
	s.reserve(j.tokens)
	if rotation.Rotator != s.rotation.Rotator && s.held.len() > 0 {
		if err := s.rotateAgain(rotation.ForwardAt); err != nil {
			return err
		}
	}
	s.rotation = rotation
	s.append(j, r)

	j.k, j.v = s.view(&s.keys, s.held), s.view(&s.values, s.held)
	for b := range s.ids.rows {
		j.segments = appendSegments(j.segments, s.ids.at(b, s.held))
	}
	return nil
}

// rotationFor returns the rotation that one call would use for these positions
// and all earlier ones. It keeps the Rotator as long as it does the same.
func (s *store[T]) rotationFor(l *layer[T], positions []float64) (r fixedRotation[T], err error) {
	if !s.first.lengthDependent {
		return fixedRotation[T]{Rotator: s.first.rotator}, nil
	}
	r = s.rotation
	length := slices.Max(positions) + 1
	if r.layer != nil {
		length = max(length, r.length)
	}
	if length == r.length && l == r.layer && r.Rotator != nil {
		return r, nil
	}
	opts := append(slices.Clip(l.rope), rope.WithLength(max(length, 1)))
	d, err := rope.Describe(s.first.dim, opts...)
	if err == nil && (d.AttentionFactor != r.description.AttentionFactor || !slices.Equal(d.Frequencies, r.description.Frequencies)) {
		r.Rotator, err = rope.NewRotator[T](s.first.dim, opts...)
	}
	r.length, r.layer, r.description = length, l, d
	return r, err
}

// reserve drops the tokens that the window has passed, and frees n slots.
func (s *store[T]) reserve(n int) {
	kept, _ := s.first.reach(s.held.len())
	s.held.from = s.held.to - kept
	if s.held.to+n <= s.slots {
		return
	}
	spare, _ := s.first.reach(kept + n)
	s.slots = max(s.slots, min(kept+n+spare, s.maxSlots))
	for _, shelf := range []interface{ move(span, int) }{&s.keys, &s.values, &s.ids, &s.unrotated, &s.positions} {
		shelf.move(s.held, s.slots)
	}
	s.held = span{0, kept}
}

func (s *store[T]) append(j *job[T], r run[T]) {
	slots := span{s.held.to, s.held.to + j.tokens}
	s.held.to = slots.to
	s.put(&s.keys, slots, j.k)
	s.put(&s.values, slots, j.v)
	if s.first.lengthDependent {
		s.put(&s.unrotated, slots, viewOf(&j.layout, r.k, j.keyHeads))
	}
	for b := range s.ids.rows {
		copy(s.ids.at(b, slots), j.ofSequence(r.ids, b))
	}
	perAxis := len(r.positions) / j.axes
	for row := range s.positions.rows {
		copy(s.positions.at(row, slots), j.ofSequence(r.positions[row/j.batch*perAxis:][:perAxis], row%j.batch))
	}
}

func (s *store[T]) put(heads *shelf[T], slots span, src view[T]) {
	dst := s.view(heads, slots)
	for b := range s.first.batch {
		for h := range s.first.keyHeads {
			gemm.Copy(dst.head(b, h), src.head(b, h))
		}
	}
}

func (s *store[T]) view(heads *shelf[T], slots span) view[T] {
	dim := s.first.dim
	return view[T]{heads.data[slots.from*dim:], slots.len(), dim, s.first.keyHeads * s.slots * dim, dim, s.slots * dim}
}

// rotateAgain remakes the keys from their originals, so that no error builds up.
func (s *store[T]) rotateAgain(by rotation[T]) error {
	s.rotation.Rotator, s.rotation.description = nil, rope.Description{} // in case this fails halfway
	l := s.first
	var positions []float64
	for b := range l.batch {
		positions = positions[:0]
		for axis := range l.axes {
			positions = append(positions, s.positions.at(axis*l.batch+b, s.held)...)
		}
		for row := b * l.keyHeads; row < (b+1)*l.keyHeads; row++ {
			if err := by(s.keys.at(row, s.held), s.unrotated.at(row, s.held), []int{1, s.held.len(), 1, l.dim}, positions); err != nil {
				return err
			}
		}
	}
	return nil
}
