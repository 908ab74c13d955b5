package introspect

import (
	"cmp"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
)

// When two slices merge, nothing keeps the bounds of the second. The graph shows at
// most that a slice was built or used several times, which may be what the user meant.
// So that counts as a merge only if it explains why a part of the axis is never read.

// A slicedAxis is an axis of a node, with the slices that are taken of it.
type slicedAxis struct {
	whole        *gorgonia.Node
	axis, length int
	parts        []part // by their starts
}

// A part is a slice with a step of 1.
type part struct {
	Cut
	node  *gorgonia.Node
	times int // how many slices it may stand for
}

// slicedAxisOf collects the slices of an axis among the readers. A part's times is how
// often it is listed there.
func slicedAxisOf(whole *gorgonia.Node, axis int, readers gorgonia.Nodes) slicedAxis {
	a := slicedAxis{whole: whole, axis: axis, length: whole.Shape()[axis]}
	if a.length <= slicePeriod {
		return a
	}
	times := map[*gorgonia.Node]int{}
	for _, reader := range readers {
		times[reader]++
	}
	for reader, n := range times {
		if c, ok := cutOf(reader); ok && c.Axis == axis && c.Step == 1 && c.End-c.Start < a.length {
			a.parts = append(a.parts, part{c, reader, n})
		}
	}
	slices.SortFunc(a.parts, func(p, q part) int { return cmp.Or(p.Start-q.Start, p.End-q.End) })
	return a
}

// checkRepeatedSlices looks for a merge among the slices that were built several times.
func checkRepeatedSlices(whole *gorgonia.Node, axis int) error {
	a := slicedAxisOf(whole, axis, readersAsBuilt(whole))
	source := whole
	for isSlice(source) {
		source = operand(source, 0)
	}
	// Every layer of a model may take the start of one input, such as a table.
	c := a.cover()
	if c.moved != nil && c.unplaced == 0 && (c.end == a.length || source.Op() != nil || isCombinedWithItself(c.moved.node)) {
		return a.errMerged(c.moved, c.movedTo)
	}
	return a.checkSeries(func(p *part) bool { return p.times > 1 })
}

// checkMergedSliceUses looks for a merge among the slices of a node that has a gradient.
// That gradient has overwritten the record of repeats, so it counts uses instead.
func (g Graph) checkMergedSliceUses(n *gorgonia.Node) error {
	readers := g.differentiatedReaders(n)
	if len(readers) == 0 || !g.hasGradient(n) || !g.is(readers[0], Slice) {
		return nil
	}
	a := slicedAxisOf(n, g.Descriptions[readers[0]].Cut.Axis, readers)
	for i := range a.parts {
		a.parts[i].times = g.uses(a.parts[i].node)
	}
	c := a.cover()
	if c.moved != nil && len(a.parts) == len(readers) && (c.end == a.length || isCombinedWithItself(c.moved.node)) {
		return a.errMerged(c.moved, c.movedTo)
	}
	return a.checkSeries(func(p *part) bool { return g.hasSeveralPathsToCost(p.node) })
}

// A cover lays the parts end to end from the start of the axis. It places each part
// up to its number of times, and may move it by whole periods.
type cover struct {
	end      int
	unplaced int   // the times that are left over
	moved    *part // the first part that had to be moved, or nil
	movedTo  int
}

func (a slicedAxis) cover() (c cover) {
	byRemainder, placed := map[int][]*part{}, map[*part]int{}
	for i, p := range a.parts {
		byRemainder[p.Start%slicePeriod] = append(byRemainder[p.Start%slicePeriod], &a.parts[i])
		c.unplaced += p.times
	}
	distance := func(p *part) int { return max(p.Start-c.end, c.end-p.Start) }
	for {
		var nearest *part
		for _, p := range byRemainder[c.end%slicePeriod] {
			if placed[p] < p.times && c.end+p.End-p.Start <= a.length && (nearest == nil || distance(p) < distance(nearest)) {
				nearest = p
			}
		}
		if nearest == nil {
			return c
		}
		if c.moved == nil && !a.isRead(c.end, nearest.End-nearest.Start) {
			c.moved, c.movedTo = nearest, c.end
		}
		placed[nearest]++
		c.unplaced--
		c.end += nearest.End - nearest.Start
	}
}

