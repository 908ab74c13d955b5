package rope

import (
	"errors"
	"fmt"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/table"
)

// maxHeadDim bounds the frequency list, and the length of one kernel call.
const maxHeadDim = 1 << 20

// A plan is a list of options checked against a width of head. It is immutable.
type plan struct {
	settings
	width int // channels in a head
	pairs int // of those that turn
	span  int // distance between partners

	axisMap  axisMap
	unscaled []float64
	variable bool           // whether the length matters
	spectrum table.Spectrum // at the fixed length, or else at 1
}

func planForHead(width int, opts []Option) (*plan, error) {
	p := new(plan)
	if err := p.set(opts); err != nil {
		return nil, err
	}
	return p, p.complete(width)
}

// planForShape reads the width of a head from the shape of x.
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
		return fmt.Errorf("rotary offset is %d, must be from 0 to below the head width %d", offset, width)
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
	return blame("x", err)
}

// blame completes an error from package dense or table, if there is one.
func blame(operand string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %w", operand, err)
}

// prefixed readies an error, if there is one, to leave the package.
func prefixed(err error) error { return blame("rope:", err) }
