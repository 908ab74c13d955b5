package gemm

// A large product is computed from panels of B, which stay in the second-level
// cache while bands of A pass through the first.

const (
	// A panel is from minPanelDepth to maxPanelDepth packed terms deep. A deeper one
	// has C written less often, and a wider one A read less often.
	minPanelDepth, maxPanelDepth = 256, 768
	// A band has plainBand rows of A, or transposedBand if those lie in columns,
	// whose pieces in each stored row must be worth fetching. Both are multiples
	// of every tile's height.
	plainBand, transposedBand = 24, 96
)

// panelDepth returns how many terms a panel holds. All panels are about alike.
func (p *job[T]) panelDepth() int {
	most := minPanelDepth // the next band of a transposed A must stay cached too
	if !p.a.transposed {
		most = max(minPanelDepth, min(maxPanelDepth, p.panelBytes/sizeOf[T]()/p.n)) * p.packing()
	}
	return share(p.k, parts(p.k, most), perLine[T]()*p.packing())
}

// panelWidth returns how many columns a panel for the block c holds. Nothing
// hides the fetching of the first, so a block of few rows gets narrow ones.
func (p *job[T]) panelWidth(c Matrix[T], depth int) int {
	most := min(p.panelBytes/sizeOf[T]()/parts(depth, p.packing()), max(2*c.rows, maxCols))
	return share(c.cols, parts(c.cols, most), p.width)
}

// byPanels computes a block of C from its rows of A and its columns of B.
func (p *job[T]) byPanels(pack *packer[T], c Matrix[T], a, b Operand[T]) {
	pack.multiplier = p.multiplier
	depth := p.panelDepth()
	width := p.panelWidth(c, depth)
	for l, j := 0, 0; j < c.cols; {
		nextL, nextJ := l+depth, j
		if nextL >= p.k {
			nextL, nextJ = 0, j+width
		}
		panel := pack.panel(b.part(l, j, depth, width))
		pack.ahead.b = walkOver(b.part(nextL, nextJ, depth, width).Matrix)
		p.eachBand(pack, c.Plain().part(0, j, c.rows, width).Matrix,
			a.part(0, l, c.rows, depth), a.part(0, nextL, c.rows, depth), panel, p.mode || l > 0)
		l, j = nextL, nextJ
	}
}

// eachBand multiplies a by a panel. The next panel will be multiplied by nextA.
func (p *job[T]) eachBand(pack *packer[T], c Matrix[T], a, nextA Operand[T], panel Matrix[T], mode Mode) {
	height := plainBand
	if a.transposed {
		height = transposedBand
	}
	for top := 0; top < c.rows; top += height {
		band := pack.band(a.part(top, 0, height, p.k), panel.rows)
		rows, terms := band.size()
		aRow, aCol := band.steps()

		next := a.part(top+height, 0, height, p.k)
		if next.rows == 0 {
			next = nextA.part(0, 0, height, p.k)
		}
		pack.ahead.a = walkOver(next.Matrix)
		pack.ahead.spread(parts(rows, p.height)*panel.rows*terms, parts(c.rows-top, height))

		for i := 0; i < rows; i += p.height {
			p.product(c.at(top+i, 0), c.stride, past(band.first, i*aRow), aRow, aCol, panel.first, p.width, panel.stride,
				min(p.height, rows-i), c.cols, terms, p.alpha, mode == Add, &pack.ahead.pace)
		}
	}
}