// checkSeries looks for evenly spaced slices of one width, such as the steps of an RNN,
// that stop just where the next would merge with the one at the other end.
func (a slicedAxis) checkSeries(mayBeSeveral func(*part) bool) error {
	byWidth := map[int][]*part{}
	for i, p := range a.parts {
		byWidth[p.End-p.Start] = append(byWidth[p.End-p.Start], &a.parts[i])
	}
	for _, p := range a.parts {
		width := p.End - p.Start
		series := byWidth[width]
		delete(byWidth, width)
		period := periodOf(series)
		if period == 0 || period%slicePeriod != 0 {
			continue
		}
		first, last := series[0], series[len(series)-1]
		if next := first.Start + period; next+width <= a.length && !a.isRead(next, width) && mayBeSeveral(first) {
			return a.errMerged(first, next)
		}
		if previous := last.Start - period; previous >= 0 && !a.isRead(previous, width) && mayBeSeveral(last) {
			return a.errMerged(last, previous)
		}
	}
	return nil
}

// periodOf returns the number of parts times their spacing, or 0 unless there are
// several and they are evenly spaced.
func periodOf(series []*part) int {
	if len(series) < 2 {
		return 0
	}
	spacing := series[1].Start - series[0].Start
	for i, p := range series {
		if p.Start != series[0].Start+i*spacing {
			return 0
		}
	}
	return len(series) * spacing
}

// isRead reports whether the parts together hold every entry of a range.
func (a slicedAxis) isRead(start, width int) bool {
	reached := start
	for _, p := range a.parts {
		if p.Start <= reached {
			reached = max(reached, p.End)
		}
	}
	return reached >= start+width
}

func (a slicedAxis) errMerged(p *part, lostStart int) error {
	named := a.whole
	for isSlice(named) && named.Dims() == operand(named, 0).Dims() { // Slice makes a node for each earlier axis
		named = operand(named, 0)
	}
	return fmt.Errorf("axis %d of %s has the slice %d:%d several times, and lacks %d:%d: gorgonia.Slice merges slices whose bounds are equal modulo %d, "+
		"so use nn.Split or gorgonia.ByIndices, even if only the first range is meant",
		a.axis, named.Name(), p.Start, p.End, lostStart, lostStart+p.End-p.Start, slicePeriod)
}

// isCombinedWithItself reports whether n, or a function of n alone, is several operands
// of one node.
func isCombinedWithItself(n *gorgonia.Node) bool {
	return slices.ContainsFunc(distinct(Readers(n)), func(reader *gorgonia.Node) bool {
		operands := Operands(reader)
		return !inGradientGroup(reader) && (count(operands, n) > 1 || len(operands) == 1 && isCombinedWithItself(reader))
	})
}

func distinct(nodes gorgonia.Nodes) gorgonia.Nodes {
	return slices.Compact(slices.SortedFunc(slices.Values(nodes), byID))
}

// differentiatedReaders returns the readers of n that the cost depends on.
func (g Graph) differentiatedReaders(n *gorgonia.Node) gorgonia.Nodes {
	return slices.DeleteFunc(distinct(Readers(n)), func(reader *gorgonia.Node) bool { return g.Descriptions[reader] == nil || !g.hasGradient(reader) })
}

// hasSeveralPathsToCost reports whether the cost depends on n in more than one way,
// as it must if n stands for several nodes.
func (g Graph) hasSeveralPathsToCost(n *gorgonia.Node) bool {
	readers := g.differentiatedReaders(n)
	return len(readers) > 1 || len(readers) == 1 && (count(Operands(readers[0]), n) > 1 || g.hasSeveralPathsToCost(readers[0]))
}

// uses counts the uses of n that the cost depends on. It looks past ops of one
// operand, because those merge along with n.
func (g Graph) uses(n *gorgonia.Node) (total int) {
	for _, reader := range g.differentiatedReaders(n) {
		switch operands := Operands(reader); {
		case g.is(reader, Custom): // this module's ops looked before Grad
			return 1
		case len(operands) == 1:
			total += g.uses(reader)
		default:
			total += count(operands, n)
		}
	}
	return max(total, 1)
}
