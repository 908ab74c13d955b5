package rope

import (
	"errors"
	"fmt"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/table"
)

// maxHeadDim bounds the frequency list, and the length of one kernel call.
const maxHeadDim = 1 << 20

// A plan holds the options, checked for one head width, and what follows from
// them. It is immutable.
type plan struct {
	settings
	width int // channels in a head
	pairs int // pairs of channels that rotate
	span  int // distance between the two channels of a pair

	axisMap         axisMap
	unscaled        []float64  // the frequencies before scaling
	lengthDependent bool       // whether the frequencies depend on the sequence length
	spec            table.Spec // for the length of WithLength, or else for a length of 1
}

func planForHead(width int, opts []Option) (*plan, error) {
	p := new(plan)
	if err := p.set(opts); err != nil {
		return nil, err
	}
	return p, p.complete(width)
}

// planForShape reads the head width from the shape of x.
func planForShape(shape []int, opts []Option) (*plan, error) {
	p := new(plan)
	if err := p.set(opts); err != nil {
		return nil, err
	}
	if err := checkShape(shape); err != nil {
		return nil, err
	}
	last := shape[len(shape)-1]
	if last%p.heads != 0 {
		return nil, fmt.Errorf("last axis of x is %d, must be a multiple of %d heads", last, p.heads)
	}
	return p, p.complete(last / p.heads)
}

// complete derives the rest of the plan from its settings.
func (p *plan) complete(width int) error {
	offset := p.rotaryOffset
	rotary := p.rotaryDim.or(width - offset)
	switch {
	case width < 2 || width > maxHeadDim:
		return fmt.Errorf("head width is %d, must be even and from 2 to %d", width, maxHeadDim)
	case offset < 0 || offset >= width:
		return fmt.Errorf("rotary offset is %d, must be at least 0 and less than the head width %d", offset, width)
	case rotary == width && width%2 != 0:
		return fmt.Errorf("head width is %d, must be even", width)
	case rotary < 2 || rotary%2 != 0:
		return fmt.Errorf("rotary width is %d, must be even and positive", rotary)
	case rotary > width-offset:
		return fmt.Errorf("rotary width is %d from channel %d, must fit in the head width %d", rotary, offset, width)
	}
	p.width, p.pairs = width, rotary/2
	switch p.pairing {
	case Adjacent:
		p.span = 1
	case Halves:
		p.span = p.pairs
	case Quarters:
		if p.span = p.pairs / 2; p.pairs%2 != 0 {
			return fmt.Errorf("rotary width is %d, must be a multiple of 4 for Quarters", rotary)
		}
	default:
		return fmt.Errorf("pairing is %d, must be Adjacent, Halves or Quarters", p.pairing)
	}
	return p.chooseAngles()
}

func checkShape(shape []int) error {
	if len(shape) == 0 {
		return errors.New("x has shape [], must have at least one axis")
	}
	_, err := dense.Size(shape)
	return withName("x", err)
}

// withName puts the operand's name before an error from package dense or table, whose
// errors are written to follow one. It returns nil for nil.
func withName(operand string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %w", operand, err)
}

// prefixed starts an error with the package's name. It returns nil for nil.
func prefixed(err error) error { return withName("rope:", err) }
