package gemm

import "github.com/gorgonia-rope/rope/internal/elem"

// A large product is computed from panels: packed blocks of B. A panel stays in the
// L2 cache while blocks of a few rows of A pass through the L1 cache.

const (
	// A panel is from minPanelDepth to maxPanelDepth packed elements deep. With a
	// deeper one C is written less often, and with a wider one A is read less often.
	minPanelDepth, maxPanelDepth = 256, 768
	// A block of A has plainRows rows. If A is transposed it has transposedRows, so
	// that its part of each stored row is long enough to be worth fetching. Both are
	// multiples of every tile's height.
	plainRows, transposedRows = 24, 96
)

// panelDepth returns how many rows of B a panel holds. All panels get about as many.
func (p *job[T]) panelDepth() int {
	most := minPanelDepth // the next block of a transposed A must stay cached too
	if !p.a.transposed {
		most = max(minPanelDepth, min(maxPanelDepth, p.panelBytes/elem.Size[T]()/p.n)) * p.termsPerElement()
	}
	return partSize(p.k, ceilDiv(p.k, most), perLine[T]()*p.termsPerElement())
}

// panelWidth returns how many columns a panel holds, for the block c of C. The first
// panel is not prefetched, so a block with few rows gets narrow panels.
func (p *job[T]) panelWidth(c Matrix[T], depth int) int {
	most := min(p.panelBytes/elem.Size[T]()/ceilDiv(depth, p.termsPerElement()), max(2*c.rows, maxCols))
	return partSize(c.cols, ceilDiv(c.cols, most), p.width)
}

// byPanels computes a block of C from its rows of A and its columns of B.
func (p *job[T]) byPanels(pack *packer[T], c Matrix[T], a, b Operand[T]) {
	depth := p.panelDepth()
	width := p.panelWidth(c, depth)
	for l, j := 0, 0; j < c.cols; {
		nextL, nextJ := l+depth, j
		if nextL >= p.k {
			nextL, nextJ = 0, j+width
		}
		panel := pack.packB(b.Block(l, j, depth, width))
		pack.prefetch.b = cursorOver(b.Block(nextL, nextJ, depth, width))
		p.multiplyPanel(pack, c.Block(0, j, c.rows, min(width, c.cols-j)),
			a.Block(0, l, c.rows, depth), a.Block(0, nextL, c.rows, depth), panel, p.mode || l > 0)
		l, j = nextL, nextJ
	}
}

// multiplyPanel multiplies a by a panel. nextA is what the next panel will multiply.
func (p *job[T]) multiplyPanel(pack *packer[T], c Matrix[T], a, nextA Operand[T], panel Matrix[T], mode Mode) {
	height := plainRows
	if a.transposed {
		height = transposedRows
	} else if a.isHalf() {
		height = p.height // the widened rows then stay in the L1 cache
	}
	for top := 0; top < c.rows; top += height {
		packed := pack.packA(a.Block(top, 0, height, p.k), panel.rows)
		rows, depth := packed.size()
		aRow, aCol := packed.strides()

		next := a.Block(top+height, 0, height, p.k)
		if next.rows == 0 {
			next = nextA.Block(0, 0, height, p.k)
		}
		pack.prefetch.a = cursorOver(next)
		pack.prefetch.setInterval(ceilDiv(rows, p.height)*panel.rows*depth, ceilDiv(c.rows-top, height))

		for i := 0; i < rows; i += p.height {
			p.product(c.at(top+i, 0), c.stride, advance(packed.matrix().first, i*aRow), aRow, aCol, panel.first, p.width, panel.stride,
				min(p.height, rows-i), c.cols, depth, p.alpha, mode == Add, &pack.prefetch.interval)
		}
	}
}
