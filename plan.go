package rope

import (
	"errors"
	"fmt"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// maxHeadDim bounds the frequency list, and the length of one kernel call.
const maxHeadDim = 1 << 20

// A head says which channels of a head turn together.
type head struct {
	width   int // channels in all
	offset  int // the first that turns
	pairs   int
	span    int // distance between partners
	pairing Pairing
}

func newHead(s *settings, width int) (head, error) {
	offset := s.rotaryOffset
	rotary := s.rotaryDim.or(width - offset)
	switch {
	case width < 2 || width > maxHeadDim:
		return head{}, fmt.Errorf("rope: head width is %d, must be even and from 2 to %d", width, maxHeadDim)
	case offset < 0 || offset >= width:
		return head{}, fmt.Errorf("rope: rotary offset is %d, must be from 0 to below the head width %d", offset, width)
	case rotary == width && width%2 != 0:
		return head{}, fmt.Errorf("rope: head width is %d, must be even", width)
	case rotary < 2 || rotary%2 != 0:
		return head{}, fmt.Errorf("rope: rotary width is %d, must be even and positive", rotary)
	case rotary > width-offset:
		return head{}, fmt.Errorf("rope: rotary width is %d from channel %d, must fit in the head width %d", rotary, offset, width)
	}
	h := head{width: width, offset: offset, pairs: rotary / 2, pairing: s.pairing}
	switch h.pairing {
	case Adjacent:
		h.span = 1
	case Halves:
		h.span = h.pairs
	case Quarters:
		if h.span = h.pairs / 2; h.pairs%2 != 0 {
			return head{}, fmt.Errorf("rope: rotary width is %d, must be a multiple of 4 for Quarters", rotary)
		}
	default:
		return head{}, fmt.Errorf("rope: pairing is %d, must be Adjacent, Halves or Quarters", h.pairing)
	}
	return h, nil
}

// A plan is a list of options checked against a width of head. It is immutable.
type plan struct {
	head
	tuning  *tuning // nil when the caller supplies the tables
	heads   int     // in the last axis
	seqAxis optional[int]
}

func newPlan(s *settings, width int) (*plan, error) {
	h, err := newHead(s, width)
	if err != nil {
		return nil, err
	}
	return &plan{head: h, heads: s.heads.or(1), seqAxis: s.seqAxis}, nil
}

func newTunedPlan(s *settings, width int) (*plan, error) {
	p, err := newPlan(s, width)
	if err != nil {
		return nil, err
	}
	if p.tuning, err = newTuning(s, p.pairs); err != nil {
		return nil, err
	}
	return p, nil
}

func planForHead(width int, opts []Option) (*plan, error) {
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	return newTunedPlan(s, width)
}

// settingsForShape reads the width of a head from the shape of x.
func settingsForShape(shape []int, opts []Option) (s *settings, width int, err error) {
	if s, err = newSettings(opts); err != nil {
		return nil, 0, err
	}
	if err := checkShape(shape); err != nil {
		return nil, 0, err
	}
	last, heads := shape[len(shape)-1], s.heads.or(1)
	if last%heads != 0 {
		return nil, 0, fmt.Errorf("rope: last axis of x is %d, must be a multiple of %d heads", last, heads)
	}
	return s, last / heads, nil
}

func checkShape(shape []int) error {
	if len(shape) == 0 {
		return errors.New("rope: x has shape [], must have at least one axis")
	}
	_, err := dense.Size(shape)
	return blame("x", err)
}

// blame completes an error from package dense or graph, if there is one.
func blame(operand string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rope: %s %w", operand, err)
}
