package main

import "strings"

// product covers C with strips of four vectors, then of two and one, and then of
// single columns. A tile's sums are in V0 to V23.
func (k *neon) product() {
	const (
		c, cRow, a, aRow, aCol, b, bRow, bStrip = "R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7"
		m, n, depth, add                        = "R8", "R9", "R10", "R11"
		left, aTop, cTop, bAt, aAt, steps       = "R12", "R13", "R14", "R15", "R16", "R17"
		row, factors, alpha                     = 24, 28, 31 // vectors
	)
	aRows := strings.Fields("R19 R20 R21 R22 R23 R24")
	k.function("product", productParameters)
	for _, columns := range []int{4 * k.lanes(), 2 * k.lanes(), k.lanes(), 1} {
		width := max(1, columns/k.lanes())
		load := func(from string, v int) {
			if columns == 1 {
				k.emit("FMOV~ (%s), F%d", from, v)
			} else {
				k.emit("VLD1 (%s), %s", from, vectors(v, width))
			}
		}
		multiply := func(height int) {
			k.clear(height * width)
			k.rows(aRows[:height], aTop, aRow)
			k.emit("ADD %s, %s, %s; MOVD %s, %s; MOVD $0, %s; MOVD %s, %s", aRow, aRows[height-1], aTop, b, bAt, aAt, depth, steps)
			k.while("depth", steps, 1, func() {
				load(bAt, row)
				for i := range height {
					factor := factors + i%3
					k.emit("FMOV~ (%s)(%s), F%d", aRows[i], aAt, factor)
					for j := range width {
						k.emit("FMLA_BY_#(%d, %d, %d)", factor, row+j, i*width+j)
					}
				}
				k.emit("ADD %s, %s; ADD %s, %s", bRow, bAt, aCol, aAt)
			})
		}
		storeRow := func(sums int, add bool) {
			scale := "FMUL_BY_#(%d, %d, %d)"
			if add {
				load(cTop, row)
				scale = "FMLA_BY_#(%d, %d, %d)"
			}
			for j := range width {
				k.emit(scale, alpha, sums+j, row+j)
			}
			if columns == 1 {
				k.emit("FMOV~ F%d, (%s)", row, cTop)
			} else {
				k.emit("VST1 %s, (%s)", vectors(row, width), cTop)
			}
			k.emit("ADD %s, %s", cRow, cTop)
		}
		k.while("strip", n, columns, func() {
			k.emit("MOVD %s, %s; MOVD %s, %s; MOVD %s, %s", m, left, a, aTop, c, cTop)
			for _, height := range []int{6, 2, 1} {
				k.while("tile", left, height, func() {
					multiply(height)
					k.byMode(add, func(add bool) {
						for i := range height {
							storeRow(i*width, add)
						}
					})
				})
			}
			k.emit("ADD $%d, %s", columns*k.size, c)
			if width == 4 {
				k.emit("ADD %s, %s", bStrip, b)
			} else {
				k.emit("ADD $%d, %s", columns*k.size, b)
			}
		})
	}
	k.emit("RET")
}

// dots reads the rows of B in the same order as the amd64 kernel. A tile's sums
// are in V0 to V15.
func (k *neon) dots(formatOfB halfFormat) {
	const (
		c, cRow, a, aRow, b, bRow, m, n, depth, add  = "R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9"
		left, aTop, cTop, bApart, cApart, steps, cAt = "R10", "R11", "R12", "R13", "R14", "R15", "R16"
		fromA, fromB, old, alpha                     = 16, 20, 24, 31 // vectors
	)
	aRows, bRows := strings.Fields("R19 R20 R21 R22"), strings.Fields("R23 R24 R25 R26")
	stepSizes := []int{k.lanes(), 1}
	if formatOfB != "" {
		stepSizes = stepSizes[:1] // k is a multiple of the lanes
	}
	multiply := func(height, width int) {
		k.clear(height * width)
		k.rows(aRows[:height], aTop, aRow)
		k.rows(bRows[:width], b, bApart)
		k.emit("ADD %s, %s, %s; MOVD %s, %s", aRow, aRows[height-1], aTop, depth, steps)
		for _, step := range stepSizes {
			load := "FMOVQ.P %d(%s), F%d"
			if step == 1 {
				load = "FMOV~.P %d(%s), F%d" // clears the other lanes
			}
			k.while("depth", steps, step, func() {
				for j := range width {
					if formatOfB == "" {
						k.emit(load, step*k.size, bRows[j], fromB+j)
					} else {
						k.emit("FMOVD.P %d(%s), F%d; WIDEN_%s(%[3]d)", 2*step, bRows[j], fromB+j, formatOfB)
					}
				}
				for i := range height {
					k.emit(load, step*k.size, aRows[i], fromA+i)
					for j := range width {
						k.emit("VFMLA V%d.#, V%d.#, V%d.#", fromA+i, fromB+j, i*width+j)
					}
				}
			})
		}
	}
	storeTotal := func(sum int, add bool) {
		for lanes := k.lanes(); lanes > 1; lanes /= 2 {
			k.emit("FADDP_#(%d, %[1]d, %[1]d)", sum)
		}
		if add {
			k.emit("FMOV~ (%s), F%d; FMLA_BY_#(%d, %d, %[2]d)", cAt, old, alpha, sum)
		} else {
			k.emit("FMUL_BY_#(%d, %d, %d)", alpha, sum, old)
		}
		k.emit("FMOV~ F%d, (%s); ADD %s, %[2]s", old, cAt, cApart)
	}

	k.function(dotsFor(formatOfB))
	if formatOfB != "" {
		k.emit("LSL $1, %s", bRow)
	}
	k.emit("LSR $2, %s, %s; MUL %s, %[2]s, %[4]s; LSL $%d, %[2]s", n, cApart, bRow, bApart, k.shift())
	for _, width := range []int{streams, 1} {
		k.while("columns", n, width, func() {
			k.emit("MOVD %s, %s; MOVD %s, %s; MOVD %s, %s", m, left, a, aTop, c, cTop)
			for _, height := range []int{4, 2, 1} {
				k.while("tile", left, height, func() {
					multiply(height, width)
					k.byMode(add, func(add bool) {
						for i := range height {
							k.emit("MOVD %s, %s; ADD %s, %[1]s", cTop, cAt, cRow)
							for j := range width {
								storeTotal(i*width+j, add)
							}
						}
					})
				})
			}
			k.emit("ADD %s, %s; ADD $%d, %s", bRow, b, k.size, c)
		})
		for range width - 1 {
			k.emit("ADD %s, %s; ADD %s, %s", bApart, b, cApart, c)
		}
	}
	k.emit("RET")
}

// transpose moves blocks of 4×4 float32.
func (k *neon) transpose() {
	const (
		dst, dstRow, src, srcRow, rows, cols = "R0", "R1", "R2", "R3", "R4", "R5"
		left, to                             = "R6", "R7"
		side                                 = 4
	)
	from := strings.Fields("R8 R9 R10 R11")
	k.function("transpose", moveParameters)
	k.while("rows", rows, side, func() {
		k.rows(from, src, srcRow)
		k.emit("ADD %s, %s, %s; MOVD %s, %s; MOVD %s, %s", srcRow, from[side-1], src, dst, to, cols, left)
		k.while("block", left, side, func() {
			for i, r := range from {
				k.emit("FMOVQ.P %d(%s), F%d", neonBytes, r, i)
			}
			// Interleaving the first two vectors with the last two, twice, transposes.
			for _, in := range []int{0, side} {
				for i := range side {
					k.emit("VZIP%d V%d.#, V%d.#, V%d.#", 1+i%2, in+2+i/2, in+i/2, in+side+i)
				}
			}
			for i := range side {
				k.emit("FMOVQ F%d, (%s); ADD %s, %[2]s", 2*side+i, to, dstRow)
			}
		})
		k.emit("ADD $%d, %s", neonBytes, dst)
	})
	k.emit("RET")
}
